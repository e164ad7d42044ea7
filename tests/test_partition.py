"""Queries on different people share a budget, and whoever can affect an answer pays for it."""

from fractions import Fraction
from pathlib import Path
from random import Random

import pytest
from market import SEGMENTS, TABLES, ample, market
from support import Database, before_noise, build, recorded

import dpsql
from dpsql.plan import partition

TENTH = Fraction(1, 10)


def spending(session: dpsql.Session) -> list[Fraction]:
    return [cell.balance.spent for cell in session.ledger.partitions()]


def charged(session: dpsql.Session, sql: str) -> list[Fraction]:
    before = spending(session)
    session.query(sql, fresh=True)
    return [after - spent for spent, after in zip(before, spending(session), strict=True)]


def declare_fertility(
    database: Database, by: str = "high_fevers", values: str = "-1, 0, 1"
) -> None:
    database.declare(
        f"""
        fertility:
          privacy_unit: row
          columns:
            high_fevers: {{type: integer, values: [{values}], nullable: false}}
            smoking: {{type: integer, values: [-1, 0, 1]}}
            hours_sitting: {{type: float, lower: 0, upper: 1}}
        """,
        f"{{epsilon: 1, query_epsilon: 0.1, partition_by: [{by and f'fertility.{by}'}]}}",
    )


@pytest.fixture
def fertility(tmp_path):
    database = Database(tmp_path / "fertility.duckdb")
    database.write(
        """CREATE TABLE fertility AS SELECT i % 3 - 1 AS high_fevers, i // 40 - 1 AS smoking,
        i / 100 AS hours_sitting FROM range(100) r(i)"""
    )
    declare_fertility(database)
    return database


def sit(database: Database, *conditions: str) -> Fraction:
    with database.connect(ledger=None) as session:
        for condition in conditions:
            session.query(f"SELECT AVG(hours_sitting) FROM fertility WHERE {condition}")
        return session.budget().spent


@pytest.mark.parametrize(
    ("second", "tenths"),
    [
        ("high_fevers = -1", 1),
        ("NOT high_fevers <> -1", 1),
        ("high_fevers BETWEEN -1 AND -1 AND smoking = 1", 1),
        ("high_fevers <= 0", 2),
        ("high_fevers = -1 OR smoking = 1", 2),
        ("high_fevers < 0", 2),  # an undeclared 2 and an undeclared -2 share a cell
    ],
)
def test_disjoint_filters_cost_as_one_and_overlapping_filters_add_up(fertility, second, tenths):
    assert sit(fertility, "high_fevers >= 0", second) == tenths * TENTH


def test_an_exhausted_cell_refuses_only_the_queries_that_reach_it(fertility):
    assert sit(fertility, *(f"high_fevers = 1 AND hours_sitting > 0.{i}" for i in range(10))) == 1
    for condition in ("high_fevers >= 0", "smoking = 1"):
        with pytest.raises(dpsql.BudgetExhausted):
            sit(fertility, condition)
    assert sit(fertility, "high_fevers = 0") == 1


@pytest.mark.parametrize(
    ("change", "next_query"),
    [
        ({"by": "smoking"}, "smoking = 0"),
        ({"by": ""}, "smoking = 0"),
        ({"values": "1, 0, -1"}, "high_fevers = -1"),
        ({"values": "-1, 0"}, "high_fevers = 1"),
    ],
)
def test_changing_the_partition_forgets_no_spending(fertility, change, next_query):
    sit(fertility, "high_fevers = 1 AND smoking < 1")
    declare_fertility(fertility, **change)
    assert sit(fertility) == TENTH
    assert sit(fertility, next_query) == 2 * TENTH
    declare_fertility(fertility)
    assert sit(fertility, "high_fevers = 0 AND smoking > 0") == 3 * TENTH


def test_people_who_gain_a_value_bring_their_spending_along(fertility):
    fertility.write("UPDATE fertility SET high_fevers = NULL WHERE smoking = 1")
    sit(fertility, "high_fevers IS NULL")
    fertility.write("UPDATE fertility SET high_fevers = 0 WHERE high_fevers IS NULL")
    assert sit(fertility) == TENTH
    assert sit(fertility, "high_fevers = 0") == 2 * TENTH


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    database = market(tmp_path_factory.mktemp("market"), ample("partition_by: [customer.segment]"))
    with database.connect() as session:
        yield session


