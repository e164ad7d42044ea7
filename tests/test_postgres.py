"""PostgreSQL's dialect gives PostgreSQL's names, types and values.

fixtures/postgres.txt holds what PostgreSQL itself answers. A case is a query, or an expression
on each row of t.
"""

import doctest
import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import psycopg
import pytest

import dpsql
from dpsql.demo import create_shop
from dpsql.postgres import translate
from dpsql.postgres.namesakes import SERVER_WORDS

TABLE = """
CREATE TABLE t AS
SELECT k, i, s::smallint AS s, b::bigint AS b, n::decimal(6, 2) AS n, f::float8 AS f, o, x,
    d::date AS d, ts::timestamp AS ts
FROM (VALUES
    (1, 7, 3, 25, 2.55, 2.5, TRUE, 'a_bc', '1995-01-01', '1995-01-01 09:13:27.481'),
    (2, -5, 2, -15, -0.5, -3.5, FALSE, 'Hello world', '1996-02-29', '1996-02-29 23:59:59'),
    (3, 0, 9, 1234, 10, 0.25, TRUE, '\\é 5%', '2000-12-31', '2000-12-31 12:00:00.000123'),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) v(k, i, s, b, n, f, o, x, d, ts), generate_series(1, 5) copies
"""
COLUMNS = """
    columns:
      k: {type: integer, lower: 1, upper: 4}
      i: {type: integer, lower: -10, upper: 10}
      s: {type: integer, lower: 0, upper: 10}
      b: {type: integer, lower: -100, upper: 2000}
      n: {type: decimal, lower: -1, upper: 10}
      f: {type: float, lower: -4, upper: 4}
      o: {type: boolean}
      x: {type: text}
      d: {type: date, lower: 1994-01-01, upper: 2000-12-31}
      ts: {type: timestamp, lower: 1994-01-01, upper: 2001-01-01}
"""
FIXTURE = Path(__file__).parent / "fixtures" / "postgres.txt"
LINES = [line for line in FIXTURE.read_text("utf-8").splitlines() if line and line[0] != "#"]
CASES = dict(zip(LINES[::2], (line.strip() for line in LINES[1::2]), strict=True))

# What may stand for each of PostgreSQL's types, as docs/postgres.md says.
HELD_AS = {
    "int2": {"SMALLINT"},
    "int4": {"INTEGER", "BIGINT"},
    "int8": {"BIGINT"},
    "numeric": {"DECIMAL", "HUGEINT", "BIGINT", "DOUBLE"},
    "float4": {"FLOAT"},
    "float8": {"DOUBLE"},
    "bool": {"BOOLEAN"},
    "timestamptz": {"TIMESTAMP"},
    **{name: {"VARCHAR"} for name in ("text", "varchar", "bpchar")},
}


def is_query(case):
    return case.lstrip("(").startswith(("SELECT", "WITH", "VALUES"))


def as_query(case):
    grouped = f"SELECT {case} FROM t GROUP BY k, 1 HAVING count(*) > 0 ORDER BY k"
    return case if is_query(case) else grouped


def shown(value):
    if isinstance(value, float | Decimal):
        return f"{round(float(value), 4) + 0:.14g}"
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC).replace(tzinfo=None))
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def spelled(names, types, rows):
    header = ", ".join(f"{name} {of}" for name, of in zip(names, types, strict=True))
    return f"{header} => {'; '.join(', '.join(map(shown, row)) for row in rows)}"


def answer(session, case, expected):
    result = session.query(as_query(case), epsilon=1e9, dialect="postgres")
    wanted = [column.split()[-1] for column in expected.split(" => ")[0].split(", ")]
    types = [
        name if held.partition("(")[0] in HELD_AS.get(name, {name.upper()}) else held
        for name, held in zip(wanted, result.types, strict=True)
    ]
    return spelled(result.columns, types, result.rows)


def connect(folder, privacy):
    with duckdb.connect(folder / "t.duckdb") as database:
        database.execute(TABLE)
    budget = "budget: {epsilon: 1.0e+15, delta: 0.5, query_delta: 1.0e-6}"
    (folder / "t.yaml").write_text(f"version: 1\n{budget}\ntables:\n  t:\n    {privacy}{COLUMNS}")
    return dpsql.connect(folder / "t.duckdb", ledger=":memory:")


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    with connect(tmp_path_factory.mktemp("public"), "public: true") as session:
        yield session


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with connect(tmp_path_factory.mktemp("private"), "privacy_unit: row") as session:
        yield session


