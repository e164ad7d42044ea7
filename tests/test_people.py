"""With people who have many rows, answers at a huge ε are DuckDB's."""

import random

import pytest
import shop
from support import HUGE, assert_matches_duckdb, build, recorded

import dpsql


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return build(tmp_path_factory.mktemp("shop"), shop.CREATE, shop.TABLES)


@pytest.fixture(scope="module")
def session(database):
    with database.connect() as session:
        yield session


OWN = "o.customer = c.id"
BOTH = f"customers c JOIN orders o ON {OWN}"
NTH = "row_number() OVER (PARTITION BY customer ORDER BY id)"
ITEMS = "SELECT quantity FROM items WHERE order_id = o.id"
TOP = "SELECT product FROM items GROUP BY 1 ORDER BY sum(quantity) DESC, 1 LIMIT 2"
COUNTED = {
    "inner join": BOTH,
    "comma join": f"items, customers c, orders o WHERE {OWN} AND order_id = o.id",
    "right join": f"orders o RIGHT JOIN customers c ON {OWN} AND total > 100",
    "full join": "orders o FULL JOIN items ON order_id = o.id AND quantity > 3",
    "semi join": f"customers c SEMI JOIN orders o ON {OWN} AND total > age",
    "anti join": f"customers c ANTI JOIN orders o ON {OWN}",
    "self join": "orders a JOIN orders b ON a.customer = b.customer AND a.placed < b.placed",
    "natural join": "(SELECT id AS customer FROM customers) NATURAL JOIN orders",
    "joins in parentheses": f"customers c JOIN (orders o JOIN items ON order_id = o.id) ON {OWN}",
    "public join that fans out": "items JOIN tags ON sku = product",
    "subquery in ON": f"{BOTH} AND country IN (SELECT code FROM countries)",
    "nested EXISTS": f"""customers c WHERE EXISTS (
        FROM orders o WHERE {OWN} AND EXISTS ({ITEMS} AND quantity = 5))""",
    "EXISTS under OR": f"customers c WHERE age < 30 OR EXISTS (FROM orders o WHERE {OWN})",
    "EXISTS with HAVING": f"""customers c WHERE EXISTS (
        SELECT 1 FROM orders o WHERE {OWN} GROUP BY customer HAVING count(*) > 3)""",
    "IN on a link": "orders WHERE id IN (SELECT order_id FROM items WHERE quantity > 3)",
    "NOT IN on the person": "customers WHERE id NOT IN (SELECT customer FROM orders)",
    "NOT IN among a person's NULLs": f"orders o WHERE 2 NOT IN ({ITEMS})",
    "NULL NOT IN nothing": f"orders o WHERE total NOT IN ({ITEMS})",
    "IN that is NULL": f"orders o WHERE (2 IN ({ITEMS})) IS NULL",
    "NOT IN a public NULL": "items WHERE product NOT IN (SELECT sku FROM tags)",
    "NOT IN public values": "items WHERE quantity NOT IN (SELECT sku FROM tags WHERE sku > 0)",
    "NOT IN no public rows": "items WHERE quantity NOT IN (SELECT sku FROM tags WHERE sku > 9)",
    "IN two spellings under a collation": "customers WHERE town IN (SELECT tag FROM tags)",
    "IN public pairs": "items WHERE (product, quantity) IN (SELECT sku, sku + 1 FROM products)",
    "above one's own average": """orders a
        WHERE total > (SELECT avg(total) FROM orders b WHERE b.customer = a.customer)""",
    "public subquery on a float": """orders
        WHERE (SELECT count(*) FROM products WHERE price < weight) > 2""",
    "latest row": f"""customers c
        WHERE (SELECT status FROM orders o WHERE {OWN} ORDER BY o.id DESC LIMIT 1) = 'paid'""",
    "UNION of people": """(SELECT customer FROM orders WHERE total > 150
        UNION SELECT id FROM customers WHERE age < 30)""",
    "DISTINCT within a person": "(SELECT DISTINCT customer, status FROM orders)",
    "HAVING within a person": "(SELECT customer FROM orders GROUP BY 1 HAVING sum(total) > 200)",
    "a window again after a filter": f"""(SELECT {NTH} AS again
        FROM (SELECT *, {NTH} AS nth FROM orders) WHERE nth > 1) WHERE again = 1""",
    "two windows in QUALIFY": f"""(FROM orders
        QUALIFY {NTH} <= 2 AND count(*) OVER (PARTITION BY customer) > 3)""",
    "a constant again after padding": f"""(SELECT DISTINCT c.id, 1 AS k
        FROM customers c LEFT JOIN (SELECT customer, 1 AS one FROM orders) o ON {OWN})
        WHERE k = 1""",
    "last value of a whole partition": """(SELECT DISTINCT customer,
        last_value(id) OVER (PARTITION BY customer) FROM orders)""",
    "last of the rows that pass a filter": """(SELECT customer FROM orders GROUP BY 1
        HAVING last(total ORDER BY id) FILTER (status = 'new') > 0)""",
    "a released count of no rows": """customers a
        WHERE (SELECT count(*) + 1 FROM customers b WHERE b.country = a.country) = 1""",
    "above the average": "orders WHERE total > (SELECT avg(total) FROM orders)",
    "above the group's average": """orders a
        WHERE total > (SELECT avg(total) FROM orders b WHERE b.status = a.status)""",
}
QUERIES = {
    **{title: f"SELECT count(*) FROM {source}" for title, source in COUNTED.items()},
    "moments through a link": "SELECT product, sum(quantity), var(quantity) FROM items GROUP BY 1",
    "undeclared keys": "SELECT coupon, count(*), sum(total) FROM orders GROUP BY 1",
    "undeclared keys with a quantile": "SELECT town, count(*), max(age) FROM customers GROUP BY 1",
    "left join": f"""SELECT segment, count(*), count(o.id), sum(total)
        FROM customers c LEFT JOIN orders o ON {OWN} AND status = 'paid' GROUP BY 1""",
    "public bounds": "SELECT sum(price * quantity) FROM items JOIN products ON sku = product",
    "public keys rolled up": """SELECT region, name, count(*)
        FROM customers JOIN countries ON code = country GROUP BY ROLLUP (region, name)""",
    "bands": """SELECT band, count(*) FROM orders
        JOIN (VALUES ('low', -50, 20), ('high', 10, 200)) b(band, lo, hi)
        ON total BETWEEN lo AND hi GROUP BY 1""",
    "public side preserved": """SELECT name, count(id)
        FROM countries LEFT JOIN customers ON code = country AND age > 40 GROUP BY 1""",
    "count for each public row": """SELECT name,
        (SELECT count(*) FROM customers WHERE country = code) AS n FROM countries""",
    "scalar subquery": f"""SELECT avg((SELECT count(*) FROM orders o WHERE {OWN})) AS n
        FROM customers c""",
    "UNION ALL": """SELECT k, count(*), sum(v) FROM (SELECT status AS k, total AS v FROM orders
        UNION ALL SELECT 'item', quantity FROM items) GROUP BY 1""",
    "histogram of people": """SELECT n, count(*)
        FROM (SELECT customer, count(*) AS n FROM orders GROUP BY 1) GROUP BY 1""",
    "aggregates within a person": """SELECT avg(s), avg(m), avg(d), avg(k), avg(a) FROM (
        SELECT sum(total) s, median(weight) m, stddev(weight) d, count(DISTINCT status) k,
        arg_max(total, id) a FROM orders GROUP BY customer)""",
    "windows within a person": """SELECT avg(run), avg(r), avg(after), avg(moving) FROM (
        SELECT sum(total) OVER w run, rank() OVER w r, lead(total, 1, 0) OVER w AS after,
        avg(weight) OVER (w ROWS 2 PRECEDING) moving
        FROM orders WINDOW w AS (PARTITION BY customer ORDER BY id))""",
    "windows with ties": """SELECT avg(r), avg(s) FROM (SELECT rank() OVER w r, count(*) OVER w s
        FROM orders WINDOW w AS (PARTITION BY customer ORDER BY status))""",
    "DISTINCT ON": """SELECT sum(total)
        FROM (SELECT DISTINCT ON (customer) * FROM orders ORDER BY customer, id DESC)""",
    "cohorts": """WITH f AS (SELECT customer, year(min(placed)) AS y FROM orders GROUP BY 1)
        SELECT y, count(DISTINCT customer) FROM orders JOIN f USING (customer) GROUP BY 1""",
    "distinct counts": """SELECT status, count(DISTINCT customer), count(DISTINCT id),
        count(DISTINCT weight), count(DISTINCT customer) FILTER (total > 99)
        FROM orders GROUP BY ROLLUP (1)""",
    "pairs": """SELECT status, corr(total, weight), covar_samp(total, weight),
        regr_slope(total, weight), regr_intercept(total, weight) FROM orders GROUP BY 1""",
    "quantiles and extremes": """SELECT segment, median(age), quantile_disc(age, 0.2), min(age),
        max(age), percentile_cont(0.9) WITHIN GROUP (ORDER BY age) FROM customers GROUP BY 1""",
    "top-N series": f"""SELECT product, year(placed), count(*)
        FROM items JOIN orders ON id = order_id JOIN ({TOP}) USING (product) GROUP BY ALL""",
    "Others": f"""SELECT CASE WHEN product IN ({TOP}) THEN product::TEXT ELSE 'Others' END AS k,
        sum(quantity) FROM items GROUP BY 1""",
}


