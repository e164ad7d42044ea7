"""A caller's Spark session: its settings, its tables that change, its errors, and cancelling."""

import logging
import os
import re
import threading

import pytest
import sparks
from serving import eventually
from sparks import full
from support import AMPLE, HUGE, Database, engine_of, measurements
from test_docs import blocks

import dpsql
from dpsql.engines.spark import relations as spark_relations
from dpsql.engines.spark import session as spark_session

pytestmark = sparks.MARKS

ID = "{type: integer}"
PEOPLE = f"people: {{privacy_unit: id, max_rows: 1, columns: {{id: {ID}, town: {ID}}}}}"
TOWNS = f"towns: {{public: true, columns: {{code: {ID}}}}}"
COUNT = "SELECT count(*) FROM people"


@pytest.fixture
def spark():
    return sparks.new_session()


@pytest.fixture
def connect(spark, tmp_path):
    def connect(tables: str, budget: str = AMPLE, **options) -> dpsql.Session:
        (database := Database(tmp_path / "unused.duckdb")).declare(tables, budget)
        return sparks.connect(database, spark=spark, **options)

    return connect


@pytest.fixture
def view(spark):
    def view(name: str, query: str) -> None:
        spark.sql(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")

    return view


def people(*rows: tuple) -> str:
    return f"SELECT * FROM VALUES {', '.join(map(str, rows))} t(id, town)"


def value(session: dpsql.Session, sql: str):
    return session.query(sql, epsilon=HUGE).rows[0][0]


def test_the_callers_session_is_read_as_it_is_now_and_left_as_it_was(spark, view, connect):
    times = "timestamp_micros(0) AS Zoned, TIMESTAMP_NTZ '1970-01-01 00:00:00' AS plain"
    view("Events", f"SELECT {times}")
    columns = "{zoned: {type: timestamp}, plain: {type: timestamp}}"
    midnight = "SELECT count(*) FROM events WHERE hour(zoned) = 0 AND zoned = plain"
    before = dict(spark.conf.getAll)
    with connect(f"events: {{privacy_unit: row, columns: {columns}}}") as session:
        assert value(session, midnight) == 1
        view("Events", f"SELECT {times} FROM range(3)")
        assert value(session, midnight) == 3
        assert len(session.history()) == 2  # with no data_version, nothing is replayed
    assert dict(spark.conf.getAll) == before
    assert [row.tableName for row in spark.sql("SHOW TABLES").collect()] == ["Events"]


@full
def test_the_callers_session_stays_the_active_one(spark, connect):
    spark.createDataFrame([(1, 1)], "id INT, town INT").createTempView("people")
    with connect(PEOPLE) as session:
        assert value(session, f"{COUNT} JOIN range(3) ON range = town") == 1
    if "DPSQL_TEST_SPARK" not in os.environ:
        assert spark.getActiveSession() is spark
        assert spark._jvm.SparkSession.active().equals(spark._jsparkSession)


@full
def test_a_data_version_turns_replay_on(view, connect, tmp_path):
    view("people", people((1, 1), (2, 1)))
    view("towns", "SELECT 1 AS code")
    sql, answers = f"{COUNT} JOIN towns ON code = town", []
    for version in ("monday", "monday", "tuesday"):
        with connect(f"{PEOPLE}\n{TOWNS}", ledger=tmp_path / "spent", data_version=version) as s:
            answers.append(s.query(sql))
    assert [answer.replayed for answer in answers] == [False, True, False]


def repeat_a_key(view, connect) -> dpsql.Session:
    view("people", people((1, 1), (2, 2)))
    session = connect(PEOPLE)
    view("people", people((1, 1), (2, 2), (2, 2)))
    return session


@full
def test_a_key_that_stops_holding_fails_whatever_the_filter_and_then_for_free(view, connect):
    with repeat_a_key(view, connect) as session:
        with pytest.raises(dpsql.DataError, match=r"(?s)charge stands.*people.id is a key"):
            session.query(f"{COUNT} WHERE id = 1")
        with pytest.raises(dpsql.SchemaError, match=r"people\.id is a key"):
            session.query(COUNT)
        assert len(session.history()) == 1
        view("people", people((1, 1)))
        assert value(session, COUNT) == 1


@full
def test_without_the_check_in_the_query_a_person_counts_twice(view, connect, monkeypatch):
    monkeypatch.setattr(spark_relations, "_FAIL", "true")
    with repeat_a_key(view, connect) as session:
        assert value(session, COUNT) == 3


@full
@pytest.mark.parametrize("unit", ["id", "{via: id, references: people.id}"])
def test_partition_by_is_verified_on_opening_and_in_each_query(view, connect, unit):
    columns = f"{{id: {ID}, town: {{type: integer, values: [1, 2]}}}}"
    tables = f"{PEOPLE}\nvisits: {{privacy_unit: {unit}, max_rows: 3, columns: {columns}}}"
    budget, sql = f"{AMPLE[:-1]}, partition_by: [visits.town]}}", "SELECT count(*) FROM visits"
    view("people", people((1, 1), (2, 2)))
    view("visits", people((1, 1), (1, 1), (2, 2)))
    with connect(tables, budget) as session:
        assert [value(session, f"{sql} WHERE town = {town}") for town in (1, 2)] == [2, 1]
        assert session.budget().spent == HUGE
        view("visits", f"{people((1, 1))} UNION ALL SELECT 1, NULL")
        with pytest.raises(dpsql.DataError, match=r"(?s)charge stands.*several values"):
            session.query(f"{sql} WHERE town = 1")
    with pytest.raises(dpsql.SchemaError, match="several values"):
        connect(tables, budget)


@full
def test_a_public_join_reads_the_rows_that_its_cap_came_from(spark, view, connect, monkeypatch):
    view("people", people((1, 1), (2, 2)))
    view("towns", "SELECT 1 AS code")
    sql = f"{COUNT} JOIN towns ON code = town"
    with connect(f"{PEOPLE}\n{TOWNS}") as session:
        assert value(session, sql) == 1
        view("towns", "SELECT 1 AS code FROM range(4)")
        with monkeypatch.context() as between_check_and_use:
            between_check_and_use.setattr("dpsql.release.Curator.stale", lambda *_: False)
            assert value(session, sql) == 1
        assert value(session, sql) == value(session, "SELECT count(*) FROM towns") == 4
        assert session.explain(sql).measurements[0].aggregates[0].sensitivity == 4
        held = {row.tableName for row in spark.sql("SHOW TABLES IN global_temp").collect()}
    assert held - {row.tableName for row in spark.sql("SHOW TABLES IN global_temp").collect()}


@full
def test_a_column_that_changes_its_type_is_read_anew(view, connect, monkeypatch):
    view("people", people((1, 1)))
    with connect(PEOPLE) as session:
        view("people", people((1, 2**40)))
        with monkeypatch.context() as between_check_and_use:
            between_check_and_use.setattr("dpsql.release.Curator.stale", lambda *_: False)
            with pytest.raises(dpsql.DataError, match="columns of people have changed"):
                session.query(f"{COUNT} WHERE town > 5")
        assert session.history() == []
        assert value(session, f"{COUNT} WHERE town > 5") == 1
        view("people", people((1, 1)))
        assert value(session, f"{COUNT} WHERE town > 5") == 0


@full
def test_a_query_asked_again_of_a_table_that_is_gone_costs_nothing(spark, view, connect):
    view("people", people((1, 1)))
    with connect(PEOPLE) as session:
        assert value(session, COUNT) == 1
        spark.sql("DROP VIEW people")
        with pytest.raises(dpsql.SchemaError, match="no table or view people"):
            value(session, COUNT)
        assert len(session.history()) == 1


@full
@pytest.mark.parametrize(
    ("name", "query", "message"),
    [
        ("peoples", people((1, 1)), r"(?s)no table or view people.*Did you mean peoples"),
        ("people", "SELECT 1 AS id, 1 AS towns", r"(?s)no column town.*Did you mean towns"),
        ("people", "SELECT 1 AS id, array(1) AS town", "stores it as ARRAY<INT>"),
        ("people", people((1, 1), (1, 2)), "a value repeats"),
    ],
)
def test_tables_that_disagree_with_the_schema_are_named(view, connect, name, query, message):
    view(name, query)
    with pytest.raises(dpsql.SchemaError, match=message):
        connect(PEOPLE)


@full
def test_keys_that_duckdb_cannot_hold_fail_no_query(view, connect):
    odd = "CAST(X'ff' AS STRING) AS a, date_from_unix_date(-2147483648) AS b"
    view("t", f"SELECT {odd} FROM range(9) UNION ALL SELECT NULL, NULL FROM range(5)")
    columns = "{a: {type: text}, b: {type: date}}"
    with connect(f"t: {{privacy_unit: row, columns: {columns}}}") as session:
        for key in "ab":
            rows = session.query(f"SELECT {key}, count(*) FROM t GROUP BY 1", epsilon=HUGE).rows
            assert rows == [(None, 5)]


@pytest.mark.parametrize("guarded", [True, pytest.param(False, marks=full)])
def test_a_view_that_fails_on_a_row_shows_nothing_of_it(view, connect, monkeypatch, guarded):
    view("people", "SELECT CAST('secret' || id AS INT) AS town FROM range(3)")
    session, logged = connect(f"people: {{privacy_unit: row, columns: {{town: {ID}}}}}"), []
    logger = logging.getLogger("SQLQueryContextLogger")
    monkeypatch.setattr(logger, "callHandlers", lambda record: logged.append(record.msg))
    if not guarded:
        monkeypatch.setattr(logger, "filters", [])
    with session, pytest.raises(dpsql.DataError, match="charge stands") as failure:
        session.query(f"{COUNT} WHERE town > 0")
    assert failure.value.__context__ is None
    assert ("secret" in f"{failure.value}{logged}") != guarded


@full
@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("strip_accents(town::TEXT) = 'a'", "strip_accents cannot be used"),
        ("town::TEXT ~ '(a|b)*'", "repeats a group"),
        ("town::TEXT ~ '('", "missing"),
        ("hour(to_timestamp(town) AT TIME ZONE 'Factory') = 1", "zones"),
        ("floor(" * 12 + "town / 3" + ")" * 12 + " = 1", "too large"),
    ],
)
def test_what_spark_cannot_run_safely_is_refused_for_free(view, connect, condition, message):
    view("people", people((1, 1)))
    with connect(PEOPLE) as session:
        with pytest.raises(dpsql.QueryRefused, match=message):
            session.query(f"{COUNT} WHERE {condition}")
        assert session.history() == []


