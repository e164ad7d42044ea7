"""Whole queries, held against DuckDB at a huge ε: rows, names and types."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from expressions import bounded_database
from support import HUGE, assert_matches_duckdb, build

CASES = {
    "aggregates": "SELECT count(*), count(a), sum(price), avg(x), var_pop(a), stddev(b) FROM t",
    "filtered aggregates": "SELECT count_if(flag), sum(a) FILTER (WHERE b > 3) FROM t",
    "a wide product": "SELECT sum(price * (1 - rate) * (1 + b)), avg(b * b * a) FROM t",
    "a wide product in a CASE": "SELECT sum(CASE WHEN flag THEN price * b ELSE 0 END) FROM t",
    "ALL": "SELECT count(*) FROM t WHERE a <> ALL([1, 2])",
    "no rows": "SELECT count(*), sum(a) FROM t WHERE a > 100",
    "alias and position": "SELECT b % 2 AS odd, flag, count(*) FROM t GROUP BY odd, 2",
    "GROUP BY ALL": "SELECT upper(word), month(born), count(*) FROM t GROUP BY ALL",
    "ROLLUP": "SELECT b, b > 3, grouping(b), count(*) FROM t GROUP BY ROLLUP (b > 3, b)",
    "CUBE": "SELECT b % 2, b % 3, sum(b) FROM t GROUP BY CUBE (b % 2, b % 3)",
    "DISTINCT": "SELECT DISTINCT b FROM t",
    "a rounded decimal key": "SELECT round(rate, 1), count(*) FROM t GROUP BY 1",
    "bins": "SELECT floor(price) * 2, b * 0.5, count(*) FROM t WHERE price < 3 GROUP BY ALL",
    "a decimal CASE": "SELECT CASE WHEN flag THEN 1.5 ELSE 2 END, count(*) FROM t GROUP BY 1",
    "float bins": "SELECT floor(x / 0.5) * 0.5, count(*) FROM t GROUP BY 1",
    "days of timestamps": "SELECT seen::DATE, count(*) FROM t GROUP BY 1",
    "times of day": "SELECT seen::TIME, count(*) FROM t GROUP BY 1",
    "local hours": "SELECT hour(seen::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo'), count(*) FROM t "
    "GROUP BY 1",
    "CTEs below the noise": "WITH u(c) AS (SELECT a + 1 FROM t), v AS (FROM u WHERE c > 3) "
    "SELECT avg(c) FROM v",
    "a CTE's constant": "WITH u AS (SELECT b, 1 AS k FROM t) SELECT sum(b // k::BIGINT) FROM u",
    "HAVING and LIMIT": "SELECT b, sum(b) s FROM t GROUP BY b HAVING s > 100 ORDER BY s LIMIT 2",
    "a window": "SELECT b, count(*) / sum(count(*)) OVER () FROM t GROUP BY b",
    "UNION": "SELECT 'all', count(*) FROM t UNION ALL SELECT 'some', count(*) FROM t WHERE flag",
    "an outer aggregate": "SELECT max(n) FROM (SELECT b, count(*) n FROM t GROUP BY b)",
    "operators on keys": "SELECT b NOT IN (1) < true, [b, 0][1], count(*) FROM t GROUP BY b",
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return bounded_database(tmp_path_factory.mktemp("bounded"))


@pytest.fixture(scope="module")
def session(database):
    with database.connect() as opened:
        yield opened


@pytest.mark.parametrize("title", CASES)
def test_query(session, database, title):
    assert_matches_duckdb(session, database, CASES[title])


def test_parameters(session, database):
    query = "SELECT count(*) FROM t WHERE born > ? AND price < ? AND word <> ? AND b IN ?"
    assert_matches_duckdb(
        session, database, query, [date(2020, 5, 1), Decimal("50.5"), "'", [1, 2]]
    )


def test_a_wide_product_clips_rows_that_are_out_of_bounds(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT unnest([3, 11, 4e18, -4e18, NULL])::BIGINT v",
        "t: {privacy_unit: row, columns: {v: {type: integer, lower: 0, upper: 10}}}",
    )
    answer = database.connect().query("SELECT sum(v * v * 2), sum(v * 9) FROM t", epsilon=HUGE)
    assert answer.rows[0][1] == 27 + 90 + 90 + 0
    assert answer.rows[0][0] == 18 + 200 + 200 + 200


def test_the_examples_in_the_reference_run(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE survey AS SELECT 18 + i % 60 AS age, (i * 90)::DECIMAL(9,2) AS income, "
        "['DK', 'NO', 'SE'][1 + i % 3] AS country, i % 5 = 0 AS smoker, "
        "DATE '2024-01-01' + (i % 366)::INT AS answered FROM range(2000) r(i)",
        "survey: {privacy_unit: row, columns: {age: {type: integer, lower: 0, upper: 100}, "
        "income: {type: decimal, lower: 0, upper: 250000}, smoker: {type: boolean}, "
        "country: {type: text, values: [DK, NO, SE]}, "
        "answered: {type: date, lower: 2024-01-01, upper: 2024-12-31}}}",
    )
    text = (Path(__file__).parents[1] / "docs" / "sql.md").read_text(encoding="utf-8")
    examples = re.findall(r"```sql\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        assert_matches_duckdb(database.connect(), database, example)
