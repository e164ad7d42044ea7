"""Turn the schema's (ε, δ) and a quota into limits in the ledger's accounting, and back."""

from fractions import Fraction

from dpsql.ledger.records import Balance
from dpsql.privacy.cost import Cost
from dpsql.privacy.zcdp import epsilon_for, rho_for

_ZERO = Fraction(0)


class Limits:
    """What any one cell may spend.

    Under zCDP, spending ρ and δ gives δ-approximate ρ-zCDP, which implies (ε, δ + δ')-DP for the
    ε that ρ converts to at δ'. The ledger sets `reserved` aside as δ', and thresholds get the
    rest. If the owner lowers δ until those two no longer fit, δ' shrinks, and the limit on ρ too.
    """

    def __init__(self, total: Cost, accounting: str, reserved: Fraction, spent: Cost) -> None:
        self._total, self._accounting, self._reserved = total, accounting, reserved
        self._conversion = min(reserved, total.delta - spent.delta) if reserved else _ZERO

    def limit(self, quota: Fraction | None = None) -> Cost:
        epsilon = self._epsilon_limit(quota)
        if self._accounting == "basic":
            return Cost(epsilon, self._total.delta)
        rho = rho_for(epsilon, self._conversion) if self._conversion > 0 else _ZERO
        return Cost(delta=max(self._total.delta - self._reserved, _ZERO), rho=rho)

    def epsilon(self, spent: Cost) -> Fraction:
        if self._accounting == "basic":
            return spent.epsilon
        return epsilon_for(spent.rho, self._conversion if self._conversion > 0 else self._reserved)

    def balance(self, spent: Cost, quota: Fraction | None = None) -> Balance:
        """Report `spent` against the total, or against a quota under it."""
        total, limit, epsilon = self._epsilon_limit(quota), self.limit(quota), self.epsilon(spent)
        if spent.rho and spent.rho <= limit.rho:
            epsilon = min(epsilon, total)  # both are true bounds, and they differ by rounding
        remaining = left(limit, spent)
        return Balance(
            total=total,
            spent=epsilon,
            remaining=total - epsilon if remaining.rho else remaining.epsilon,
            delta_total=limit.delta,
            delta_spent=spent.delta,
            delta_remaining=remaining.delta,
            accounting=self._accounting,
            rho_total=limit.rho,
            rho_spent=spent.rho,
            rho_remaining=remaining.rho,
        )

    def _epsilon_limit(self, quota: Fraction | None) -> Fraction:
        return self._total.epsilon if quota is None else min(quota, self._total.epsilon)


def left(limit: Cost, spent: Cost) -> Cost:
    rest = limit - spent
    return Cost(max(rest.epsilon, _ZERO), max(rest.delta, _ZERO), max(rest.rho, _ZERO))
