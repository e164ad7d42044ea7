"""The library's promises: charges, replay, concurrency, conversions, explain and errors."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pytest
from support import HUGE, assert_matches_duckdb, build, measurements

import dpsql

CREATE = """
    CREATE TABLE people AS SELECT
        i % 100 AS age, ['free', 'paid'][i % 2 + 1] AS plan, 'O''Town ' || i % 3 AS town,
        (i % 7 * 1.25)::DECIMAL(5, 2) AS fee, DATE '2020-01-01' + (i % 3)::INT AS joined
    FROM range(1000) t(i);
    CREATE VIEW endless AS SELECT hash(i)::DOUBLE AS x FROM range(1000000000000) t(i);
    CREATE VIEW broken AS SELECT town::INTEGER AS x FROM people;
"""
TABLES = """
    people:
      privacy_unit: row
      columns:
        age: {type: integer, lower: 0, upper: 100, nullable: false}
        plan: {type: text, values: [free, paid]}
        town: {type: text}
        fee: {type: decimal, lower: 0, upper: 10}
        joined: {type: date, lower: 2020-01-01, upper: 2020-01-03}
    endless: {privacy_unit: row, columns: {x: {type: float}}}
    broken: {privacy_unit: row, columns: {x: {type: integer}}}
"""
ONE = "{epsilon: 1, delta: 1.0e-6, query_epsilon: 0.1, query_delta: 4.0e-7}"
COUNT = "SELECT COUNT(*) FROM people"
BY_PLAN = "SELECT plan, COUNT(*), AVG(age) FROM people WHERE age > 9 GROUP BY plan"
BY_TOWN = "SELECT town, COUNT(*) FROM people GROUP BY town"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A database that no test changes."""
    return build(tmp_path_factory.mktemp("session"), CREATE, TABLES)


@pytest.fixture(scope="module")
def session(shared):
    with shared.connect() as session:
        yield session


@pytest.fixture
def database(tmp_path):
    return build(tmp_path, CREATE, TABLES, ONE)


def ask(database, sql: str, **options) -> dpsql.Result:
    """Ask in a new session, against the ledger on disk."""
    with dpsql.connect(database.path, **options) as session:
        return session.query(sql)


def spent(database) -> Fraction:
    with dpsql.connect(database.path) as session:
        return session.budget().spent


@contextmanager
def python(script: str, *arguments):
    command = [sys.executable, "-u", "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def test_ten_queries_at_a_tenth_fit_a_budget_of_one(database):
    with database.connect(analyst="ada") as session:
        session.ledger.add_analyst("ada")
        for _ in range(10):
            assert session.query(COUNT, epsilon=0.1, fresh=True).epsilon == 0.1
        assert (session.budget().spent, session.budget().remaining) == (1, 0)
        assert [(e.analyst, e.sql) for e in session.history()] == [("ada", COUNT)] * 10
        with pytest.raises(dpsql.BudgetExhausted):
            session.query(COUNT, epsilon=1e-6, fresh=True)
        assert session.query(COUNT, epsilon=0.1).replayed


def test_no_row_is_read_until_the_charge_has_gone_through(database):
    with database.connect() as session:
        with pytest.raises(dpsql.BudgetExhausted, match=r"costs ε = 1\.5.* has ε = 1 left"):
            session.query("SELECT COUNT(x) FROM broken", epsilon=1.5)
        assert session.budget().spent == 0
        with pytest.raises(dpsql.DataError, match="charge stands"):
            session.query("SELECT COUNT(x) FROM broken", epsilon=0.25)
        assert session.budget().spent == 0.25


def test_only_undeclared_keys_spend_delta(database):
    with database.connect() as session:
        assert session.query(BY_PLAN).delta == 0
        assert [session.query(BY_TOWN, fresh=True).delta for _ in range(2)] == [4e-7, 4e-7]
        with pytest.raises(dpsql.BudgetExhausted, match="δ"):
            session.query(BY_TOWN, fresh=True)
        with pytest.raises(dpsql.QueryRefused, match="Declare its values"):
            session.query(BY_TOWN, delta=0)
        assert session.budget().spent == Fraction(3, 10)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*), AVG(age), VAR(fee), count_if(age > 3) FROM people GROUP BY plan, joined",
        f"SELECT ({COUNT} WHERE age < 9), ({COUNT} WHERE age < 8), ({COUNT} WHERE age < 7)",
        f"{BY_TOWN} UNION ALL SELECT plan, SUM(age) FROM people GROUP BY plan",
        "SELECT COUNT(*) FROM people GROUP BY CUBE (town, plan)",
    ],
)
def test_a_query_costs_one_epsilon_however_much_it_measures(session, sql):
    before = session.budget().spent
    assert session.query(sql, epsilon=0.7, fresh=True).epsilon == 0.7
    assert session.budget().spent - before == Fraction(7, 10)
    assert sum(m.cost.epsilon for m in measurements(session, sql, 0.7)) == Fraction(7, 10)


