"""Errors, intervals and plausible answers, by simulation.

Groups get independent noise, so each value of the key `trial` is one run of the mechanism.
"""

import math

import numpy as np
import pytest
from support import build

COVERAGE = 0.94


def trial_key(trials: int) -> str:
    return f"trial: {{type: integer, lower: 0, upper: {trials - 1}}}"


def repeated(session, sql: str, epsilon: float, times: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the intervals of several fresh answers, with NaN for what is missing."""
    results = [session.query(sql, epsilon=epsilon, fresh=True) for _ in range(times)]
    rows = [row for result in results for row in result.rows]
    ends = [[pair or (None, None) for pair in row] for r in results for row in r.intervals]
    return np.array(rows, dtype=float), np.array(ends, dtype=float)


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    """500 copies of 1,000 adults, whose ages have a mean of 45 and a deviation of 18."""
    database = build(
        tmp_path_factory.mktemp("census"),
        """CREATE TABLE people AS
           SELECT trial, (18 + 75 * (1 - (1 - (i + 0.5) / 1000) ** 0.56))::INT AS age
           FROM range(500) a(trial), range(1000) b(i)""",
        f"""
        people:
          privacy_unit: row
          columns:
            {trial_key(500)}
            age: {{type: integer, lower: 0, upper: 100, nullable: false}}
        """,
    )
    with database.connect() as session:
        yield database, session


@pytest.mark.parametrize(
    ("aggregates", "targets", "theory"),
    [
        ("COUNT(*)", [1.4], [1.357]),
        ("SUM(age)", [145], [141.4]),
        ("AVG(age)", [0.105], [0.101]),
        ("VAR(age)", [6.4], [6.1]),
        ("COUNT(*), SUM(age), AVG(age), VAR(age)", [2.6, 165, 0.105, 6.4], [2.46, 158, 0.101, 6.1]),
    ],
)
def test_error_meets_its_target_and_no_noise_is_missing(census, aggregates, targets, theory):
    database, session = census
    truth = database.exact(f"SELECT {aggregates} FROM people WHERE trial = 0").rows
    rows, _ = repeated(session, f"SELECT {aggregates} FROM people GROUP BY trial", 1, times=30)
    errors = rows - np.array(truth, dtype=float)
    rmse = np.sqrt((errors**2).mean(axis=0))
    assert (rmse <= targets).all()
    assert (rmse >= 0.96 * np.array(theory)).all()
    assert (abs(errors.mean(axis=0)) < 0.04 * rmse).all()


def test_a_filter_that_narrows_the_range_narrows_the_error(census):
    _, session = census
    sql = "SELECT AVG(age) FROM people WHERE age {} GROUP BY trial"
    same_rows = ("BETWEEN 20 AND 30", "::VARCHAR BETWEEN '20' AND '30'")
    narrow, wide = (repeated(session, sql.format(test), 1, 2)[0].std() for test in same_rows)
    assert narrow < wide / 8


TRIALS = 2000
SURVEY_COLUMNS = """
            age: {type: integer, lower: 0, upper: 100, nullable: false}
            pay: {type: decimal, lower: 0, upper: 500}
            gain: {type: float, lower: -10, upper: 30}
            smoker: {type: boolean, nullable: false}
            plan: {type: text, values: [a, b, c]}
"""
SURVEY_ROW = """
    (i * 37 % 83)::INT AS age, if(i % 3 = 1, NULL, i * 53 % 97 * 0.75)::DECIMAL(6, 2) AS pay,
    if(i % 5 = 4, NULL, sin(i) * 9) AS gain, i % 4 = 0 AS smoker,
    ['a', 'b', 'a', 'c', 'a', 'b'][i % 6 + 1] AS plan
"""


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Tables whose trials all hold the same people: 6 of them, 30, or 200."""
    sizes = {"tiny": 6, "small": 30, "large": 200}
    database = build(
        tmp_path_factory.mktemp("survey"),
        ";".join(
            f"""CREATE TABLE {name} AS
                SELECT trial, {SURVEY_ROW} FROM range({TRIALS}) a(trial), range({size}) b(i)"""
            for name, size in sizes.items()
        ),
        "".join(
            f"""
        {name}:
          privacy_unit: row
          columns:
            {trial_key(TRIALS)}{SURVEY_COLUMNS}"""
            for name in sizes
        ),
    )
    with database.connect() as session:
        yield database, session


def assert_covered(database, session, sql: str, epsilon: float, times: int, always=False) -> None:
    """Check each column's intervals. Rows must come in DuckDB's order.

    A mean that is lost in the noise is NULL, which claims nothing, unless `always` forbids it.
    """
    truth = np.array(database.exact(sql).rows * times, dtype=float)
    rows, ends = repeated(session, sql, epsilon, times)
    low, high = ends[..., 0], ends[..., 1]
    assert (np.isnan(low) == np.isnan(rows)).all(), "A noisy cell has no interval"
    assert not always or np.isnan(rows).mean() < 0.01
    assert not ((rows < low - 1e-9) | (rows > high + 1e-9)).any()
    covered = 1 - ((truth < low - 1e-9) | (truth > high + 1e-9)).mean(axis=0)
    assert covered.min() >= COVERAGE, covered


AGGREGATES = [
    "COUNT(*)",
    "SUM(age)",
    "SUM(gain)",
    "COUNT(pay), SUM(pay), AVG(pay), COUNT(*)",
    "AVG(smoker::INT)",
    "AVG(age), VAR(age), VAR_POP(age), STDDEV(age), STDDEV_POP(age), SUM(age)",
    "count_if(smoker), AVG(gain) FILTER (WHERE age > 20), VARIANCE(pay) FILTER (WHERE NOT smoker)",
]


@pytest.mark.parametrize("aggregates", AGGREGATES)
@pytest.mark.parametrize(
    ("table", "epsilon"), [("tiny", 0.1), ("tiny", 10), ("small", 1), ("large", 0.1), ("large", 3)]
)
def test_intervals_cover_each_aggregate(survey, table, epsilon, aggregates):
    sql = f"SELECT {aggregates} FROM {table} GROUP BY trial ORDER BY trial"
    assert_covered(*survey, sql, epsilon, times=4, always=(table, epsilon) == ("large", 3))


@pytest.mark.parametrize("aggregate", ["COUNT(*)", "SUM(age)", "AVG(age)", "VAR(age)"])
def test_intervals_are_not_much_wider_than_the_errors(survey, aggregate):
    rows, ends = repeated(survey[1], f"SELECT {aggregate} FROM large GROUP BY trial", 1, times=1)
    assert np.median(np.diff(ends)) / 2 < 1.5 * np.quantile(abs(rows - rows.mean()), 0.95)


BY_PLAN = "SELECT trial, plan, COUNT(*) AS n, SUM(age) AS s FROM small GROUP BY trial, plan"
DERIVED = {
    "rollup": """SELECT COUNT(*), AVG(age), SUM(age) FROM small GROUP BY trial, ROLLUP (plan)
        HAVING GROUPING(plan) = 1 ORDER BY trial""",
    "arithmetic": f"""SELECT s / n, -n, 2 * s - n, 100 - s, abs(n - 10), round(sqrt(s), 1), s // 7
        FROM ({BY_PLAN}) ORDER BY trial, plan""",
    "share": """SELECT 100.0 * COUNT(*) / SUM(COUNT(*)) OVER (PARTITION BY trial)
        FROM small GROUP BY trial, plan ORDER BY trial, plan""",
    "running total": f"""SELECT SUM(n) OVER w, AVG(s) OVER w, n - lag(n, 1, 0) OVER w
        FROM ({BY_PLAN}) WINDOW w AS (PARTITION BY trial ORDER BY plan) ORDER BY trial, plan""",
    "outer aggregates": f"""SELECT SUM(n), AVG(s), MAX(n), MIN(s), SUM(2 * n + 1), median(n)
        FROM ({BY_PLAN}) GROUP BY trial ORDER BY trial""",
    "maximum of ties": """SELECT MAX(n), MIN(n) FROM (SELECT trial, COUNT(*) AS n FROM small
        GROUP BY 1) GROUP BY trial // 20 ORDER BY trial // 20""",
    "union": """SELECT n FROM (SELECT trial, COUNT(*) AS n FROM small GROUP BY 1 UNION
        SELECT trial + 5000, SUM(age) FROM tiny GROUP BY trial) ORDER BY trial""",
    "ctes and stars": f"""WITH a AS ({BY_PLAN}), b AS (SELECT a.* FROM a),
        c(x, y) AS (SELECT n, s FROM b ORDER BY trial, plan) SELECT * FROM c""",
    "join": """WITH a AS (SELECT trial, AVG(age) AS m FROM small GROUP BY 1),
        b AS (SELECT trial, COUNT(*) AS n FROM tiny GROUP BY 1)
        SELECT m * n, CASE WHEN trial % 2 = 0 THEN m ELSE n END FROM a JOIN b USING (trial)
        ORDER BY trial""",
    "noise repeated by a join": f"""SELECT SUM(n) FROM ({BY_PLAN}), range(9)
        GROUP BY trial ORDER BY trial""",
    "noise repeated by a union": f"""WITH a AS ({BY_PLAN})
        SELECT SUM(n) FROM (FROM a UNION ALL FROM a UNION ALL FROM a)
        GROUP BY trial ORDER BY trial""",
    "noise repeated by unnest": f"""SELECT SUM(n) FROM (SELECT trial, n, unnest(range(9))
        FROM ({BY_PLAN})) GROUP BY trial ORDER BY trial""",
    "noise repeated by a rollup": f"""SELECT SUM(n) FROM (SELECT trial, SUM(n) AS n FROM ({BY_PLAN})
        GROUP BY trial, CUBE (plan, trial + 1, trial + 2)) GROUP BY trial ORDER BY trial""",
    "choice by a noisy cell": f"""SELECT CASE WHEN n > 10 THEN s ELSE 0 END
        FROM ({BY_PLAN}) ORDER BY trial, plan""",
}


@pytest.mark.parametrize("sql", DERIVED.values(), ids=DERIVED)
def test_intervals_cover_derived_cells(survey, sql):
    assert_covered(*survey, sql, epsilon=2, times=2, always=True)


def test_a_choice_that_noise_cannot_have_made_keeps_its_branchs_interval(survey):
    sql = """SELECT AVG(age), CASE WHEN COUNT(*) > 0 AND plan <> 'z' THEN AVG(age) ELSE 0 END,
             CASE WHEN COUNT(*) > 4000 THEN AVG(age) END FROM tiny GROUP BY plan"""
    for plain, chosen, suppressed in survey[1].query(sql).intervals:
        assert chosen == plain
        assert suppressed in (plain, None)


@pytest.mark.parametrize("cell", ["COUNT(*) % 7", "sin(SUM(age))", "COUNT(*)::VARCHAR", "plan"])
def test_no_interval_is_claimed_where_none_follows(survey, cell):
    result = survey[1].query(f"SELECT {cell}, COUNT(*) FROM tiny GROUP BY plan")
    assert all(first is None and second for first, second in result.intervals)


def test_answers_are_plausible_however_large_the_noise(survey):
    sql = """SELECT COUNT(*), SUM(age), AVG(age), AVG(gain), VAR_POP(age), VAR(age), STDDEV_POP(age)
             FROM tiny GROUP BY trial"""
    least, most = [0, 0, 0, -10, 0, 0, 0], [math.inf, math.inf, 100, 30, 2500, 5000, 50]
    rows, ends = repeated(survey[1], sql, epsilon=0.3, times=1)
    for values in (rows, ends[..., 0], ends[..., 1]):
        assert not ((values < least) | (values > most)).any()
    assert 0.5 < np.isnan(rows[:, 2]).mean() < 1
    assert {type(row[0]) for row in survey[1].query(sql, epsilon=0.3).rows} == {int}


PEOPLE, ZONES = 3000, 5000


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Three of the zones hold everyone. `known` declares its size, and `strays` has NULL zones."""
    rows = f"SELECT i % 3 * 1000 AS zone, {SURVEY_ROW} FROM range({PEOPLE}) t(i)"
    database = build(
        tmp_path_factory.mktemp("sparse"),
        f"""CREATE TABLE people AS {rows}; CREATE TABLE known AS FROM people;
            CREATE TABLE strays AS SELECT * REPLACE (nullif(zone, 0) AS zone) FROM people""",
        "".join(
            f"""
        {name}:
          privacy_unit: row
          {f"row_count: {PEOPLE}" if name == "known" else ""}
          columns:
            zone: {{type: integer, lower: 0, upper: {ZONES - 1}}}{SURVEY_COLUMNS}"""
            for name in ("people", "known", "strays")
        ),
    )
    with database.connect() as session:
        yield database, session


TOTAL_NOISE = 1.357 * math.sqrt(ZONES)


def test_empty_groups_neither_inflate_the_total_nor_eat_into_real_groups(sparse):
    rows, _ = repeated(sparse[1], "SELECT COUNT(*) FROM people GROUP BY zone", 1, times=20)
    counts = rows.reshape(20, ZONES)
    assert counts.min() == 0
    # Raising each count to 0 on its own would add 22 times the noise.
    assert abs(counts.sum(axis=1).mean() - PEOPLE) < 1.5 * TOTAL_NOISE
    assert abs(counts[:, [0, 1000, 2000]].mean() - PEOPLE / 3) < 1.5


@pytest.mark.parametrize("table", ["people", "strays"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM {} GROUP BY ROLLUP (zone) HAVING GROUPING(zone) = 1",
        "SELECT SUM(n) FROM (SELECT zone, COUNT(*) AS n FROM {} GROUP BY zone)",
        "SELECT SUM(COUNT(*)) OVER (ORDER BY zone) FROM {} GROUP BY zone "
        "ORDER BY zone DESC NULLS FIRST LIMIT 1",
    ],
    ids=["rollup", "outer sum", "running total"],
)
def test_totals_over_thousands_of_empty_groups_are_unbiased(sparse, sql, table):
    rows, ends = repeated(sparse[1], sql.format(table), 1, times=12)
    assert abs(rows.mean() - PEOPLE) < 1.3 * TOTAL_NOISE
    assert (np.diff(ends) / 2 > 1.9 * TOTAL_NOISE).all()
    assert (np.diff(ends) / 2 < 4 * TOTAL_NOISE).all()


def test_null_group_is_shown_only_where_it_stands_clear_of_the_noise(sparse):
    for table, shown in (("people", 0), ("strays", 20)):
        sql = f"SELECT COUNT(*) FROM {table} GROUP BY zone // 1000 HAVING zone // 1000 IS NULL"
        assert len(repeated(sparse[1], sql, 1, times=20)[0]) == shown


def test_declared_row_count_is_exact_and_free(sparse):
    result = sparse[1].query("SELECT COUNT(*) FROM known")
    assert (result.rows, result.intervals, result.epsilon) == ([(PEOPLE,)], [(None,)], 0)


@pytest.mark.parametrize("epsilon", [0.001, 1])
@pytest.mark.parametrize("key", ["zone", "plan", "smoker, plan"])
def test_full_histogram_sums_to_the_declared_row_count(sparse, key, epsilon):
    for _ in range(5):
        counts, _ = repeated(sparse[1], f"SELECT COUNT(*) FROM known GROUP BY {key}", epsilon, 1)
        assert counts.min() >= 0
        assert counts.sum() == PEOPLE


def test_no_count_exceeds_the_declared_row_count(sparse):
    rows, ends = repeated(sparse[1], "SELECT COUNT(*) FROM known WHERE age >= 0", 0.01, times=20)
    assert rows.min() < rows.max() == ends.max() == PEOPLE


def test_mean_divides_by_the_declared_row_count(sparse):
    ((total, mean, count),) = sparse[1].query("SELECT SUM(age), AVG(age), COUNT(*) FROM known").rows
    assert count == PEOPLE
    assert mean * PEOPLE == pytest.approx(total, abs=0.5)


def test_intervals_cover_under_a_declared_row_count(tmp_path):
    database = build(
        tmp_path,
        f"""CREATE TABLE known AS
            SELECT trial, {SURVEY_ROW} FROM range(1000) a(trial), range(9) b(i)""",
        f"""
        known:
          privacy_unit: row
          row_count: 9000
          columns:
            {trial_key(1000)}{SURVEY_COLUMNS}""",
    )
    with database.connect() as session:
        grouped = "SELECT COUNT(*), SUM(age), AVG(age) FROM known GROUP BY trial ORDER BY trial"
        assert_covered(database, session, grouped, epsilon=1, times=8)
        whole = "SELECT SUM(age), AVG(age), VAR(age), AVG(pay), COUNT(pay) FROM known"
        _, ends = repeated(session, whole, epsilon=1, times=200)
    # Each run is a whole query, so there are too few to tell 94% from 95%.
    truth = np.array(database.exact(whole).rows, dtype=float)
    assert ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0).min() > 0.89
