"""On Spark, answers at a huge ε are DuckDB's, and the sums before noise are the same integers."""

import random

import crowds
import pytest
import shop
import sparks
import test_people
from sparks import full, sliced
from support import assert_matches_duckdb, before_noise, build, recorded
from worlds import database_of

import dpsql
from dpsql.engines.spark import sums as spark_sums
from dpsql.plan.relations import Sample

pytestmark = sparks.MARKS


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return build(tmp_path_factory.mktemp("shop"), shop.CREATE, shop.TABLES)


@pytest.fixture(scope="module")
def session(database):
    with sparks.connect(database) as session:
        yield session


def windowed(value: str) -> str:
    return f"""SELECT sum(least(greatest(v, -50), 200)), count(v) FROM (SELECT {value} AS v
        FROM orders WINDOW w AS (PARTITION BY customer ORDER BY status DESC))"""


QUERIES = test_people.QUERIES | {
    "keys of every type": """SELECT placed > '2021-06-01' AS a, date_trunc('year', placed) AS b,
        last_day(placed) < placed + 20 AS c, round(weight / 5) AS d, sign(total) * 0.5 AS e,
        count(*) FROM orders GROUP BY ALL""",
    "text that Spark would read as more": """SELECT count(*) FROM orders
        WHERE length(coupon || '${env:HOME} ${spark.app.name} \\n \\ '' {x} :a ?') = 50""",
    "shares in a window": windowed("cume_dist() OVER w + percent_rank() OVER w"),
}


@pytest.mark.parametrize(
    "sql",
    sliced(QUERIES, "moments through a link"),
)
def test_answer_equals_duckdbs(session, database, sql):
    assert_matches_duckdb(session, database, sql)


@full
@pytest.mark.parametrize("seed", range(12))
def test_generated_joins_equal_duckdbs(session, database, seed):
    assert_matches_duckdb(session, database, test_people.generated(random.Random(seed)))


def assert_same_cells(spark: dpsql.Session, duck: dpsql.Session, sql: str) -> None:
    """Each engine picks a person's keys by a hash of its own, so samples are left out."""
    _, ran = recorded(duck, sql, epsilon=60)
    for measurement in ran:
        if not any(isinstance(step, Sample) for step in measurement.source.walk()):
            found, wanted = before_noise(spark, measurement), before_noise(duck, measurement)
            assert list(found.groups.items()) == list(wanted.groups.items()), sql


@full
@pytest.mark.parametrize("function", ["first_value", "last_value"])
@pytest.mark.parametrize(
    "frame", ["", "RANGE CURRENT ROW", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"]
)
def test_peers_are_picked_as_on_duckdb(session, database, function, frame):
    with database.connect() as duck:
        assert_same_cells(session, duck, windowed(f"{function}(total) OVER (w {frame})"))


@full
@pytest.mark.parametrize("name", crowds.WORLDS)
def test_people_over_their_caps_and_rows_of_nobody_give_duckdbs_cells(tmp_path, name):
    draw, compared = random.Random(name), 0
    people = [crowds.person(draw, i, "text" in name) for i in range(12)]
    database = database_of(crowds.WORLDS[name], people, tmp_path, "crowd")
    with sparks.connect(database) as spark, database.connect() as duck:
        while compared < 15:
            try:
                assert_same_cells(spark, duck, crowds.query(draw))
                compared += 1
            except dpsql.QueryRefused:
                pass


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Sums of these values, and of their squares, pass 2⁶³. One person is over the cap."""
    rows = """CREATE TABLE t AS SELECT i // 2 * (i > 9)::INT AS who, 1 - 2 ** 26 + i % 3 AS x
        FROM range(9000) r(i)"""
    columns = "{who: {type: integer}, x: {type: float, lower: -67108864, upper: 67108864}}"
    database = build(
        tmp_path_factory.mktemp("large"),
        rows,
        f"t: {{privacy_unit: who, max_rows: 3, columns: {columns}}}",
    )
    with sparks.connect(database) as spark, database.connect() as duck:
        yield spark, duck


@full
def test_sums_beyond_64_bits_are_exact(large):
    assert_same_cells(*large, "SELECT var(x), sum(x) FROM t")


@full
def test_the_comparison_catches_a_sum_that_wraps_around(large, monkeypatch):
    monkeypatch.setattr(spark_sums, "_LIMB_BITS", 63)
    with pytest.raises(AssertionError):
        assert_same_cells(*large, "SELECT var(x), sum(x) FROM t")
