"""Privacy costs as exact fractions, so that ten charges of 0.1 fit a budget of 1."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Cost:
    """An (ε, δ) pair.

    Costs add under sequential composition, also when each is chosen after seeing earlier
    answers, provided that spending stops before the sum passes a total fixed in advance
    (Rogers, Roth, Ullman and Vadhan 2016).
    """

    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.epsilon + other.epsilon, self.delta + other.delta)

    def fits(self, limit: "Cost") -> bool:
        return self.epsilon <= limit.epsilon and self.delta <= limit.delta
