"""What the slowest queries would take with no code of dpsql's, doing only what they cannot skip."""

import sqlite3
from contextlib import closing
from functools import partial

import sqlglot

from benchmarks.data import Dataset, Store
from benchmarks.events import QUERIES
from benchmarks.sections import events
from benchmarks.setting import Setting
from benchmarks.table import Table, duration, figure
from benchmarks.timing import in_turns
from benchmarks.workloads import SMALL

_UNDECLARED = "top referrers, undeclared"
# It finds the hash of each user's chosen key, and neither the key nor any count.
_CHOOSING = """SET perfect_ht_threshold = 22;
    SELECT max(h) FROM (SELECT min(hash(user_id, referrer)) AS h FROM events GROUP BY user_id)"""


def measure(setting: Setting) -> Table:
    return Table([_small(setting), _undeclared(setting)])


def _small(setting: Setting) -> dict[str, str]:
    with (
        setting.open(SMALL.dataset) as (session, plain),
        closing(sqlite3.connect(setting.scratch / "floor.sqlite", isolation_level=None)) as ledger,
    ):
        ledger.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS charges (sql)")
        ledger.executescript("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 100")

        def steps(run: int) -> None:
            sqlglot.parse_one(sql := SMALL.text(run), read="duckdb")
            _ = plain.sql(sql).types
            ledger.execute("INSERT INTO charges VALUES (?)", [sql])
            plain.execute(sql).fetchall()

        said = "sqlglot parses it, DuckDB binds it, SQLite syncs one row, DuckDB runs it"
        timings = in_turns(
            setting.repeats * SMALL.runs,
            lambda run: plain.execute(SMALL.text(run)).fetchall(),
            steps,
            lambda run: session.query(SMALL.text(run), epsilon=1, fresh=True),
        )
    return _row(SMALL.name, said, *(each.median for each in timings))


def _undeclared(setting: Setting) -> dict[str, str]:
    size, sql = round(events.LARGE * setting.store.scale), QUERIES[_UNDECLARED]
    dataset = Dataset("events", partial(Store.events, size=size))
    with setting.open(dataset) as (session, plain), plain.cursor() as tuned:
        timings = in_turns(
            min(setting.repeats, 3),
            lambda _: plain.execute(sql).fetchall(),
            lambda _: tuned.execute(_CHOOSING).fetchall(),
            lambda _: session.query(sql, epsilon=1, fresh=True),
        )
    said = "DuckDB finds each user's least hash of a referrer"
    return _row(f"{_UNDECLARED}, of {size:,} events", said, *(each.median for each in timings))


def _row(name: str, steps: str, plain: float, floor: float, private: float) -> dict[str, str]:
    return {
        "query": name,
        "steps": steps,
        "plain DuckDB": duration(plain),
        "the steps alone": f"{duration(floor)}, {figure(floor / plain, '×')}",
        "dpsql": f"{duration(private)}, {figure(private / plain, '×')}",
    }
