"""Row expressions as DuckDB SQL that is total: where DuckDB would raise, the value is NULL.

An error would tell the analyst that some row caused it. Each function below is therefore given
only operands on which it is defined. The guards sit on the operands, so the order in which DuckDB
evaluates does not matter, but for one rule that `_if_small` relies on: a CASE evaluates only the
branch that it takes. TRY is not used: it misses some errors, and a failing row makes it slow.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache

import duckdb

from dpsql.dialects.duckdb_literals import bare, identifier, literal, quote
from dpsql.errors import QueryRefused, suggest
from dpsql.plan import types
from dpsql.plan.expr import Call, Column, Constant, Expr, number
from dpsql.plan.functions import RULES, call, cast
from dpsql.plan.functions.dates import Span
from dpsql.plan.functions.effort import check_effort
from dpsql.plan.functions.logic import COMPARISONS
from dpsql.plan.functions.narrowing import Limits, likely_limits, narrowed
from dpsql.plan.functions.signature import text_of
from dpsql.plan.types import MAX_EXACT, Type

MAX_SQL_LENGTH = 4_000_000

# Well inside what TIMESTAMP holds, so that sums with intervals and differences fit too.
_EARLIEST, _LATEST = "50000-01-01 (BC)", "50000-01-01"
_ORDINARY = re.compile(r"[0-9]{4}-[-0-9 :.]+")
_MAX_DAYS = 10**7
_MAX_EPOCH = 10**12


def sql(expr: Expr) -> str:
    check_effort(expr)
    return _sql(expr)


def _sql(expr: Expr) -> str:
    if isinstance(expr, Column):
        return identifier(expr.name)
    if isinstance(expr, Constant):
        return literal(expr)
    text = _SPELLINGS[expr.name](expr)
    if len(text) > MAX_SQL_LENGTH:
        raise QueryRefused(
            "An expression on private rows is too large once it is made safe.",
            hint="Nest fewer date functions, or fewer products of wide numbers.",
        )
    return text


def key_sql(value: str, of: Type) -> str:
    """Return a group's key as a `KeyValue`, spelled the same whichever row came first."""
    value = canonical_float(value, of) if of.kind == "float" else value
    return value if is_native_key(of) else f"CAST({value} AS VARCHAR)"


def canonical_float(value: str, of: Type) -> str:
    """Return a float without the sign of -0.0 or -nan, which equal 0.0 and nan."""
    zero, nan = f"0::{of.name}", f"'nan'::{of.name}"
    return f"CASE WHEN {value} = 0 THEN {zero} WHEN isnan({value}) THEN {nan} ELSE {value} END"


def is_native_key(of: Type) -> bool:
    return of.kind in ("boolean", "integer", "text", "null") and of.name != "HUGEINT"


def grid_sql(value: Column, step: Fraction, low: int, high: int) -> str:
    """Return `value` in whole steps, as a BIGINT from `low` to `high`. NaN becomes NULL."""
    return steps_sql(clip_sql(value, step, low, high), value.type, step, max(-low, high))


def is_on_grid(of: Type, step: Fraction) -> bool:
    return of.is_exact and step == Fraction(1, 10**of.scale)


def clip_sql(value: Column, step: Fraction, low: int, high: int) -> str:
    """Clip with a CASE, because least and greatest would turn NULL into a bound."""
    if is_on_grid(value.type, step):
        x = sql(value)
        lower, upper = (f"{Decimal(f'{end}e-{value.type.scale}'):f}" for end in (low, high))
        return f"CASE WHEN {x} < {lower} THEN {lower} WHEN {x} > {upper} THEN {upper} ELSE {x} END"
    x = sql(cast(value, types.DOUBLE))
    lower, upper = (f"{float(end * step):.17e}" for end in (low, high))
    top = f"CASE WHEN NOT isnan({x}) THEN {upper} END"  # NaN compares above everything
    return f"CASE WHEN {x} > {upper} THEN {top} WHEN {x} < {lower} THEN {lower} ELSE {x} END"


def steps_sql(clipped: str, of: Type, step: Fraction, most: int) -> str:
    """Return a value that is within `most` steps of 0 as a number of steps."""
    if is_on_grid(of, step):
        if of.scale:
            to = types.decimal(max(most, 1) * 10**of.scale, of.scale)
            clipped = f"CAST({clipped} AS {to.name}) * {10**of.scale}"
        return f"CAST({clipped} AS BIGINT)"
    # A power of two scales a float exactly, so rounding what lies between the bounds cannot
    # pass them.
    if step.numerator.bit_count() * step.denominator.bit_count() != 1:
        raise ValueError("The step of a float's grid is a power of two.")
    return f"CAST({clipped} * {float(1 / step):.17e} AS BIGINT)"


