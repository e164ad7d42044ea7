"""Exact noise from operating-system entropy, in integer arithmetic alone.

The method is that of Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential
Privacy" (2020), algorithms 1 to 3, run on whole arrays at a time.
"""

import math
import os
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Arrays of int64 where that provably cannot overflow, and of Python integers otherwise.
Integers = NDArray[Any]

INT64_SAFE = 2**62

# Tests replace this with a seeded source. Nothing that users can reach does.
_entropy: Callable[[int], bytes] = os.urandom


def _words(bits: int, size: int) -> Integers:
    if bits <= 64:
        return np.frombuffer(_entropy(size * bits // 8), dtype=f"u{bits // 8}")
    words = np.frombuffer(_entropy(size * bits // 8), dtype=f"V{bits // 8}").tolist()
    return np.array([*map(int.from_bytes, words)], dtype=object)


def uniform(bound: int, size: int) -> Integers:
    """Draw from 0 to `bound` − 1. Words past the last whole multiple of `bound` are rejected."""
    if bound == 1:
        return np.zeros(size, dtype=np.int64)
    bits = max(16, 1 << (bound.bit_length() + 1).bit_length())
    last = 2**bits // bound * bound - 1
    words = _words(bits, size)
    while len(words := words[words <= last]) < size:
        words = np.concatenate([words, _words(bits, size - len(words))])
    return (words % bound).astype(np.int64 if bound <= INT64_SAFE else object)


def bernoulli_exp(numerators: Integers, denominator: int) -> NDArray[np.bool_]:
    """Return true with probability exp(−γ), for each γ = numerator / denominator in [0, 1].

    Trial k succeeds with probability γ / k. The first failure comes at an odd k with
    probability 1 − γ + γ²/2! − … = exp(−γ).
    """
    outcome = np.ones(len(numerators), dtype=bool)
    running = np.arange(len(numerators))
    k = 1
    while len(running):
        running = running[uniform(denominator * k, len(running)) < numerators[running]]
        k += 1
        outcome[running] = k % 2
    return outcome


def _remainders(t: int, size: int) -> Integers:
    """Draw u from 0 to t − 1 with probability proportional to exp(−u / t), by rejection."""
    accepted = np.zeros(size if t == 1 else 0, dtype=np.int64)
    while len(accepted) < size:
        proposed = uniform(t, (size - len(accepted)) * 5 // 3 + 16)
        accepted = np.concatenate([accepted, proposed[bernoulli_exp(proposed, t)]])
    return accepted[:size]


def _quotients(size: int) -> Integers:
    """Draw v ≥ 0 with probability proportional to exp(−v): runs of successes in one stream."""
    stream = np.zeros(0, dtype=bool)
    while len(failures := np.flatnonzero(~stream)) < size:
        ones = np.ones((size - len(failures)) * 5 // 3 + 16, dtype=np.int64)
        stream = np.concatenate([stream, bernoulli_exp(ones, 1)])
    return np.diff(failures[:size], prepend=-1) - 1


def discrete_laplace(scale: Fraction, size: int) -> Integers:
    """Draw integers z with probability proportional to exp(−|z| / scale).

    With scale = t / s, u + t·v is geometric with ratio exp(−1 / t), so its quotient by s is
    geometric with ratio exp(−1 / scale). The difference of two of those is discrete Laplace.
    """
    t, s = scale.numerator, scale.denominator
    remainders, quotients = _remainders(t, 2 * size), _quotients(2 * size)
    if max(s, t * (int(quotients.max(initial=0)) + 1)) >= INT64_SAFE:
        remainders, quotients = remainders.astype(object), quotients.astype(object)
    geometric: Integers = (remainders + t * quotients) // s
    noise: Integers = geometric[:size] - geometric[size:]
    return noise


def discrete_gaussian(variance: Fraction, size: int) -> Integers:
    """Draw integers z with probability proportional to exp(−z² / (2 · variance)).

    A discrete Laplace draw y of scale t is kept with probability exp(−γ), where γ is
    (|y| − variance / t)² / (2 · variance). Its whole part is met by a run of that many successes.
    """
    n, d, t = variance.numerator, variance.denominator, math.isqrt(math.floor(variance)) + 1
    denominator = 2 * n * d * t * t
    accepted = np.zeros(0, dtype=np.int64)
    while len(accepted) < size:
        proposed = discrete_laplace(Fraction(t), (size - len(accepted)) * 3 // 2 + 16)
        largest = max(denominator, (int(np.abs(proposed).max()) * t * d + n) ** 2)
        sizes = np.abs(proposed).astype(np.int64 if largest < INT64_SAFE else object)
        gamma = (sizes * (t * d) - n) ** 2
        kept = np.asarray(_quotients(len(proposed)) >= gamma // denominator, dtype=bool)
        kept &= bernoulli_exp(gamma % denominator, denominator)
        accepted = np.concatenate([accepted, proposed[kept]])
    return accepted[:size]
