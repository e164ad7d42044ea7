"""Errors and intervals of capped people, quantiles, distinct counts and covariances."""

import numpy as np
import pytest
from support import build, recorded
from test_accuracy import assert_covered, repeated, trial_key

TRIALS = 250


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Each trial has the same 1,000 people, who make one to three visits each."""
    columns = f"""
            {trial_key(TRIALS)}
            age: {{type: integer, lower: 0, upper: 100, nullable: false}}
            tied: {{type: integer, lower: 0, upper: 300}}
            x: {{type: float, lower: -2, upper: 10}}
            page: {{type: integer}}"""
    return build(
        tmp_path_factory.mktemp("visits"),
        f"""CREATE TABLE people AS
            SELECT trial, 1000 * trial + i AS person, 18 + i * 37 % 70 AS age,
                CASE WHEN i % 10 < 7 THEN 40 ELSE i % 300 END AS tied,
                (age / 20 + i * 13 % 101 / 25)::DOUBLE AS x, i % 400 AS page
            FROM range({TRIALS}) a(trial), range(1000) b(i);
        CREATE TABLE visits AS
            SELECT people.* FROM people, range(3) t(j) WHERE j <= page % 3""",
        f"""
        people:
          privacy_unit: row
          columns:{columns}
        visits:
          privacy_unit: person
          max_rows: 3
          columns:{columns}
            person: {{type: integer}}
        """,
    )


@pytest.fixture(scope="module")
def session(database):
    with database.connect() as session:
        yield session


@pytest.mark.parametrize(
    ("table", "aggregates", "times"),
    [
        ("people", "median(age), quantile_cont(age, 0.95), quantile_disc(age, 0.1)", 8),
        ("people", "min(age), max(age), min(tied), max(tied)", 8),
        ("people", "median(x), quantile_cont(x, 0.25), max(x)", 2),
        ("people", "covar_pop(age, x), covar_samp(age, x)", 24),
        ("people", "corr(age, x), regr_slope(x, age)", 24),
        ("people", "count(DISTINCT page)", 24),
        ("visits", "count(*), sum(x), avg(age), var(age)", 24),
        ("visits", "median(age), max(age)", 8),
        ("visits", "count(DISTINCT page)", 24),
    ],
)
def test_intervals_cover(database, session, table, aggregates, times):
    sql = f"SELECT {aggregates} FROM {table} GROUP BY trial ORDER BY trial"
    assert_covered(database, session, sql, 2 if "," in aggregates else 1, times, always=True)


def test_a_count_of_people_has_the_noise_of_one_row(session):
    rows, _ = repeated(session, "SELECT count(DISTINCT person) FROM visits WHERE trial = 0", 1, 300)
    assert np.sqrt(np.mean((rows - 1000) ** 2)) == pytest.approx(1.357, rel=0.25)


def test_a_heavily_tied_quantile_is_the_tied_value(session):
    sql = "SELECT quantile_cont(tied, 0.25), median(tied) FROM people GROUP BY trial"
    assert set(session.query(sql, epsilon=1).rows) == {(40, 40)}


def test_more_quantiles_of_a_value_add_no_noise_and_no_cost(session):
    median, (measurement,) = recorded(session, "SELECT median(age) FROM people GROUP BY trial")
    more = session.query(
        "SELECT median(age), quantile(age, 0.9), min(age) FROM people GROUP BY trial"
    )
    assert (measurement.cost.epsilon, more.epsilon) == (1, 0)
    assert [row[:1] for row in more.rows] == median.rows
    assert np.mean(np.abs(np.array(median.rows) - 52.5)) < 1.5


def test_extremes_are_labelled_as_estimates(session):
    assert "estimates of the extremes" in " ".join(session.query("SELECT max(x) FROM people").notes)


def skewed(folder, people: int, heavy_rows: str):
    """1% of the people hold about half of the rows, and the schema declares no cap."""
    rows = f"CASE WHEN i % 100 = 0 THEN {heavy_rows} ELSE 1 + i % 3 END"
    return build(
        folder,
        f"""CREATE TABLE events AS SELECT i AS person, unnest(range(({rows})::INTEGER)) AS nth
            FROM (SELECT i, (i + 50) / {people} AS rank FROM range({people}) t(i))""",
        "events: {privacy_unit: person, columns: {person: {type: integer}}}",
    )


HEAVY = {"flat": "198", "exponential": "-198 * ln(rank)", "Pareto": "132 / rank ** (1 / 3)"}


@pytest.mark.parametrize("heavy_rows", HEAVY.values(), ids=HEAVY)
def test_a_private_cap_keeps_a_skewed_count_within_two_percent(tmp_path, heavy_rows):
    database, sql = skewed(tmp_path, 100_000, heavy_rows), "SELECT count(*) FROM events"
    ((truth,),) = database.exact(sql).rows
    with database.connect() as session:
        results = [session.query(sql, epsilon=1, fresh=True) for _ in range(20)]
    errors = [abs(result.rows[0][0] / truth - 1) for result in results]
    assert np.quantile(errors, 0.9) < 0.02
    notes = [" ".join(result.notes) for result in results]
    assert all("a cap chosen privately" in note for note in notes)
    assert not any("may be large" in note for note in notes)


@pytest.mark.parametrize("people", [300, 2000, 5000])
def test_with_too_few_people_the_result_says_that_clipping_may_be_large(tmp_path, people):
    database, sql = skewed(tmp_path, people, HEAVY["exponential"]), "SELECT count(*) FROM events"
    ((truth,),) = database.exact(sql).rows
    with database.connect() as session:
        results = [session.query(sql, epsilon=1, fresh=True) for _ in range(20)]
    clipped = [result for result in results if result.intervals[0][0][1] < 0.9 * truth]
    assert clipped
    assert all("Clipping may be large" in " ".join(result.notes) for result in clipped)
