"""Arithmetic. An exact result gets a type wide enough for any operands, up to 38 digits."""

from collections.abc import Sequence

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, Expr
from dpsql.plan.functions.signature import (
    Rule,
    cast,
    constant,
    double,
    mismatch,
    signature,
    small,
    text_of,
    unify,
)
from dpsql.plan.types import Type

REAL_FUNCTIONS = (
    *("sqrt", "cbrt", "exp", "ln", "log10", "log2"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "degrees", "radians"),
    *("cot", "sinh", "cosh", "tanh", "even"),
)


def _numbers(name: str, args: Sequence[Expr], count: int) -> tuple[Expr, ...]:
    args = [cast(arg, types.integer(0)) if arg.type.kind == "null" else arg for arg in args]
    if len(args) != count or not all(arg.type.is_number for arg in args):
        raise mismatch(name, args)
    return tuple(args)


def _exact_result(name: str, left: Type, right: Expr) -> Type:
    both = [left, right.type]
    if name == "*":
        # A factor of 0 must still leave room for the other.
        limit = max(left.limit, 1) * max(right.type.limit, 1)
        return types.exact(limit, left.scale + right.type.scale, both)
    scale = max(t.scale for t in both)
    a, b = (t.limit_at(scale) for t in both)
    if name == "//":
        divisor = abs(int(right.text or 1)) if isinstance(right, Constant) else 1
        return types.integer(a // max(divisor, 1))
    return types.exact(min(a, b) if name == "%" else a + b, scale, both)


def _arithmetic(name: str, args: Sequence[Expr]) -> Call:
    left, right = args = _numbers(name, args, 2)
    kinds = {left.type.kind, right.type.kind}
    if "float" in kinds:
        return Call(name, *unify(args))
    if name == "/" or (name == "//" and "decimal" in kinds):
        return Call(name, (cast(left, types.DOUBLE), cast(right, types.DOUBLE)), types.DOUBLE)
    return Call(name, args, _exact_result(name, left.type, right))


def _same_size(name: str, args: Sequence[Expr]) -> Call:
    (value,) = _numbers(name, args, 1)
    kept = value.type
    return Call(
        name, (value,), types.exact(kept.limit, kept.scale, [kept]) if kept.is_exact else kept
    )


def _rounding(name: str, args: Sequence[Expr]) -> Call:
    """Take a number and, for round and trunc, a constant number of digits."""
    (value,) = _numbers(
        name, args[:1] if name in ("round", "trunc") and len(args) == 2 else args, 1
    )
    digits = tuple(constant(small)(arg) or arg for arg in args[1:])
    if digits and (digits[0].type.kind != "integer" or abs(int(text_of(digits[0]))) > 18):
        raise QueryRefused(
            f"{name} takes a whole number of digits from -18 to 18.", hint="Use fewer digits."
        )
    if value.type.kind == "integer" and name in ("floor", "ceil"):
        value = cast(value, types.DOUBLE)
    result = value.type
    if result.is_exact:
        places = min(int(text_of(digits[0])) if digits else 0, result.scale)
        scale = max(places, 0)
        limit = result.limit // 10 ** (result.scale - scale) + 10 ** (scale - places)
        result = types.exact(limit, scale, [result])
    return Call(name, (value, *digits), result)


def _bits(name: str, args: Sequence[Expr]) -> Call:
    args, shared = unify(_numbers(name, args, 2))
    if shared.kind != "integer":
        raise mismatch(name, args)
    return Call(name, args, types.INTEGERS[shared.name])


def _saturated(name: str, args: Sequence[Expr]) -> Call:
    """Take an exact number, and stop it at 18 digits.

    Pairs of a column and its likely limit may follow. They change only the speed.
    """
    value, *hints = args
    if not value.type.is_exact or value.type.scale > 17 or len(hints) % 2:
        raise mismatch(name, args)
    return Call(name, tuple(args), types.exact(10**18 - 1, value.type.scale, [value.type]))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("+", "-", "*", "/", "//", "%"), _arithmetic),
    **dict.fromkeys(("negate", "abs"), _same_size),
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), _rounding),
    **dict.fromkeys(REAL_FUNCTIONS, signature(double, returns=types.DOUBLE)),
    **dict.fromkeys(("pow", "atan2"), signature(double, double, returns=types.DOUBLE)),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), signature(double, returns=types.BOOLEAN)),
    **dict.fromkeys(("&", "|", "xor", ">>"), _bits),
    "two to the": signature(small, returns=types.integer(2**62)),
    "in 18 digits": _saturated,
    "sign": signature(double, returns=types.INTEGERS["TINYINT"]),
}
