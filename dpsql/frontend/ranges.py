"""Ranges and nullability of row expressions, by interval arithmetic from the declared bounds."""

import math
import operator
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from fractions import Fraction
from functools import reduce

from dpsql.frontend.facts import (
    EMPTY,
    Facts,
    Known,
    Point,
    Range,
    constant,
    point,
    snapped,
    spacing,
)
from dpsql.plan.expr import Call, Constant, Expr, columns, number
from dpsql.plan.functions import call
from dpsql.plan.functions.dates import DAY, FINE_UNITS, UNIT_SECONDS, Span
from dpsql.plan.functions.signature import text_of

_CYCLES = {
    "microsecond": (0, 59_999_999),
    "millisecond": (0, 59_999),
    "second": (0, 59),
    "minute": (0, 59),
    "hour": (0, 23),
    "day": (1, 31),
    "dow": (0, 6),
    "isodow": (1, 7),
    "doy": (1, 366),
    "week": (1, 53),
    "month": (1, 12),
    "quarter": (1, 4),
}
_FIXED: dict[str, tuple[float, float]] = {
    "sin": (-1, 1),
    "cos": (-1, 1),
    "sign": (-1, 1),
    "acos": (0, math.pi),
}
_FIXED |= {"asin": (-math.pi / 2, math.pi / 2), "atan2": (-math.pi, math.pi)}
_INCREASING: dict[str, Callable[[float], float]] = {
    "sqrt": lambda x: math.sqrt(max(x, 0)),
    "cbrt": math.cbrt,
    "exp": lambda x: math.exp(x) if x < 700 else math.inf,
    "ln": lambda x: math.log(x) if x > 0 else -math.inf,
    "log10": lambda x: math.log10(x) if x > 0 else -math.inf,
    "log2": lambda x: math.log2(x) if x > 0 else -math.inf,
    "atan": math.atan,
    "tanh": math.tanh,
    "sinh": lambda x: math.sinh(x) if abs(x) < 700 else math.copysign(math.inf, x),
    "degrees": math.degrees,
    "radians": math.radians,
}
_HUGE = 10**150  # past this an end counts as infinite, so that it always fits a float
# These give NULL from operands that are not, on everyday data.
_PARTIAL = {"/", "//", "%", "sqrt", "ln", "log10", "log2", "pow", "asin", "acos"}
_PARTIAL |= {"strptime", "make_date", "nth part", "zoned text", "two to the"}
# Whether a function is finite over the whole range of its last argument.
_DEFINED: dict[str, Callable[[Range], bool]] = {
    **dict.fromkeys(("/", "%"), lambda a: a.low > 0 or a.high < 0),
    **dict.fromkeys(("ln", "log10", "log2"), lambda a: a.low > 0),
    **dict.fromkeys(("asin", "acos"), lambda a: a.low >= -1 and a.high <= 1),
    "sqrt": lambda a: a.low >= 0,
}

# The finite values that a function takes at an infinity, which its operand's range leaves out.
_AT_INFINITY: dict[str, tuple[float, ...]] = dict.fromkeys(("/", "//", "exp", "pow"), (0,))
_AT_INFINITY |= {"atan": (-math.pi / 2, math.pi / 2), "tanh": (-1, 1)}


def range_of(expr: Expr, facts: Facts) -> Range:
    if expr in facts.ranges:
        return facts.ranges[expr]
    found = _natural(expr, facts)
    if expr.type.kind == "float":
        # Rounding keeps order, so the ends are rounded just as the engine rounds each value.
        found = snapped(found, expr.type)
    if (known := facts.implied.get(expr)) and found != EMPTY:
        found = known.range.within(found)
    facts.ranges[expr] = found
    return found


def branches(case: Call, facts: Facts) -> Iterator[tuple[Expr, Facts]]:
    """Yield each result of a CASE with what is known where it is chosen."""
    for condition, result in zip(case.args[::2], case.args[1::2], strict=False):
        yield result, facts.given(condition)
        # Later branches are reached also where the condition is NULL. If it tests one value,
        # that is where the value is NULL, which leaves its range true but not its nullability.
        if isinstance(condition, Call) and condition.name not in ("and", "or", "not"):
            facts = facts.given(condition, holds=False, or_null=True)
    yield case.args[-1], facts