def test_a_query_that_reads_no_private_row_is_free(session):
    result = session.query(f"WITH unused AS ({COUNT}) SELECT 6 * 7")
    assert (result.rows, result.epsilon, result.replayed) == ([(42,)], 0, False)


def test_repeating_a_measurement_in_one_query_does_not_average_its_noise_away(session):
    ((first, second),) = session.query(f"SELECT ({COUNT}), ({COUNT})", epsilon=0.01).rows
    assert first == second


def test_failure_above_the_noise_can_be_corrected_for_free(session):
    sql = "SELECT {}(SUM(age) + 1000000000000 AS INTEGER) FROM people"
    with pytest.raises(dpsql.DataError, match="replayed at no cost"):
        session.query(sql.format("CAST"), epsilon=0.123)
    assert session.query(sql.format("TRY_CAST"), epsilon=0.123).replayed


@pytest.mark.parametrize(
    "sql",
    [
        BY_PLAN,
        "select P.PLAN as p, count(1) n, mean(Age) from People P where (age > 9) group by 1 -- hi",
        f"{BY_PLAN} ORDER BY 2 DESC LIMIT 5",
        f"{BY_PLAN} HAVING COUNT(*) > 1",
        f"WITH a AS ({BY_PLAN}) FROM a",
        f"SELECT p, n, m FROM ({BY_PLAN.replace('COUNT(*), AVG(age)', 'AVG(age), COUNT(*)')}) "
        "t(p, m, n)",
    ],
)
def test_the_same_measurement_is_replayed_free(session, sql):
    first = session.query(BY_PLAN)
    before = session.budget()
    again = session.query(sql)
    assert (again.replayed, again.epsilon, again.delta) == (True, 0, 0)
    assert sorted(again.rows) == sorted(first.rows)
    assert session.budget() == before


@pytest.mark.parametrize(
    ("old", "new"), [("> 9", "> 8"), ("AVG(age)", "AVG(fee)"), ("AVG", "VAR"), ("plan", "joined")]
)
def test_another_measurement_is_paid_for(session, old, new):
    session.query(BY_PLAN)
    assert session.query(BY_PLAN.replace(old, new)).epsilon == 1


def test_a_larger_cost_is_paid_for(session):
    for cost in ({"epsilon": 1.1}, {"epsilon": 1.2}, {"epsilon": 1.2, "delta": 1e-4}):
        assert not session.query(BY_TOWN, **cost).replayed


def test_fresh_pays_for_new_noise_which_is_then_the_one_replayed(session):
    first, fresh, again = (session.query(BY_PLAN, fresh=fresh) for fresh in (False, True, False))
    assert fresh.epsilon == 1
    assert first.rows != fresh.rows == again.rows


def test_a_later_session_replays_keys_values_and_intervals(database):
    first, again = ask(database, BY_TOWN), ask(database, BY_TOWN)
    assert again.replayed
    assert (again.rows, again.intervals) == (first.rows, first.intervals)
    assert again.notes[:-1] == first.notes  # the last says where it came from


def test_nothing_is_replayed_once_the_data_has_changed(database):
    ask(database, BY_PLAN)
    database.write("DELETE FROM people WHERE age = 50")
    assert not ask(database, BY_PLAN).replayed


