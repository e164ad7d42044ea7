"""Arithmetic in 64 bits for rows whose numbers are small. In 128 it is several times slower."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from dpsql.plan import types
from dpsql.plan.expr import Call, Column, Constant, Expr, columns, walk
from dpsql.plan.functions import call, cast

Limits = Mapping[Column, int]  # as `Type.limit` counts them


def narrowed(expr: Expr, limits: Limits) -> Expr:
    """Return an expression that equals `expr` on rows within the limits, and may fail on others."""
    if isinstance(expr, Column):
        return replace(expr, type=replace(expr.type, limit=limits.get(expr, expr.type.limit)))
    if isinstance(expr, Constant):
        if not expr.type.is_exact:
            return expr
        limit = abs(int(Decimal(f"{expr.text or 0}e{expr.type.scale}")))
        return Constant(expr.text, types.exact(limit, expr.type.scale, [expr.type]))
    if expr.name == "cast":
        inner, to = narrowed(expr.args[0], limits), expr.type
        if to.is_exact and inner.type.is_exact and to.scale >= inner.type.scale:
            limit = inner.type.limit_at(to.scale)
            to = types.exact(limit, to.scale, [to]) if limit <= to.limit else to
        return cast(inner, to)
    if expr.name not in ("+", "-", "*", "negate", "abs", "case", "coalesce"):
        return expr
    return call(expr.name, *(narrowed(arg, limits) for arg in expr.args))


def likely_limits(*operands: Expr) -> Limits:
    """Return limits that make plain wide arithmetic narrow; none if it is not that, or none do."""
    names = {node.name for expr in operands for node in walk(expr) if isinstance(node, Call)}
    if {"cast"} < names | {"cast"} <= {"+", "-", "*", "negate", "abs", "cast"} and all(
        expr.type.is_wide for expr in operands
    ):
        for most in (10**12, 10**8):
            limits = {
                c: most for c in columns(*operands) if c.type.is_exact and c.type.limit > most
            }
            if not any(narrowed(expr, limits).type.is_wide for expr in operands):
                return limits
    return {}