def _as(value: str, source: Type, to: Type) -> str:
    return value if source.name == to.name else f"TRY_CAST({value} AS {to.name})"


def _between(value: str, low: object, high: object) -> str:
    return f"CASE WHEN {value} BETWEEN {low} AND {high} THEN {value} END"


def _widened(expr: Expr, to: Type) -> str:
    if isinstance(expr, Constant):
        return _sql(Constant(expr.text, to))
    return _as(_sql(expr), expr.type, to)


def _beside(expr: Expr, to: Type, other: Expr) -> str:
    """Return an operand in the type `to`, or a bare number where `other` gives it that type."""
    if isinstance(expr, Constant) and not isinstance(other, Constant):
        return bare(Constant(expr.text, to)) or _widened(expr, to)
    return _widened(expr, to)


def _with_room(expr: Expr, to: Type, other: Expr) -> str:
    """Return an exact operand in the type `to`, with room to double. Past 10³⁷ it is NULL."""
    if expr.type.limit_at(to.scale) <= MAX_EXACT // 2:
        return _beside(expr, to, other)
    return f"CAST(TRY_CAST({_sql(expr)} AS DECIMAL({max(37, to.scale)},{to.scale})) AS {to.name})"


def _in_38_digits(value: str) -> str:
    # A float is rounded to an integer first, since a decimal rounds its halves another way.
    return f"CAST(TRY_CAST(TRY_CAST({value} AS HUGEINT) AS DECIMAL(38,0)) AS HUGEINT)"


def _cast(expr: Call) -> str:
    (value,) = expr.args
    if expr.type.name == "HUGEINT" and not value.type.is_exact and value.type.kind != "boolean":
        return _in_38_digits(_sql(value))
    operand = _operand(value) if expr.type.kind == "time" else _sql(value)
    return f"TRY_CAST({operand} AS {expr.type.name})"


def _if_small(limits: Limits, quick: str) -> str:
    """Return a WHEN for the rows within the limits."""
    ends = {c: f"{Decimal(f'{limit}e-{c.type.scale}'):f}" for c, limit in limits.items()}
    tests = (
        f"{_sql(c)} BETWEEN {_beside(Constant(f'-{end}', c.type), c.type, c)} "
        f"AND {_beside(Constant(end, c.type), c.type, c)}"
        for c, end in ends.items()
    )
    return f"WHEN {' AND '.join(tests) or 'true'} THEN {quick}"


def _comparison(expr: Call) -> str:
    left, right = expr.args
    a, b = _beside(left, left.type, right), _beside(right, right.type, left)
    plain = f"({a} {expr.name.upper()} {b})"
    if not (limits := likely_limits(left, right)):
        return plain
    quick = call(expr.name, narrowed(left, limits), narrowed(right, limits))
    return f"CASE {_if_small(limits, _sql(quick))} ELSE {plain} END"


def _in(expr: Call) -> str:
    value, *listed = expr.args
    return f"({_sql(value)} IN ({', '.join(_beside(each, each.type, value) for each in listed)}))"


def _saturated(expr: Call) -> str:
    value, *hints = expr.args
    limits = {
        column: abs(int(text_of(limit)))
        for column, limit in zip(hints[::2], hints[1::2], strict=True)
        if isinstance(column, Column) and column.type.is_exact
    }
    quick, wide = narrowed(value, limits), _sql(value)
    fits = quick.type.limit <= expr.type.limit
    first = _if_small(limits, _widened(quick, expr.type)) if fits else ""
    most = f"{Decimal(f'{expr.type.limit}e-{expr.type.scale}'):f}"
    low, high = (literal(Constant(end, value.type)) for end in (f"-{most}", most))
    stopped = _as(f"least(greatest({wide}, {low}), {high})", value.type, expr.type)
    return f"CASE {first} WHEN {wide} IS NOT NULL THEN {stopped} END"


def _bits(expr: Call) -> str:
    spelled = _function(expr) if expr.name == "xor" else _operator(expr)
    return _in_38_digits(spelled) if expr.type.is_wide else spelled


