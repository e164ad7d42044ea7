"""The noisy count that a group needs before its key may be shown."""

import math
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate

# Covers rounding in the floating-point tail, whose relative error is below 1e-10.
_SLACK = 1 - 1e-8


def tail(scale: Fraction, draws: int, k: int) -> float:
    """Return the probability that a sum of discrete Laplace draws is at least k ≥ 1.

    With p = exp(−1 / scale), a draw is A − B − 1 for geometric A ≥ 1 and B ≥ 0. Cancel the As
    against the Bs in pairs. Geometrics have no memory, so each pairing leaves a fresh A with
    probability 1 / (1 + p), and otherwise a fresh B. The sum can reach k only if the Bs run out
    first. The i As then left reach k + draws when fewer than i of the first k + draws − 1
    trials stop.
    """
    log_p = -float(1 / scale)
    log_stop = math.log(-math.expm1(log_p))
    log_a = -math.log1p(math.exp(log_p))
    trials = k + draws - 1
    stops = (
        math.exp(math.log(math.comb(trials, r)) + r * log_stop + (trials - r) * log_p)
        for r in range(draws)
    )
    return math.fsum(
        fewer
        * math.exp(
            math.log(math.comb(2 * draws - 1 - i, draws - 1))
            + draws * log_a
            + (draws - i) * (log_p + log_a)
        )
        for i, fewer in enumerate(accumulate(stops), start=1)
    )


@lru_cache(maxsize=256)
def tail_bound(scale: Fraction, draws: int, delta: Fraction) -> int:
    """Return the least k ≥ 1 that a sum of `draws` draws reaches with probability at most δ.

    >>> tail_bound(Fraction(1), 1, Fraction(1, 10**6))
    14
    """
    allowed = float(delta) * _SLACK
    if not allowed > 1e-200:
        raise ValueError("A threshold needs δ > 0.")
    fails, holds = 0, math.ceil(scale)
    while tail(scale, draws, holds) > allowed:
        fails, holds = holds, 2 * holds
    while holds - fails > 1:
        middle = (fails + holds) // 2
        if tail(scale, draws, middle) > allowed:
            fails = middle
        else:
            holds = middle
    return holds
