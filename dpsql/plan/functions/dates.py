"""Functions of dates and timestamps. Units, formats and intervals are checked constants."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from dpsql.errors import QueryRefused, suggest
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, Expr, string
from dpsql.plan.functions import signature as parameter
from dpsql.plan.functions.signature import (
    Parameter,
    Rule,
    constant,
    signature,
    small,
    text_of,
    unify,
)
from dpsql.plan.types import DATE, INTERVAL, TIMESTAMP, Type

DAY = 86_400
# The longest that each unit can be, in seconds.
UNIT_SECONDS = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": DAY,
    "week": 7 * DAY,
    "month": 31 * DAY,
    "quarter": 92 * DAY,
    "year": 366 * DAY,
    "decade": 3653 * DAY,
    "century": 36525 * DAY,
}
FINE_UNITS = {"millisecond": Fraction(1, 10**3), "microsecond": Fraction(1, 10**6)}
PARTS = (*FINE_UNITS, *UNIT_SECONDS, "dow", "isodow", "doy", "isoyear", "yearweek", "epoch")
_INTERVAL_PARTS = ("second", "minute", "hour", "day", "month", "year", "epoch")
_SPELLINGS = {unit + "s": unit for unit in (*FINE_UNITS, *UNIT_SECONDS)} | {
    **dict.fromkeys(("ms", "msec"), "millisecond"),
    **dict.fromkeys(("us", "usec"), "microsecond"),
    "centuries": "century",
    **dict.fromkeys(("dayofweek", "weekday"), "dow"),
    **dict.fromkeys(("dayofmonth", "d"), "day"),
    **dict.fromkeys(("y", "yr", "yrs"), "year"),
    **dict.fromkeys(("min", "mins", "m"), "minute"),
    **dict.fromkeys(("sec", "secs", "s"), "second"),
    **dict.fromkeys(("h", "hr", "hrs"), "hour"),
    **dict.fromkeys(("mon", "mons"), "month"),
    **dict.fromkeys(("weekofyear", "w"), "week"),
    "dayofyear": "doy",
}
MAX_INTERVAL_YEARS = 10_000


class Span(NamedTuple):
    """The three parts of an interval."""

    months: int
    days: int
    microseconds: int

    def constant(self) -> Constant:
        return Constant("{} months {} days {} microseconds".format(*self), INTERVAL)

    @property
    def most_times(self) -> int:
        """Return how many times the interval may be added to a time."""
        seconds = (abs(self.months) * 31 + abs(self.days)) * DAY + abs(self.microseconds) // 10**6
        return min(MAX_INTERVAL_YEARS * 372 * DAY // max(seconds, 1), 2**31 - 1)

    @staticmethod
    def of(arg: Expr) -> "Span":
        return Span(*map(int, text_of(arg).split()[::2]))


def _unit(allowed: Sequence[str]) -> Parameter:
    def check(arg: Expr) -> Expr:
        unit = _SPELLINGS.get(text_of(arg).lower(), text_of(arg).lower())
        if unit not in allowed:
            raise QueryRefused(
                f"The unit {text_of(arg)} is not allowed here.",
                hint=suggest(unit, allowed) or f"Use one of: {', '.join(allowed)}.",
            )
        return string(unit)

    return constant(check)


def _time(arg: Expr) -> Expr | None:
    return arg if arg.type.is_time else _timestamp(arg)


def _interval(arg: Expr) -> Expr | None:
    if arg.type.kind != "interval":
        return None
    if Span.of(arg).most_times == 0:
        raise QueryRefused(
            f"The interval is longer than {MAX_INTERVAL_YEARS:,} years.", hint="Shorten it."
        )
    return arg


def _bucket_width(arg: Expr) -> Expr | None:
    if not _interval(arg):
        return None
    span = Span.of(arg)
    if min(span) < 0 or bool(span.months) == bool(span.days or span.microseconds):
        raise QueryRefused(
            "A bucket's width must be positive, and either in months or in shorter units.",
            hint="Use an interval such as INTERVAL 3 MONTH or INTERVAL 7 DAY.",
        )
    return arg


def _format(arg: Expr) -> Expr | None:
    spelled = text_of(arg)
    if len(spelled) > 100 or not re.fullmatch(r"([^%]|%[aAbBfgGIjpuUVwWY%]|%-?[dHmMSy])*", spelled):
        raise QueryRefused(
            f"The format {spelled[:100]!r} is not allowed on private rows.",
            hint="Use up to 100 characters, with the codes in the SQL reference, such as %Y-%m.",
        )
    return parameter.string(arg)


def _part(name: str, args: Sequence[Expr]) -> Call:
    def result(unit: Expr, _: Expr) -> Type:
        return types.DOUBLE if text_of(unit) == "epoch" else _COUNT

    if len(args) == 2 and args[1].type.kind == "interval":
        return signature(_unit(_INTERVAL_PARTS), lambda arg: arg, returns=result)(name, args)
    return signature(_unit(PARTS), _time, returns=result)(name, args)


def _difference(unit: Expr, *_: Expr) -> Type:
    return _MICROSECONDS if text_of(unit) in FINE_UNITS else _COUNT


def _bucket(name: str, args: Sequence[Expr]) -> Call:
    """Take a width, a time and, if it is not the default, the start of one bucket."""
    times = unify(args[1:])[0] if all(arg.type.is_time for arg in args[1:]) else args[1:]
    rule = signature(
        constant(_bucket_width), _time, _time, returns=lambda _, time, *__: time.type, optional=1
    )
    return rule(name, [*args[:1], *times])


_timestamp = parameter.accepts(TIMESTAMP, "date")
_date = parameter.accepts(DATE)
_COUNT = types.integer(2**44)  # more than the seconds between any two times that are accepted
_MICROSECONDS = types.integer(2**62)
_step = _unit((*FINE_UNITS, *UNIT_SECONDS))
_zone = constant(parameter.string)

RULES: dict[str, Rule] = {
    "date_part": _part,
    "date_trunc": signature(_step, _time, returns=TIMESTAMP),
    **dict.fromkeys(("date_diff", "date_sub"), signature(_step, _time, _time, returns=_difference)),
    **dict.fromkeys(("dayname", "monthname"), signature(_time, returns=types.text(9))),
    **dict.fromkeys(("age", "time between"), signature(_timestamp, _timestamp, returns=INTERVAL)),
    "days between": signature(_date, _date, returns=_COUNT),
    "add days": signature(_date, small, returns=DATE),
    "add interval": signature(_time, constant(_interval), small, returns=TIMESTAMP),
    "last_day": signature(_time, returns=DATE),
    "make_date": signature(small, small, small, returns=DATE),
    "time_bucket": _bucket,
    "strftime": signature(_time, constant(_format), returns=types.TEXT),
    "strptime": signature(parameter.string, constant(_format), returns=TIMESTAMP),
    **dict.fromkeys(("epoch_ms", "epoch_us"), signature(_timestamp, returns=_MICROSECONDS)),
    **dict.fromkeys(("to zone", "from zone"), signature(_zone, _timestamp, returns=TIMESTAMP)),
    "zoned text": signature(parameter.string, returns=TIMESTAMP),
    "finite time": signature(_time, returns=types.BOOLEAN),
    "make_timestamp": signature(parameter.accepts(types.INTEGERS["BIGINT"]), returns=TIMESTAMP),
    "to_timestamp": signature(parameter.double, returns=TIMESTAMP),
}
