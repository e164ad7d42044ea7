"""What `dpsql serve` adds to a small query, and how many replays it serves to many clients."""

import asyncio
import time
from collections.abc import Callable

import asyncpg
import psycopg

import dpsql
from benchmarks.serving import ANALYST, client_of, serving
from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure, verdict
from benchmarks.timing import in_turns
from benchmarks.workloads import SMALL

CLIENTS = 32
REPLAYS = 40  # for each client and repeat
TARGET_MILLISECONDS, TARGET_RATE = 1, 1000


def measure(setting: Setting) -> Table:
    with (
        setting.open(SMALL.dataset) as (owner, _),
        serving(setting, owner, SMALL.dataset) as url,
        client_of(url) as client,
    ):
        rows = _added(setting, owner.fork(ANALYST), client)
        rate = asyncio.run(_rate(url, REPLAYS * setting.repeats))
    many = {"target": figure(TARGET_RATE), "measured": figure(rate)}
    name = f"replays a second to {CLIENTS} clients"
    return Table([*rows, {"measure": name, **many, "result": verdict(rate >= TARGET_RATE)}])


def _added(
    setting: Setting, session: dpsql.Session, client: psycopg.Connection
) -> list[dict[str, str]]:
    def paid(number: int) -> str:
        return f"SELECT sex, COUNT(*), AVG(age) FROM people WHERE age <> {number} GROUP BY sex"

    def row(name: str, runs: int, text: Callable[[int], str]) -> dict[str, str]:
        library, served = in_turns(
            runs * setting.repeats,
            lambda run: session.query(text(2 * run), dialect="postgres"),
            lambda run: client.execute(text(2 * run + 1)).fetchall(),
        )
        return {
            "measure": f"added to {name}",
            "library": duration(library.median),
            "server": duration(served.median),
            **against(TARGET_MILLISECONDS, 1000 * (served.median - library.median), " ms"),
        }

    return [
        row("a replay", 10 * SMALL.runs, lambda _: SMALL.text(0)),
        row("a new query on 1,000 rows", SMALL.runs, lambda run: paid(1000 + run)),
    ]


async def _rate(url: str, replays: int) -> float:
    async def ask(client: asyncpg.Connection, times: int) -> None:
        for _ in range(times):
            await client.fetch(SMALL.text(0))

    clients = [await asyncpg.connect(url) for _ in range(CLIENTS)]
    await asyncio.gather(*(ask(client, 1) for client in clients))
    start = time.perf_counter()
    await asyncio.gather(*(ask(client, replays) for client in clients))
    seconds = time.perf_counter() - start
    await asyncio.gather(*(client.close() for client in clients))
    return CLIENTS * replays / seconds