ORDERS = "orders o JOIN customer c ON o.customer_id = c.id"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM customer WHERE segment = ?",
        "SELECT avg(age) FROM customer WHERE segment IN (?, ?, NULL) AND age > 30",
        "SELECT count(*) FROM customer WHERE NOT (? <> segment OR age < 30)",
        "SELECT count(*) FROM customer WHERE segment = ? AND member OR segment = ? AND age > 60",
        "WITH a AS (SELECT segment AS s, age FROM customer) SELECT max(age) FROM a WHERE s = ?",
        f"SELECT status, sum(total) FROM {ORDERS} AND c.segment = ? GROUP BY 1",
        "SELECT count(*) FROM orders o LEFT JOIN customer c ON customer_id = c.id "
        "WHERE segment = ?",
        "SELECT count(o.id) FROM customer c LEFT JOIN orders o ON customer_id = c.id "
        "WHERE segment = ?",
        "SELECT count(*) FROM orders "
        "WHERE EXISTS (FROM customer c WHERE c.id = customer_id AND segment = ?)",
        "SELECT count(*) FROM orders "
        "WHERE customer_id IN (SELECT id FROM customer WHERE segment = ?)",
        "SELECT count(*) FROM customer WHERE segment IN (SELECT ? FROM tiers)",
        "SELECT metal, count(*) FROM customer JOIN tiers USING (tier) WHERE segment = ? GROUP BY 1",
        "SELECT town, count(*) FROM customer WHERE segment = ? GROUP BY 1",
        f"SELECT channel, count(DISTINCT status) FROM {ORDERS} WHERE segment = ? GROUP BY 1",
        "SELECT count(*) FROM visits JOIN customer ON customer_id = id WHERE segment = ?",
        f"SELECT avg(n) FROM (SELECT segment, count(*) n FROM {ORDERS} GROUP BY c.id, 1) "
        "WHERE segment = ?",
        "SELECT tier, member, count(*) FROM customer WHERE segment = ? AND tier IN (SELECT tier "
        "FROM customer WHERE segment = ? GROUP BY 1 ORDER BY count(*) DESC LIMIT 2) GROUP BY 1, 2",
    ],
)
def test_an_everyday_filter_charges_its_own_segment_alone(segmented, sql):
    for cell, segment in enumerate(SEGMENTS):
        costs = charged(segmented, sql.replace("?", f"'{segment}'"))
        assert costs == [int(each == cell) for each in range(6)]


def test_cells_that_a_released_result_selects_pay_and_none_pays_twice(segmented):
    sql = """SELECT count(*) FROM customer WHERE segment IN (
        SELECT {} FROM (SELECT count(*) AS n FROM customer WHERE segment = 'retail') WHERE {})"""
    costs = charged(segmented, sql.format("if(n > 50, 'online', 'trade')", "true"))
    assert (costs[0], costs[2]) == (1, 0)
    assert costs[3] >= Fraction(1, 2)
    assert max(charged(segmented, sql.format("'trade'", "n < 50"))) == 1


def test_a_bad_pattern_on_a_partition_column_is_refused(segmented):
    with pytest.raises(dpsql.QueryRefused):
        segmented.query("SELECT count(*) FROM customer WHERE regexp_matches(segment, '(')")


def one_column(folder: Path, stored: str, values: str, declared: str) -> Database:
    return build(
        folder,
        f"CREATE TABLE t (id INTEGER, x {stored}); INSERT INTO t VALUES {values}",
        f"t: {{privacy_unit: id, max_rows: 2, columns: {{id: {{type: integer}}, x: {declared}}}}}",
        ample("partition_by: [t.x]"),
    )


