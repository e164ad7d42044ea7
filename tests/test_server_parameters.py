"""asyncpg asks for the types of parameters, and then sends only values of those types."""

import asyncio
from datetime import date, timedelta

import asyncpg
import pytest
import shop
from serving import serving
from support import HUGE, build

from dpsql.frontend.parameters import fill_in
from dpsql.frontend.statement import tokenize

COUNT = "SELECT count(*) FROM orders WHERE "
CASES = [
    ("SELECT n FROM (SELECT count(*) n FROM orders) t WHERE n > $1", "int8", 5),
    ("SELECT * FROM (SELECT count(*) status FROM orders) t WHERE status > $1", "int8", 5),
    ("WITH t(n) AS (SELECT count(*) FROM orders) SELECT n FROM t WHERE t.n > $1", "int8", 5),
    (
        "WITH a AS (SELECT max(sku) n FROM products), b AS (SELECT * FROM a) "
        "SELECT n FROM b WHERE n > $1",
        "int4",
        2,
    ),
    ("SELECT n FROM (VALUES (1), ($1)) t(n) WHERE n > $2", "int4 int4", 7, 2),
    ("SELECT n FROM generate_series(1, $1) t(n) WHERE n > $2", "int4 int4", 4, 2),
    ("SELECT 1 UNION ALL SELECT $1 ORDER BY 1", "int4", 2),
    ("SELECT status FROM orders GROUP BY 1 HAVING count(*) > $1 ORDER BY 1", "int8", 5),
    ("SELECT round(avg(total), $1) FROM orders", "int4", 2),
    ("SELECT count(*) FROM customers WHERE coalesce(country, $1) = $2", "int4 int4", 1, 1),
    ("SELECT sum(CASE WHEN status = $1 THEN $2 ELSE 0 END) FROM orders", "text int4", "new", 3),
    (
        "SELECT sum(CASE customer WHEN $1 THEN weight ELSE $2 END) FROM orders",
        "int8 float8",
        1,
        0.5,
    ),
    (COUNT + "substring(coupon, $1, $2) = $3", "int4 int4 text", 1, 2, "co"),
    (COUNT + "substring(coupon FROM $1 FOR $2) = left(coupon, $2)", "int4 int4", 1, 2),
    ("SELECT substring(name FROM $1), substr(name, $2) FROM countries", "text int4", "a.", 2),
    (COUNT + "$1 IS NULL OR customer = $1", "int8", 3),
    (COUNT + "extract(year FROM placed) BETWEEN $1 AND $2", "float8 float8", 2020, 2021),
    (COUNT + "weight > (SELECT avg(price) FROM products) - $1", "float8", 2.5),
    ("SELECT to_char(placed, $1), count(*) FROM orders GROUP BY 1 ORDER BY 1", "text", "YYYY"),
    ("SELECT lag(sku, $1, $2) OVER (ORDER BY sku) FROM products", "int4 int4", 2, 0),
    (
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + $1 FROM t WHERE n < $2) "
        "SELECT n FROM t",
        "int4 int4",
        1,
        3,
    ),
    (COUNT + "nullif(customer, $1) > least($2, id)", "int8 int8", 3, 9),
    (COUNT + "greatest(weight, $1) * $2 > $3", "float8 float8 float8", 1.5, 2.0, 7.5),
    (COUNT + "customer * 0.5 > $1", "float8", 7.5),
    (COUNT + "(customer, status) IN (($1, $2))", "int8 text", 3, "new"),
    (COUNT + "customer = ANY($1) AND NOT $2", "int8[] bool", [1, 2], False),
    (COUNT + "placed + $1 > $2", "int4 date", 30, date(2021, 1, 1)),
    (COUNT + "placed - DATE '2020-01-01' > $1", "int4", 30),
    (COUNT + "placed > TIMESTAMP '2022-01-01' - $1", "interval", timedelta(days=30)),
    (COUNT + "placed > DATE '2021-01-01' + $1 * INTERVAL '1 day'", "float8", 30),
    (COUNT + "date_part($1, placed) = $2", "text float8", "year", 2021),
    (COUNT + "to_char(placed, $1) = $2", "text text", "YYYY", "2021"),
    ("SELECT sku FROM products ORDER BY 1 LIMIT $1 OFFSET $2", "int8 int8", 2, 1),
    ("SELECT percentile_cont($1) WITHIN GROUP (ORDER BY age) FROM customers", "float8", 0.5),
    ("SELECT percentile_disc($1) WITHIN GROUP (ORDER BY age) FROM customers", "float8", 0.25),
    ("SELECT date_trunc($1, placed), count(*) FROM orders GROUP BY 1 ORDER BY 1", "text", "year"),
    ("SELECT date_trunc($1, TIMESTAMP '2020-03-04')", "text", "month"),
    ("SELECT TIMESTAMP '2020-03-04' AT TIME ZONE $1", "text", "UTC"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(build(tmp_path_factory.mktemp("served"), shop.CREATE, shop.TABLES)) as server:
        yield server
        assert server.events("bug") == []


def with_asyncpg(server, use):
    async def run():
        client = await asyncpg.connect(server.url, command_timeout=30)
        try:
            await client.execute(f"SET dpsql.epsilon = {HUGE}")
            return await use(client)
        finally:
            await client.close()

    return asyncio.run(run())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_parameters_are_typed_for_free_and_act_as_literals(server, case):
    sql, types, *values = case

    async def use(client):
        before = server.spent()
        prepared = await client.prepare(sql)
        assert " ".join(kind.name for kind in prepared.get_parameters()) == types
        assert server.spent() == before
        rows = await prepared.fetch(*values)
        written = await client.fetch(fill_in(sql, tokenize(sql), values))
        assert rows
        assert list(map(tuple, rows)) == list(map(tuple, written))

    with_asyncpg(server, use)


@pytest.mark.parametrize("unit", ["1", "eon"])
def test_unit_that_is_sent_is_still_checked(server, unit):
    sql = "SELECT date_trunc($1, placed), count(*) FROM orders GROUP BY 1"
    with pytest.raises(asyncpg.PostgresError, match=f"There is no unit {unit}"):
        with_asyncpg(server, lambda client: client.fetch(sql, unit))
