"""Thirty queries on web events, small and large, through the library, server and command."""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.data import Dataset, Store
from benchmarks.events import QUERIES
from benchmarks.serving import client_of, serving
from benchmarks.setting import Setting
from benchmarks.table import Table, figure, verdict
from benchmarks.timing import in_turns, output_of, seconds
from benchmarks.workloads import Query

SMALL, LARGE = 1000, 50_000_000  # events; the large set grows with the scale
TARGET = 3


class Times(NamedTuple):
    plain: float
    library: float
    server: float
    command: float

    def cell(self) -> str:
        return " / ".join(figure(1000 * each) for each in self)


def measure(setting: Setting) -> Table:
    sizes = SMALL, round(LARGE * setting.store.scale)
    small, large = (_times(setting, size) for size in sizes)
    rows, ratios = [], []
    for name, few, many in zip(QUERIES, small, large, strict=True):
        # On 1,000 rows all of the time is the fixed part.
        ratios.append(max(many.library - few.library + few.plain, few.plain) / many.plain)
        rows.append(
            {
                "query": name,
                f"{sizes[0]:,} events, ms": few.cell(),
                f"{sizes[1]:,} events, ms": many.cell(),
                "ratio": figure(ratios[-1], "×"),
                f"within {TARGET}×": verdict(ratios[-1] <= TARGET),
            }
        )
    return Table([*rows, {"query": "geometric mean", "ratio": figure(geometric_mean(ratios), "×")}])


def _times(setting: Setting, size: int) -> list[Times]:
    dataset = Dataset("events", partial(Store.events, size=size))
    with (
        setting.open(dataset) as (session, plain),
        serving(setting, session, dataset) as url,
        client_of(url) as client,
    ):

        def times(query: Query) -> Times:
            before = session.history(1)
            timings = in_turns(
                setting.repeats,
                lambda run: plain.execute(query.text(run)).fetchall(),
                lambda run: session.query(query.text(run), epsilon=1, fresh=True),
                # It cannot be asked for fresh noise, but no earlier answer serves a larger ε.
                lambda run: client.execute(f"SET dpsql.epsilon = {2 + run}; {query.text(run)}"),
            )
            charges = session.history(1)[0].id - sum(entry.id for entry in before)
            if charges != 2 * (setting.repeats + 1):
                raise RuntimeError(f"A run of {query.name} was replayed, so its time says nothing.")
            command = seconds(lambda: output_of(setting.command(query)))
            return Times(*(timing.median for timing in timings), command)

        return [times(Query(name, dataset, f"/* {{run}} */ {q}")) for name, q in QUERIES.items()]