def may_be_null(expr: Expr, facts: Facts) -> bool:
    if expr in facts.implied and not facts.implied[expr].or_null:
        return False
    if isinstance(expr, Constant):
        return expr.text is None
    if not isinstance(expr, Call):
        declared = facts.declaration(expr)
        return not declared or declared.nullable
    args = expr.args
    if expr.name in ("is null", "is not distinct from", "concat"):
        return False
    if expr.name in ("coalesce", "least", "greatest"):
        return all(may_be_null(arg, facts) for arg in args)
    if expr.name == "case":
        args = (*args[1::2], args[-1])
    if expr.name == "cast" and args[0].type.kind == "text":
        return True
    by_constant = len(args) == 2 and isinstance(args[1], Constant) and point(args[1])
    if expr.name in _PARTIAL and not by_constant:
        return True
    return any(may_be_null(arg, facts) for arg in args)


def may_be_skipped(argument: Expr, facts: Facts) -> bool:
    """Return whether a sum or a mean may meet NULL, or NaN, which counts as NULL."""
    if isinstance(argument, Call) and argument.name == "least":
        return all(may_be_skipped(arg, facts) for arg in argument.args)
    return may_be_null(argument, facts) or escapes(argument, facts)


def _natural(expr: Expr, facts: Facts) -> Range:
    if isinstance(expr, Constant):
        at = point(expr)
        # NaN counts as NULL, and an infinity is clipped to whatever else the range holds.
        if at is None:
            return Range() if expr.type.is_time and expr.text else EMPTY
        return _between(at, at)
    if expr.type.kind == "boolean":
        return _between(0, 1)
    if not isinstance(expr, Call):
        declared = facts.declaration(expr)
        ends = (declared.lower, declared.upper) if declared else (None, None)
        low, high = (None if end is None else point(constant(end)) for end in ends)
        return _between(-math.inf if low is None else low, math.inf if high is None else high)
    if expr.name == "case":
        return reduce(Range.hull, (range_of(*branch) for branch in branches(expr, facts)))
    if expr.name in ("ascii", "unicode"):
        return _between(-1, 0x10FFFF)
    if expr.name in _FIXED:
        return _between(*_FIXED[expr.name])
    if expr.name in ("length", "strlen", "strpos"):
        listed = facts.values(expr.args[0])
        longest = max(len((v.text or "").encode()) for v in listed) if listed else math.inf
        return _between(0, longest)
    ranges = [Range() if a.type.kind == "text" else range_of(a, facts) for a in expr.args]
    if expr.name in ("coalesce", "least", "greatest"):
        return _choice(expr, ranges, facts)
    if EMPTY in ranges:
        return EMPTY
    rule = (
        _of_times
        if any(a.type.is_time or a.type.kind == "interval" for a in expr.args)
        else _of_numbers
    )
    found = rule(expr, ranges)
    operands = expr.args[-1:] if expr.name in ("/", "//") else expr.args
    if expr.name in _AT_INFINITY and any(escapes(arg, facts) for arg in operands):
        return found.hull(_between(*_AT_INFINITY[expr.name]))
    return found


def _between(*ends: float | Fraction) -> Range:
    if any(isinstance(end, float) and math.isnan(end) for end in ends):
        return Range()
    low, high = min(ends), max(ends)
    return Range(
        Fraction(low) if -_HUGE < low < _HUGE else -math.inf,
        Fraction(high) if -_HUGE < high < _HUGE else math.inf,
    )


def _choice(expr: Call, ranges: list[Range], facts: Facts) -> Range:
    every = reduce(Range.hull, ranges)
    # least and greatest skip NULLs, so only a value that is never NULL caps the others.
    pairs = zip(expr.args, ranges, strict=True)
    sure = [r for arg, r in pairs if not (may_be_null(arg, facts) or escapes(arg, facts))]
    if expr.name == "least" and sure:
        return Range(every.low, min(r.high for r in sure))
    if expr.name == "greatest" and sure:
        return Range(max(r.low for r in sure), every.high)
    return every


def escapes(expr: Expr, facts: Facts) -> bool:
    """Return whether a value may be NaN or infinite on rows within their bounds, which its
    range leaves out."""
    if expr.type.kind != "float":
        return False
    if isinstance(expr, Constant):
        return expr.text is not None and point(expr) is None
    if not isinstance(expr, Call):
        return facts.implied.get(expr, Known()).escapes
    if expr.name in _DEFINED and not _DEFINED[expr.name](range_of(expr.args[-1], facts)):
        return True
    if expr.name == "case":
        return any(escapes(*branch) for branch in branches(expr, facts))
    # An operand with no bound may be NaN, or an infinity that gives NaN, which is above all else.
    floats = (range_of(arg, facts) for arg in expr.args if arg.type.kind == "float")
    unbounded = expr.name != "least" and not all(each.finite for each in floats)
    if unbounded and range_of(expr, facts).high < math.inf:
        return True
    return any(escapes(arg, facts) for arg in expr.args)


def _sum(a: Range, b: Range) -> Range:
    return _between(a.low + b.low, a.high + b.high)


