"""Gaussian noise: its distribution, its L2 sensitivity, its thresholds, and an audit of ρ."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from market import ample
from scipy import stats
from support import build
from test_mechanism import cells_of, mechanisms_and_rows
from test_samplers import FALSE_ALARM, binned, fits, is_uniform

from dpsql.plan.measurement import GRAIN
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.cost import Cost
from dpsql.privacy.gaussian import Gaussian
from dpsql.privacy.samplers import discrete_gaussian, discrete_laplace

DRAWS = 30_000


def probabilities(variance: Fraction) -> tuple[np.ndarray, np.ndarray]:
    reach = math.ceil(15 * math.sqrt(variance)) + 1
    values = np.arange(-reach, reach + 1)
    weights = np.exp(-(values**2) / (2 * float(variance)))
    return values, weights / weights.sum()


def at_least(variance: Fraction, k: int) -> float:
    if variance > 10**8:  # where the sum and the integral differ by less than a float can tell
        return stats.norm.sf((k - 0.5) / math.sqrt(variance))
    values, chances = probabilities(variance)
    return chances[values >= k].sum()


def edges_for(variance: Fraction, size: int) -> list[int]:
    upper = {1, *(math.ceil(math.sqrt(variance) * i / 4) for i in range(1, 17))}
    upper = {k for k in upper if size * at_least(variance, k) >= 30}
    return sorted(upper | {1 - k for k in upper if variance < 1000 or k > 1})


def is_discrete_gaussian(draws, variance: Fraction) -> bool:
    edges = edges_for(variance, len(draws))
    return fits(binned(draws, edges), -np.diff([1, *(at_least(variance, k) for k in edges), 0]))


@pytest.mark.parametrize(
    "variance",
    ["1/8", "1/2", "1", "10/3", "4", "2500", "17592186044415/1099511627777", "1e9", 2**62, 10**45],
)
def test_noise_has_the_exact_distribution(variance):
    assert is_discrete_gaussian(discrete_gaussian(Fraction(variance), DRAWS), Fraction(variance))


@pytest.mark.parametrize("variance", [2**88 + 1, 10**45])
def test_large_noise_has_no_gaps_in_its_low_bits(variance):
    assert is_uniform(discrete_gaussian(Fraction(variance), 4000) % 16, 16)


@pytest.mark.parametrize("variance", ["1/100", "1e-18", "1e-30"])
def test_noise_vanishes_at_a_tiny_variance(variance):
    assert not discrete_gaussian(Fraction(variance), 5000).any()


def test_single_draws_have_the_same_distribution_as_many():
    draws = np.hstack([discrete_gaussian(Fraction(3, 2), size) for size in [1] * 800 + [0]])
    assert is_discrete_gaussian(draws, Fraction(3, 2))


def test_noise_agrees_with_opendp():
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    variance, size = Fraction(25, 4), 10_000
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.l2_distance(T=int)
    theirs = np.array(dp.m.make_gaussian(*space, scale=2.5)([0] * size))
    ours = discrete_gaussian(variance, size)
    table = [binned(draws, edges_for(variance, size)) for draws in (theirs, ours)]
    # OpenDP cannot be seeded, so this alone is random, and its false alarms are made negligible.
    assert stats.chi2_contingency(table).pvalue > 1e-12


@pytest.mark.parametrize("variance", [1, 2500, 10**20])
def test_too_little_noise_is_caught(variance):
    draws = discrete_gaussian(variance * Fraction(9, 10), DRAWS)
    assert not is_discrete_gaussian(draws, Fraction(variance))


def test_noise_of_the_right_size_and_the_wrong_shape_is_caught():
    rounded = np.rint(np.random.default_rng(0).normal(0, 0.5, DRAWS))
    assert not is_discrete_gaussian(rounded, Fraction(1, 4))
    assert not is_discrete_gaussian(discrete_laplace(Fraction(10), DRAWS), Fraction(200))


def gaussian(laplace, **changes) -> Gaussian:
    return Gaussian(laplace.statistics, Cost(rho=laplace.cost.epsilon**2 / 2), **changes)


@settings(max_examples=120)
@given(
    mechanisms_and_rows(),
    st.integers(1, 4),
    st.sampled_from([1, 7, 10**4]),
    st.integers(0, 9),
    st.sampled_from(["one group", "a group each", "once a group"]),
    st.sampled_from([1, GRAIN]),
)
def test_a_person_moves_the_cells_by_no_more_than_the_noise_hides(
    drawn, cap, times, crowd, spread, grain
):
    laplace, rows = drawn
    if grain == 1 or spread == "once a group":
        rows, times = rows[:cap], 1
    most = 1 if spread == "once a group" else cap
    mechanism = gaussian(laplace, cap=cap, grain=grain, most_in_a_group=most)
    weight = times * min(grain, cap * grain // (times * len(rows)))
    others = [crowd * 10_007] * len(rows)
    groups = [rows] if spread == "one group" else [[row] for row in rows]
    before = cells_of(mechanism, rows, others)
    after = (cells_of(mechanism, [*rows, *own], others + [weight] * len(own)) for own in groups)
    moved = sum(sum((cells - before) ** 2) for cells in after)
    assert moved <= 2 * mechanism.variance * mechanism.cost.rho


@pytest.mark.parametrize("kind", [Kind.MEAN, Kind.VARIANCE, Kind.SIGNED_SUM, Kind.TREE])
def test_equal_rows_at_a_bound_reach_the_sensitivity(kind):
    mechanism = Gaussian((Cells(kind, -5, 500),), Cost(rho=Fraction(1, 2)), 3, 1, 3)
    moved = sum(cells_of(mechanism, [[(500, 500)]], [3]) ** 2)
    assert moved == mechanism.variance
    assert moved > replace(mechanism, most_in_a_group=2).variance


@pytest.mark.parametrize("rho", ["1/200", "1/2", "8", "1e6"])
@pytest.mark.parametrize("delta", ["1e-2", "1e-6", "1e-15"])
@pytest.mark.parametrize(("kind", "cap", "most"), [(Kind.ROWS, 4, 1), (Kind.COUNT, 3, 3)])
def test_a_persons_own_groups_pass_the_threshold_with_probability_delta(
    rho, delta, kind, cap, most
):
    cost = Cost(delta=Fraction(delta), rho=Fraction(rho))
    mechanism = Gaussian((Cells(kind),), cost, cap, 1, most)
    values, one = probabilities(mechanism.variance)
    draws = sum(mechanism.counted)
    chances = np.convolve(one, one) if draws == 2 else one
    counts = most + np.arange(draws * values[0], draws * values[-1] + 1)
    assert cap * chances[counts >= mechanism.threshold].sum() <= cost.delta
    # Nor is it far higher than it need be.
    lower = mechanism.threshold - 1 - 1.5 * math.sqrt(draws * mechanism.variance)
    assert cap * chances[counts >= lower].sum() > cost.delta


# Groups get independent noise, so a table of identical groups runs the mechanism once for each.
TRIALS = 4000


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Each trial has 40 people, and in the second database one more, with 6 extreme rows."""
    rows = f"SELECT trial * 100 + i id, trial, 5 x FROM range({TRIALS}) a(trial), range(40) b(i)"
    person = f"SELECT trial * 100 + 99, trial, 1000 FROM range({TRIALS}) a(trial), range(6)"
    tables = f"""t: {{privacy_unit: id, max_rows: 2, columns: {{id: {{type: integer}},
        trial: {{type: integer, lower: 0, upper: {TRIALS - 1}}},
        x: {{type: integer, lower: 0, upper: 10}}}}}}"""
    folder, budget = tmp_path_factory.mktemp("pair"), ample("accounting: zcdp")
    return [
        build(folder, f"CREATE TABLE t AS {sql}", tables, budget, f"data{i}")
        for i, sql in enumerate([rows, f"{rows} UNION ALL {person}"])
    ]


def audited_epsilon(pair, score: str, epsilon: float) -> float:
    """Return a lower bound on √(2ρ), which is how many deviations apart a person moves a score.

    Under Gaussian noise, no event's probabilities differ by more than that on the probit scale.
    """
    scores = []
    for database in pair:
        with database.connect() as session:
            rows = session.query(f"SELECT {score} FROM t GROUP BY trial", epsilon=epsilon).rows
        scores.append(np.array(rows, dtype=float)[:TRIALS, 0])
    held = TRIALS // 10
    cut, size = np.median([each[:held] for each in scores]), TRIALS - held
    j, k = ((each[held:] >= cut).sum() for each in scores)
    low, high = (
        stats.beta.ppf(FALSE_ALARM, k, size - k + 1),
        stats.beta.isf(FALSE_ALARM, j + 1, size - j),
    )
    return stats.norm.ppf(low) - stats.norm.ppf(high)


@pytest.mark.parametrize("score", ["count(*)", "sum(x)", "sum(x) + sum(x * x) / 10"])
def test_audit_finds_most_of_rho_and_no_more_and_catches_half_the_noise(pair, score):
    assert 0.65 < audited_epsilon(pair, score, 1) <= 1
    assert audited_epsilon(pair, score, 2) > 1