def _operator(expr: Call) -> str:
    return "(" + f" {expr.name.upper()} ".join(map(_sql, expr.args)) + ")"


def _function(expr: Call) -> str:
    return f"{expr.name}({', '.join(map(_operand, expr.args))})"


def _operand(arg: Expr) -> str:
    """Return an argument; a time outside ±50,000 years, or an infinite one, becomes NULL."""
    if not arg.type.is_time or (isinstance(arg, Constant) and _ORDINARY.fullmatch(text_of(arg))):
        return _sql(arg)
    return _between(_sql(arg), f"{arg.type.name} '{_EARLIEST}'", f"{arg.type.name} '{_LATEST}'")


def _template(text: str) -> Callable[[Call], str]:
    return lambda expr: text.format(*map(_operand, expr.args))


def _case(expr: Call) -> str:
    *pairs, otherwise = map(_sql, expr.args)
    whens = (f"WHEN {a} THEN {b}" for a, b in zip(pairs[::2], pairs[1::2], strict=True))
    return f"CASE {' '.join(whens)} ELSE {otherwise} END"


def _keeps_its_width(arg: Expr, to: Type) -> bool:
    small = isinstance(arg, Constant) or (arg.type.kind == "decimal" and not arg.type.is_wide)
    return small and to.kind == "decimal" and not to.is_wide


def _sum(expr: Call) -> str:
    if not expr.type.is_exact:
        return _operator(expr)
    a, b = expr.args
    if all(_keeps_its_width(arg, expr.type) for arg in expr.args):
        # DuckDB adds a digit itself. From 18 that would mean 128 bits, so widen afterwards.
        left, right = (
            _beside(arg, expr.type, other) if isinstance(arg, Constant) else _sql(arg)
            for arg, other in ((a, b), (b, a))
        )
        return f"TRY_CAST({left} {expr.name} {right} AS {expr.type.name})"
    return f"({_with_room(a, expr.type, b)} {expr.name} {_with_room(b, expr.type, a)})"


def _product(expr: Call) -> str:
    if not expr.type.is_exact:
        return _operator(expr)
    # Both operands get the product's width, and keep their own scales.
    wide = expr.type.name.partition(",")[0]
    left, right = (
        _beside(arg, types.named(f"{wide},{arg.type.scale})") or expr.type, other)
        for arg, other in (expr.args, expr.args[::-1])
    )
    if expr.args[0].type.limit * expr.args[1].type.limit > MAX_EXACT:
        size = f"abs({left}::DOUBLE * {right}::DOUBLE)"
        left = _widened(
            expr.args[0], types.named(f"{wide},{expr.args[0].type.scale})") or expr.type
        )
        left = f"CASE WHEN {size} < 9e{37 - expr.type.scale} THEN {left} END"
    return f"({left} * {right})"


def _quotient(expr: Call) -> str:
    left, right = expr.args
    if not expr.type.is_exact:
        if expr.name == "%":
            return _operator(expr)
        return f"({_sql(left)} {expr.name} NULLIF({_sql(right)}, 0))"
    # A type with no value whose negation overflows, unless the divisor is a positive constant.
    shared = types.common([left.type, right.type])
    positive = isinstance(right, Constant) and Decimal(right.text or 0) > 0
    if not positive or shared.name not in ("BIGINT", "HUGEINT"):
        shared = types.exact(shared.limit, shared.scale, [shared])
    divisor = _beside(right, shared, left) if positive else f"NULLIF({_widened(right, shared)}, 0)"
    return _as(f"({_widened(left, shared)} {expr.name} {divisor})", shared, expr.type)


def _rounding(expr: Call) -> str:
    value, *digits = expr.args
    if not value.type.is_exact:
        return _function(expr)
    # Rounding away from zero can add a digit.
    roomy = types.exact(
        2 * value.type.limit + 10**18 * bool(digits), value.type.scale, [value.type]
    )
    args = ", ".join([_with_room(value, roomy, value), *map(_sql, digits)])
    return f"TRY_CAST({expr.name}({args}) AS {expr.type.name})"


def _add_days(expr: Call) -> str:
    day, days = map(_operand, expr.args)
    return f"({day} + {_between(days, -_MAX_DAYS, _MAX_DAYS)})"


def _add_interval(expr: Call) -> str:
    time, interval, times = map(_operand, expr.args)
    if expr.args[2] == number(1):
        return f"({time} + {interval})"
    most = Span.of(expr.args[1]).most_times
    return f"({time} + {interval} * {_between(times, -most, most)})"


