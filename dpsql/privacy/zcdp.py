"""Convert between ρ-zCDP and (ε, δ)-DP.

By Canonne, Kamath and Steinke (2020), ρ-zCDP implies (ε, δ)-DP if, for any order α > 1,

    ε ≥ αρ + ln(1 / (αδ)) / (α − 1) + ln(1 − 1 / α).

Every order gives a true bound, so floats only choose it. The bound itself is computed in
fractions, and rounded to the safe side. Below, `excess` is α − 1.
"""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache

_DIGITS = 20


@lru_cache(maxsize=1024)
def rho_for(epsilon: Fraction, delta: Fraction) -> Fraction:
    """Return a ρ, all but the largest, for which ρ-zCDP implies (ε, δ)-DP.

    >>> round(float(rho_for(Fraction(1), Fraction("1e-6"))), 5)
    0.02436
    """
    if epsilon <= 0:
        return Fraction(0)
    target = float(epsilon)
    excess = _best_excess(delta, lambda _, implied: implied > target)
    rho = (epsilon - _slack(excess, delta)) / (1 + excess)
    return _rounded(max(rho, Fraction(0)), ROUND_FLOOR)


@lru_cache(maxsize=1024)
def epsilon_for(rho: Fraction, delta: Fraction) -> Fraction:
    """Return an ε, all but the smallest, for which ρ-zCDP implies (ε, δ)-DP.

    >>> round(float(epsilon_for(Fraction("0.5"), Fraction("1e-6"))), 3)
    5.222
    """
    if rho <= 0:
        return Fraction(0)
    target = float(rho)
    excess = _best_excess(delta, lambda suited, _: suited > target)
    epsilon = (1 + excess) * rho + _slack(excess, delta)
    return _rounded(max(epsilon, Fraction(0)), ROUND_CEILING)


def _best_excess(delta: Fraction, too_small: Callable[[float, float], bool]) -> Fraction:
    """Bisect on the ρ for which an order is best and the ε that it implies. Both fall with α."""
    if not 0 < delta < 1:
        raise ValueError(f"The conversion needs a δ between 0 and 1, not {delta}.")
    log_inverse = math.log(delta.denominator) - math.log(delta.numerator)
    low, high = 1e-20, 1e20
    for _ in range(45):
        excess = math.sqrt(low * high)
        rho = (log_inverse - math.log1p(excess)) / excess**2
        epsilon = (1 + 2 * excess) * rho - math.log1p(1 / excess)
        low, high = (excess, high) if too_small(rho, epsilon) else (low, excess)
    return Fraction(low)


def _slack(excess: Fraction, delta: Fraction) -> Fraction:
    """Return an upper bound on the terms beside αρ."""
    order = 1 + excess
    return _log_above(1 / (order * delta)) / excess + _log_above(excess / order)


def _log_above(number: Fraction) -> Fraction:
    # Both steps are correctly rounded to 50 digits, so the margin covers logarithms up to 1e8.
    context = Context(prec=50)
    logarithm = context.ln(context.divide(number.numerator, number.denominator))
    return Fraction(logarithm) + Fraction(1, 10**40)


def _rounded(number: Fraction, rounding: str) -> Fraction:
    context = Context(prec=_DIGITS, rounding=rounding)
    return Fraction(context.divide(number.numerator, number.denominator))