@full
def test_a_public_subquerys_collation_is_followed_or_refused(view, connect):
    view("t", "SELECT * FROM VALUES ('ab'), ('AB'), ('áb'), (CAST(X'41ff' AS STRING)) t(word)")
    view("p", "SELECT * FROM VALUES ('aB'), ('Ab') p(name)")
    tables = """t: {privacy_unit: row, columns: {word: {type: text}}}
p: {public: true, columns: {name: {type: text, unique: true}}}"""
    forms = [
        "t WHERE word = (SELECT min(name) COLLATE {} FROM p)",
        "t WHERE word IN (SELECT name COLLATE {} FROM p)",
        "t JOIN (SELECT name COLLATE {} AS name FROM p) ON name = word",
    ]
    counts = [f"SELECT count(*) FROM {form}" for form in forms]
    with connect(tables) as session:
        for count in counts:
            with pytest.raises(dpsql.QueryRefused, match="NOACCENT"):
                session.query(count.format("NOACCENT"))
        assert session.history() == []
        assert [value(session, count.format("NOCASE")) for count in counts] == [2, 2, 4]


@full
def test_cancel_stops_the_job(view, connect):
    view("t", "SELECT id FROM range(1000000000000000)")
    with connect(f"t: {{privacy_unit: row, columns: {{id: {ID}}}}}") as session:
        threading.Thread(target=lambda: eventually(session.history) and session.cancel()).start()
        with pytest.raises(dpsql.QueryCancelled):
            session.query("SELECT count(*) FROM t WHERE id % 7 = 1")
        view("t", "SELECT id FROM range(8)")  # which needs the cores that the job had
        assert value(session, "SELECT count(*) FROM t WHERE id % 7 = 1") == 1


