"""Arguments that need no clip, because the columns that they read are known to keep their bounds.

Only whether a whole column keeps its declared bounds is used. Its true extremes would let an
analyst find them, by timing queries with different ranges.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

from dpsql.plan.expr import Call, Column, Constant, Expr
from dpsql.plan.functions.narrowing import narrowed
from dpsql.plan.measurement import Statistic

Bounds = Mapping[Column, tuple[Fraction, Fraction]]


def unclipped(statistic: Statistic, bounds: Bounds) -> Expr | None:
    """Return an argument with no guards, if every value of it is within its clip."""
    argument = statistic.argument
    if isinstance(argument, Call) and argument.name == "in 18 digits":
        argument = argument.args[0]
    low, high = (end * statistic.step for end in statistic.clip)
    if not argument or not (ends := _ends(argument, bounds)) or min(ends) < low or max(ends) > high:
        return None
    limits = {
        column: math.ceil(max(map(abs, ends)) * 10**column.type.scale)
        for column, ends in bounds.items()
        if column.type.is_exact
    }
    return narrowed(argument, limits)


def _ends(expr: Expr, bounds: Bounds) -> list[Fraction] | None:
    """Return values whose range holds an expression's, for exact arithmetic and plain floats."""
    if isinstance(expr, Column):
        return [*bounds[expr]] if expr in bounds else None
    if isinstance(expr, Constant):
        if expr.text is None or not expr.type.is_exact:
            return [] if expr.text is None else None
        value = Fraction(expr.text)
        return [value] if (value * 10**expr.type.scale).denominator == 1 else None
    args = (*expr.args[1::2], expr.args[-1]) if expr.name == "case" else expr.args
    each = [found for arg in args if (found := _ends(arg, bounds)) is not None]
    if len(each) < len(args) or not expr.type.is_exact or not all(a.type.is_exact for a in args):
        return None
    if expr.name == "case" or (expr.name == "cast" and expr.type.scale >= args[0].type.scale):
        ends = [end for found in each for end in found]
    elif expr.name in ("+", "-", "*"):
        pairs = [(a, b) for a in each[0] for b in each[1]]
        ends = [{"+": a + b, "-": a - b, "*": a * b}[expr.name] for a, b in pairs]
    else:
        return None
    return [min(ends), max(ends)] if ends else []
