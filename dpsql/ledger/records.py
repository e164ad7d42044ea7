"""What the ledger reports."""

from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction


@dataclass(frozen=True)
class Balance:
    """The budget in ε, then in δ. What remains is 0 if the total was lowered below spending."""

    total: Fraction
    spent: Fraction
    remaining: Fraction
    delta_total: Fraction
    delta_spent: Fraction
    delta_remaining: Fraction


@dataclass(frozen=True)
class Entry:
    """One charge."""

    id: int
    time: datetime  # aware, in UTC
    analyst: str | None
    sql: str
    epsilon: Fraction
    delta: Fraction
