"""Privacy costs as exact fractions, so that ten charges of 0.1 fit a budget of 1."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Cost:
    """An ε under basic accounting, or a ρ under zero-concentrated privacy, and a δ.

    Costs add under sequential composition, also when each is chosen after seeing earlier
    answers, provided that spending stops before the sum passes a total fixed in advance. For ε
    see Rogers, Roth, Ullman and Vadhan 2016; for ρ, Whitehouse, Ramdas, Rogers and Wu 2023.
    """

    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)
    rho: Fraction = Fraction(0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.epsilon + other.epsilon, self.delta + other.delta, self.rho + other.rho)

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.epsilon - other.epsilon, self.delta - other.delta, self.rho - other.rho)

    def fits(self, limit: "Cost") -> bool:
        return self.epsilon <= limit.epsilon and self.delta <= limit.delta and self.rho <= limit.rho

    def part(self, share: Fraction, delta_share: Fraction) -> "Cost":
        return Cost(self.epsilon * share, self.delta * delta_share, self.rho * share)

    @property
    def nominal_epsilon(self) -> float:
        """Return the ε that a query asks for to get this cost, which is ρ = ε² / 2 under zCDP."""
        if not self.rho:
            return float(self.epsilon)
        twice = 2 * self.rho
        root = Fraction(math.isqrt(twice.numerator), math.isqrt(twice.denominator))
        return float(root) if root * root == twice else math.sqrt(twice)
