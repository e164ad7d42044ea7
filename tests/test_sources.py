"""Files, folders and open connections answer as a DuckDB file does, also once they change."""

import doctest
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context

import duckdb
import pandas
import polars
import psycopg
import pyarrow
import pytest
import sqlalchemy
from click.testing import CliRunner
from serving import serving
from support import HUGE, Database, assert_matches_duckdb, build, close
from test_docs import blocks

import dpsql
from dpsql import progress
from dpsql.cli import main
from dpsql.engines.duckdb.live import LiveEngine
from dpsql.engines.files.store import Files

SHOP = """
    CREATE TABLE kinds AS SELECT range AS id, 'k' || range AS name FROM range(3);
    CREATE TABLE orders AS SELECT range AS id, range % 20 AS who, range % 3 AS kind FROM range(60);
    CREATE TABLE items AS SELECT range % 60 AS parent, range % 7 / 2 AS price FROM range(200);
"""
TABLES = """
kinds: {public: true, columns: {id: {type: integer, unique: true}, name: {type: text}}}
orders:
  privacy_unit: who
  max_rows: 3
  columns: {id: {type: integer}, who: {type: integer}, kind: {type: integer, values: [0, 1, 2]}}
items:
  privacy_unit: {via: parent, references: orders.id}
  max_rows: 12
  columns: {parent: {type: integer}, price: {type: float, lower: 0, upper: 3}}
"""
BY_KIND = (
    "SELECT name, count(*), sum(price) FROM items JOIN orders ON parent = orders.id "
    "JOIN kinds ON kind = kinds.id GROUP BY name"
)
ONE = "t: {privacy_unit: row, columns: {x: {type: integer, lower: 0, upper: 9}}}"
SUM = "SELECT sum(x) FROM t"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return build(tmp_path_factory.mktemp("shop"), SHOP, TABLES)


def declared(path, tables=ONE, **budget):
    (database := Database(path)).declare(tables, **budget)
    return database


def borrow(connection, tmp_path, tables=ONE, *, budget=None, **options):
    declared(tmp_path / "live", tables, **({"budget": budget} if budget else {}))
    return dpsql.connect(connection, tmp_path / "live.yaml", ledger=":memory:", **options)


def one(session, sql=SUM):
    return session.query(sql, epsilon=HUGE).rows[0][0]


def write_parquet(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(query).to_parquet(str(path))


def test_a_folder_of_mixed_files_answers_as_the_database(shop, tmp_path):
    (folder := tmp_path / "x=1 [a]").mkdir()
    (folder / "notes.csv").write_bytes(b'\xff"')
    with duckdb.connect(shop.path, read_only=True) as source:
        source.execute(f"COPY kinds TO '{folder}/Kinds.tsv' (DELIMITER '\t')")
        source.execute(f"COPY orders TO '{folder}/orders' (FORMAT parquet, PARTITION_BY kind)")
        for half in (0, 1):
            source.execute(f"COPY (FROM items WHERE parent % 2 = {half}) TO '{folder}/i{half}.csv'")
    tables = TABLES.replace("max_rows: 12", "max_rows: 12\n  file: i?.csv")
    with declared(folder, tables).connect() as session:
        assert_matches_duckdb(session, shop, BY_KIND)
    assert {path.name for path in tmp_path.iterdir()} == {folder.name, f"{folder.name}.yaml"}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"u.parquet": "1 AS x"}, "no CSV, TSV or Parquet file for the table t"),
        ({"t.parquet": "1 AS x", "t/a.parquet": "1 AS x"}, "could hold the table t"),
        ({"t.parquet": "1 AS y"}, "has no column x"),
        ({"t.parquet": "1.5 AS x"}, "declared integer"),
        ({"t/a.parquet": "1 AS x", "t/b.parquet": "1.5 AS x"}, "x is INTEGER in"),
    ],
)
def test_files_that_do_not_fit_the_schema_are_refused(tmp_path, files, said):
    for name, items in files.items():
        write_parquet(tmp_path / "d" / name, f"SELECT {items}")
    with pytest.raises(dpsql.Error, match=said):
        declared(tmp_path / "d").connect()


