"""The cells' sensitivity, and an empirical audit of ε from SQL text to shown answer."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import build

from dpsql.privacy.cells import Cells, Kind, Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.laplace import Laplace
from dpsql.privacy.samplers import discrete_laplace


@st.composite
def statistics(draw) -> Cells:
    kind = draw(st.sampled_from([Kind.ROWS, Kind.COUNT, Kind.MEAN, Kind.VARIANCE, Kind.SIGNED_SUM]))
    if kind in (Kind.ROWS, Kind.COUNT):
        return Cells(kind, nullable=draw(st.booleans()))
    limit = draw(st.sampled_from([3, 1000, 2**31 if kind is Kind.VARIANCE else 2**44]))
    low = draw(st.integers(-limit, limit - 1))
    return Cells(kind, low, draw(st.integers(low + 1, limit)), draw(st.booleans()))


@st.composite
def mechanisms_and_rows(draw):
    chosen = tuple(draw(st.lists(statistics(), min_size=1, max_size=4)))
    epsilon = draw(st.sampled_from(["1e-6", "0.1", "1/3", "0.123456789012345678", "1", "1e9"]))
    values = [st.sampled_from([None, c.low, c.high]) | st.integers(c.low, c.high) for c in chosen]
    rows = draw(st.lists(st.tuples(*values), min_size=1, max_size=5))
    return Laplace(chosen, Cost(Fraction(epsilon))), rows


def cells_of(mechanism: Laplace, rows: list[tuple], copies: list[int]) -> np.ndarray:
    sums = []
    for i in range(len(mechanism.statistics)):
        known = [(row[i], n) for row, n in zip(rows, copies, strict=True) if row[i] is not None]
        totals = [sum(copies), *(sum(n * v**power for v, n in known) for power in range(3)), 0]
        sums.append(Sums(*(np.array([total], dtype=object) for total in totals)))
    return mechanism.exact_cells(sums)[0].astype(object)


@settings(max_examples=200)
@given(mechanisms_and_rows(), st.sampled_from([0, 1, 10**4, 10**12]))
def test_one_row_moves_the_cells_by_no_more_than_the_noise_hides(drawn, copies):
    mechanism, rows = drawn
    others = [copies] * (len(rows) - 1)
    change = cells_of(mechanism, rows, [*others, 1]) - cells_of(mechanism, rows, [*others, 0])
    assert sum(abs(change)) <= mechanism.sensitivity
    assert mechanism.sensitivity / mechanism.scale <= mechanism.cost.epsilon


@given(mechanisms_and_rows())
def test_a_row_alone_counts_for_at_most_what_the_threshold_assumes(drawn):
    mechanism, rows = drawn
    assert sum(cells_of(mechanism, rows[:1], [1])[mechanism.counted]) <= mechanism.one_row


@given(mechanisms_and_rows())
def test_rounding_adds_next_to_no_noise(drawn):
    mechanism, _ = drawn
    ideal = len(mechanism.statistics) * mechanism.unit / mechanism.cost.epsilon
    assert ideal <= mechanism.scale <= ideal * Fraction("1.0001")


@pytest.mark.parametrize("kind", [Kind.MEAN, Kind.VARIANCE, Kind.SIGNED_SUM])
def test_an_unclipped_row_exceeds_the_sensitivity(kind):
    mechanism = Laplace((Cells(kind, -5, 100),), Cost(Fraction(1)))
    assert sum(abs(cells_of(mechanism, [(100,)], [1]))) == mechanism.sensitivity
    assert sum(abs(cells_of(mechanism, [(101,)], [1]))) > mechanism.sensitivity


# Groups get independent noise, so a table of identical groups runs the mechanism once for each.
TRIALS = 20_000
FALSE_ALARM = 1e-6  # how often an audit may accuse a mechanism that keeps its ε


def audited_epsilon(without: np.ndarray, with_person: np.ndarray) -> float:
    """Return a lower bound on ε, from how much likelier the person makes some score.

    The events are fixed on a tenth of the trials, and their probabilities are bounded on the rest
    by Clopper and Pearson's method, with the false alarms shared among all the bounds.
    """
    held = len(without) // 10
    cuts = np.quantile([*without[:held], *with_person[:held]], [0.1, 0.3, 0.5, 0.7, 0.9])
    a, b, size = without[held:], with_person[held:], len(without) - held
    events = [((b >= c).sum(), (a >= c).sum()) for c in cuts]
    events += [((a <= c).sum(), (b <= c).sum()) for c in cuts]
    alpha = FALSE_ALARM / (2 * len(events))
    return max(
        math.log(stats.beta.ppf(alpha, k, size - k + 1) / stats.beta.isf(alpha, j + 1, size - j))
        for k, j in events
        if k and j < size
    )


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two databases, whose groups differ by one person who lies far outside the bounds."""
    crowd = f"SELECT i, 20 + j % 2 * 60, j % 3 - 1 FROM range({TRIALS}) a(i), range(24) b(j)"
    outlier = f"SELECT i, 1000, '-inf'::DOUBLE FROM range({TRIALS}) a(i)"
    tables = f"""
        people:
          privacy_unit: row
          columns:
            trial: {{type: integer, lower: 0, upper: {TRIALS - 1}}}
            age: {{type: integer, lower: 0, upper: 100, nullable: false}}
            gain: {{type: float, lower: -7, upper: 3}}
    """
    create = "CREATE TABLE people (trial INT, age INT, gain DOUBLE); INSERT INTO people"
    return [
        build(tmp_path_factory.mktemp("audit"), f"{create} {rows}", tables)
        for rows in (crowd, f"{crowd} UNION ALL {outlier}")
    ]


def scores(database, score: str, epsilon: float) -> np.ndarray:
    with database.connect() as session:
        rows = session.query(f"SELECT {score} FROM people GROUP BY trial", epsilon=epsilon).rows
    return np.nan_to_num(np.array(rows, dtype=float).ravel())


# Each score recovers the cell that the person moves, which is the best that an analyst can do.
SCORES = [
    "COUNT(*)",
    "SUM(age)",
    "-SUM(gain)",
    "COUNT(*) * AVG(age)",
    "SUM(age) / AVG(age) * (VAR_POP(age) + AVG(age) ** 2)",
]


@pytest.mark.parametrize("score", SCORES)
def test_audit_finds_nearly_all_of_epsilon_and_no_more(pair, score):
    assert 0.7 < audited_epsilon(*(scores(database, score, 1) for database in pair)) <= 1


def test_audit_finds_that_several_arguments_share_one_epsilon(pair):
    score = "least(SUM(age) / 100 - 12, -SUM(gain) / 7)"
    assert 0.6 < audited_epsilon(*(scores(database, score, 1) for database in pair)) <= 1


@pytest.mark.parametrize("score", [SCORES[0], SCORES[-1]])
def test_audit_catches_half_the_noise(pair, score):
    assert audited_epsilon(*(scores(database, score, 2) for database in pair)) > 1


def test_audit_catches_a_sum_that_skips_clipping(pair):
    sums = (np.ravel(d.exact("SELECT SUM(age) FROM people GROUP BY trial").rows) for d in pair)
    assert audited_epsilon(*(s + discrete_laplace(Fraction(100), TRIALS) for s in sums)) > 1