@pytest.fixture(scope="module")
def postgres():
    if not (binary := shutil.which("postgres")):
        pytest.skip("PostgreSQL is not installed")
    tools = Path(binary).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())

        def run(tool, *options):
            command = [tools / tool, "-D", f"{folder}/data", *options]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run(
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=t",
            "--locale=C.UTF-8",
            "--encoding=UTF8",
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -c timezone=UTC -c fsync=off"
        run("pg_ctl", "start", "-o", settings, "-l", f"{folder}/log")
        try:
            address = f"host=127.0.0.1 port={port} user=t dbname=postgres"
            with psycopg.connect(address, autocommit=True) as connection:
                connection.execute(TABLE)
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def real_answer(connection, case):
    cursor = connection.execute(as_query(case))
    types = [connection.adapters.types[column.type_code].name for column in cursor.description]
    return spelled([column.name for column in cursor.description], types, cursor.fetchall())


def test_the_fixture_is_what_postgresql_answers(postgres):
    assert {case: real_answer(postgres, case) for case in CASES} == CASES


def test_public_rows_get_postgresqls_answers(public):
    assert {case: answer(public, case, CASES[case]) for case in CASES} == CASES


def test_private_rows_get_postgresqls_answers(private):
    cases = {
        case: wanted
        for case, wanted in CASES.items()
        if "FROM t" in as_query(case).replace("public.", "")
    }
    assert {case: answer(private, case, cases[case]) for case in cases} == cases


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("floor(extract(epoch FROM ts) / 300) * 300", 576),
        ("to_timestamp(floor(extract(epoch FROM ts) / 3600) * 3600)", 48),
        ("date_trunc('hour', ts) + INTERVAL '5 minutes' * floor(extract(minute FROM ts) / 5)", 576),
        ("CAST(date_trunc('week', ts + INTERVAL '1 day') AS date) + INTERVAL '-1 day'", 1),
        ("date_bin('15 minutes', ts, '2001-01-01')", 192),
        ("date_part('hour', ts)", 24),
        ("to_char(ts, 'YYYYMMDDHH24')", 48),
        ("to_char(ts, 'YYYY-\"Q\"Q')", 1),
        ("width_bucket(f, -4, 4, 8)", 10),
        ("i / 5 * 5", 5),
    ],
)
def test_buckets_have_public_keys(private, key, groups):
    days = "ts >= '1995-01-01T00:00:00Z' AND ts < '1995-01-03T00:00:00Z'"
    sql = f"SELECT {key}, count(*) FROM t WHERE {days} GROUP BY 1"
    result = private.query(sql, epsilon=1e9, dialect="postgres")
    assert (result.delta, sum(count for _, count in result.rows)) == (0, 5)
    assert len(result.rows) == groups


def test_intervals_outlast_the_translation(private):
    sql = "SELECT sum(s), count(*) / 2, sum(s) / count(*), round(avg(n), 2), dp_low(sum(s)) FROM t"
    result = private.query(sql, epsilon=50, dialect="postgres")
    assert all(result.intervals[0][:4])
    assert result.rows[0][4] == pytest.approx(result.intervals[0][0][0], abs=1)


def test_a_count_of_zero_divides_to_null(private):
    sql = "SELECT 1 / count(*), 1.0 / count(*), 1 % count(*) FROM t WHERE x = 'nobody'"
    assert private.query(sql, epsilon=1e9, dialect="postgres").rows == [(None, None, None)]


def test_parameters_take_the_type_of_their_place(private):
    sql = "SELECT count(*) / $1 FROM t WHERE d >= $2 AND i = ANY ($3) AND ts > $4 LIMIT $5"
    values = [3, "1995-01-01T09:00:00Z", [7, 0], datetime(1990, 1, 1), None]
    assert private.query(sql, values, epsilon=1e9, dialect="postgres").rows == [(3,)]


@pytest.mark.parametrize(
    ("value", "held"),
    [
        ("date_trunc($1, ts)", "TIMESTAMP"),
        ("to_char(d, $1)", "VARCHAR"),
        ("ts > now() - $1", "BOOLEAN"),
        ("ts - $1 * INTERVAL '1 day'", "TIMESTAMP"),
        ("ts AT TIME ZONE $1", "TIMESTAMP"),
        ("d + $1", "DATE"),
        ("i / $1", "INTEGER"),
        ("i = ANY ($1)", "BOOLEAN"),
        ("i = ANY ($1::int[])", "BOOLEAN"),
        ("x LIKE $1 OR x ~ $1", "BOOLEAN"),
        ("substr(x, $1)", "VARCHAR"),
        ("width_bucket(f, 0, 1, $1)", "INTEGER"),
    ],
)
def test_a_statement_is_described_before_its_parameters_are_known(private, value, held):
    sql = f"SELECT {value}, count(*) FROM t GROUP BY 1"
    assert private.describe(sql, [None], dialect="postgres").types[0] == held


