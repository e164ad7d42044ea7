"""What the schema and the conditions passed so far say of an expression's values.

Nothing here is trusted. A wrong range clips too much or too little, and the clip is what bounds
the sensitivity.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dpsql import schema
from dpsql.plan import types
from dpsql.plan.expr import FALSE, TRUE, Call, Column, Constant, Expr, number, string
from dpsql.plan.functions.dates import DAY, UNIT_SECONDS, Span
from dpsql.plan.types import Type

# A point on an expression's own line: times count seconds from 1970, and booleans are 0 and 1.
Point = Fraction | float  # a float only when infinite

_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "<>", "<>": "="}
_EPOCH = datetime(1970, 1, 1)


class Range(NamedTuple):
    low: Point = -math.inf
    high: Point = math.inf

    @property
    def finite(self) -> bool:
        return isinstance(self.low, Fraction) and isinstance(self.high, Fraction)

    def hull(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Range") -> "Range":
        """Return the overlap, or where there is none the nearest point of `other`."""
        return Range(*(min(max(end, other.low), other.high) for end in self))


EMPTY = Range(math.inf, -math.inf)  # of an expression that is always NULL


class Known(NamedTuple):
    """What a condition implies of an expression."""

    range: Range = Range()
    values: tuple[Constant, ...] | None = None
    or_null: bool = False
    escapes: bool = False  # whether it may be NaN or infinite, which the range leaves out

    def either(self, other: "Known") -> "Known":
        listed = self.values is not None and other.values is not None
        values = (*(self.values or ()), *(other.values or ())) if listed else None
        return Known(self.range.hull(other.range), values)

    def both(self, other: "Known") -> "Known":
        overlap = other.range.within(self.range)
        or_null, escapes = self.or_null and other.or_null, self.escapes or other.escapes
        return Known(overlap, self.values or other.values, or_null, escapes)


@dataclass(frozen=True)
class Facts:
    declared: Mapping[Column, schema.Column]
    implied: Mapping[Expr, Known] = field(default_factory=dict)
    # What has been worked out. Nested functions would otherwise take exponential time.
    ranges: dict[Expr, Range] = field(init=False, default_factory=dict, compare=False)
    _given: dict[object, "Facts"] = field(init=False, default_factory=dict, compare=False)

    def given(self, condition: Expr, holds: bool = True, or_null: bool = False) -> "Facts":
        if (key := (condition, holds, or_null)) not in self._given:
            found = {e: k._replace(or_null=or_null) for e, k in _implied(condition, holds).items()}
            self._given[key] = replace(self, implied=_all_of([self.implied, found]))
        return self._given[key]

    def declaration(self, expr: Expr) -> schema.Column | None:
        return self.declared.get(expr) if isinstance(expr, Column) else None

    def values(self, expr: Expr) -> tuple[Constant, ...] | None:
        """Return the values that an IN list or the schema allows, if either lists them."""
        declared = self.declaration(expr)
        listed = self.implied.get(expr, Known()).values
        if declared and declared.values and (listed is None or expr.type.collation):
            return tuple(map(constant, declared.values))
        return listed


def constant(value: schema.Value) -> Constant:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, date):
        return Constant(str(value), types.TIMESTAMP if isinstance(value, datetime) else types.DATE)
    return string(value) if isinstance(value, str) else number(value)


def point(value: Constant) -> Fraction | None:
    """Return where a constant lies, if it is a finite number, time or interval."""
    if value.text is not None:
        with suppress(ValueError, ArithmeticError):
            if value.type.is_time:
                since = datetime.fromisoformat(value.text) - _EPOCH
                return Fraction(since // timedelta(microseconds=1), 10**6)
            if value.type.is_number:
                return Fraction(Decimal(value.text))
        if value.type.kind == "boolean":
            return Fraction(value.text == "true")
        if value.type.kind == "interval":
            months, days, microseconds = Span.of(value)
            return months * UNIT_SECONDS["month"] + days * DAY + Fraction(microseconds, 10**6)
    return None


def spacing(of: Type) -> Fraction:
    """Return the distance between neighbouring values of a type; 0 where there is none."""
    if of.is_exact or of.kind == "boolean":
        return Fraction(1, 10**of.scale)
    return {"date": Fraction(DAY), "timestamp": Fraction(1, 10**6)}.get(of.kind, Fraction(0))


def snapped(span: Range, of: Type, strict: bool = False) -> Range:
    """Return the part of a range that a type can hold, without its ends if `strict`."""
    (low, high), step = span, spacing(of)
    if of.kind == "float":
        return Range(_float_near(low, of, strict), _float_near(high, of, -strict))
    if step and isinstance(low, Fraction):
        low = (low // step + 1 if strict else math.ceil(low / step)) * step
    if step and isinstance(high, Fraction):
        high = (math.ceil(high / step) - 1 if strict else high // step) * step
    return Range(low, high)


def _float_near(end: Point, of: Type, side: int) -> Point:
    """Return the nearest float, or the nearest beyond `end` on a `side` of 1 or -1."""
    kind = np.float32 if of == types.FLOAT else np.float64
    most = float(np.finfo(kind).max) / 2
    if not end or not -most < end < most:
        return end  # the float next to 0 would give 1 / x a finite but useless range
    near = kind(float(end))
    if side and side * (float(near) - float(end)) <= 0:
        near = np.nextafter(near, kind(side * math.inf))
    return Fraction(float(near))


def _all_of(parts: list[Mapping[Expr, Known]]) -> dict[Expr, Known]:
    merged: dict[Expr, Known] = {}
    for part in parts:
        for expr, known in part.items():
            merged[expr] = merged[expr].both(known) if expr in merged else known
    return merged


def _implied(condition: Expr, holds: bool) -> Mapping[Expr, Known]:
    if not isinstance(condition, Call):
        return {}
    name, args = condition.name, condition.args
    if name == "not":
        return _implied(args[0], not holds)
    if name == "is null":
        return {} if holds else {args[0]: Known()}
    if name in ("and", "or"):
        first, *rest = parts = [_implied(arg, holds) for arg in args]
        if (name == "and") == holds:
            return _all_of(parts)
        for part in rest:
            first = {e: known.either(part[e]) for e, known in first.items() if e in part}
        return first
    subject, *others = map(_uncast, args)
    if name in _FLIPPED and isinstance(subject, Constant):
        name, subject, others = _FLIPPED[name], others[0], [subject]
    values = tuple(other for other in others if isinstance(other, Constant))
    if len(values) < len(others) or not (name in _FLIPPED or (name == "in" and holds)):
        return {}
    known = _compared(subject.type, name if holds else _NEGATED[name], values)
    return {subject: known, **_of_the_time(subject, known.range)}


def _of_the_time(subject: Expr, span: Range) -> Mapping[Expr, Known]:
    """Return what a range of a time's date or year implies of the time itself."""
    if not isinstance(subject, Call) or not (time := subject.args[-1]).type.is_time:
        return {}
    if subject.name == "cast" and subject.type == types.DATE:
        start, end = span.low, span.high + DAY
    elif subject.name == "date_part" and subject.args[0] == string("year"):
        start, end = _new_year(span.low, -math.inf), _new_year(span.high + 1, math.inf)
    else:
        return {}
    return {time: Known(Range(start, end - spacing(time.type)))}


def _new_year(year: Point, otherwise: float) -> Point:
    return (
        Fraction((datetime(int(year), 1, 1) - _EPOCH).days * DAY)
        if 1 <= year <= 9999
        else otherwise
    )


def _compared(of: Type, name: str, values: tuple[Constant, ...]) -> Known:
    points = [at for value in values if (at := point(value)) is not None]
    if name in ("=", "in"):
        span = Range(min(points), max(points)) if points else Range()
        return Known(snapped(span, of) if of.kind == "float" else span, values)
    if name == "<>" or not points:
        return Known()
    span = Range(high=points[0]) if name.startswith("<") else Range(low=points[0])
    return Known(snapped(span, of, strict="=" not in name))


def _uncast(expr: Expr) -> Expr:
    """Look through a conversion that keeps a value where it is on its line."""
    while isinstance(expr, Call) and expr.name == "cast":
        (inner,) = expr.args
        same_line = inner.type.is_time == expr.type.is_time and "text" not in (
            inner.type.kind,
            expr.type.kind,
        )
        if (inner.type, expr.type) == (types.DOUBLE, types.FLOAT):
            break
        if not same_line or expr.type.kind == "boolean" or spacing(expr.type) > spacing(inner.type):
            break
        expr = inner
    return expr