def _difference(a: Range, b: Range) -> Range:
    return _between(a.low - b.high, a.high - b.low)


def _product(a: Range, b: Range) -> Range:
    return _between(*(x * y if x and y else 0 for x in a for y in b))


def _size(a: Range) -> Range:
    return _between(max(a.low, -a.high, 0), max(-a.low, a.high))


def _divided(a: Range, divisor: Expr, b: Range) -> Range:
    """Divide, leaving out a divisor of 0: that gives NULL, or an infinity that is clipped."""
    while isinstance(divisor, Call) and divisor.name == "cast" and divisor.args[0].type.is_exact:
        divisor = divisor.args[0]
    least = spacing(divisor.type)
    sides = [Range(b.low, min(b.high, -least)), Range(max(b.low, least), b.high)]
    inverses = [
        1 / end if end else sign * math.inf
        for sign, side in zip((-1, 1), sides, strict=True)
        if side.low <= side.high and any(side)
        for end in side
    ]
    return _product(a, _between(*inverses)) if inverses else EMPTY


def _rounded(
    a: Range, step: Fraction, down: Callable[[Point], int], up: Callable[[Point], int]
) -> Range:
    ends = ((down, a.low), (up, a.high))
    return Range(*(to(end / step) * step if isinstance(end, Fraction) else end for to, end in ends))


def _nearest(a: Range, step: Fraction) -> Range:
    half = Fraction(1, 2)
    return _rounded(a, step, lambda x: math.ceil(x - half), lambda x: math.floor(x + half))


def _power(base: Range, exponent: Range) -> Range:
    if exponent.low == exponent.high and exponent.low % 2 == 0:
        base = _size(base)
    elif base.low < 0 and not (exponent.low == exponent.high > 0 and exponent.low % 1 == 0):
        return Range()
    try:
        return _between(*(math.pow(x, y) for x in base for y in exponent))
    except (OverflowError, ValueError):
        return Range()


def _blurred(a: Range, rounding: Call) -> Range:
    """Allow for the error of scaling a float by a power of ten, before it is rounded."""
    if rounding.args[0].type.kind != "float" or not (rounding.args[1:] or rounding.type.scale):
        return a
    return _product(a, _between(1 - 2**-50, 1 + 2**-50))


def _of_bits(name: str, a: Range, b: Range) -> Range:
    if name == ">>":
        if b.low == b.high and 0 <= b.low < 64 and a.low >= 0:
            return _rounded(_product(a, _between(2.0**-b.low)), Fraction(1), math.floor, math.floor)
        return a.hull(_between(0))
    masks = [side.high for side in (a, b) if side.low >= 0]
    if name == "&" and masks:
        return _between(0, min(masks))
    if not a.hull(b).finite:
        return Range()
    top = 2 ** int(_size(a.hull(b)).high).bit_length()
    return _between(0 if len(masks) == 2 else -top, top - 1)


def _of_numbers(expr: Call, ranges: list[Range]) -> Range:
    a, b, one = ranges[0], ranges[-1], Fraction(1)
    if expr.name in _INCREASING:
        return _between(*(_INCREASING[expr.name](float(end)) for end in a))
    match expr.name:
        case "+":
            return _sum(a, b)
        case "-":
            return _difference(a, b)
        case "*":
            return _product(_size(a), _size(a)) if operator.eq(*expr.args) else _product(a, b)
        case "/" | "//":
            quotient = _divided(a, expr.args[1], b)
            return (
                _rounded(quotient, one, math.trunc, math.trunc) if expr.type.is_exact else quotient
            )
        case "%":
            most = max(_size(b).high - spacing(expr.type), Fraction(0))
            return _between(max(min(a.low, 0), -most), min(max(a.high, 0), most))
        case "pow":
            return _power(a, b)
        case "negate":
            return _between(-a.high, -a.low)
        case "abs":
            return _size(a)
        case "floor" | "ceil" | "trunc":
            return _rounded(_blurred(a, expr), rounding_step(expr), *[getattr(math, expr.name)] * 2)
        case "round":
            return _nearest(_blurred(a, expr), rounding_step(expr))
        case "cast" if expr.type.is_number:
            return _nearest(_blurred(a, expr), spacing(expr.type)) if expr.type.is_exact else a
        case "even":
            return _rounded(a, 2 * one, *[lambda x: int(math.copysign(math.ceil(abs(x)), x))] * 2)
        case "cosh":
            return _between(*(math.cosh(end) if end < 700 else math.inf for end in _size(a)))
        case "&" | "|" | "xor" | ">>":
            return _of_bits(expr.name, a, b)
        case "two to the":
            return _power(_between(2), a.within(_between(0, 62)))
        case "in 18 digits":
            return a
        case "to_timestamp":
            return _nearest(a, spacing(expr.type))
        case "make_timestamp":
            return _product(a, _between(spacing(expr.type)))
        case "make_date":
            return _sum(
                _product(_sum(a, _between(-1970)), _between(Fraction(146097 * DAY, 400))),
                _between(-2 * DAY, 367 * DAY),
            )
    return Range()


