"""The catalog shows what the schema declares, in PostgreSQL's terms, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import build

from dpsql import QueryRefused
from dpsql.server.catalog import Catalog, database

CREATE = """
    CREATE TABLE people AS SELECT i::INTEGER AS id, 'a' AS plan, 'x' AS secret FROM range(77) t(i);
    CREATE TABLE orders (id INTEGER, person INTEGER, "Order" DATE, pg_class VARCHAR);
    CREATE TABLE items (order_id INTEGER, price DECIMAL(9, 2));
    CREATE TABLE pg_locks (version INTEGER);
    CREATE TABLE hidden (x INTEGER);
"""
TABLES = """
    people:
      description: Everyone
      privacy_unit: id
      max_rows: 1
      columns:
        id: {type: integer, nullable: false}
        plan: {type: text, values: [a, b], description: What they pay for}
    orders:
      privacy_unit: person
      columns:
        id: {type: integer}
        person: {type: integer}
        Order: {type: date}
        pg_class: {type: text}
    items:
      privacy_unit: {via: order_id, references: orders.id}
      columns:
        order_id: {type: integer}
        price: {type: decimal, lower: 0, upper: 500}
    pg_locks:
      privacy_unit: row
      row_count: 12
      columns:
        version: {type: integer}
"""
SETTINGS = {"server_version": "16.0", "TimeZone": "UTC", "search_path": '"$user", public'}
CONNECTION = {"user": "ann", "database": "shop", "settings": SETTINGS}
ORDERS = "FROM pg_class WHERE relname = 'orders'"


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    with build(tmp_path_factory.mktemp("catalog"), CREATE, TABLES).connect() as session:
        yield Catalog(session)


def rows(catalog, sql, *parameters, **changes):
    assert catalog.handles(sql)
    return catalog.query(sql, parameters, **{**CONNECTION, **changes}).rows


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM orders",
        "SELECT pg_class, COUNT(*) FROM orders GROUP BY 1",
        "SELECT COUNT(*) FROM orders WHERE pg_class = 'FROM pg_catalog.pg_class' -- pg_type",
        "SELECT AVG(version) FROM pg_locks",
        "SELECT pg_catalog.count(*), current_user FROM public.orders AS pg_type",
        "WITH pg_class AS (SELECT COUNT(*) FROM orders) SELECT * FROM pg_class",
        "SELECT 'version()' AS user",
        "SELECT * FROM dpsql.budget",
        "SELECT FROM WHERE pg_class (",
    ],
)
def test_ordinary_queries_are_left_alone(catalog, sql):
    assert not catalog.handles(sql)


def test_only_declared_tables_and_columns_are_listed(catalog):
    listed = """SELECT table_schema, table_name, array_agg(column_name ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_schema IN ('public', 'dpsql') GROUP BY 1, 2"""
    found = {(schema, name): columns for schema, name, columns in rows(catalog, listed)}
    assert {name for _, name in found} == {
        "people",
        "orders",
        "items",
        "pg_locks",
        "budget",
        "history",
    }
    assert found["public", "people"] == ["id", "plan"]
    assert "remaining" in found["dpsql", "budget"]


def test_only_a_declared_row_count_is_given(catalog):
    sql = """SELECT relname, reltuples, relpages, pg_table_size(oid) FROM pg_class
        WHERE oid::regclass IN ('people', 'public.pg_locks')"""
    assert sorted(rows(catalog, sql)) == [("people", -1, 0, None), ("pg_locks", 12, 0, None)]


@pytest.mark.parametrize(
    ("sql", "row"),
    [
        ("SELECT version()", ["PostgreSQL 16.0 on dpsql, 64-bit"]),
        ("SELECT user, current_catalog, pg_catalog.current_schema()", ["ann", "shop", "public"]),
        ("SELECT current_setting('timezone'), current_setting('nope', true)", ["UTC", None]),
        ("SELECT setting FROM pg_settings WHERE name = 'server_version'", ["16.0"]),
        ("SELECT obj_description('people'::regclass, 'pg_class')", ["Everyone"]),
        ("SELECT col_description('people'::regclass, 2)", ["What they pay for. Values: a, b."]),
        ("SELECT col_description('items'::regclass, 2)", ["From 0 to 500."]),
        ("SELECT to_regclass('dpsql.budget'), to_regclass('hidden')", ["dpsql.budget", None]),
        (
            "SELECT 'int'::regtype, 'int8'::regtype::oid, 25::regtype || '!'",
            ["integer", 20, "text!"],
        ),
        ("SELECT format('%I.%I', 'a', 'order'), quote_ident('A')", ['a."order"', '"A"']),
        ("SELECT has_table_privilege('orders', 'SELECT')", [True]),
        ("SELECT has_table_privilege('orders', 'INSERT') AS select", [False]),
        (
            f"SELECT 7 / 2, oid::regclass, relnamespace::regnamespace {ORDERS}",
            [3, "orders", "public"],
        ),
        (f"SELECT relname OPERATOR(pg_catalog.~) 'rd' COLLATE pg_catalog.default {ORDERS}", [True]),
        (f"SELECT relname LIKE 'order\\_', relname LIKE ANY ('{{x,o%}}') {ORDERS}", [False, True]),
        (
            f"SELECT relname SIMILAR TO '(o|x)%', substring(relname FROM 'r(.)') {ORDERS}",
            [True, "d"],
        ),
        (f"SELECT parse_ident('A.\"B.c\"'), tableoid {ORDERS}", [["a", "B.c"], 1259]),
        ("SELECT typname FROM pg_type WHERE oid = ANY ('{23,1}')", ["int4"]),
        ("SELECT typinput FROM pg_type WHERE typname = '_text'", ["array_in"]),
        (
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attname = 'price'",
            ["numeric(9,2)"],
        ),
        (
            "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f'",
            ["FOREIGN KEY (order_id) REFERENCES orders(id)"],
        ),
        (
            """SELECT indkey[0], k.n, (information_schema._pg_expandarray(indkey)).x
            FROM pg_index, unnest(indkey) WITH ORDINALITY k(x, n) WHERE indisprimary""",
            [1, 1, 1],
        ),
        (
            """SELECT trim(path[i]) FROM generate_series(2, 2) i,
            string_to_array(current_setting('search_path'), ',') path""",
            ["public"],
        ),
        (
            "WITH pg_am AS (SELECT amname FROM pg_am) SELECT min(amname) FROM pg_am",
            ["btree"],
        ),
    ],
)
def test_sql_means_what_it_does_in_postgresql(catalog, sql, row):
    assert rows(catalog, sql) == [tuple(row)]


def test_describing_gives_the_types_that_running_does(catalog):
    sql = """SELECT t.oid, kind, typname, typlen + 1, upper(typname)
        FROM (SELECT *, typtype AS kind FROM pg_type) t
        WHERE oid = ANY ($1::oid[]) AND typname > $2"""
    described = catalog.describe(sql, None, **CONNECTION)
    answered = catalog.query(sql, [[23], "a'"], **CONNECTION)
    assert described.columns == answered.columns == ["oid", "kind", "typname", "?column?", "upper"]
    assert described.types == answered.types == ["oid", "char", "name", "SMALLINT", "VARCHAR"]
    assert (described.rows, answered.rows) == ([], [(23, "b", "int4", 5, "INT4")])
    assert catalog.parameter_types(sql) == ["_oid", "name"]


def test_threads_each_see_their_own_connection(catalog):
    sql = "SELECT current_user, usename, datname FROM pg_user, pg_database"
    names = [f"o'{number}" for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda name: rows(catalog, sql, user=name, database=name), names)
    assert list(found) == [[(name,) * 3] for name in names]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT * FROM pg_class, orders", "not in the catalog"),
        ("SELECT * FROM pg_class, duckdb_tables", "not in the catalog"),
        (
            "SELECT * FROM pg_class, (WITH duckdb_views AS (SELECT 1) SELECT 1) a, duckdb_views",
            "not in",
        ),
        ("SELECT * FROM pg_class, duckdb_settings()", "does not exist"),
        ("SELECT * FROM pg_class, read_text('data.yaml')", "does not exist"),
        ("SELECT getvariable('user') FROM pg_class", "does not exist"),
        ("SELECT relname.getvariable() FROM pg_class", "does not exist"),
        ("SELECT repeat('x', 9) FROM pg_class", "does not exist"),
        ("SELECT * FROM pg_catalog.pg_clas", "Did you mean pg_class"),
        ("SELECT 'hidden'::regclass", "does not exist"),
        ("SELECT current_setting('memory_limit')", "no setting"),
        ("SELECT set_config('dpsql.epsilon', '1', false)", "Use SET"),
        ("SELECT nope FROM pg_class", "nope"),
        ("SELECT $1 FROM pg_class", "no value"),
        ("SELECT 1 FROM pg_class, generate_series(1, 1e9)", "too long"),
        ("SELECT " + "quote_ident(" * 9 + "'a'" + ")" * 9, "nest"),
        ("SELECT 1 FROM pg_class; SELECT 2", "single SELECT"),
        ("DELETE FROM pg_class", "single SELECT"),
        ("WITH gone AS (DELETE FROM pg_class RETURNING 1) SELECT 1", "SELECT"),
        ("SELECT * INTO copied FROM pg_class", "SELECT|not in the catalog"),
    ],
)
def test_what_is_not_the_catalog_is_refused(catalog, sql, said):
    with pytest.raises(QueryRefused, match=said):
        catalog.query(sql, None, **CONNECTION)


def test_a_query_that_never_ends_is_stopped(catalog, monkeypatch):
    monkeypatch.setattr(database, "MAX_SECONDS", 0.2)
    tables = ", ".join(f"pg_attribute {name}" for name in "abcd")
    with pytest.raises(QueryRefused, match="may run for"):
        rows(catalog, f"SELECT sum(a.attnum + b.attnum + c.attnum + d.attnum) FROM {tables}")


def test_a_huge_result_is_refused(catalog):
    with pytest.raises(QueryRefused, match="too large"):
        rows(catalog, "SELECT $1 FROM pg_attribute", "x" * 100_000)


def test_a_column_has_its_new_type_once_the_data_is_replaced(tmp_path):
    tables = "t: {privacy_unit: row, columns: {x: {type: integer}}}"
    (newer := tmp_path / "newer").mkdir()
    old = build(tmp_path, "CREATE TABLE t (x INTEGER)", tables)
    new = build(newer, "CREATE TABLE t (x BIGINT)", tables)
    sql = "SELECT data_type FROM information_schema.columns WHERE table_name = 't'"
    with old.connect() as session:
        catalog = Catalog(session)
        assert catalog.query(sql, None, **CONNECTION).rows == [("integer",)]
        new.path.replace(old.path)
        assert catalog.query(sql, None, **CONNECTION).rows == [("bigint",)]
