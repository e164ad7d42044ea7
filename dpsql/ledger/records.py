"""What the ledger reports."""

from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction

from dpsql.privacy.cost import Cost


@dataclass(frozen=True)
class Balance:
    """The budget in ε, δ and ρ, as it stands in the cell that has spent most.

    What remains is 0 if the total was lowered below spending. Under zCDP the ε figures are
    converted from ρ, and δ is the part left for thresholds. Otherwise the ρ figures are 0.
    """

    total: Fraction
    spent: Fraction
    remaining: Fraction
    delta_total: Fraction
    delta_spent: Fraction
    delta_remaining: Fraction
    accounting: str = "basic"
    rho_total: Fraction = Fraction(0)
    rho_spent: Fraction = Fraction(0)
    rho_remaining: Fraction = Fraction(0)


@dataclass(frozen=True)
class Cell:
    """The budget of the people in one cell of the partition."""

    label: str
    balance: Balance


@dataclass(frozen=True)
class Entry:
    """One charge. Under zCDP it is in `rho`, and `epsilon` is 0."""

    id: int
    time: datetime  # aware, in UTC
    analyst: str | None
    sql: str
    epsilon: Fraction
    delta: Fraction
    rho: Fraction = Fraction(0)
    cells: str = "all"  # "all", "none", or a description such as "customer.segment = 'trade'"

    @property
    def cost(self) -> Cost:
        return Cost(self.epsilon, self.delta, self.rho)


@dataclass(frozen=True)
class Analyst:
    """Someone who was added, and perhaps removed since. `quota` and `spent` are in ε."""

    name: str
    quota: Fraction | None
    spent: Fraction
    active: bool
    has_password: bool


@dataclass(frozen=True)
class Verifier:
    """What a server needs to check a SCRAM-SHA-256 login (RFC 5802)."""

    salt: bytes
    iterations: int
    stored_key: bytes = field(repr=False)
    server_key: bytes = field(repr=False)


@dataclass(frozen=True)
class Stored:
    """A noisy answer, the entry that paid for it, and when it was stored."""

    answer: bytes
    entry: int
    time: datetime  # aware, in UTC