@full
def test_no_private_table_is_broadcast(spark, view, connect):
    view("people", "SELECT id, id AS town FROM range(2)")
    view("towns", "SELECT id AS code FROM range(900)")
    sql = f"{COUNT} a JOIN people b USING (id) LEFT JOIN towns ON code > a.town + b.town"
    with connect(f"{PEOPLE}\n{TOWNS}") as session:
        engine, (measured,) = engine_of(session), measurements(session, sql)
        plan = engine._spark.work(
            lambda s: s.sql(f"EXPLAIN {engine._prepared(s, measured)}").first()[0], None
        )
    assert re.findall(r"Broadcast\w+Join \w+", plan) == ["BroadcastNestedLoopJoin BuildRight"]


@full
def test_another_series_of_spark_is_refused(connect, monkeypatch):
    monkeypatch.setattr(spark_session, "_SERIES", (3, 5))
    with pytest.raises(dpsql.DataError, match=r"Use Spark 3\.5"):
        connect(PEOPLE)


def test_the_pages_example_runs(tmp_path, monkeypatch):
    (schema,), (script,) = (blocks("docs/spark.md", language) for language in ("yaml", "python"))
    (tmp_path / "visits.yaml").write_text(schema, "utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"spark": sparks.new_session({})}
    exec(script, names)
    assert dict(names["result"].rows) == pytest.approx({"home": 20000, "cart": 10000}, abs=500)
