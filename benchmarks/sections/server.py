"""What `dpsql serve` adds to a small query, and how many replays it serves to many clients."""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import asyncpg
import psycopg

import dpsql
from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure, verdict
from benchmarks.timing import in_turns
from benchmarks.workloads import SMALL

CLIENTS = 32
REPLAYS = 40  # for each client and repeat
TARGET_MILLISECONDS, TARGET_RATE = 1, 1000

_NAME = "benchmark"


def measure(setting: Setting) -> Table:
    with setting.open(SMALL.dataset) as (owner, _):
        owner.ledger.add_analyst(_NAME, password=_NAME, replace=True)
        with _serving(setting) as url, psycopg.connect(url, autocommit=True) as client:
            client.prepare_threshold = None
            rows = _added(setting, owner.fork(_NAME), client)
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


@contextmanager
def _serving(setting: Setting) -> Iterator[str]:
    log, data = setting.scratch / "server.log", SMALL.dataset.database(setting.store)
    options = "--schema", SMALL.dataset.schema, "--ledger", setting.ledger, "--port", "0"
    command = [sys.executable, "-m", "dpsql", "serve", data, *options]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (port := re.search(r"port (\d+)\.", log.read_text("utf-8"))):
                if process.poll() is not None:
                    raise RuntimeError(f"dpsql serve failed:\n{log.read_text('utf-8')}")
                time.sleep(0.05)
            yield f"postgresql://{_NAME}:{_NAME}@127.0.0.1:{port[1]}/people"
        finally:
            process.terminate()