def test_changed_files_are_read_again_under_the_same_budget(tmp_path):
    (parts := tmp_path / "d/t").mkdir(parents=True)
    (parts / "a.csv").write_text("x\n1\n")
    with declared(tmp_path / "d").connect() as session:
        assert one(session) == 1
        assert session.query(SUM, epsilon=HUGE).replayed
        (parts / "b.csv").write_text("x\noops\n")
        assert session.kept(SUM, epsilon=HUGE) is None
        with pytest.raises(dpsql.DataError, match="line 2"):
            one(session)
        (parts / "b.csv").write_text("x\n2\n")
        gc.collect()
        assert one(session) == 3
        assert session.budget().spent == 2 * HUGE


@pytest.mark.parametrize("tag", [None, "v1"])
def test_replay_ends_when_the_options_change(tmp_path, tag):
    (tmp_path / "t.csv").write_text("x\n1\n9\n")
    answers = []
    for tables in (ONE, ONE, ONE.replace("row,", "row, csv: {nulls: ['9']},")):
        with declared(tmp_path / "t.csv", tables).connect(None, data_version=tag) as session:
            result = session.query(SUM, epsilon=HUGE)
            answers.append((result.rows[0][0], result.replayed))
    assert answers == [(10, False), (10, True), (1, False)]


def test_parquet_that_changes_during_a_query_gives_no_answer(tmp_path, monkeypatch):
    write_parquet(file := tmp_path / "t.parquet", "SELECT 1 AS x")
    with declared(file).connect() as session:
        assert one(session) == 1  # which finds that x needs no clipping
        before = file.stat()
        write_parquet(file, "SELECT 1000 AS x")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        with monkeypatch.context() as patch:
            patch.setattr(Files, "stale", lambda *_: False)  # as if it had changed just after
            with pytest.raises(dpsql.DataError, match="changed while it was read"):
                session.query(SUM, epsilon=HUGE, fresh=True)
        assert session.query(SUM, epsilon=HUGE, fresh=True).rows == [(9,)]


def test_the_budget_is_shown_without_loading_the_data(tmp_path):
    (file := tmp_path / "t.csv").write_text("x\noops\n")
    declared(file)
    commands = [
        ["budget", str(file)],
        ["analyst", "add", str(file), "a"],
        ["query", str(file), SUM],
    ]
    assert [CliRunner().invoke(main, each).exit_code for each in commands] == [0, 0, 1]


def test_data_with_no_path_needs_its_schema_named():
    with duckdb.connect() as connection, pytest.raises(dpsql.DataError, match="schema must be"):
        dpsql.connect(connection)


def test_a_command_shows_progress_only_on_a_terminal(tmp_path, monkeypatch):
    (file := tmp_path / "t.csv").write_text("x\n1\n")
    shown, database = [], declared(file)
    monkeypatch.setattr(progress, "showing", lambda name, _: nullcontext(shown.append(name)))
    database.connect().close()
    for terminal, expected in ((False, []), (True, ["t.csv"])):
        monkeypatch.setattr("dpsql.cli.process.is_terminal", lambda _, answer=terminal: answer)
        done = copy_context().run(CliRunner().invoke, main, ["query", str(file), SUM])
        assert (done.exit_code, shown) == (0, expected)