def _make_date(expr: Call) -> str:
    year, month, day = map(_sql, expr.args)
    year = f"lpad({_between(year, 1, 9999)}::VARCHAR, 4, '0')"
    return f"TRY_CAST({year} || '-' || {month} || '-' || {day} AS DATE)"


def _to_timestamp(expr: Call) -> str:
    seconds = _between(_sql(cast(expr.args[0], types.DOUBLE)), -_MAX_EPOCH, _MAX_EPOCH)
    return f"make_timestamp(CAST({seconds} * 1000000 AS BIGINT))"


def _make_timestamp(expr: Call) -> str:
    most = _MAX_EPOCH * 10**6
    return f"make_timestamp({_between(_sql(expr.args[0]), -most, most)})"


def _unguarded(expr: Call) -> str:
    return f"{expr.name}({', '.join(map(_sql, expr.args))})"


def _date_part(expr: Call) -> str:
    unit, value = expr.args
    # The unit's own function has one type, where date_part's depends on what DuckDB can fold.
    name = {"dow": "dayofweek", "doy": "dayofyear"}.get(text_of(unit), text_of(unit))
    return f"{name}({_sql(value)})"


def _date_diff(expr: Call) -> str:
    unit, *times = expr.args
    of_days = text_of(unit) in ("day", "month", "year") and all(
        t.type.kind == "date" for t in times
    )
    return _unguarded(expr) if of_days else _function(expr)


@cache
def _zones() -> frozenset[str]:
    with duckdb.connect() as connection:
        listed = connection.execute("SELECT name FROM pg_timezone_names()").fetchall()
    return frozenset(name for (name,) in listed)


def _zoned(expr: Call) -> str:
    """Convert between UTC, which the connection is set to, and a zone's local time."""
    zone, time = text_of(expr.args[0]), _operand(expr.args[1])
    # DuckDB would find a wrong name only once a row reached it.
    if zone not in _zones():
        raise QueryRefused(
            f"There is no time zone {zone[:60]}.",
            hint=suggest(zone, _zones()) or "Use a name such as Europe/Paris.",
        )
    if expr.name == "to zone":
        return f"timezone({quote(zone)}, {time}::TIMESTAMPTZ)"
    return f"make_timestamp(epoch_us(timezone({quote(zone)}, {time})))"


_SPELLINGS: dict[str, Callable[[Call], str]] = {
    **dict.fromkeys(RULES, _function),
    **dict.fromkeys((*COMPARISONS, "is not distinct from"), _comparison),
    **dict.fromkeys(("and", "or", "like", "||", "/"), _operator),
    # These are defined on every date and timestamp.
    **dict.fromkeys(("coalesce", "least", "greatest"), _unguarded),
    **dict.fromkeys(("dayname", "monthname"), _unguarded),
    "date_part": _date_part,
    **dict.fromkeys(("&", "|", "xor", ">>"), _bits),
    **dict.fromkeys(("to zone", "from zone"), _zoned),
    **dict.fromkeys(("+", "-"), _sum),
    **dict.fromkeys(("//", "%"), _quotient),
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), _rounding),
    "time between": _template("({} - {})"),
    "days between": lambda expr: f"({_sql(expr.args[0])} - {_sql(expr.args[1])})",
    "date_diff": _date_diff,
    "finite time": lambda expr: f"isfinite({_sql(expr.args[0])})",
    "two to the": lambda expr: f"(1::BIGINT << {_between(_sql(expr.args[0]), 0, 62)})",
    "in 18 digits": _saturated,
    "zoned text": _template("make_timestamp(epoch_us(TRY_CAST({} AS TIMESTAMPTZ)))"),
    "nth part": _template("string_split({}, {})[{}]"),
    "make_timestamp": _make_timestamp,
    "*": _product,
    "cast": _cast,
    "case": _case,
    "not": _template("(NOT {})"),
    "is null": lambda expr: f"({_sql(expr.args[0])} IS NULL)",
    "in": _in,
    "negate": lambda expr: f"(-{_widened(expr.args[0], expr.type)})",
    "abs": lambda expr: f"abs({_widened(expr.args[0], expr.type)})",
    "add days": _add_days,
    "add interval": _add_interval,
    "make_date": _make_date,
    "strptime": _template("try_strptime({}, {})"),
    "to_timestamp": _to_timestamp,
}