def test_the_views_columns_have_their_types(private):
    private.query("SELECT count(*) FROM t", epsilon=1)
    sql = "SELECT id / (id + 1), h.id / (2 * id) FROM dpsql.history h LIMIT 1"
    assert private.query(sql, dialect="postgres").rows == [(0, 0)]
    sql = "SELECT round(0 * total + 2.5) FROM dpsql.budget"
    assert private.query(sql, dialect="postgres").rows == [(2,)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("version()", "version is not supported"),
        ("pg_catalog.version()", "version is not supported"),
        ("current_database()", "not supported"),
        ("current_setting('timezone')", "not supported"),
        ("pg_typeof(1)", "not supported"),
        *((word, "not supported") for word in SERVER_WORDS),
        ("regexp_matches('abc', 'b')", "regexp_matches is not supported"),
        ("regexp_split_to_array('a b', ' *')", "not supported"),
        ("sha256('a')", "not supported"),
        ("to_json(1)", "not supported"),
        ("format('%I', 'a')", "does not support %I"),
        ("format('%5s', 'a')", "does not support %5"),
        ("format('%s %s', 'a')", "no argument 2"),
        ("format('%s', ARRAY[1])", "into text"),
        ("to_hex(1.5)", "takes an integer"),
        ("cardinality(ARRAY[ARRAY[1, 2]])", "array of arrays"),
    ],
)
def test_what_duckdb_would_answer_differently_is_refused(public, value, message):
    with pytest.raises(dpsql.QueryRefused, match=message):
        public.query(f"SELECT {value}, count(*) FROM t", dialect="postgres")


def test_dpsqls_own_names_are_left_alone():
    found = translate("SELECT *, now() FROM dpsql.budget", {})
    assert found == ('SELECT *, now() AS "now" FROM dpsql.budget', None)


@pytest.mark.parametrize(
    ("sql", "message", "pointed"),
    [
        ("SELECT count(*) FROM t WHERE", "syntax error", "WHERE"),
        ("SELECT 'open", "not closed", "'"),
        ("DELETE FROM t", "Only SELECT", "DELETE"),
        ("SELECT 1; SELECT 2", "more than one", ";"),
        ("SELECT 1 FROM t WHERE d > '1995-02-30'", "not a valid date", "d"),
        ("SELECT 1 FROM t WHERE d > 'today'", "not supported", "d"),
        ("SELECT 1 FROM t WHERE i = '1.5'", "not a valid integer", "i"),
        ("SELECT INTERVAL '1 fortnight'", "not a valid interval", "'1 fortnight'"),
        ("SELECT date_trunc('mnth', d) FROM t", "no unit", "date_trunc"),
        ("SELECT to_char(d, 'RM') FROM t", "format RM", "to_char"),
        ("SELECT round()", "number of arguments", "round"),
        ("SELECT i / 0 FROM t", "divides by zero", "i"),
        ("SELECT x::jsonb FROM t", "cast to jsonb", "x"),
        ("SELECT 1 FROM secret.t", "no table secret.t", "secret"),
        ("SELECT 1 FROM read_csv('t.csv')", "not available", "read_csv"),
        ("SELECT 1 FROM t TABLESAMPLE SYSTEM (5)", "not supported", "t"),
        ("SELECT 1 ORDER BY 1 FETCH FIRST 2 ROWS WITH TIES", "number of rows", "2"),
        ("WITH gone AS (DELETE FROM t) SELECT 1", "not supported", "t"),
    ],
)
def test_a_refusal_points_into_the_text_as_written(sql, message, pointed):
    with pytest.raises(dpsql.QueryRefused, match=message) as caught:
        translate(sql, {"t": {"i": "INTEGER", "d": "DATE", "x": "VARCHAR"}})
    line, carets = caught.value.place.split("\n")
    assert line[carets.index("^") : len(carets)] == pointed


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT " + "1" * 1_000_000, "the limit is"),
        ("SELECT " + "(" * 101 + "1" + ")" * 101, "nested"),
        ("SELECT " + "1 + " * 10_000 + "1", "nested"),
        ("SELECT " + "width_bucket(" * 30 + "1" + ", 0, 1, 2)" * 30, "too large"),
    ],
    ids=["length", "parentheses", "operators", "growth"],
)
def test_limits_hold(sql, message):
    with pytest.raises(dpsql.QueryRefused, match=message):
        translate(sql, {})


def test_a_long_list_of_conditions_is_not_nested(public):
    tests = " OR ".join(f"i = {n}" for n in range(300))
    assert public.query(f"SELECT count(*) FROM t WHERE {tests}", dialect="postgres").rows == [(10,)]


def mutants(count):
    choose = random.Random(0)
    cases = [re.findall(r"'[^']*'|\w+|::|\S", as_query(case)) for case in CASES]
    for _ in range(count):
        words = list(choose.choice(cases))
        place = choose.randrange(1, len(words))
        words[place : place + choose.randrange(3)] = choose.choices(
            choose.choice(cases), k=choose.randrange(2)
        )
        yield " ".join(words)


def test_damaged_sql_is_translated_or_refused():
    translated = 0
    for sql in mutants(1000):
        with suppress(dpsql.QueryRefused):
            translated += bool(translate(sql, {"t": {"i": "INTEGER", "d": "DATE"}}).sql)
    assert 100 < translated < 900


def test_the_pages_example_prints_what_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    create_shop(tmp_path / "shop")
    page = (Path(__file__).parent.parent / "docs" / "postgres.md").read_text("utf-8")
    example = doctest.DocTestParser().get_doctest(page.replace("```", ""), {}, "page", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example) == (0, 3)
