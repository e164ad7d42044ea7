"""A query as it was asked, with all that its plan depends on. Equal questions get equal plans."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from dpsql.errors import QueryRefused
from dpsql.frontend.parameters import Parameters
from dpsql.frontend.surroundings import READS_CLOCK
from dpsql.privacy.cost import Cost
from dpsql.schema import Budget
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON

DIALECTS = ("duckdb", "postgres")
MIN_DELTA = Fraction(1, 10**100)
_SIMPLE_DENOMINATOR = 100
_SHORTENING = Context(prec=20, rounding=ROUND_FLOOR)


@dataclass(frozen=True)
class Question:
    sql: str
    parameters: Parameters | None = field(compare=False)
    spelled: str  # the parameters, which may be a list and have no hash
    cost: Cost
    dialect: str
    now: datetime  # the start of 1970 where the SQL does not ask for the time

    @staticmethod
    def of(
        sql: str, parameters: Parameters | None, cost: Cost, dialect: str, now_step: int
    ) -> "Question":
        if not isinstance(sql, str):
            raise QueryRefused(f"The query is a {type(sql).__name__}.", hint="Pass SQL as text.")
        if dialect not in DIALECTS:
            raise QueryRefused(f"There is no dialect {dialect}.", hint="Use duckdb or postgres.")
        now = time.time() // now_step * now_step if READS_CLOCK.search(sql) else 0
        return Question(
            sql.removeprefix("\ufeff"),
            parameters,
            repr(parameters),
            cost,
            dialect,
            datetime.fromtimestamp(now, UTC),
        )


def spelled(amount: object) -> str:
    # Python will not write out an integer of thousands of digits.
    return (
        f"{Decimal(amount):.15g}"
        if isinstance(amount, int) and abs(amount) > 10**15
        else str(amount)
    )


@lru_cache(maxsize=256)
def checked_cost(budget: Budget, epsilon: str | None, delta: str | None) -> Cost:
    cost = Cost(_exact(epsilon, budget.query_epsilon), _exact(delta, budget.query_delta))
    if not MIN_QUERY_EPSILON <= cost.epsilon <= MAX_QUERY_EPSILON:
        raise QueryRefused(
            f"ε must be a number from 1e-6 to 1e9, and {epsilon} is not.",
            hint=f"Try {float(budget.query_epsilon):g}. A larger ε gives less noise.",
        )
    if cost.delta and not MIN_DELTA <= cost.delta < 1:
        raise QueryRefused(
            f"δ must be 0, or a number from 1e-100 to below 1, and {delta} is not.",
            hint="Try a value well below 1 / the number of people, such as 1e-7.",
        )
    return Cost(delta=cost.delta, rho=cost.epsilon**2 / 2) if budget.accounting == "zcdp" else cost


def _exact(amount: str | None, default: Fraction) -> Fraction:
    """Return an amount as it is written, so that 0.1 is one tenth; -1 if it is no number."""
    if amount is None:
        return default
    try:
        moderate = "/" in amount or abs(Decimal(amount).adjusted()) < 400
        exact = Fraction(amount) if moderate else Fraction(-1)
    except (ArithmeticError, ValueError):
        return Fraction(-1)
    # The ledger adds exactly, so unlimited denominators would let one analyst fill its totals.
    if exact.denominator <= _SIMPLE_DENOMINATOR:
        return exact
    return Fraction(_SHORTENING.divide(exact.numerator, exact.denominator))
