"""PEP 249, the SQLAlchemy dialect, and pandas over both."""

import datetime
from decimal import Decimal

import pandas
import pytest
import sqlalchemy as sa
from support import HUGE, build

import dpsql
from dpsql import dbapi

CREATE = """
CREATE TABLE orders AS SELECT i AS id, i // 2 AS buyer, DATE '2024-01-01' + (i % 60)::INT AS placed,
    ['web', 'shop'][1 + i % 2] AS "At", 'x' AS secret FROM range(120) t(i);
CREATE TABLE items AS SELECT i AS order_id, (i % 10)::DECIMAL(6, 2) AS price FROM range(120) t(i)
"""
TABLES = """
orders:
  description: One row an order
  privacy_unit: buyer
  max_rows: 2
  columns:
    id: {type: integer, unique: true}
    buyer: {type: integer}
    placed: {type: date, lower: 2024-01-01, upper: 2024-02-29, nullable: false}
    At: {type: text, values: [web, shop], description: Where it was placed}
items:
  privacy_unit: {via: order_id, references: orders.id}
  max_rows: 2
  columns:
    order_id: {type: integer}
    price: {type: decimal, lower: 0, upper: 10}
"""
BY_PLACE = 'SELECT "At", count(*) AS n FROM orders WHERE id < ? GROUP BY 1 ORDER BY 1'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dbapi"), CREATE, TABLES).path


@pytest.fixture
def connection(path):
    with dbapi.connect(path, ledger=":memory:", epsilon=HUGE) as connection:
        yield connection


@pytest.fixture
def engine(path):
    options = f"schema={path.with_suffix('.yaml')}&ledger=:memory:&epsilon={HUGE}"
    engine = sa.create_engine(f"dpsql:///{path}?{options}")
    yield engine
    engine.dispose()


def test_a_cursor_describes_its_result(connection):
    cursor = connection.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    cursor.execute(
        'SELECT placed, "At", sum(price) FROM orders JOIN items ON id = order_id GROUP BY ALL'
    )
    kinds = [dbapi.DATETIME, dbapi.STRING, dbapi.NUMBER]
    assert [column[1] for column in cursor.description] == kinds
    assert cursor.description[0].type_code not in (dbapi.NUMBER, dbapi.BINARY, dbapi.ROWID)
    assert cursor.description[2] == ("sum(price)", "DECIMAL(38,2)", None, None, 38, 2, None)
    assert cursor.rowcount == 120


def test_each_way_of_fetching_goes_on_from_the_last(connection):
    cursor = connection.cursor().execute("FROM range(7)")
    assert (cursor.fetchone(), cursor.fetchmany(), next(cursor)) == ((0,), [(1,)], (2,))
    cursor.arraysize = 2
    assert (cursor.fetchmany(0), cursor.fetchmany(), list(cursor)) == (
        [],
        [(3,), (4,)],
        [(5,), (6,)],
    )
    assert (cursor.fetchone(), cursor.fetchall()) == (None, [])


def test_intervals_notes_and_cost_are_on_the_cursor(connection):
    cursor = connection.cursor().execute("SELECT buyer % 2, count(*) FROM orders GROUP BY 1")
    assert [(key, len(count)) for key, count in cursor.intervals] == [(None, 2)] * cursor.rowcount
    cursor.execute("SELECT price::TEXT, count(*) FROM items GROUP BY 1", epsilon=0.5)
    assert "withheld" in cursor.notes[0]
    assert cursor.result.epsilon == 0.5


def test_executemany_keeps_each_answer(connection):
    cursor = connection.cursor().executemany(BY_PLACE, [(10,), (20,)])
    assert cursor.fetchall() == [("shop", 5), ("web", 5)]
    assert cursor.nextset()
    assert cursor.fetchall() == [("shop", 10), ("web", 10)]
    assert cursor.nextset() is None


def test_the_constructors_make_parameters(connection):
    sql = "SELECT count(*) FROM orders WHERE placed BETWEEN ? AND ?"
    ends = dbapi.Date(2024, 1, 1), dbapi.Timestamp(2024, 1, 2, 12, 0, 0)
    assert connection.cursor().execute(sql, ends).fetchall() == [(4,)]
    moment = dbapi.TimestampFromTicks(86400)
    assert (dbapi.DateFromTicks(86400), dbapi.TimeFromTicks(86400)) == (
        moment.date(),
        moment.time(),
    )


def test_a_refusal_is_a_programming_error_and_leaves_no_rows(connection):
    cursor = connection.cursor().execute("SELECT 1")
    with pytest.raises(connection.ProgrammingError, match="no column secret") as caught:
        cursor.execute("SELECT count(secret) FROM orders")
    assert isinstance(caught.value.__cause__, dpsql.QueryRefused)
    assert caught.value.hint
    with pytest.raises(dbapi.ProgrammingError, match="no rows"):
        cursor.fetchone()