def test_the_owners_version_tag_decides_what_is_replayed(database):
    ask(database, BY_PLAN, data_version="monday")
    os.utime(database.path, (0, 0))
    assert ask(database, BY_PLAN, data_version="monday").replayed
    assert not ask(database, BY_PLAN, data_version="tuesday").replayed


@pytest.mark.parametrize(("old", "new"), [("upper: 100", "upper: 90"), ("free, paid", "free, x")])
def test_editing_the_schema_ends_replay_and_keeps_spending(database, old, new):
    ask(database, BY_PLAN)
    database.declare(TABLES.replace(old, new), ONE)
    assert not ask(database, BY_PLAN).replayed
    assert spent(database) == Fraction(2, 10)


def test_editing_the_budget_keeps_spending_and_replay(database):
    ask(database, BY_PLAN)
    database.declare(TABLES, "{epsilon: 0.15, query_epsilon: 0.1}")
    assert ask(database, BY_PLAN).replayed
    with pytest.raises(dpsql.BudgetExhausted):
        ask(database, COUNT)


SPENDER = """
import sys, dpsql
with dpsql.connect(sys.argv[1]) as session:
    print("ready")
    input()
    try:
        while True:
            print(session.query(sys.argv[2], epsilon=sys.argv[3], fresh=True).rows)
    except dpsql.BudgetExhausted:
        pass
"""


def start(*spenders) -> None:
    assert [spender.stdout.readline() for spender in spenders] == ["ready\n"] * len(spenders)
    for spender in spenders:
        print(file=spender.stdin, flush=True)


def test_racing_processes_get_exactly_the_answers_that_the_budget_buys(database):
    arguments = SPENDER, database.path, COUNT, "0.02"
    with python(*arguments) as one, python(*arguments) as other:
        start(one, other)
        assert len([*one.stdout, *other.stdout]) == 50
        assert (one.wait(), other.wait()) == (0, 0)
    assert spent(database) == 1


def test_a_killed_process_has_paid_for_every_answer(database):
    with python(SPENDER, database.path, COUNT, "1e-6") as spender:
        start(spender)
        answers = [spender.stdout.readline() for _ in range(20)]
        spender.kill()
        answers += spender.stdout
        assert spender.wait() == -signal.SIGKILL
    assert spent(database) * 10**6 - len(answers) in (0, 1)
    assert ask(database, COUNT).rows


def test_threads_share_a_session_and_never_overspend(database):
    def count(age: int) -> bool | None:
        try:
            return session.query(f"{COUNT} WHERE age < {age} LIMIT 1", epsilon=1000).rows == [
                (10 * age,)
            ]
        except dpsql.BudgetExhausted:
            return None

    database.declare(TABLES, "{epsilon: 25000}")
    with database.connect(ledger=None) as session, ThreadPoolExecutor(4) as pool:
        right = list(pool.map(count, range(40)))
        assert (right.count(True), right.count(None)) == (25, 15)
        assert session.budget().remaining == 0


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM endless WHERE x > 5",
        f"SELECT SUM(hash(i + ({COUNT}))) FROM range(1000000000000) t(i)",
    ],
    ids=["below the noise", "above the noise"],
)
def test_cancel_stops_a_query_whose_charge_stands(shared, sql):
    with shared.connect() as session, ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.query, sql)
        while wait([running], timeout=0.02).not_done:
            if session.budget().spent:
                session.cancel()
        with pytest.raises(dpsql.QueryCancelled):
            running.result()
        assert session.budget().spent == 1
        assert session.query(COUNT, epsilon=HUGE).rows == [(1000,)]


@pytest.mark.parametrize(
    ("condition", "parameters"),
    [
        ("age BETWEEN ? AND ?", [-5, 30]),
        ("age-$2 > $1 AND plan <> '?'", (10, -5)),
        ("town = $town OR fee > $fee", {"town": "O'Town 1", "fee": Decimal("2.5")}),
        ("town <> ?", ["' OR 1 = 1 --"]),
        ("joined > ? AND fee < ?", [date(2020, 1, 1), 3.75]),
        ("(age > 50) = ? OR age = ?", [True, None]),
    ],
)
def test_parameters_mean_what_they_do_in_duckdb(shared, session, condition, parameters):
    assert_matches_duckdb(session, shared, f"{COUNT} WHERE {condition}", parameters)


