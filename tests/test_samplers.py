"""The samplers against their exact distributions, by tests that broken samplers fail."""

import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from dpsql.privacy.samplers import bernoulli_exp, discrete_laplace, uniform

FALSE_ALARM = 1e-6  # for each check, over the choice of seed
DRAWS = 100_000


def at_least(scale: Fraction, k: int) -> float:
    """Return P(Z ≥ k), from P(Z = z) ∝ exp(−|z| / scale)."""
    if k <= 0:
        return 1 - at_least(scale, 1 - k)
    return math.exp(-k / scale) / (1 + math.exp(-1 / scale))


def fits(observed, probabilities) -> bool:
    expected = np.array(probabilities) * sum(observed)
    assert expected.min() >= 5, "Too few draws for a chi-square test"
    return stats.chisquare(observed, expected).pvalue > FALSE_ALARM


def edges_for(scale: Fraction, size: int) -> list[int]:
    upper = {1, *(math.ceil(scale * Fraction(i, 4)) for i in range(1, 33))}
    upper = {k for k in upper if size * at_least(scale, k) >= 50}
    return sorted(upper | {1 - k for k in upper if scale < 1000 or k > 1})


def binned(draws, edges) -> np.ndarray:
    return -np.diff([len(draws), *(int((draws >= edge).sum()) for edge in edges), 0])


def is_discrete_laplace(draws, scale: Fraction) -> bool:
    edges = edges_for(scale, len(draws))
    return fits(binned(draws, edges), -np.diff([1, *(at_least(scale, k) for k in edges), 0]))


def is_uniform(draws, bound: int) -> bool:
    """Look at both the leading and the trailing digits."""
    bins = min(bound, 16)
    edges = [bound * i // bins for i in range(bins + 1)]
    residues = np.bincount((draws % bins).astype(int), minlength=bins)
    return (
        0 <= draws.min() <= draws.max() < bound
        and fits(binned(draws, edges[1:-1]), [width / bound for width in np.diff(edges)])
        and fits(residues, [(bound - r + bins - 1) // bins / bound for r in range(bins)])
    )


@pytest.mark.parametrize(
    "scale", ["1/6", "1/2", "1", "10/3", "7", "100", "1000001/1000", "1e9", "17592186044416/3"]
)
def test_noise_has_the_exact_distribution(scale):
    assert is_discrete_laplace(discrete_laplace(Fraction(scale), DRAWS), Fraction(scale))


@pytest.mark.parametrize(
    "scale",
    [2**58, 2**61 + 1, 2**62, 2**63 - 1, 2**64 + 1, 10**40, Fraction(3 * 10**30 + 1, 10**30)],
)
def test_noise_does_not_overflow_near_or_beyond_int64(scale):
    assert is_discrete_laplace(discrete_laplace(Fraction(scale), 6000), Fraction(scale))


@pytest.mark.parametrize("scale", [2**55, 10**30])
def test_large_noise_has_no_gaps_in_its_low_bits(scale):
    assert is_uniform(discrete_laplace(Fraction(scale), 4000) % 16, 16)


@pytest.mark.parametrize("scale", ["1/100", "1e-9", "1e-30"])
def test_noise_vanishes_at_a_tiny_scale(scale):
    assert not discrete_laplace(Fraction(scale), 10_000).any()


def test_single_draws_have_the_same_distribution_as_many():
    scale = Fraction(3, 2)
    assert is_discrete_laplace(np.hstack([discrete_laplace(scale, 1) for _ in range(2000)]), scale)


def test_no_draws_are_an_empty_array():
    assert discrete_laplace(Fraction(5, 2), 0).shape == (0,)


def test_successive_draws_are_independent():
    pairs = np.clip(discrete_laplace(Fraction(2), DRAWS), -3, 3).reshape(-1, 2)
    table = stats.contingency.crosstab(*pairs.T).count
    assert stats.chi2_contingency(table).pvalue > FALSE_ALARM


@pytest.mark.parametrize("bound", [2, 3, 12_000, 2**14, 2**16, 8 * 10**8, 3 * 2**60, 2**63, 10**30])
def test_uniform_draws_have_no_modulo_bias(bound):
    assert is_uniform(uniform(bound, 30_000), bound)


@pytest.mark.parametrize(("numerator", "denominator"), [(0, 1), (1, 1), (1, 3), (999, 1000)])
def test_coin_lands_with_probability_exp_of_minus_gamma(numerator, denominator):
    heads = int(bernoulli_exp(np.full(DRAWS, numerator), denominator).sum())
    assert stats.binomtest(heads, DRAWS, math.exp(-numerator / denominator)).pvalue > FALSE_ALARM


def test_noise_agrees_with_opendp():
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    scale, size = Fraction(5, 2), 20_000
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.l1_distance(T=int)
    theirs = np.array(dp.m.make_laplace(*space, scale=float(scale))([0] * size))
    table = [binned(d, edges_for(scale, size)) for d in (theirs, discrete_laplace(scale, size))]
    # OpenDP cannot be seeded, so this alone is random, and its false alarms are made negligible.
    assert stats.chi2_contingency(table).pvalue > 1e-12


@pytest.mark.parametrize("factor", ["1/2", "19/20"])
@pytest.mark.parametrize("scale", [1, 100, 10**12])
def test_too_little_noise_is_caught(scale, factor):
    assert not is_discrete_laplace(
        discrete_laplace(scale * Fraction(factor), DRAWS), Fraction(scale)
    )


@pytest.mark.parametrize("scale", [1, 20])
def test_a_signed_geometric_that_doubles_zero_is_caught(scale):
    random = np.random.default_rng(0)
    sizes = random.geometric(-math.expm1(-1 / scale), DRAWS) - 1
    assert not is_discrete_laplace(sizes * random.choice([-1, 1], DRAWS), Fraction(scale))


def test_rounded_floating_point_noise_is_caught():
    assert not is_discrete_laplace(np.rint(np.random.default_rng(0).laplace(size=DRAWS)), 1)


@pytest.mark.parametrize(("bits", "bound"), [(16, 12_000), (32, 8 * 10**8), (64, 3 * 2**60)])
def test_modulo_bias_is_caught(bits, bound):
    assert not is_uniform(uniform(2**bits, 30_000) % bound, bound)


def test_seeding_python_and_numpy_does_not_fix_the_noise():
    script = (
        "import random, numpy, fractions; from dpsql.privacy.samplers import discrete_laplace;"
        "random.seed(0); numpy.random.seed(0); print(discrete_laplace(fractions.Fraction(1e9), 4))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first != second
