"""A large table on the caller's connection is measured where it is, but only if that is exact."""

from contextlib import suppress

import duckdb
import pytest
from support import before_noise, measurements
from test_sources import borrow, one

import dpsql
from benchmarks.data import Dataset
from benchmarks.events import QUERIES, build_events
from dpsql.engines.duckdb.defaults import Defaults
from dpsql.engines.duckdb.live import LiveEngine
from dpsql.errors import QueryCancelled

TABLE = """t: {privacy_unit: who, max_rows: 2, columns: {who: {type: text}, word: {type: text},
    x: {type: integer}, seen: {type: timestamp}}}"""
ROWS = """CREATE OR REPLACE TABLE t (who TEXT, word TEXT {}, x INT, seen TIMESTAMPTZ);
    INSERT INTO t SELECT unnest(['p', 'P', 'p', 'p']), 'a', 7, '2024-01-01 23:00:00+00'"""
# What the caller did, and a condition that it would change. Every row meets each condition.
HAZARDS = {
    "SET default_collation = 'nocase'": "word <> 'A'",
    "SET TimeZone = 'Asia/Tokyo'": "hour(seen::TIMESTAMPTZ AT TIME ZONE 'Etc/GMT') = 23",
    "CREATE MACRO upper(x) AS 'no'": "upper(word) = 'A'",
}


@pytest.fixture(autouse=True)
def copied(monkeypatch):
    """Count every table as large, and list the times that rows are copied all the same."""
    monkeypatch.setattr("dpsql.engines.duckdb.borrowed.MANY_ROWS", 0)
    times, bring = [], LiveEngine._bring
    monkeypatch.setattr(LiveEngine, "_bring", lambda *args: times.append(1) or bring(*args))
    return times


def test_sums_are_those_on_the_file(tmp_path, copied):
    build_events(path := tmp_path / "events.duckdb", 20_000)
    schema = Dataset("events", None).schema
    with (
        duckdb.connect(path, read_only=True) as connection,
        dpsql.connect(connection, schema, ledger=":memory:") as live,
        dpsql.connect(path, schema, ledger=":memory:") as on_file,
    ):
        copied.clear()
        for sql in QUERIES.values():
            for each in zip(measurements(live, sql), measurements(on_file, sql), strict=True):
                assert before_noise(live, each[0]) == before_noise(on_file, each[1]), sql
    assert 0 < len(copied) < len(QUERIES) / 2


@pytest.mark.parametrize(("hazard", "condition"), HAZARDS.items())
def test_what_would_change_the_sql_sends_it_to_a_copy(hazard, condition, tmp_path, monkeypatch):
    with duckdb.connect() as connection:
        connection.execute(f"{ROWS.format('')}; {hazard}")
        with borrow(connection, tmp_path, TABLE) as session:
            assert one(session, sql := f"SELECT count(*) FROM t WHERE {condition}") == 3
            monkeypatch.setattr(Defaults, "hold_on", lambda *_: True)
            assert one(session, sql) == 0


@pytest.mark.parametrize("collation", ["nocase", "de"])
def test_a_collated_column_is_copied(collation, tmp_path, copied):
    with duckdb.connect() as connection:
        connection.execute(ROWS.format(f"COLLATE {collation}"))
        with borrow(connection, tmp_path, TABLE) as session:
            copied.clear()
            assert (one(session, "SELECT count(*) FROM t"), copied) == (3, [])
            assert (one(session, "SELECT count(*) FROM t WHERE word < 'b'"), copied) == (3, [1])


def test_a_view_that_hides_a_table_is_read_once(tmp_path):
    calls = []
    with duckdb.connect() as connection:
        connection.create_function(
            "seen", lambda x: calls.append(x) or x, ["INTEGER"], "INTEGER", side_effects=True
        )
        connection.execute(f"""{ROWS.format("")};
            CREATE TEMP VIEW t AS SELECT * REPLACE (seen(x) AS x) FROM memory.main.t""")
        with borrow(connection, tmp_path, TABLE) as session:
            assert one(session, "SELECT count(*) FROM t WHERE x > 0") == 3
    assert len(calls) == 4


@pytest.mark.parametrize("left", ["SELECT 1", "BEGIN; SELECT error('')"])
def test_a_busy_connection_is_refused_before_the_charge(left, tmp_path):
    with duckdb.connect() as connection:
        connection.execute(ROWS.format(""))
        with borrow(connection, tmp_path, TABLE) as session:
            with suppress(duckdb.InvalidInputException):
                connection.execute(left).fetchone()
            with pytest.raises(dpsql.DataError, match=r"fetchone\(\) does not"):
                one(session, "SELECT count(*) FROM t")
            assert session.budget().spent == 0
            connection.execute("ROLLBACK" if "BEGIN" in left else left).fetchall()
            assert one(session, "SELECT count(*) FROM t") == 3


@pytest.mark.parametrize("begin", ["BEGIN;", ""])
def test_cancelling_a_copy_says_so_and_spares_the_callers_transaction(begin, tmp_path):
    with duckdb.connect() as connection:
        connection.create_function(
            "stop", lambda x: session.cancel() or x, ["INTEGER"], "INTEGER", side_effects=True
        )
        connection.execute(f"""{begin} {ROWS.format("COLLATE nocase" * (not begin))};
            CREATE TEMP VIEW t AS SELECT * REPLACE (stop(x) AS x) FROM memory.main.t""")
        with borrow(connection, tmp_path, TABLE) as session, pytest.raises(QueryCancelled):
            one(session, "SELECT count(word) FROM t WHERE x > 0")
        assert connection.execute("SELECT count(*) FROM memory.main.t").fetchall() == [(4,)]
