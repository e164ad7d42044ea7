"""How far a budget goes, and how long the ledger takes."""

from contextlib import closing, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import yaml

import dpsql
from benchmarks.dashboard import CHARTS, REFRESHES, SEGMENTS
from benchmarks.data import CUSTOMERS, PEOPLE, Dataset
from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure, verdict
from benchmarks.timing import in_turns
from dpsql.ledger import Ledger
from dpsql.privacy.cost import Cost

EPSILON = 0.1  # of each chart
ENTRIES = (100, 100_000)

_RUNS = 20  # for each repeat, since these calls are short
_LEEWAY = 1.2  # "no slower", as far as two medians of a disk's syncs can show
_FEWEST_COUNTS = {"basic": 50, "zcdp": 100}


def measure(setting: Setting) -> Table:
    counts = (_counts(setting, accounting) for accounting in _FEWEST_COUNTS)
    rows = [*_dashboard(setting), *counts, *_charges(setting)]
    return Table([{"what": "", "target": "", "measured": "", "result": ""} | row for row in rows])


def _dashboard(setting: Setting) -> list[dict[str, str]]:
    budget = {"epsilon": 1000, "delta": 1e-4, "partition_by": ["customer.c_mktsegment"]}
    with _connect(setting, CUSTOMERS, budget) as session:

        def show(segment: str, charts: list[str]) -> None:
            for sql in charts:
                session.query(sql, {"segment": segment}, epsilon=EPSILON)

        charts, spent = [*CHARTS.values()], []
        for segment in SEGMENTS * (1 + REFRESHES):
            show(segment, charts)
            spent.append(float(session.budget().spent))
        replays = in_turns(
            setting.repeats * _RUNS, *(lambda _, c=c: show(SEGMENTS[0], [c]) for c in charts)
        )
    asked, all_segments = len(spent) * len(charts), spent[len(SEGMENTS) - 1]
    slowest = 1000 * max(timing.median for timing in replays)
    return [
        {"what": f"plain sum of ε over {asked:,} queries", "measured": figure(asked * EPSILON)},
        {"what": f"ε spent on {len(charts)} charts of one segment", "measured": figure(spent[0])},
        {"what": f"ε spent after all {len(SEGMENTS)} segments", **against(spent[0], all_segments)},
        {"what": f"ε spent after {REFRESHES} refreshes", **against(all_segments, spent[-1])},
        {"what": "replay of the slowest chart", **against(1, slowest, " ms")},
    ]


def _counts(setting: Setting, accounting: str) -> dict[str, str]:
    budget = {"epsilon": 1, "delta": 1e-6, "accounting": accounting}
    with _connect(setting, PEOPLE, budget) as session:
        with suppress(dpsql.BudgetExhausted):
            for copy in count():
                session.query("SELECT COUNT(*) FROM copies WHERE copy = ?", [copy], epsilon=0.02)
        answered, fewest = len(session.history()), _FEWEST_COUNTS[accounting]
    return {
        "what": f"counts at ε = 0.02 from a budget of (1, 1e-6), {accounting}",
        "target": f"at least {fewest}",
        "measured": str(answered),
        "result": verdict(answered >= fewest),
    }


def _charges(setting: Setting) -> list[dict[str, str]]:
    def charge(ledger: Ledger) -> None:
        ledger.charge(Cost(Fraction(1, 10)), sql="SELECT COUNT(*) FROM people", analyst=None)

    folder, total = Path(mkdtemp(dir=setting.scratch)), Cost(Fraction(10**15))
    with (
        closing(Ledger(folder / "short", total, data_version="1")) as short,
        closing(Ledger(folder / "long", total, data_version="1")) as long,
    ):
        for ledger, entries in zip((short, long), ENTRIES, strict=True):
            for _ in range(entries):
                charge(ledger)
        few, many = in_turns(
            setting.repeats * _RUNS, lambda _: charge(short), lambda _: charge(long)
        )
    return [
        {"what": f"a charge after {ENTRIES[0]:,} entries", "measured": duration(few.median)},
        {
            "what": f"a charge after {ENTRIES[1]:,} entries",
            **against(1000 * _LEEWAY * few.median, 1000 * many.median, " ms"),
        },
    ]


def _connect(setting: Setting, dataset: Dataset, budget: dict[str, object]) -> dpsql.Session:
    """Open a data set under another budget, with a new ledger on disk."""
    folder = Path(mkdtemp(dir=setting.scratch))
    schema = yaml.safe_load(dataset.schema.read_text("utf-8")) | {"budget": budget}
    (folder / "schema.yaml").write_text(yaml.safe_dump(schema), "utf-8")
    return dpsql.connect(
        dataset.database(setting.store), folder / "schema.yaml", ledger=folder / "ledger"
    )
