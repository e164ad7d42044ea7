"""Row expressions as DuckDB SQL that is total: where DuckDB would raise, the value is NULL.

An error would tell the analyst that some row caused it. Each function below is therefore given
only operands on which it is defined. The guards sit on the operands, not around the function, so
nothing depends on the order in which DuckDB evaluates. TRY is not used: it misses some errors,
and a failing row makes it slow enough to notice.
"""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import Call, Column, Constant, Expr
from dpsql.plan.functions import RULES, cast
from dpsql.plan.functions.dates import Span
from dpsql.plan.functions.logic import COMPARISONS
from dpsql.plan.types import MAX_EXACT, Type

MAX_SQL_LENGTH = 4_000_000

# Well inside what TIMESTAMP holds, so that sums with intervals and differences fit too.
_EARLIEST, _LATEST = "50000-01-01 (BC)", "50000-01-01"
_MAX_DAYS = 10**7
_MAX_EPOCH = 10**12


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql(expr: Expr) -> str:
    if isinstance(expr, Column):
        return identifier(expr.name)
    if isinstance(expr, Constant):
        if expr.text is not None and expr.type.kind == "text":
            return f"{quote(expr.text)}::VARCHAR"
        return f"TRY_CAST({'NULL' if expr.text is None else quote(expr.text)} AS {expr.type.name})"
    text = _SPELLINGS[expr.name](expr)
    if len(text) > MAX_SQL_LENGTH:
        raise QueryRefused(
            "An expression on private rows is too large once it is made safe.",
            hint="Nest fewer date functions, or fewer products of wide numbers.",
        )
    return text


def key_sql(value: str, of: Type) -> str:
    """Return a group's key as a `KeyValue`, spelled the same whichever row came first."""
    if of.kind == "float":
        zero, nan = f"0::{of.name}", f"'nan'::{of.name}"
        value = f"CASE WHEN {value} = 0 THEN {zero} WHEN isnan({value}) THEN {nan} ELSE {value} END"
    return value if is_native_key(of) else f"CAST({value} AS VARCHAR)"


def is_native_key(of: Type) -> bool:
    return of.kind in ("boolean", "integer", "text", "null") and of.name != "HUGEINT"


def grid_sql(value: Column, step: Fraction, low: int, high: int) -> str:
    """Return `value` in whole steps, as a BIGINT from `low` to `high`. NaN becomes NULL.

    This is a CASE because least and greatest would turn NULL into a bound.
    """
    x, scale = sql(value), value.type.scale
    if value.type.is_exact and step == Fraction(1, 10**scale):
        lower, upper = (f"{Decimal(f'{end}e-{scale}'):f}" for end in (low, high))
        clipped = (
            f"CASE WHEN {x} < {lower} THEN {lower} WHEN {x} > {upper} THEN {upper} ELSE {x} END"
        )
        if scale:
            to = types.decimal(max(-low, high, 1) * 10**scale, scale)
            clipped = f"CAST({clipped} AS {to.name}) * {10**scale}"
        return f"CAST({clipped} AS BIGINT)"
    # A power of two scales a float exactly, so rounding what lies between the bounds cannot
    # pass them.
    if step.numerator.bit_count() * step.denominator.bit_count() != 1:
        raise ValueError("The step of a float's grid is a power of two.")
    x = sql(cast(value, types.DOUBLE))
    lower, upper, per_step = (f"{float(end):.17e}" for end in (low * step, high * step, 1 / step))
    top = f"CASE WHEN NOT isnan({x}) THEN {upper} END"  # NaN compares above everything
    clipped = f"CASE WHEN {x} > {upper} THEN {top} WHEN {x} < {lower} THEN {lower} ELSE {x} END"
    return f"CAST({clipped} * {per_step} AS BIGINT)"


def _as(value: str, source: Type, to: Type) -> str:
    return value if source.name == to.name else f"TRY_CAST({value} AS {to.name})"


def _between(value: str, low: object, high: object) -> str:
    return f"CASE WHEN {value} BETWEEN {low} AND {high} THEN {value} END"


def _widened(expr: Expr, to: Type) -> str:
    if isinstance(expr, Constant):
        return sql(Constant(expr.text, to))
    return _as(sql(expr), expr.type, to)


def _with_room(expr: Expr, to: Type) -> str:
    """Return an exact operand in the type `to`, with room to double. Past 10³⁶ it is NULL."""
    if expr.type.limit_at(to.scale) <= MAX_EXACT // 2:
        return _widened(expr, to)
    narrower = f"DECIMAL({max(36, to.scale)},{to.scale})"
    return f"CAST(TRY_CAST({sql(expr)} AS {narrower}) AS {to.name})"


def _cast(expr: Call) -> str:
    (value,) = expr.args
    if expr.type.name == "HUGEINT" and not value.type.is_exact and value.type.kind != "boolean":
        # Through a decimal, so that the size stays within 38 digits.
        return f"CAST(TRY_CAST({sql(value)} AS DECIMAL(38,0)) AS HUGEINT)"
    return f"TRY_CAST({sql(value)} AS {expr.type.name})"


def _operator(expr: Call) -> str:
    return "(" + f" {expr.name.upper()} ".join(map(sql, expr.args)) + ")"