@pytest.mark.parametrize("sql", QUERIES.values(), ids=QUERIES)
def test_answer_equals_duckdbs(session, database, sql):
    assert_matches_duckdb(session, database, sql)


def generated(draw: random.Random) -> str:
    """Return a query over a chain of joins, of any kinds."""

    def one(options: str) -> str:
        return draw.choice(options.split(";"))

    orders = one(
        f"""orders; (FROM orders WHERE total > 0); (FROM orders QUALIFY {NTH} <= 2);
        (SELECT * REPLACE (coalesce(total, 7) AS total) FROM orders)"""
    )
    kinds, extra = "INNER;LEFT;RIGHT;FULL", "true; true; age > 40; status <> 'new'; total < age"
    source = f"customers c {one(kinds)} JOIN {orders} o ON {OWN} AND {one(extra)}"
    source += one(
        f"""; {one(kinds)} JOIN items i ON order_id = o.id AND {one(extra)};
        {one("SEMI;ANTI")} JOIN items i ON order_id = o.id AND quantity > 2;
        {one("INNER;LEFT")} JOIN tags ON sku = country AND {one(extra)}"""
    )
    where = one(
        f"""true; total IS NULL; age < 50 OR total > 50; EXISTS ({ITEMS}); 3 NOT IN ({ITEMS});
        (SELECT sum(quantity) FROM items WHERE order_id = o.id) > 4"""
    )
    key = one("segment; status; total > 60; age // 50")
    values = one(
        "sum(total); avg(age); count(o.id); count(DISTINCT c.id); sum(coalesce(total, age))"
    )
    return f"SELECT {key} AS k, count(*), {values} AS v FROM {source} WHERE {where} GROUP BY 1"