def rounding_step(expr: Call) -> Fraction:
    return Fraction(10) ** -int(text_of(expr.args[1])) if expr.args[1:] else Fraction(1)


def _of_times(expr: Call, ranges: list[Range]) -> Range:
    first, last, day = ranges[0], ranges[-1], _between(DAY)
    match expr.name:
        case "cast" if expr.type.is_time:
            return _rounded(first, spacing(expr.type), math.floor, math.floor)
        case "days between":
            return _product(_difference(first, last), _between(Fraction(1, DAY)))
        case "time between":
            return _difference(first, last)
        case "age":
            # It counts calendar months and years, which an interval's length takes as all alike.
            span = _difference(first, last)
            return _sum(span, _between(-8 * DAY, 8 * DAY)).within(_product(span, _between(0, 2)))
        case "epoch_us" | "epoch_ms":
            unit = FINE_UNITS["microsecond" if expr.name == "epoch_us" else "millisecond"]
            return _nearest(_product(first, _between(1 / unit)), Fraction(1))
        case "to zone" | "from zone":
            return _sum(last, _between(-16 * 3600, 16 * 3600))
        case "add days":
            return _sum(first, _product(last, day))
        case "add interval":
            months = Span.of(expr.args[1]).months
            # `point` takes a month as 31 days, and it may be as few as 28.
            each = _sum(ranges[1], _between(0, -3 * DAY * months))
            return _sum(first, _product(each, last))
        case "last_day":
            return _sum(first, _between(0, 30 * DAY))
        case "time_bucket":
            return _difference(
                ranges[1], _between(0, first.high + DAY * (expr.type.kind == "date"))
            )
        case "date_trunc":
            return _difference(last, _between(0, UNIT_SECONDS.get(text_of(expr.args[0]), 1)))
        case "date_diff" | "date_sub":
            return _in_units(_difference(last, ranges[1]), text_of(expr.args[0]), expr)
        case "date_part":
            return _part(text_of(expr.args[0]), expr, last)
    return Range()


def _in_units(seconds: Range, unit: str, expr: Call) -> Range:
    longest = FINE_UNITS.get(unit) or UNIT_SECONDS[unit]
    average = Fraction(146097 * DAY, 4800) * round(longest / UNIT_SECONDS["month"]) or longest
    units = _product(seconds, _between(1 / Fraction(average)))
    return _rounded(units, spacing(expr.type), math.floor, math.ceil)


def _part(unit: str, expr: Call, time: Range) -> Range:
    if unit == "epoch":
        return time
    if expr.args[1].type.kind == "interval":
        whole = _in_units(time.hull(_between(0)), unit, expr)
        most = {"second": 59, "minute": 59, "hour": 23, "month": 11}.get(unit, math.inf)
        return whole.within(_between(-most, most))
    if unit in _CYCLES:
        return _between(*_CYCLES[unit])
    years = Range(*map(_year, time))
    if unit == "yearweek":
        return _sum(_product(years, _between(100)), _between(-48, 101))
    per, slack = {"year": (1, 0), "isoyear": (1, 1), "decade": (10, 1), "century": (100, 1)}.get(
        unit, (0, 0)
    )
    if not per:
        return Range()
    return snapped(
        _sum(_product(years, _between(Fraction(1, per))), _between(-slack, slack)), expr.type
    )


def _year(seconds: Point) -> Point:
    try:
        return Fraction((datetime(1970, 1, 1) + timedelta(seconds=math.floor(seconds))).year)
    except OverflowError:
        return math.copysign(math.inf, seconds)


def for_grid(argument: Expr, facts: Facts) -> Expr:
    """Return an aggregate's argument in a form that is quick on rows within their bounds.

    It differs only past 18 digits, where the argument is clipped in any case.
    """
    if not (isinstance(argument, Call) and argument.type.is_wide and argument.type.scale < 18):
        return argument
    hints: list[Expr] = []
    for column in columns(argument):
        most = _size(range_of(column, facts)).high
        if column.type.is_exact and isinstance(most, Fraction):
            limit = math.ceil(most / spacing(column.type))
            hints += [column, number(limit)] if limit < column.type.limit else []
    return call("in 18 digits", argument, *hints) if hints else argument
