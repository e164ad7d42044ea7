"""Tell the analyst what is short, and what would still fit."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

from dpsql.errors import BudgetExhausted
from dpsql.privacy.cost import Cost
from dpsql.schema.model import MIN_QUERY_EPSILON

_ROOT_SCALE = 10**30


def exhausted(
    cost: Cost, shared: Cost, own: Cost, analyst: str | None, where: str | None
) -> BudgetExhausted:
    """Explain a refusal, given what remains of the total and of the analyst's quota.

    `where` names the cells that are short, if others could still pay.
    """
    size, shared_size, own_size = (c.epsilon + c.rho for c in (cost, shared, own))
    by_quota = own_size < min(size, shared_size)
    remaining = own if by_quota else shared
    # Costs round up and remainders down, so the two never look equal and the advice fits.
    short = {}
    if size > min(shared_size, own_size):
        short["ε", "epsilon"] = _asked(cost, ROUND_CEILING), _asked(remaining, ROUND_FLOOR)
    if cost.delta > shared.delta:
        short["δ", "delta"] = cost.delta, shared.delta
    costs, remains, advice = [], [], []
    for (symbol, name), (wanted, left) in short.items():
        costs.append(f"{symbol} = {_show(wanted, ROUND_CEILING)}")
        remains.append(f"{symbol} = {_show(left, ROUND_FLOOR)}")
        advice.append(f"{name} {_show(left, ROUND_FLOOR)} or less")

    names = [name for _, name in short if name == "delta" or size > shared_size]
    raises = [f"{' and '.join(names)} in the schema file's budget"] if names else []
    if by_quota:
        raises.insert(0, f"the quota of {analyst}")
    owner = f"the owner can raise {', and '.join(raises)}."
    if ("ε", "epsilon") in short and _asked(remaining, ROUND_FLOOR) < MIN_QUERY_EPSILON:
        hint = f"Earlier answers can still be replayed free. For new ones, {owner}"
    elif cost.delta > shared.delta == 0:
        hint = f"Group by columns with declared values, which costs no δ. Otherwise {owner}"
    else:
        hint = f"Ask again with {' and '.join(advice)}. Otherwise {owner}"
    payer = f"the quota of {analyst}" if by_quota else "the budget"
    message = f"The query costs {' and '.join(costs)}, but {payer} has {' and '.join(remains)} left"
    if where is None:
        return BudgetExhausted(f"{message}.", hint=hint)
    return BudgetExhausted(
        f"{message} where {where}.",
        hint=f"Other partitions have enough, so a filter that leaves these out would fit. {hint}",
    )


def _asked(cost: Cost, rounding: str) -> Fraction:
    """Return `cost.nominal_epsilon` as a fraction, rounded in a known direction."""
    if not cost.rho:
        return cost.epsilon
    square = 2 * cost.rho * _ROOT_SCALE**2
    root = math.isqrt(math.floor(square))
    return Fraction(root + (rounding == ROUND_CEILING and root**2 < square), _ROOT_SCALE)


def _show(amount: Fraction, rounding: str) -> str:
    """Write an amount with at most six significant digits.

    >>> _show(Fraction(2, 3), ROUND_FLOOR), _show(Fraction(1, 10**7), ROUND_FLOOR)
    ('0.666666', '1e-07')
    """
    rounded = Context(prec=6, rounding=rounding).divide(amount.numerator, amount.denominator)
    return f"{float(rounded):g}"