@pytest.mark.parametrize("seed", range(30))
def test_generated_joins_equal_duckdbs(session, database, seed):
    assert_matches_duckdb(session, database, generated(random.Random(seed)))


def test_public_queries_are_exact_and_free(session, database):
    sql = (
        "SELECT tag, list(price ORDER BY 1 + price) FROM tags JOIN products USING (sku) GROUP BY 1"
    )
    result = session.query(f"{sql} ORDER BY 1", epsilon=0.001)
    assert result.rows == database.exact(f"{sql} ORDER BY 1").rows
    assert (result.epsilon, result.delta) == (0, 0)


WIDE = "(SELECT customer, i FROM orders, range(200) t(i))"
PADDED = "countries LEFT JOIN customers c ON code = country"
REFUSED = {
    "orders a JOIN orders b ON a.coupon = b.coupon": "join with orders AS b could mix",
    "orders o JOIN customers c ON o.id = c.id": "join with customers AS c could mix",
    "orders o JOIN customers c ON customer = c.id + 1": "join with customers AS c could mix",
    "orders o JOIN customers c ON customer::TINYINT = c.id": "could mix",
    f"customers c JOIN orders o ON {OWN} OR c.id = 1": "join with orders AS o could mix",
    "customers, orders": "join with orders could mix",
    "orders WHERE coupon IN (SELECT coupon FROM orders WHERE customer = 1)": "could mix",
    "orders WHERE total > (SELECT total FROM orders WHERE id = 1)": "individual rows",
    "(SELECT rank() OVER (PARTITION BY status ORDER BY total) FROM orders)": "window would mix",
    PADDED: "which public rows",
    f"{PADDED} WHERE id IS NULL": "which public rows",
    f"(SELECT name, id FROM {PADDED} GROUP BY ALL)": "which public rows",
    "countries ANTI JOIN customers ON code = country": "which public rows",
    "countries WHERE EXISTS (FROM customers WHERE code = country)": "without noise",
    f"{BOTH} AND age IN (SELECT code FROM countries) RIGHT JOIN items ON order_id = o.id": "point",
    "customers, range(101) a, range(100) b WHERE id = 1": "more than 10,000 times",
    f"{WIDE} a SEMI JOIN {WIDE} b ON a.customer = b.customer AND a.i < b.i": "10,000 times",
    "(FROM orders UNION ALL FROM orders), range(6000)": "more than 10,000 times",
}