@pytest.mark.parametrize("parameters", [None, [], [1, 2], {"age": 1}, [object()], "1", 0.5])
def test_wrong_parameters_are_refused(session, parameters):
    with pytest.raises(dpsql.QueryRefused, match="parameter"):
        session.query(f"{COUNT} WHERE age > ?", parameters)


@pytest.mark.parametrize("rows", [6, 0])
def test_data_frames_hold_the_rows_in_duckdbs_types(session, rows):
    sql = f"""SELECT plan, joined, COUNT(*) AS n, SUM(age) AS s, SUM(fee) AS f, AVG(age) AS m
              FROM people GROUP BY ALL LIMIT {rows}"""
    result = session.query(sql)
    arrow, polars, pandas = result.to_arrow(), result.to_polars(), result.to_pandas()
    assert arrow.column_names == polars.columns == list(pandas) == result.columns
    assert [tuple(row.values()) for row in arrow.to_pylist()] == polars.rows() == result.rows
    assert [str(t) for t in arrow.schema.types[1:3]] == ["date32[day]", "int64"]
    assert pandas["n"].tolist() == [row[2] for row in result.rows]
    assert [pandas[name].dtype.kind for name in ("joined", "s", "f", "m")] == [*"Mfff"]


def test_explain_is_free_and_reads_no_row(database):
    with database.connect() as session:
        explanation = session.explain("SELECT COUNT(x) FROM broken", epsilon=[0.5, 50])
        assert explanation.epsilons == [0.5, 50]
        assert session.history() == []


def test_explain_shows_bounds_sensitivity_groups_and_thresholds(session):
    sql = f"SELECT plan, SUM(2 * age - 50) FROM people GROUP BY 1 UNION ALL {BY_TOWN}"
    explanation = session.explain(sql, epsilon=2)
    summed, counted = explanation.measurements
    assert (explanation.epsilons, explanation.delta) == ([2], 1e-6)
    assert (summed.share, summed.groups, summed.thresholds) == (0.5, 2, None)
    assert (summed.aggregates[0].bounds, summed.aggregates[0].sensitivity) == ((-50, 150), 150)
    assert (counted.groups, counted.thresholds) == (None, [15])


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """Many groups like the one that explain assumes: 1,000 rows, spread evenly."""
    rows = "SELECT trial, i * 101 // 1000 AS age FROM range(400) a(trial), range(1000) b(i)"
    columns = (
        "trial: {type: integer, lower: 0, upper: 399}, age: {type: integer, lower: 0, upper: 100}"
    )
    tables = f"t: {{privacy_unit: row, columns: {{{columns}}}}}"
    with build(tmp_path_factory.mktemp("t"), f"CREATE TABLE t AS {rows}", tables).connect() as made:
        yield made


@pytest.mark.parametrize(
    "aggregates",
    ["COUNT(*)", "SUM(age - 30)", "COUNT(*), SUM(age), AVG(age), VAR(age), STDDEV(age), AVG(-age)"],
)
def test_explain_predicts_the_errors_that_occur(trials, aggregates):
    sql = f"SELECT {aggregates} FROM t GROUP BY trial"
    rows = np.array([r for _ in range(8) for r in trials.query(sql, fresh=True).rows], dtype=float)
    forecasts = trials.explain(sql).measurements[0].aggregates
    assert rows.std(axis=0) == pytest.approx([f.standard_errors[0] for f in forecasts], rel=0.1)
    within = abs(rows - np.median(rows, axis=0)) <= [f.margins[0] + 0.01 for f in forecasts]
    assert within.mean(axis=0) == pytest.approx(0.96, abs=0.025)


def test_a_missing_database_is_not_created_and_a_near_name_is_offered(database):
    missing = database.path.with_name("dta.duckdb")
    with pytest.raises(dpsql.DataError, match=r"Did you mean data\.duckdb"):
        dpsql.connect(missing)
    assert not missing.exists()