@pytest.mark.parametrize(
    ("stored", "declared", "condition", "cells"),
    [
        ("TINYINT", "integer, values: [1000, 2000]", "x < 500", [0, 0, 1]),
        ("INTEGER", "decimal, values: [1.0, 2.5]", "x = 1", [1, 0, 0]),
        ("DECIMAL(9,0)", "integer, values: [1, 2]", "x = 2", [0, 1, 0]),
        ("DECIMAL(9,2)", "decimal, values: [1, 2.5]", "x = 2.5", [0, 1, 0]),
        ("DECIMAL(9,2)", "decimal, values: [1, 2.5]", "x <> 2.5", [1, 0, 1]),
        ("DECIMAL(9,2)", "decimal, values: [1, 2.5]", "x = 2.51", [0, 0, 1]),
        ("DECIMAL(9,2)", "decimal, values: [1, 2.5]", "x > 1 AND x < 1.02", [0, 0, 1]),
        ("DOUBLE", "decimal, values: [0, 1]", "x::VARCHAR = '-0.0'", [0, 0, 1]),
        ("UBIGINT", "integer, values: [1, 2]", "x = 1", [1, 0, 0]),
        ("ENUM('a', 'b')", "text, values: [a, b]", "x = 'b'", [0, 1, 0]),
        ("VARCHAR COLLATE NOCASE", "text, values: [a, b]", "x = 'A'", [1, 1, 1]),
        ("DATE", "date, values: [2020-01-01, 2021-01-01]", "x = '2021-01-01'", [0, 1, 0]),
        ("TIMESTAMP", "timestamp, values: [2020-01-01]", "x = '2020-01-01'", [1, 0]),
        ("BOOLEAN", "boolean", "NOT x", [1, 0, 0]),
    ],
)
def test_cells_follow_the_type_that_is_stored(tmp_path, stored, declared, condition, cells):
    with one_column(tmp_path, stored, "(1, NULL)", f"{{type: {declared}}}").connect() as session:
        assert charged(session, f"SELECT count(*) FROM t WHERE {condition}") == cells


@pytest.mark.parametrize("second", ["'b'", "NULL", "'A'"])
def test_a_column_with_several_values_for_a_person_is_refused_on_opening(tmp_path, second):
    declared = "{type: text, values: [a, b]}"
    database = one_column(tmp_path, "VARCHAR COLLATE NOCASE", f"(1, 'a'), (1, {second})", declared)
    with pytest.raises(dpsql.SchemaError, match="several values"):
        database.connect()
    database.write("UPDATE t SET id = NULL WHERE rowid = 1")
    database.connect().close()


def test_a_column_that_varies_between_a_persons_parent_rows_is_refused(tmp_path):
    database = market(tmp_path)
    database.write("CREATE TABLE items AS SELECT id AS order_id, id > 900 AS gift FROM orders")
    items = """items:
      privacy_unit: {via: order_id, references: orders.id}
      columns: {order_id: {type: integer}, gift: {type: boolean}}"""
    database.declare(TABLES + items, ample("partition_by: [items.gift]"))
    with pytest.raises(dpsql.SchemaError, match="several values"):
        database.connect()


def test_a_name_that_fits_two_columns_cannot_partition(tmp_path):
    table = "{{privacy_unit: id, columns: {{id: {{type: integer}}, {}: {{type: boolean}}}}}}"
    database = build(
        tmp_path,
        'CREATE TABLE a AS SELECT 1 id, true "b.c"; CREATE TABLE "a.b" AS SELECT 1 id, false c',
        f"a: {table.format('b.c')}\na.b: {table.format('c')}",
        ample("partition_by: [a.b.c]"),
    )
    with pytest.raises(dpsql.SchemaError, match="two columns"):
        database.connect()


# The search. Each cell's people get a database of their own: a measurement whose exact cells
# there differ from those of an empty database is one that they can affect.

SEARCHED = """
customer:
  privacy_unit: id
  max_rows: 1
  columns:
    id: {type: integer}
    s: {type: text, values: [a, b]}
    n: {type: integer, values: [1, 3]}
    town: {type: text}
    v: {type: integer, lower: 0, upper: 2}
orders:
  privacy_unit: customer_id
  max_rows: 2
  columns:
    customer_id: {type: integer}
    since: {type: date, values: [2020-01-01]}
    w: {type: integer, lower: 0, upper: 2}
names:
  public: true
  columns: {name: {type: text}, rank: {type: integer}, folded: {type: text}}
"""
S = [["a"], ["b"], ["A", "", "ab", "a?", "1", None]]
N = [[1], [3], [-128, 0, 2, 4, 127, None]]
SINCE = [["2020-01-01"], ["2020-01-02", "0001-01-01", None]]


