"""Tell the analyst what is short, and what would still fit."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

from dpsql.errors import BudgetExhausted
from dpsql.privacy.cost import Cost
from dpsql.schema.model import MIN_QUERY_EPSILON


def exhausted(cost: Cost, remaining: Cost) -> BudgetExhausted:
    # Costs round up and remainders down, so the two never look equal and the advice fits.
    costs, remains, advice, names = [], [], [], []
    for symbol, name, wanted, left in (
        ("ε", "epsilon", cost.epsilon, remaining.epsilon),
        ("δ", "delta", cost.delta, remaining.delta),
    ):
        if wanted > left:
            costs.append(f"{symbol} = {_show(wanted, ROUND_CEILING)}")
            remains.append(f"{symbol} = {_show(left, ROUND_FLOOR)}")
            advice.append(f"{name} {_show(left, ROUND_FLOOR)} or less")
            names.append(name)
    owner = f"the owner can raise {' and '.join(names)} in the schema file's budget."
    if remaining.epsilon < MIN_QUERY_EPSILON:
        hint = f"Earlier answers can still be replayed free. For new ones, {owner}"
    elif cost.delta > remaining.delta == 0:
        hint = f"Group by columns with declared values, which costs no δ. Otherwise {owner}"
    else:
        hint = f"Ask again with {' and '.join(advice)}. Otherwise {owner}"
    return BudgetExhausted(
        f"The query costs {' and '.join(costs)}, but the budget has {' and '.join(remains)} left.",
        hint=hint,
    )


def _show(amount: Fraction, rounding: str) -> str:
    """Write an amount with at most six significant digits.

    >>> _show(Fraction(2, 3), ROUND_FLOOR), _show(Fraction(1, 10**7), ROUND_FLOOR)
    ('0.666666', '1e-07')
    """
    rounded = Context(prec=6, rounding=rounding).divide(amount.numerator, amount.denominator)
    return f"{float(rounded):g}"
