"""The discrete Gaussian mechanism, for zero-concentrated differential privacy.

A row moves each statistic's cells by at most `unit` in L2, since it does in L1; a tree's h equal
shares come to unit / √h. A person's weights w in the groups have Σw ≤ cap and w ≤ most_in_a_group,
so Σw² is at most their product. Noise of variance Δ² / 2ρ on each cell is then ρ-zCDP (Canonne,
Kamath and Steinke 2020, theorem 14). That noise is sub-Gaussian, which bounds its tail.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dpsql.privacy.cells import Kind
from dpsql.privacy.mechanism import Mechanism, rounded_up
from dpsql.privacy.samplers import Integers, discrete_gaussian


@dataclass(frozen=True)
class Gaussian(Mechanism):
    @cached_property
    def squared_sensitivity(self) -> Fraction:
        row = sum(Fraction(1, c.weight if c.kind is Kind.TREE else 1) for c in self.statistics)
        exact = Fraction(self.cap * self.most_in_a_group * self.unit**2 * row)
        if not self.rounded:
            return exact
        # By the triangle inequality, with each root rounded up.
        return Fraction(math.isqrt(math.ceil(exact)) + math.isqrt(self.rounded) + 2) ** 2

    @cached_property
    def variance(self) -> Fraction:
        return rounded_up(self.squared_sensitivity / (2 * self.cost.rho))

    @property
    def deviation(self) -> float:
        return math.sqrt(self.variance) / self.unit

    @property
    def margin(self) -> float:
        # Below a deviation of about 1, a draw of ±1 is likelier than the bell curve says.
        lumpy = 0.37 < math.sqrt(self.variance) < 0.52
        return max(1.96 * self.deviation, lumpy / self.unit)

    def _noise(self, size: int) -> Integers:
        return discrete_gaussian(self.variance, size)

    def _tail_bound(self, draws: int, delta: Fraction) -> int:
        if delta <= 0:
            raise ValueError("A threshold needs δ > 0.")
        # P(sum ≥ k) ≤ exp(−k² / (2 · draws · variance)). The factor covers rounding in the log.
        log = math.log(delta.denominator) - math.log(delta.numerator)
        return math.isqrt(math.floor(2 * draws * self.variance * Fraction(log * (1 + 1e-9)))) + 1