def _people(s: list, n: list, since: list) -> str:
    def values(found: list) -> str:
        return f"unnest([{', '.join('NULL' if v is None else repr(v) for v in found)}])"

    return f"""
        CREATE TABLE customer (id INT, s VARCHAR, n TINYINT, town VARCHAR COLLATE NOCASE, v INT);
        CREATE TABLE orders (customer_id INT, since DATE, w INT);
        CREATE TABLE names (name VARCHAR, rank INT, folded VARCHAR COLLATE NOCASE);
        INSERT INTO names VALUES ('a', 1, 'A'), ('ab', 2, 'B'), (NULL, 3, NULL);
        CREATE TEMP TABLE everyone AS SELECT row_number() OVER (ORDER BY s, n, since, v, k) id, *
            FROM {values(s)} a(s), {values(n)} b(n), {values(since)} c(since),
            range(3) d(v), range(4) e(k);
        -- Those with no row in a table have NULL for its attributes.
        INSERT INTO customer SELECT id, s, n, ['A', 'b'][v], v FROM everyone
            WHERE k < 3 OR s IS NOT NULL OR n IS NOT NULL;
        INSERT INTO orders SELECT id, since, (v + k + i) % 3 FROM everyone, range(2) r(i)
            WHERE i < k OR i = 0 AND since IS NOT NULL;
    """


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """Return a session on nobody, and one on the people of each cell, in the ledger's order."""
    folder = tmp_path_factory.mktemp("cells")
    budget = ample("partition_by: [customer.s, customer.n, orders.since]")
    everyone = [_people(s, n, since) for s in S for n in N for since in SINCE]
    nobody = f"{everyone[0]} DELETE FROM customer; DELETE FROM orders"
    sessions = [
        build(folder, sql, SEARCHED, budget, f"cell{i}").connect()
        for i, sql in enumerate([nobody, *everyone])
    ]
    yield sessions
    for session in sessions:
        session.close()


ATOMS = """s = $s; s <> $s; s IN ($s, $s); s NOT IN ($s, $s); s IS NULL; s > $s; s LIKE 'a%';
    upper(s) = 'A'; s IS DISTINCT FROM $s; coalesce(s, $s) = $s; s = town; s = n::VARCHAR;
    length(s) = n; TRY_CAST(s AS INT) = $n; n = $n; n < $n; $n <= n; n BETWEEN $n AND $n;
    n IN ($n, $n); n IS NOT NULL; n % 2 = 0; n + v > $n; n > 1.5; n::DOUBLE / 2 = 1; n::BOOLEAN;
    (n = $n) IS NOT TRUE; CASE WHEN v = 1 THEN s ELSE $s END = $s; v = 1; town = 'a';
    since = DATE '2020-01-01'; since <> DATE '2020-01-01'; since > DATE '2020-01-01';
    since IS NULL; year(since) = 2020; s IN (SELECT name FROM names);
    s IN (SELECT folded FROM names); n NOT IN (SELECT rank FROM names WHERE rank < 3)"""
