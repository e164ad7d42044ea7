"""A slice of the fuzzer, and broken twins that show that each of its oracles can fail."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from fuzz.databases import pair
from fuzz.oracles import Judge
from fuzz.queries import Query
from fuzz.run import run
from fuzz.shrinking import shrunk

from dpsql import QueryRefused, Session
from dpsql.dialects import duckdb as dialect
from dpsql.frontend import calls, statistics


def test_a_slice_shows_no_fault(request):
    counts, reports = run(request.config.getoption("--seed"), range(80))
    assert reports == []
    assert counts["equal to DuckDB"] > counts.total() / 2
    assert counts["refused"] > 5


def test_the_command_counts_its_queries():
    command = [sys.executable, Path(__file__).parent / "fuzz", "--seeds", "1", "--count", "5"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert sum(int(line.split()[0]) for line in done.stdout.splitlines()) == 5


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    return pair(0, tmp_path_factory.mktemp("pair"))


@pytest.fixture(scope="module")
def judge(databases):
    with closing(Judge(databases)) as judge:
        yield judge


@pytest.fixture
def caught(judge):
    """Return the fault in a query once `breaking` has run, where there was none before."""

    def fault(sql, breaking):
        assert judge.verdict(Query(sql)).outcome == "equal to DuckDB"
        breaking()
        return judge.verdict(Query(f"{sql} ")).kind  # other text, so that it is planned again

    return fault


def test_a_cast_that_fails_on_a_hostile_row_is_caught(caught, monkeypatch):
    def unguarded(expr):
        return f"CAST({dialect.sql(expr.args[0])} AS {expr.type.name})"

    sql = "SELECT count(*) FROM t WHERE b::TINYINT > 2"
    fault = caught(sql, lambda: monkeypatch.setitem(dialect._SPELLINGS, "cast", unguarded))
    assert fault == "failed after the charge"


def test_a_crash_is_caught(caught, monkeypatch):
    fault = caught("SELECT sum(a) FROM t", lambda: monkeypatch.setattr(statistics, "spacing", None))
    assert fault.startswith("TypeError")


def test_a_range_that_clips_too_much_is_caught(caught, monkeypatch):
    def narrow(*args, bounds=statistics.bounds):
        return tuple(end / 2 for end in bounds(*args))

    sql = "SELECT flag AS k0, avg(b) FROM t GROUP BY 1"
    fault = caught(sql, lambda: monkeypatch.setattr(statistics, "bounds", narrow))
    assert fault == "unlike DuckDB in rows"


def test_a_wrong_type_is_caught(caught, monkeypatch):
    sql = "SELECT fsum(a) FROM t ORDER BY 1"
    assert caught(sql, lambda: monkeypatch.setattr(calls, "_TYPES", {})) == "unlike DuckDB in types"


def refused(_):
    raise QueryRefused("No.")


@pytest.mark.parametrize(
    ("which", "change", "fault"),
    [
        (1, lambda result: replace(result, epsilon=result.epsilon / 2), "neighbours differ"),
        (1, lambda result: replace(result, types=["INTEGER", "INTEGER"]), "neighbours differ"),
        (1, lambda result: replace(result, columns=["k0", "n"]), "neighbours differ"),
        (1, refused, "a refusal was charged"),
        (
            0,
            lambda result: replace(result, rows=[(0, 2), *result.rows[1:]]),
            "unlike DuckDB in rows",
        ),
        (
            0,
            lambda r: replace(r, rows=r.rows[:1], intervals=r.intervals[:1]),
            "unlike DuckDB in rows",
        ),
    ],
)
def test_a_changed_answer_is_caught(judge, caught, monkeypatch, which, change, fault):
    session = judge.sessions[which]

    def query(*args, **options):
        return change(Session.query(session, *args, **options))

    sql = "SELECT a AS k0, count(*) FROM t GROUP BY 1"
    assert caught(sql, lambda: monkeypatch.setattr(session, "query", query)) == fault


def test_a_refusal_on_one_side_is_caught(judge, caught, monkeypatch):
    def breaking():
        monkeypatch.setattr(judge.sessions[1], "query", lambda sql, **_: refused(sql))

    assert caught("SELECT count(*) FROM t", breaking) == "neighbours differ"


def test_a_fault_is_shrunk():
    sql = "SELECT b AS k0, avg(abs(x) + 1), count(*) FROM t WHERE a > 2 AND flag GROUP BY 1"
    assert shrunk(sql, lambda each: "ABS(x)" in each and "FROM t" in each) == "SELECT ABS(x) FROM t"
