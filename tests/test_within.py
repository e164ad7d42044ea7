"""Corners of what is computed within one person, and of subqueries that only select keys."""

import pytest
from support import assert_matches_duckdb, build

import dpsql

CLINIC = """
    CREATE TABLE visits AS SELECT i AS vid, i % 40 AS pid, i % 3 AS ward, i % 7 AS fee,
        DATE '2024-01-01' + (i % 9)::INT AS day FROM range(200) t(i);
    CREATE TABLE labs AS SELECT i * 2 AS vid FROM range(80) t(i);
    CREATE TABLE drugs AS SELECT i * 3 AS vid FROM range(60) t(i);
"""
TABLES = """
    visits:
      privacy_unit: pid
      max_rows: 5
      columns:
        vid: {type: integer}
        pid: {type: integer}
        ward: {type: integer, values: [0, 1, 2]}
        fee: {type: integer, lower: 0, upper: 20}
        day: {type: date}
    labs: &linked
      privacy_unit: {via: vid, references: visits.vid}
      max_rows: 5
      columns: {vid: {type: integer}}
    drugs: *linked
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return build(tmp_path_factory.mktemp("clinic"), CLINIC, TABLES)


@pytest.fixture
def session(database):
    with database.connect() as session:
        yield session


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM drugs FULL JOIN labs USING (vid) JOIN visits USING (vid)",
        "SELECT count(*) FROM visits WHERE vid <> ALL (SELECT vid FROM labs)",
        "SELECT extract(dow FROM day), count(*) FROM visits GROUP BY 1",
        "SELECT count(*) FROM (SELECT DISTINCT fee FROM visits)",
        "SELECT count(*) FROM visits WHERE fee IN (SELECT DISTINCT fee FROM visits WHERE vid < 3)",
        "SELECT count(DISTINCT ward) FROM visits",
        """SELECT count(*) FROM (SELECT DISTINCT pid, ward,
               last_value(fee) OVER (PARTITION BY pid ORDER BY ward) FROM visits)""",
    ],
)
def test_the_answer_is_duckdbs(session, database, sql):
    assert_matches_duckdb(session, database, sql)


def test_a_sum_that_one_person_could_overflow_is_refused(session):
    total = "sum(CASE WHEN pid = 7 THEN 0.9::DECIMAL(38, 37) END)"
    with pytest.raises(dpsql.QueryRefused, match="digits after the point"):
        session.query(f"SELECT count(s) FROM (SELECT pid, {total} AS s FROM visits GROUP BY 1)")


def test_few_public_values_lower_the_noise_of_their_distinct_count(session):
    (measured,) = session.explain("SELECT count(DISTINCT ward) FROM visits").measurements
    assert measured.aggregates[0].sensitivity == 4


def test_a_failure_after_the_charge_is_not_called_a_refusal(session):
    means = "SELECT avg(fee) FROM visits GROUP BY ward HAVING count(*) > 0"
    sql = f"SELECT count(*) FROM visits WHERE fee > ({means})"
    with pytest.raises(dpsql.DataError, match="joins back"):
        session.query(sql, epsilon=1000)
    assert session.budget().spent == 1000