# `{c}` is a condition on customers, `{o}` one on orders, and `{b}` one on both.
SOURCES = """customer WHERE {c}; orders WHERE {o};
    customer JOIN orders ON id = customer_id AND {b} WHERE {b};
    customer LEFT JOIN orders ON id = customer_id AND {b} WHERE {b};
    orders LEFT JOIN customer ON id = customer_id AND {b} WHERE {b};
    (FROM customer WHERE {c}) RIGHT JOIN orders ON id = customer_id WHERE {b};
    (FROM customer WHERE {c}) FULL JOIN (FROM orders WHERE {o}) ON id = customer_id WHERE {b};
    orders SEMI JOIN customer ON id = customer_id AND {b};
    orders ANTI JOIN customer ON id = customer_id AND {b} WHERE {o};
    orders WHERE NOT EXISTS (FROM customer WHERE id = customer_id AND {c});
    orders WHERE {o} OR EXISTS (FROM customer WHERE id = customer_id AND {c});
    customer WHERE (SELECT count(*) FROM orders WHERE id = customer_id AND {o}) = 0 AND {c};
    (SELECT id, n::VARCHAR AS s, length(s) AS n, town, v FROM customer WHERE {c}) WHERE {c};
    (SELECT id, town AS s, v AS n, s AS town, n AS v FROM customer) WHERE {c};
    (FROM customer WHERE {c} UNION ALL FROM customer WHERE {c}) WHERE {c};
    (FROM customer WHERE {c} UNION ALL SELECT customer_id, 'a', w, 'b', w FROM orders) WHERE {c};
    (SELECT * REPLACE (lag(n) OVER (PARTITION BY id ORDER BY w) AS n)
        FROM customer JOIN orders ON id = customer_id) WHERE {b};
    (SELECT id, s, count(*) AS n, min(town) AS town, min(w) AS v
        FROM customer JOIN orders ON id = customer_id WHERE {b} GROUP BY id, s) WHERE {c};
    customer a JOIN (SELECT id, s AS t FROM customer WHERE {c}) USING (id) WHERE {c} OR t = 'b';
    customer JOIN names ON s = name WHERE {c}; customer JOIN names ON s = folded AND {c};
    customer LEFT JOIN names ON n = rank AND {c} WHERE name IS NULL;
    customer ANTI JOIN names ON n = rank WHERE {c};
    customer WHERE {c} AND n IN
        (SELECT n FROM customer WHERE {c} GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)"""


def generated(random: Random, source: str) -> str:
    def condition(scope: str, depth: int) -> str:
        if not depth or random.random() < 0.4:
            atoms = [
                a for a in ATOMS.split(";") if scope == "b" or ("since" in a) == (scope == "o")
            ]
            return random.choice(atoms).strip()
        form = random.choice(["({} AND {})", "({} AND {})", "({} OR {})", "NOT ({})"])
        return form.format(condition(scope, depth - 1), condition(scope, depth - 1))

    makers = {f"{{{scope}}}": lambda scope=scope: condition(scope, 2) for scope in "cob"}
    makers["$s"] = lambda: random.choice(["'a'", "'a'", "'b'", "'ab'", "''", "NULL"])
    makers["$n"] = lambda: random.choice(["1", "1", "3", "2", "0", "127", "-300", "NULL"])
    for hole, make in makers.items():
        while hole in source:
            source = source.replace(hole, make(), 1)
    return f"SELECT count(*) FROM {source}"


def search(sessions: list[dpsql.Session], seed: int, rounds: int) -> int:
    """Assert that nobody who is spared matters, and return how many cells were spared."""
    (nobody, *peopled), random, spared = sessions, Random(seed), 0
    for source in SOURCES.split(";") * rounds:
        sql, before = generated(random, source), spending(nobody)
        try:
            _, ran = recorded(nobody, sql)
        except dpsql.QueryRefused:  # such as a subquery in the ON of an outer join
            assert spending(nobody) == before
            continue
        empty = [before_noise(nobody, measurement) for measurement in ran]
        for session, spent, now in zip(peopled, before, spending(nobody), strict=True):
            if now - spent < 1:
                spared += 1
                # The scans are equal by name, so a measurement runs on any of the databases.
                felt = (m for m, e in zip(ran, empty, strict=True) if before_noise(session, m) != e)
                assert sum(m.cost.epsilon for m in felt) <= now - spent, f"Someone rode free: {sql}"
    return spared


def test_everyone_who_can_affect_an_answer_is_charged(cells):
    assert search(cells, seed=0, rounds=2) > 150


def _as_inner(self, join, need, left, joined=partition.Partition._joined):
    inner = partition.Join(join.left, join.right, join.condition, join.matches, "inner")
    return joined(self, inner if join.kind == "left" else join, need, left)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (partition, "_or_null", lambda meanings: meanings),
        (partition, "_points", lambda _, declared, __: [*declared, None]),
        (partition.Partition, "_joined", _as_inner),
    ],
    ids=["no NULL from outer joins", "no undeclared values", "ON as a filter"],
)
def test_search_catches_a_broken_reach(cells, monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match="rode free"):
        search(cells, seed=1, rounds=10)
