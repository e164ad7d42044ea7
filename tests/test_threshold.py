"""The threshold that keeps one person's key from being shown more than δ of the time."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from support import HUGE, build

from dpsql.privacy.samplers import discrete_laplace
from dpsql.privacy.threshold import tail, tail_bound

FALSE_ALARM = 1e-6
PEOPLE = 20_000
DELTA = 0.02


def convolved_tails(scale: Fraction, draws: int) -> np.ndarray:
    """Return P(sum ≥ k) for k = 0, 1, …, by adding up every way to get there."""
    reach = math.ceil(100 * scale) + 50
    one = np.exp(-np.abs(np.arange(-reach, reach + 1)) / float(scale))
    mass = np.ones(1)
    for _ in range(draws):
        mass = np.convolve(mass, one / one.sum())
    return np.cumsum(mass[::-1])[::-1][draws * reach :]


@pytest.mark.parametrize("draws", [1, 2, 3, 4, 7, 24])
@pytest.mark.parametrize("scale", ["1/5", "1", "7/3", "10"])
def test_tail_equals_the_convolution(scale, draws):
    scale = Fraction(scale)
    tails = convolved_tails(scale, draws)
    for k in (1, 2, 3, *(math.ceil(scale * m) for m in (5, 20, 50))):
        assert tail(scale, draws, k) == pytest.approx(tails[k], rel=1e-10, abs=0)


@pytest.mark.parametrize("scale", [10**9, 2**44, 10**20])
def test_tail_at_a_large_scale_is_that_of_continuous_noise(scale):
    for x in (1, 15, 200):
        one, two = math.exp(-x) / 2, math.exp(-x) * (2 + x) / 4
        found = [tail(Fraction(scale), draws, x * scale) for draws in (1, 2)]
        assert found == pytest.approx([one, two], rel=1e-8, abs=0)


def test_tail_of_very_many_draws_is_nearly_normal():
    scale, draws = 2**40, 800
    found = tail(Fraction(scale), draws, round(2 * scale * math.sqrt(2 * draws)))
    assert found == pytest.approx(stats.norm.sf(2), rel=0.01)


@pytest.mark.parametrize("delta", ["0.3", "1e-3", "1e-7", "1e-20"])
@pytest.mark.parametrize(("scale", "draws"), [("1/5", 1), ("1", 1), ("7/3", 3), ("10", 8)])
def test_bound_is_the_least_that_keeps_delta(scale, draws, delta):
    tails = convolved_tails(Fraction(scale), draws)
    k = tail_bound(Fraction(scale), draws, Fraction(delta))
    assert tails[k] <= float(delta)
    assert k == 1 or tails[k - 1] > float(delta)


def test_no_bound_exists_without_delta():
    with pytest.raises(ValueError, match="δ > 0"):
        tail_bound(Fraction(1), 1, Fraction(0))


@pytest.fixture(scope="module")
def loners(tmp_path_factory):
    """Everyone is alone in their group, so each group is one trial."""
    database = build(
        tmp_path_factory.mktemp("loners"),
        f"""CREATE TABLE people AS
            SELECT i AS secret, i AS listed, 100 AS age, NULL::INTEGER AS absent, -0.3::DOUBLE AS x
            FROM range({PEOPLE}) t(i)""",
        f"""
        people:
          privacy_unit: row
          columns:
            secret: {{type: integer}}
            listed: {{type: integer, lower: 0, upper: {PEOPLE - 1}}}
            age: {{type: integer, lower: 0, upper: 100, nullable: false}}
            absent: {{type: integer, lower: 0, upper: 7}}
            x: {{type: float, lower: -1, upper: 3}}
        """,
    )
    with database.connect() as session:
        yield session


def keeps_delta(shown: int) -> bool:
    return shown <= stats.binom.isf(FALSE_ALARM, PEOPLE, DELTA)


@pytest.mark.parametrize("epsilon", [0.1, 3])
@pytest.mark.parametrize(
    "aggregates", ["1", "COUNT(*)", "AVG(age)", "SUM(x)", "VAR(age), AVG(absent), COUNT(x)"]
)
def test_one_persons_group_is_shown_at_most_delta_of_the_time(loners, aggregates, epsilon):
    sql = f"SELECT secret, {aggregates} FROM people GROUP BY secret"
    shown = len(loners.query(sql, epsilon=epsilon, delta=DELTA).rows)
    assert keeps_delta(shown)
    # A threshold that is too high is private, but hides groups for nothing.
    assert shown > PEOPLE * DELTA * math.exp(-epsilon) / 2


def test_showing_every_group_with_a_positive_count_is_caught(loners):
    sql = "SELECT listed FROM people GROUP BY listed HAVING COUNT(*) > 0"
    assert not keeps_delta(len(loners.query(sql, epsilon=1).rows))


def test_a_threshold_that_forgets_the_persons_own_row_is_caught():
    noisy = 1 + discrete_laplace(Fraction(1), PEOPLE)
    assert not keeps_delta((noisy >= tail_bound(Fraction(1), 1, Fraction(DELTA))).sum())


def test_several_thresholds_in_one_query_share_its_delta(loners):
    sql = " UNION ".join(f"SELECT DISTINCT secret FROM people WHERE age > {i}" for i in range(4))
    result = loners.query(sql, epsilon=0.4, delta=DELTA)
    assert result.delta == DELTA
    assert keeps_delta(len(result.rows))


def test_one_persons_group_is_withheld_even_without_noise(loners):
    result = loners.query("SELECT secret, AVG(age) FROM people GROUP BY 1", epsilon=HUGE)
    assert result.rows == []
    assert "withheld" in result.notes[0]


@pytest.fixture(scope="module")
def visitors(tmp_path_factory):
    """1,000 people visit each of five pages 20 times. The others each have 4 pages of their own."""
    database = build(
        tmp_path_factory.mktemp("visitors"),
        f"""CREATE TABLE visits AS
            SELECT i AS person, -1 - j % 5 AS page FROM range(1000) a(i), range(100) b(j)
            UNION ALL SELECT 1000 + i, 4 * i + j % 4 FROM range({PEOPLE}) a(i), range(12) b(j)""",
        """
        visits:
          privacy_unit: person
          max_rows: 100
          columns: {person: {type: integer}, page: {type: integer}}
        """,
    )
    with database.connect() as session:
        yield session


@pytest.mark.parametrize(("where", "pages"), [("page + 1 >= 0", 1), ("true", 5)])
@pytest.mark.parametrize("aggregate", ["COUNT(*)", "COUNT(DISTINCT person)"])
def test_a_thousand_people_are_released_under_a_large_cap(visitors, aggregate, where, pages):
    sql = f"SELECT page, {aggregate} FROM visits WHERE {where} GROUP BY 1"
    rows = visitors.query(sql, epsilon=1, delta=1e-6).rows
    assert [page for page, _ in rows] == list(range(-pages, 0))
    # The cap on groups is for choosing keys only: the counts are of all their rows.
    truth = 20_000 if aggregate == "COUNT(*)" else 1000
    assert all(abs(count - truth) < 2000 for _, count in rows)


@pytest.mark.parametrize("epsilon", [1, 16])
def test_any_of_a_persons_many_keys_is_shown_at_most_delta_of_the_time(visitors, epsilon):
    rows = visitors.query("SELECT DISTINCT page FROM visits", epsilon=epsilon, delta=DELTA).rows
    assert keeps_delta(len({page // 4 for (page,) in rows if page >= 0}))


def test_a_persons_many_rows_do_not_release_their_key_even_without_noise(visitors):
    rows = visitors.query("SELECT page, COUNT(*) FROM visits GROUP BY 1", epsilon=HUGE).rows
    assert rows == [(page, 20_000) for page in range(-5, 0)]
