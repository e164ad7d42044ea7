"""Ways in which DuckDB and sqlglot would leak a row. Most tests first show the trap itself."""

import math
from decimal import Decimal

import duckdb
import pytest
from support import HUGE, assert_matches_duckdb, before_noise, build, measurements

import dpsql

CREATE = f"""
    CREATE TABLE people (
        id INTEGER, x DOUBLE, town VARCHAR COLLATE NOCASE, note VARCHAR, seen TIMESTAMP,
        wide DECIMAL(38, 0), huge HUGEINT, hidden VARCHAR DEFAULT 'swordfish'
    );
    INSERT INTO people (id, x, town, note, seen, wide, huge) VALUES
        (0, '-0.0', 'PaRis', 'swordfish', 'infinity', {"9" * 38}, {"9" * 38}),
        (1, 0, 'paris', '12', '2020-01-31', {"9" * 38}, {"9" * 38}),
        (2, 0, 'PARIS', '12', '2020-02-01', 1, 1),
        (3, 'nan', 'Ely', 'a!', '2020-03-01', 1, 1),
        (4, '-nan', 'ely', NULL, NULL, NULL, NULL),
        (5, 'inf', NULL, NULL, NULL, NULL, NULL),
        (6, '-inf', NULL, NULL, NULL, NULL, NULL),
        (7, NULL, NULL, NULL, NULL, NULL, NULL);
    CREATE TABLE undeclared AS SELECT 'swordfish' AS password;
    CREATE VIEW failing AS SELECT note::INTEGER AS number FROM people;
"""
TABLES = """
    people:
      privacy_unit: row
      columns:
        id: {type: integer, lower: 0, upper: 9}
        x: {type: float, lower: -1, upper: 5, nullable: false}
        town: {type: text}
        note: {type: text}
        seen: {type: timestamp}
        wide: {type: decimal, lower: 0, upper: 10}
        huge: {type: integer, lower: 0, upper: 10}
    failing:
      privacy_unit: row
      columns:
        number: {type: integer}
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return build(tmp_path_factory.mktemp("traps"), CREATE, TABLES)


@pytest.fixture(scope="module")
def session(database):
    with database.connect() as session:
        yield session


def answer(session, sql: str) -> list[tuple]:
    return session.query(sql, epsilon=HUGE).rows


def assert_refused_free(session, sql: str) -> None:
    before = session.budget()
    with pytest.raises(dpsql.QueryRefused) as refusal:
        session.query(sql)
    assert session.budget() == before
    assert "swordfish" not in str(refusal.value)


@pytest.mark.parametrize(
    ("id", "naive", "clipped"), [(7, -1, None), (3, 5, None), (4, 5, None), (5, 5, 5), (6, -1, -1)]
)
def test_clipping_skips_null_and_nan_and_clips_infinities(database, session, id, naive, clipped):
    row = f"FROM people WHERE id = {id}"
    assert database.exact(f"SELECT least(greatest(x, -1), 5) {row}").rows == [(naive,)]
    assert answer(session, f"SELECT SUM(x), AVG(x) {row}") == [pytest.approx((clipped, clipped))]


def test_null_in_a_column_declared_not_null_is_left_out_of_the_mean(session):
    assert answer(session, "SELECT AVG(x), COUNT(*) FROM people") == [pytest.approx((4 / 5, 8))]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("note::INTEGER = 12", 2),
        ("note = 12", 2),
        ("x::INTEGER = 0", 3),
        ("id * 2147483647 >= id", 8),
        ("huge + huge = 2", 2),
        ("wide * wide = 1", 2),
        ("1 // id = 0", 6),
    ],
)
def test_a_row_that_would_raise_is_answered_without_a_sign(database, session, condition, count):
    sql = f"SELECT COUNT(*) FROM people WHERE {condition}"
    with pytest.raises(duckdb.Error):
        database.exact(f"SELECT {condition} FROM people")
    assert answer(session, sql) == [(count,)]


def test_the_engines_error_text_is_never_relayed(database, session):
    sql = "SELECT COUNT(number) FROM failing"
    with pytest.raises(duckdb.Error, match="swordfish"):
        database.exact(sql)
    spent = session.budget().spent
    with pytest.raises(dpsql.DataError) as failure:
        session.query(sql, epsilon=1)
    assert "swordfish" not in str(failure.value)
    assert failure.value.__context__ is failure.value.__cause__ is None
    assert session.budget().spent == spent + 1


@pytest.mark.parametrize(
    "value",
    [
        "'ab' LIKE note ESCAPE '!'",
        "note LIKE 'a!' ESCAPE '!'",
        "timezone(note, seen)",
        "date_part(note, seen)",
        "date_part('fortnight', seen)",
        "date_trunc(note, seen)",
        "time_bucket(INTERVAL (id) DAY, seen)",
        "time_bucket(INTERVAL '0 days', seen)",
        "time_bucket(INTERVAL '1 month 1 day', seen)",
        "strftime(seen, note)",
        "regexp_matches('a', note)",
        "regexp_matches(note, '(')",
    ],
)
def test_patterns_units_and_zones_are_literals_checked_before_the_charge(session, value):
    assert_refused_free(session, f"SELECT COUNT({value}) FROM people")


@pytest.mark.parametrize(
    "value",
    [
        "repeat(note, 2000000000)",
        "lpad(note, 2000000000, 'x')",
        "rpad('x', id * 100000000, 'x')",
        "printf('%2000000000d', id)",
        "range(id * 1000000000)",
        "replace(" * 6 + "note" + ", 's', 'ssssssssssssssssssss')" * 6,
    ],
)
def test_no_function_can_inflate_one_rows_cost(session, value):
    assert_refused_free(session, f"SELECT COUNT({value}) FROM people")


def test_text_cannot_be_doubled_through_a_chain_of_subqueries(session):
    source = "(SELECT note || note AS note FROM " * 12 + "people" + ")" * 12
    assert_refused_free(session, f"SELECT COUNT(note) FROM {source}")


def test_zero_and_nan_keys_have_one_spelling(database, session):
    sql = "SELECT x, COUNT(*) FROM people WHERE id < 5 GROUP BY x"
    assert [math.copysign(1, x) for x, _ in answer(session, sql)] == [1, 1]
    assert repr(answer(session, sql)) == "[(0.0, 3), (nan, 2)]"


def test_collated_keys_are_not_spelled_as_their_first_row(database, session):
    sql = "SELECT town, COUNT(*) FROM people WHERE id < 5 GROUP BY town"
    assert ("PaRis", 3) in database.exact(sql).rows
    assert answer(session, sql) == [("ely", 2), ("paris", 3)]


@pytest.mark.parametrize(
    "keys", ["x, x::VARCHAR", "x, 1 / x", "town, town || ''", "town, ascii(substr(town, 2))"]
)
def test_a_key_derived_from_another_is_not_taken_from_the_groups_first_row(session, keys):
    def groups(first: int) -> dict:
        sql = f"SELECT COUNT(*) FROM people WHERE id BETWEEN {first} AND 2 GROUP BY {keys}"
        return before_noise(session, *measurements(session, sql)).groups

    assert groups(1).keys() <= groups(0).keys()


@pytest.mark.parametrize(
    "key", ["seen - TIMESTAMP '2020-01-01'", "INTERVAL (id) DAY", "[x]", "{'a': town}"]
)
def test_interval_and_nested_keys_are_refused(session, key):
    assert_refused_free(session, f"SELECT {key} AS k, COUNT(*) FROM people GROUP BY k")


def test_groups_come_in_the_order_of_their_keys_not_of_the_rows(tmp_path):
    rows = "SELECT (hash(i % 50) % 1000)::INT AS k FROM range(100) t(i)"
    tables = "t: {privacy_unit: row, columns: {k: {type: integer}}}"
    with build(tmp_path, f"CREATE TABLE t AS {rows}", tables).connect() as session:
        for sql in ("SELECT DISTINCT k FROM t", "SELECT k + 0 FROM t GROUP BY k LIMIT 40"):
            keys = answer(session, sql)
            assert len(keys) >= 40
            assert keys == sorted(keys)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM people WHERE stats(id)::VARCHAR LIKE '%7%'",
        "SELECT COUNT(*) FROM people WHERE rowid = 0",
        "SELECT COUNT(*) FROM people GROUP BY people.rowid",
        "SELECT COUNT(*) FROM people WHERE people::VARCHAR LIKE '%fish%'",
        "SELECT COUNT(hidden) FROM people",
        "SELECT COUNT(*) FROM undeclared",
        "SELECT COUNT(*) FROM private.main.people",
        "SELECT estimated_size FROM duckdb_tables()",
        "SELECT estimated_size FROM duckdb_tables",
        "SELECT reltuples FROM pg_catalog.pg_class",
        "SELECT column_default FROM information_schema.columns",
        "SELECT stats FROM pragma_storage_info('people')",
        "SELECT * FROM query_table('people')",
        "SELECT * FROM query('FROM people')",
        "SELECT * FROM (SUMMARIZE people)",
    ],
)
def test_only_declared_tables_and_columns_exist(session, sql):
    assert_refused_free(session, sql)


def test_a_hidden_name_is_refused_like_one_that_does_not_exist(session):
    def refusal(column: str) -> str:
        with pytest.raises(dpsql.QueryRefused) as caught:
            session.query(f"SELECT COUNT({column}) FROM people")
        return str(caught.value).replace(column, "")

    assert refusal("hidden") == refusal("hiddem")


def test_an_enums_values_do_not_show_in_its_type(tmp_path):
    create = "CREATE TABLE t (e ENUM ('common', 'swordfish')); INSERT INTO t VALUES ('common')"
    tables = "t: {privacy_unit: row, columns: {e: {type: text, values: [common]}}}"
    with build(tmp_path, create, tables).connect() as session:
        assert "swordfish" not in repr(session.query("SELECT e, typeof(e) FROM t GROUP BY e"))


@pytest.mark.parametrize(
    "sql",
    [
        "COPY people TO '{folder}/out.csv'",
        "EXPORT DATABASE '{folder}/out'",
        "ATTACH '{folder}/out.duckdb'",
        "CREATE TEMP MACRO abs(x) AS 0",
        "SET enable_external_access = true",
        "SELECT 1; COPY (SELECT 1) TO '{folder}/out.csv'",
        "WITH a AS (SELECT 1) INSERT INTO people (id) FROM a",
        "SELECT content FROM read_blob('{path}')",
        "SELECT (SELECT content FROM read_blob('{path}'))",
        "SELECT * FROM '{path}'",
        "SELECT * FROM glob('{folder}/*')",
    ],
)
def test_no_statement_reads_or_writes_a_file(database, session, sql):
    assert_refused_free(session, sql.format(path=database.path, folder=database.path.parent))
    assert not list(database.path.parent.glob("out*"))


def test_the_analysts_connection_is_locked(session):
    settings = "current_setting('enable_external_access'), current_setting('lock_configuration')"
    assert session._database.opened.sandbox.run(f"SELECT {settings}").values == [(False, True)]
    assert_refused_free(session, f"SELECT {settings}")


def test_names_and_literals_cannot_carry_sql_to_the_private_connection(session):
    sql = """SELECT COUNT(*) AS "n"" FROM undeclared --" /* mine */ FROM people AS "odd alias"
             WHERE note <> ''') OR true; --\\'"""
    assert answer(session, sql) == [(4,)]
    (measured,) = session.explain(sql).measurements
    assert not any(text in measured.sql for text in ("undeclared", "mine", "odd alias"))


@pytest.mark.parametrize(("column", "total"), [("wide", Decimal(22)), ("huge", 22)])
def test_wide_numbers_are_bounded_before_they_are_summed(database, session, column, total):
    sql = f"SELECT SUM({column}) FROM people"
    with pytest.raises(duckdb.Error, match=r"(?i)overflow"):
        database.exact(sql)
    assert answer(session, sql) == [(total,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT (SELECT id FROM people WHERE town = 'paris')",
        "SELECT COUNT(*) FROM people WHERE id = (SELECT id FROM people WHERE x = 0)",
    ],
)
def test_a_scalar_subquery_cannot_fail_on_a_private_second_row(database, session, sql):
    with pytest.raises(duckdb.Error, match="More than one row"):
        database.exact(sql)
    assert_refused_free(session, sql)


def test_a_correlated_subquery_takes_the_least_of_several_rows(database, session):
    sql = "SELECT COUNT(*) FROM people WHERE 0 = (SELECT {} FROM range(9) t(i) WHERE i < id)"
    with pytest.raises(duckdb.Error, match="More than one row"):
        database.exact(sql.format("i"))
    assert answer(session, sql.format("i")) == database.exact(sql.format("min(i)")).rows


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM people USING SAMPLE 1",
        "SELECT COUNT(*) FROM people TABLESAMPLE 50%",
        "SELECT COUNT(*) FROM people AT (VERSION => 1)",
        "SELECT COUNT(*) FROM (FROM people OFFSET 1)",
        "SELECT COUNT(*) FROM (FROM people QUALIFY row_number() OVER () = 1)",
        "SELECT COUNT(*) FROM people UNPIVOT (v FOR k IN (id, x))",
        "SELECT COUNT(*) FROM (SELECT unnest([id, id]) FROM people)",
        "SELECT DISTINCT ON (town) id FROM people",
        "SELECT COUNT(*) FROM people WHERE",
        "SELECT id FROM people GROUP BY town",
    ],
)
def test_what_sqlglot_parses_is_not_thereby_accepted(session, sql):
    assert_refused_free(session, sql)


def test_division_means_what_it_does_in_duckdb(database, session):
    sql = "SELECT COUNT(*) / 7, COUNT(*) // 7, SUM(id / 2), SUM(id // 2) FROM people"
    assert_matches_duckdb(session, database, sql)