@pytest.mark.parametrize(("source", "reason"), REFUSED.items())
def test_refusal_gives_the_reason_and_costs_nothing(session, source, reason):
    before = session.budget()
    with pytest.raises(dpsql.QueryRefused, match=reason) as refusal:
        session.query(f"SELECT count(*) FROM {source}")
    assert refusal.value.hint
    assert session.budget() == before


@pytest.mark.parametrize(
    ("source", "cap"),
    [
        (BOTH, 6),
        ("orders JOIN items ON order_id = id", 18),
        ("items JOIN tags ON sku = product", 54),
        (COUNTED["self join"], 36),
        ("(SELECT 1 FROM orders UNION ALL SELECT 1 FROM items)", 24),
        ("(SELECT order_id FROM items GROUP BY 1)", 6),
        (f"(FROM orders QUALIFY {NTH} <= 2)", 2),
        (COUNTED["semi join"], 1),
    ],
)
def test_cap_is_the_most_that_the_schema_allows_one_person(session, source, cap):
    _, (measurement,) = recorded(session, f"SELECT count(*) FROM {source}")
    assert measurement.cap == cap


@pytest.mark.parametrize("title", ["above the average", "top-N series", "undeclared keys"])
def test_dependent_measurements_share_one_charge_and_are_replayed(database, title):
    with database.connect() as session:
        result, measured = recorded(session, QUERIES[title], epsilon=3)
        assert len(measured) > 1
        assert sum(each.cost.epsilon for each in measured) == result.epsilon == 3
        again = session.query(QUERIES[title], epsilon=3)
        assert (again.rows, again.epsilon, again.replayed) == (result.rows, 0, True)
        assert len(session.history()) == 1


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("INSERT INTO customers FROM customers LIMIT 1", "customers.id is a key"),
        ("INSERT INTO orders FROM orders LIMIT 1", "orders.id is a key"),
        ("INSERT INTO products FROM products LIMIT 1", "products.sku is a key"),
    ],
)
def test_a_repeated_key_is_found_on_opening(tmp_path, change, fault):
    with pytest.raises(dpsql.SchemaError, match=fault):
        build(tmp_path, f"{shop.CREATE}; {change}", shop.TABLES).connect()


def people_named_by(folder, first: str, second: str):
    stored = {"integer": "INTEGER", "text": "VARCHAR COLLATE NOCASE", "float": "DOUBLE"}
    kinds = {"a": first, "b": second}
    create = [f"CREATE TABLE {table} (id {stored[kind]})" for table, kind in kinds.items()]
    tables = [
        f"{table}: {{privacy_unit: id, max_rows: 2, columns: {{id: {{type: {kind}}}}}}}"
        for table, kind in kinds.items()
    ]
    return build(folder, ";".join(create), "\n".join(tables))


@pytest.mark.parametrize("kinds", [("integer", "text"), ("float", "float")])
def test_ids_are_all_integers_or_all_text(tmp_path, kinds):
    with pytest.raises(dpsql.SchemaError, match=r"integer|one type|same type"):
        people_named_by(tmp_path, *kinds).connect()


def test_ids_that_differ_only_in_case_are_different_people(tmp_path):
    database = people_named_by(tmp_path, "text", "text")
    database.write("INSERT INTO a VALUES ('ann'), ('ANN'), (NULL); INSERT INTO b FROM a")
    with database.connect() as session:
        sql = "SELECT count(*), count(DISTINCT id) FROM a JOIN b USING (id)"
        assert session.query(sql, epsilon=HUGE).rows == [(2, 2)]