def test_progress_is_shown_and_erased(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    asked = threading.Event()
    with progress.showing("t\x1b.csv", lambda: asked.set() or 42.0):
        asked.wait(60)
    out, err = capsys.readouterr()
    assert (out, err[:20], err[-4:]) == ("", "\rLoading t?.csv: 42%", "\r\x1b[K")


def test_an_analyst_is_not_told_why_a_file_cannot_be_loaded(tmp_path):
    (file := tmp_path / "t.csv").write_text("x\n1\n")
    with serving(declared(file)) as server, server.connect() as client:
        assert client.execute(SUM).fetchall()
        file.write_text("x\n1\noops\n")
        with pytest.raises(psycopg.Error, match="cannot be used") as raised:
            client.execute(SUM)
        assert "t.csv" not in str(raised.value)
        assert "line 3" in server.events("unusable")[0]["message"]


def test_sqlalchemy_takes_a_file_or_a_connection(tmp_path):
    (file := tmp_path / "t.csv").write_text("x\n4\n")
    declared(file)
    options = f"schema={tmp_path}/t.yaml&ledger=:memory:&epsilon={HUGE}"
    with duckdb.connect() as theirs:
        theirs.execute("CREATE TABLE t AS SELECT 4 AS x")
        for path, given in ((f"/{file}", {}), ("", {"data": theirs})):
            engine = sqlalchemy.create_engine(f"dpsql://{path}?{options}", connect_args=given)
            with engine.connect() as connection:
                assert connection.exec_driver_sql(SUM).scalar() == 4
            engine.dispose()


def test_a_read_only_connection_answers_as_the_file_from_many_threads(shop):
    queries = [
        BY_KIND,
        "SELECT count(*) FROM items",
        "SELECT count(DISTINCT who), median(kind) FROM orders",
        "SELECT count(*) FROM orders WHERE id IN (SELECT parent FROM items WHERE price > 2)",
    ]
    with duckdb.connect(shop.path, read_only=True) as connection, shop.connect() as on_file:
        with dpsql.connect(connection, shop.path.with_suffix(".yaml"), ledger=":memory:") as live:
            with ThreadPoolExecutor(4) as pool:
                found = list(pool.map(lambda sql: live.query(sql, epsilon=HUGE), queries))
            for sql, result in zip(queries, found, strict=True):
                wanted = on_file.query(sql, epsilon=HUGE)
                assert result.types == wanted.types
                assert all(map(close, result.rows[0], wanted.rows[0]))
        assert connection.execute("SELECT count(*) FROM kinds").fetchall() == [(3,)]


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_registered_frame_is_read_as_it_is_now(tmp_path, make):
    with duckdb.connect() as connection:
        connection.register("t", make({"x": [1, 2]}))
        with borrow(connection, tmp_path) as session:
            assert one(session) == 3
            connection.register("t", make({"x": [1, 1000]}))
            assert one(session) == 10
            connection.register("t", make({"x": [1.5]}))
            with pytest.raises(dpsql.SchemaError, match="declared integer"):
                one(session)
            assert session.budget().spent == 2 * HUGE


def test_nothing_found_on_a_connection_outlives_a_query(tmp_path):
    with duckdb.connect() as connection:
        connection.execute(SHOP.replace("CREATE", "CREATE TEMP"))
        with borrow(connection, tmp_path, TABLES) as session:
            assert one(session, "SELECT count(*) FROM orders") == 60
            assert one(session, "SELECT max(name) FROM kinds") == "k2"
            connection.execute("BEGIN; INSERT INTO orders SELECT range + 60, 0, 0 FROM range(99)")
            assert one(session, "SELECT count(*) FROM orders") == 60  # the cap holds
            connection.execute("UPDATE kinds SET name = 'z' WHERE id = 0")
            assert one(session, "SELECT max(name) FROM KINDS") == "z"
            connection.execute("INSERT INTO orders VALUES (1, 2, 0)")
            with pytest.raises(dpsql.SchemaError, match="a value repeats"):
                one(session, "SELECT count(*) FROM items")
            connection.execute("ROLLBACK")
            assert one(session, "SELECT count(*) FROM items") == 200
            # The query does not name this table, but reaches the person through it.
            connection.execute("ALTER TABLE orders ALTER id TYPE INTEGER")
            assert one(session, "SELECT count(*) FROM items") == 200
            connection.execute("ALTER TABLE orders ALTER id TYPE SMALLINT")
            assert session.column_types()["orders"]["id"] == "SMALLINT"


@pytest.mark.parametrize(
    ("table", "budget", "said"),
    [
        ("max_rows: 1", None, "a value repeats"),
        ("max_rows: 2", "{epsilon: 1e12, partition_by: [t.x]}", "several values"),
    ],
)
def test_people_are_verified_on_the_rows_measured(tmp_path, monkeypatch, table, budget, said):
    columns = "{id: {type: text}, x: {type: integer, values: [1, 2]}}"
    tables = f"t: {{privacy_unit: id, {table}, columns: {columns}}}"
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 'a' AS id, 1 AS x")
        session = borrow(connection, tmp_path, tables, budget=budget)
        connection.execute("INSERT INTO t VALUES ('a', 2)")
        with pytest.raises(dpsql.SchemaError, match=said):
            borrow(connection, tmp_path, tables, budget=budget)
        with pytest.raises(dpsql.SchemaError, match=said):
            one(session, f"{SUM} WHERE x = 2")
        # The broken twin, which trusts what it verified on opening.
        monkeypatch.setattr("dpsql.engines.duckdb.live.verify_unique", lambda *_: None)
        monkeypatch.setattr(LiveEngine, "_verify_attributes", lambda *_: None)
        assert one(session, f"{SUM} WHERE x = 2") == 2


def test_a_connection_replays_only_under_a_tag(tmp_path):
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS x")
        for tag in (None, "v1"):
            with borrow(connection, tmp_path, data_version=tag) as session:
                assert [session.query(SUM).replayed for _ in "12"] == [False, bool(tag)]


def test_the_callers_settings_do_not_reach_the_answer(tmp_path):
    texts = ", ".join(f"{name}: {{type: text}}" for name in ("plain", "folded", "e"))
    tables = f"t: {{privacy_unit: row, columns: {{{texts}, seen: {{type: timestamp}}}}}}"
    with duckdb.connect() as connection:
        connection.execute("""
            CREATE TABLE t (plain TEXT, folded TEXT COLLATE nocase, e ENUM ('a'), seen TIMESTAMPTZ);
            INSERT INTO t VALUES ('a', 'a', 'a', '2024-01-01 23:00:00+00');
            SET TimeZone = 'Asia/Tokyo'; SET default_collation = 'nocase';
            SET arrow_lossless_conversion = true; CREATE MACRO count_star() AS 7
        """)
        with borrow(connection, tmp_path, tables) as session:
            conditions = ["plain = 'A'", "folded = 'A'", "e = 'a'", "hour(seen) = 23"]
            counts = [one(session, f"SELECT count(*) FROM t WHERE {each}") for each in conditions]
        assert counts == [0, 1, 1, 1]


def test_a_connection_that_cannot_be_read_says_why_and_shows_no_value(tmp_path):
    connection = duckdb.connect()
    with pytest.raises(dpsql.SchemaError, match="cannot read t"):
        borrow(connection, tmp_path)
    connection.execute(
        "CREATE TABLE u AS SELECT 'SECRET' AS s; CREATE VIEW t AS SELECT s::INT AS x FROM u"
    )
    with borrow(connection, tmp_path) as session:
        with pytest.raises(dpsql.DataError, match="could not finish") as raised:
            one(session)
        assert raised.value.__context__ is None
        connection.close()
        with pytest.raises(dpsql.DataError, match="connection cannot be used"):
            one(session)
        assert session.budget().spent == HUGE


def test_the_page_on_data_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language in ("csv", "yaml"):
        (tmp_path / f"visits.{language}").write_text(blocks("docs/data.md", language)[0], "utf-8")
    source = "\n".join(blocks("docs/data.md", "pycon"))
    examples = doctest.DocTestParser().get_doctest(source, {}, "data", "data", 0)
    outcome = doctest.DocTestRunner(verbose=False).run(examples)
    assert outcome.attempted
    assert not outcome.failed
    file = tmp_path / "visits.csv"
    file.write_text(file.read_text().replace("2024-03-04", "3/4/2024"))
    with pytest.raises(dpsql.DataError) as raised:
        dpsql.connect(file)
    assert str(raised.value).replace(str(file), file.name) == blocks("docs/data.md", "text")[0][:-1]


@pytest.mark.parametrize("limit", ["lots", 2])
def test_a_bad_memory_limit_is_named(limit, shop):
    with pytest.raises(dpsql.DataError, match=f"The memory limit {limit} cannot"):
        shop.connect(memory_limit=limit)
