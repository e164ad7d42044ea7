"""The cells' sensitivity, and an empirical audit of ε from SQL text to shown answer."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import build

from dpsql.plan.measurement import GRAIN, GRID_LIMIT
from dpsql.privacy.cells import Cells, Kind, Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.laplace import Laplace
from dpsql.privacy.samplers import discrete_laplace


@st.composite
def statistics(draw, kinds=tuple(Kind)) -> Cells:
    kind = draw(st.sampled_from(kinds))
    if kind in (Kind.ROWS, Kind.COUNT, Kind.DISTINCT):
        return Cells(kind, nullable=draw(st.booleans()))
    limit = draw(st.sampled_from([3, 1000, 1000 if kind is Kind.TREE else GRID_LIMIT[kind]]))
    low = draw(st.integers(-limit, limit - 1))
    other = draw(statistics([Kind.VARIANCE])) if kind is Kind.COVARIANCE else None
    stride = draw(st.sampled_from([1, 2, 5])) if kind is Kind.TREE else 1
    high = draw(st.integers(low + 1, limit))
    return Cells(kind, low, high, draw(st.booleans()), other, stride)


def values_for(cells: Cells) -> st.SearchStrategy:
    """Draw a row's v and u, or None for a NULL."""
    v, u = (
        st.sampled_from([c.low, c.high]) | st.integers(c.low, c.high)
        for c in (cells, cells.other or cells)
    )
    return st.none() | (st.tuples(v, u) if cells.other else v.map(lambda x: (x, x)))


@st.composite
def mechanisms_and_rows(draw):
    chosen = tuple(draw(st.lists(statistics(), min_size=1, max_size=4)))
    epsilon = draw(st.sampled_from(["1e-6", "0.1", "1/3", "0.123456789012345678", "1", "1e9"]))
    rows = draw(st.lists(st.tuples(*map(values_for, chosen)), min_size=1, max_size=5))
    return Laplace(chosen, Cost(Fraction(epsilon))), rows


def cells_of(mechanism: Laplace, rows: list[tuple], copies: list[int]) -> np.ndarray:
    sums = []
    for i, cells in enumerate(mechanism.statistics):
        known = [(row[i], n) for row, n in zip(rows, copies, strict=True) if row[i] is not None]
        powers = [(0, 0), (1, 0), (1, 1), (0, 1)]
        totals = [sum(copies), *(sum(n * v**a * u**b for (v, u), n in known) for a, b in powers)]
        if cells.kind is Kind.TREE:
            totals[0] = [0] * cells.levels[-1]
            for (v, _), n in known:
                totals[0][(v - cells.low + cells.stride // 2) // cells.stride] += n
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


@settings(max_examples=150)
@given(mechanisms_and_rows(), st.integers(1, 4), st.sampled_from([1, 7, 10**4]), st.integers(0, 9))
def test_weighted_rows_in_several_groups_move_no_more_than_the_cap_allows(drawn, cap, times, crowd):
    mechanism, rows = drawn
    mechanism = replace(mechanism, cap=cap, grain=GRAIN)
    weight = min(GRAIN, cap * GRAIN // (times * len(rows)))
    others = [crowd * 10_007] * len(rows)
    before = cells_of(mechanism, rows, others)
    # Each kind of row is in a group of its own, beside the same crowd.
    after = (cells_of(mechanism, [*rows, row], [*others, times * weight]) for row in rows)
    assert sum(sum(abs(cells - before)) for cells in after) <= mechanism.sensitivity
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


@pytest.mark.parametrize("kind", [Kind.MEAN, Kind.VARIANCE, Kind.SIGNED_SUM, Kind.COVARIANCE])
def test_an_unclipped_row_exceeds_the_sensitivity(kind):
    other = Cells(Kind.VARIANCE, 3, 100) if kind is Kind.COVARIANCE else None
    mechanism = Laplace((Cells(kind, -5, 100, other=other),), Cost(Fraction(1)))
    assert sum(abs(cells_of(mechanism, [[(100, 100)]], [1]))) == mechanism.sensitivity
    assert sum(abs(cells_of(mechanism, [[(101, 101)]], [1]))) > mechanism.sensitivity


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


def scores(database, score: str, epsilon: float, table: str = "people") -> np.ndarray:
    with database.connect() as session:
        rows = session.query(f"SELECT {score} FROM {table} GROUP BY trial", epsilon=epsilon).rows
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


@pytest.fixture(scope="module")
def heavy_pair(tmp_path_factory):
    """Two databases, whose groups differ by one person with ten times the rows of the cap."""
    crowd = f"SELECT i, 9 * i + j // 3, j, j % 2 FROM range({TRIALS}) a(i), range(24) b(j)"
    heavy = f"SELECT i, 9 * i + 8, 100 + j, -1000 FROM range({TRIALS}) a(i), range(30) b(j)"
    tables = f"""
        visits:
          privacy_unit: person
          max_rows: 3
          columns:
            trial: {{type: integer, lower: 0, upper: {TRIALS - 1}}}
            person: {{type: integer}}
            page: {{type: integer}}
            gain: {{type: integer, lower: -7, upper: 3}}
    """
    create = "CREATE TABLE visits (trial INT, person INT, page INT, gain INT); INSERT INTO visits"
    return [
        build(tmp_path_factory.mktemp("audit"), f"{create} {rows}", tables)
        for rows in (crowd, f"{crowd} UNION ALL {heavy}")
    ]


@pytest.mark.parametrize("score", ["COUNT(*)", "-SUM(gain)", "COUNT(DISTINCT page)"])
def test_audit_finds_one_epsilon_for_all_of_a_heavy_persons_rows(heavy_pair, score):
    assert 0.7 < audited_epsilon(*(scores(d, score, 1, "visits") for d in heavy_pair)) <= 1
