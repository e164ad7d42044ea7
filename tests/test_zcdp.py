import math
from fractions import Fraction

import pytest
from scipy.stats import norm

from dpsql.privacy.zcdp import epsilon_for, rho_for

DELTAS = [Fraction("1e-38"), Fraction("5e-7"), Fraction("0.01")]


@pytest.mark.parametrize("delta", DELTAS, ids=float)
@pytest.mark.parametrize("rho", ["1/1024", "1/32", "1/2", "8", "512"])
def test_the_conversion_agrees_with_opendp(rho, delta):
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    scale = 1 / math.sqrt(2 * Fraction(rho))
    gaussian = dp.m.make_gaussian(dp.atom_domain(T=int), dp.absolute_distance(T=int), scale)
    theirs = dp.c.make_zCDP_to_approxDP(gaussian).map(1).epsilon(float(delta))
    assert float(epsilon_for(Fraction(rho), delta)) == pytest.approx(theirs, rel=1e-6)


def gaussian_delta(rho, epsilon):
    """Return the exact δ of the Gaussian mechanism that is ρ-zCDP (Balle and Wang 2018)."""
    mu = math.sqrt(2 * rho)
    return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)


@pytest.mark.parametrize("delta", DELTAS, ids=float)
@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_gaussian_noise_meets_the_guarantee_and_would_not_at_thrice_the_rho(epsilon, delta):
    rho = rho_for(Fraction(epsilon), delta)
    assert gaussian_delta(rho, epsilon) <= delta < gaussian_delta(3 * rho, epsilon)


@pytest.mark.parametrize("delta", [*DELTAS, Fraction("0.499")], ids=float)
@pytest.mark.parametrize("epsilon", ["1e-6", "1", "1e9", "1e15"])
def test_the_conversions_invert_each_other_and_beat_the_classic_bound(epsilon, delta):
    epsilon = Fraction(epsilon)
    rho = rho_for(epsilon, delta)
    assert abs(epsilon_for(rho, delta) / epsilon - 1) < 1e-12
    assert epsilon < rho + Fraction(2 * math.sqrt(rho * -math.log(delta)))


def test_nothing_converts_to_nothing():
    assert rho_for(Fraction(0), DELTAS[1]) == epsilon_for(Fraction(0), DELTAS[1]) == 0


@pytest.mark.parametrize("delta", [0, 1])
def test_the_conversion_needs_a_delta(delta):
    with pytest.raises(ValueError, match="between 0 and 1"):
        rho_for(Fraction(1), Fraction(delta))