def _function(expr: Call) -> str:
    return f"{expr.name}({', '.join(map(_operand, expr.args))})"


def _operand(arg: Expr) -> str:
    """Return an argument; a time outside ±50,000 years, or an infinite one, becomes NULL."""
    if not arg.type.is_time:
        return sql(arg)
    return _between(sql(arg), f"{arg.type.name} '{_EARLIEST}'", f"{arg.type.name} '{_LATEST}'")


def _template(text: str) -> Callable[[Call], str]:
    return lambda expr: text.format(*map(_operand, expr.args))


def _case(expr: Call) -> str:
    *pairs, otherwise = map(sql, expr.args)
    whens = (f"WHEN {a} THEN {b}" for a, b in zip(pairs[::2], pairs[1::2], strict=True))
    return f"CASE {' '.join(whens)} ELSE {otherwise} END"


def _sum(expr: Call) -> str:
    if not expr.type.is_exact:
        return _operator(expr)
    left, right = (_with_room(arg, expr.type) for arg in expr.args)
    return f"({left} {expr.name} {right})"


def _product(expr: Call) -> str:
    if not expr.type.is_exact:
        return _operator(expr)
    # Both operands get the product's width, and keep their own scales.
    wide = expr.type.name.partition(",")[0]
    left, right = (
        _widened(arg, types.named(f"{wide},{arg.type.scale})") or expr.type) for arg in expr.args
    )
    if expr.args[0].type.limit * expr.args[1].type.limit > MAX_EXACT:
        size = f"abs({left}::DOUBLE * {right}::DOUBLE)"
        left = f"CASE WHEN {size} < 9e{37 - expr.type.scale} THEN {left} END"
    return f"({left} * {right})"


def _quotient(expr: Call) -> str:
    left, right = expr.args
    if not expr.type.is_exact:
        return f"({sql(left)} {expr.name} NULLIF({sql(right)}, 0))"
    # A type with no value whose negation overflows, unless the divisor is a positive constant.
    shared = types.common([left.type, right.type])
    positive = isinstance(right, Constant) and Decimal(right.text or 0) > 0
    if not positive or shared.name not in ("BIGINT", "HUGEINT"):
        shared = types.exact(shared.limit, shared.scale, [shared])
    divisor = _widened(right, shared) if positive else f"NULLIF({_widened(right, shared)}, 0)"
    return _as(f"({_widened(left, shared)} {expr.name} {divisor})", shared, expr.type)


def _rounding(expr: Call) -> str:
    value, *digits = expr.args
    if not value.type.is_exact:
        return _function(expr)
    # Rounding away from zero can add a digit.
    roomy = types.exact(
        2 * value.type.limit + 10**18 * bool(digits), value.type.scale, [value.type]
    )
    args = ", ".join([_with_room(value, roomy), *map(sql, digits)])
    return f"TRY_CAST({expr.name}({args}) AS {expr.type.name})"


def _add_days(expr: Call) -> str:
    day, days = map(_operand, expr.args)
    return f"({day} + {_between(days, -_MAX_DAYS, _MAX_DAYS)})"


def _add_interval(expr: Call) -> str:
    time, interval, times = map(_operand, expr.args)
    most = Span.of(expr.args[1]).most_times
    return f"({time} + {interval} * {_between(times, -most, most)})"


def _make_date(expr: Call) -> str:
    year, month, day = map(sql, expr.args)
    year = f"lpad({_between(year, 1, 9999)}::VARCHAR, 4, '0')"
    return f"TRY_CAST({year} || '-' || {month} || '-' || {day} AS DATE)"


def _to_timestamp(expr: Call) -> str:
    seconds = _between(sql(cast(expr.args[0], types.DOUBLE)), -_MAX_EPOCH, _MAX_EPOCH)
    return f"make_timestamp(CAST({seconds} * 1000000 AS BIGINT))"


def _choice(expr: Call) -> str:
    return f"{expr.name}({', '.join(map(sql, expr.args))})"


_SPELLINGS: dict[str, Callable[[Call], str]] = {
    **dict.fromkeys(RULES, _function),
    **dict.fromkeys((*COMPARISONS, "is not distinct from", "and", "or"), _operator),
    **dict.fromkeys(("like", "||", "/"), _operator),
    **dict.fromkeys(("coalesce", "least", "greatest"), _choice),
    **dict.fromkeys(("+", "-"), _sum),
    **dict.fromkeys(("//", "%"), _quotient),
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), _rounding),
    **dict.fromkeys(("days between", "time between"), _template("({} - {})")),
    "*": _product,
    "cast": _cast,
    "case": _case,
    "not": _template("(NOT {})"),
    "is null": lambda expr: f"({sql(expr.args[0])} IS NULL)",
    "in": lambda expr: f"({sql(expr.args[0])} IN ({', '.join(map(sql, expr.args[1:]))}))",
    "negate": lambda expr: f"(-{_widened(expr.args[0], expr.type)})",
    "abs": lambda expr: f"abs({_widened(expr.args[0], expr.type)})",
    "add days": _add_days,
    "add interval": _add_interval,
    "make_date": _make_date,
    "strptime": _template("try_strptime({}, {})"),
    "to_timestamp": _to_timestamp,
}