def test_a_rollback_refunds_nothing_and_an_empty_budget_is_an_operational_error(tmp_path):
    path = build(tmp_path, CREATE, TABLES, "{epsilon: 1}").path
    with dbapi.connect(path, epsilon=1) as connection:
        connection.cursor().execute(BY_PLACE, [1])
        connection.rollback()
        with pytest.raises(dbapi.OperationalError) as caught:
            connection.cursor().execute(BY_PLACE, [2])
    assert isinstance(caught.value.__cause__, dpsql.BudgetExhausted)


def test_connecting_maps_its_errors(path):
    with pytest.raises(dbapi.OperationalError, match="no file or folder"):
        dbapi.connect(path.with_name("absent.duckdb"))
    with pytest.raises(dbapi.ProgrammingError, match="ε must be"):
        dbapi.connect(path, ledger=":memory:", epsilon="lots")


def test_what_is_closed_cannot_be_used(connection):
    with connection.cursor() as closed:
        closed.execute("SELECT 1")
    other = connection.cursor().execute("SELECT 1")
    with pytest.raises(dbapi.InterfaceError, match="cursor"):
        closed.fetchall()
    connection.close()
    for use in (other.fetchall, connection.cursor, connection.commit):
        with pytest.raises(dbapi.InterfaceError, match="connection"):
            use()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
@pytest.mark.parametrize("source", ["connection", "engine"])
def test_pandas_reads_sql(source, request):
    frame = pandas.read_sql(BY_PLACE, request.getfixturevalue(source), params=(10,))
    assert frame.to_dict("list") == {"At": ["shop", "web"], "n": [5, 5]}


def test_reflection_shows_the_schema_and_costs_nothing(engine):
    metadata = sa.MetaData()
    metadata.reflect(engine)
    orders, items = metadata.tables["orders"], metadata.tables["items"]
    assert [(c.name, str(c.type), c.nullable) for c in orders.columns] == [
        ("id", "BIGINT", True),
        ("buyer", "BIGINT", True),
        ("placed", "DATE", False),
        ("At", "VARCHAR", True),
    ]
    assert (orders.comment, orders.c.At.comment) == ("One row an order", "Where it was placed")
    assert str(items.c.price.type) == "NUMERIC(6, 2)"
    assert items.c.order_id.references(orders.c.id)
    assert not sa.inspect(engine).has_table("orders", schema="other")
    with pytest.raises(sa.exc.NoSuchTableError):
        sa.Table("absent", metadata, autoload_with=engine)
    with engine.connect() as connection:
        assert connection.scalar(sa.text("SELECT spent FROM dpsql.budget")) == 0


def test_core_selects_group_by_bound_parameters(engine):
    items = sa.Table("items", sa.MetaData(), autoload_with=engine)
    orders = items.metadata.tables["orders"]
    month = sa.func.date_trunc("month", orders.c.placed)
    band = sa.case((items.c.price < 5, "low"), else_="high")
    query = (
        sa.select(month, band, sa.func.count(), sa.func.sum(items.c.price))
        .join_from(orders, items)
        .where(orders.c.At.in_(["web", "shop"]), orders.c.placed >= datetime.date(2024, 2, 1))
        .group_by(month, band)
        .order_by(band)
        .offset(1)
    )
    with engine.connect() as connection:
        assert connection.execute(query).all() == [
            (datetime.datetime(2024, 2, 1), "low", 28, Decimal(60))
        ]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        (sa.column("id", sa.Integer) // 50 == 1, 50),
        (sa.column("id", sa.Integer) / 2 == 0.5, 1),
        (sa.cast(sa.column("id"), sa.Float) < 2, 2),
        (sa.cast(sa.column("placed"), sa.DateTime) < datetime.datetime(2024, 1, 2), 2),
        (sa.extract("month", sa.column("placed")) == 2, 58),
        (sa.column("id").in_([]), 0),
        (sa.column("id").not_in([]), 120),
        (sa.column("At", sa.String).icontains("EB"), 60),
        (~sa.column("At").regexp_match("^W", flags="i"), 60),
        (sa.true(), 120),
    ],
    ids=str,
)
def test_core_operators_keep_their_meaning(engine, condition, count):
    query = sa.select(sa.func.count()).select_from(sa.table("orders")).where(condition).limit(1)
    with engine.connect() as connection:
        assert connection.scalar(query) == count


def test_connections_share_a_ledger_and_take_a_cost_for_each_query(engine):
    with engine.connect() as first, engine.connect() as second:
        first.execution_options(epsilon=0.25).execute(sa.text("SELECT count(*) FROM orders"))
        assert second.scalar(sa.text("SELECT spent FROM dpsql.budget")) == 0.25
        with pytest.raises(sa.exc.ProgrammingError):
            second.execute(sa.text("SELECT * FROM orders"))


@pytest.mark.parametrize("url", ["dpsql:///a.duckdb?epsilom=1", "dpsql://a.duckdb", "dpsql://"])
def test_a_wrong_url_is_refused(url):
    with pytest.raises(sa.exc.ArgumentError, match=r"URL takes|file's path"):
        sa.create_engine(url)