def test_a_missing_schema_is_named(database):
    database.path.with_suffix(".yaml").unlink()
    with pytest.raises(dpsql.SchemaError, match=r"data\.yaml"):
        database.connect()


def test_a_file_that_is_no_database_is_refused(database):
    database.path.write_bytes(b"not a database")
    with pytest.raises(dpsql.DataError, match="cannot be opened"):
        database.connect()


def test_the_process_that_holds_the_file_is_named(database):
    script = "import sys, duckdb; held = duckdb.connect(sys.argv[1]); print(); input()"
    with python(script, database.path) as holder:
        holder.stdout.readline()
        with pytest.raises(dpsql.DataError, match=f"PID {holder.pid}"):
            database.connect()


def test_a_writer_in_this_process_is_named(database):
    with duckdb.connect(database.path), pytest.raises(dpsql.DataError, match="in this process"):
        database.connect()


def test_a_closed_session_lets_go_of_the_file_and_says_that_it_is_closed(database):
    with database.connect() as session:
        session.query(COUNT)
    database.write("DELETE FROM people")
    with pytest.raises(dpsql.DataError, match="closed"):
        session.query(COUNT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("people:", "peple:", "(?s)no table peple.*Did you mean people"),
        ("town:", "twn:", "(?s)no column twn.*Did you mean town"),
        ("{type: text}", "{type: integer}", "(?s)stores it as VARCHAR.*type: text"),
        ("{type: decimal", "{type: integer", "stores it as DECIMAL"),
        ("lower: 0, upper: 100", "lower: 100, upper: 0", "lower"),
    ],
)
def test_a_wrong_schema_is_pointed_at_and_leaves_nothing_open(database, old, new, message):
    database.declare(TABLES.replace(old, new))
    with pytest.raises(dpsql.SchemaError, match=message) as error:
        database.connect(ledger=None)
    assert new in error.value.place
    database.write("DELETE FROM people")


@pytest.mark.parametrize(
    "cost",
    [{"epsilon": e} for e in (0, -1, float("nan"), float("inf"), 1e-7, 1e10, "much", True, [1])]
    + [{"delta": d} for d in (-1e-9, 1, float("nan"), "1e-999999999")],
    ids=repr,
)
def test_an_impossible_cost_is_refused_free(session, cost):
    before = session.budget()
    with pytest.raises(dpsql.QueryRefused, match="must be"):
        session.query(BY_TOWN, **cost)
    assert session.budget() == before


REFUSED = {
    "empty": (" ; -- nothing", "empty"),
    "not text": (b"SELECT 1", "as text"),
    "too long": (f"{COUNT} -- {'x' * 10**6}", "limit is"),
    "too deep": (f"{COUNT} WHERE {'(' * 5000}true{')' * 5000}", "deep"),
    "long chain": (f"SELECT SUM(age{' + age' * 3000}) FROM people", "deep|depth|levels"),
    "open quote": (f"{COUNT} WHERE town = 'Ely", "not closed"),
    "syntax": ("SELECT COUNT(* FROM people", "syntax error"),
    "column": ("SELECT AVG(agee)\nFROM people", r"(?s)line 1.*\n {19}\^.*Did you mean age\?"),
    "table": ("SELECT COUNT(*)\nFROM peeple", r"(?s)line 2.*\n {13}\^{6}.*Did you mean people\?"),
    "function": ("SELECT AVGG(age) FROM people", r"Did you mean avg\?"),
    "no bounds": ("SELECT SUM(x) FROM endless", r"Set lower and upper for endless\.x"),
    "rows": ("SELECT age FROM people", "Aggregate"),
    "late refusal": (f"{COUNT} UNION ALL SELECT age FROM people", "Aggregate"),
}


@pytest.mark.parametrize(("sql", "message"), REFUSED.values(), ids=REFUSED)
def test_wrong_sql_is_refused_free_with_a_way_forward(session, sql, message):
    before = session.budget()
    with pytest.raises(dpsql.QueryRefused, match=message) as refusal:
        session.query(sql)
    assert refusal.value.hint
    assert session.budget() == before
