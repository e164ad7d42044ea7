"""Parts, bins and zones of times."""

import re
from dataclasses import replace
from functools import reduce

from dpsql.errors import QueryRefused, suggest
from dpsql.plan.functions.dates import Span
from dpsql.postgres import literals
from dpsql.postgres.casts import alike, convert, implied
from dpsql.postgres.operators import add, divide, multiply, subtract
from dpsql.postgres.values import NOW, TIMES, Value, call, number, string

_STEPS = ("microsecond", "millisecond", "second", "minute", "hour", "day", "week", "month")
_STEPS_OF_YEARS = ("quarter", "year", "decade", "century", "millennium")
_ZONE_PARTS = ("timezone", "timezone_hour", "timezone_minute")
_PARTS = ("dow", "isodow", "doy", "isoyear", "epoch", "julian", *_ZONE_PARTS)
_SPELLINGS = {"centurie": "century", "millennia": "millennium", "mon": "month", "qtr": "quarter"}
_SPELLINGS |= {"y": "year", "yr": "year", "d": "day", "h": "hour", "hr": "hour", "w": "week"}
_SPELLINGS |= {"m": "minute", "min": "minute", "sec": "second", "": "second"}
_YEARS = {"century": 100, "millennium": 1000}
INTERVAL_FIELDS = ("years", "months", "weeks", "days", "hours", "mins", "secs")


def _unit(unit: Value, *others: str) -> str:
    written = unit.constant("The unit").lower()
    name = {"ms": "millisecond", "us": "microsecond"}.get(written, written.removesuffix("s"))
    name, known = _SPELLINGS.get(name, name), (*_STEPS, *_STEPS_OF_YEARS, *others)
    if name not in known:
        raise QueryRefused(
            f"There is no unit {written[:40]}.",
            hint=suggest(name, known) or f"Use one of: {', '.join(known)}.",
        )
    return name


def part(name: str, time: Value) -> Value:
    return call("date_part", "bigint", string(name), time)


def extract(unit: Value, time: Value) -> Value:
    name, time = _unit(unit, *_PARTS), implied(time, "timestamptz")
    if name in ("second", "millisecond") and time.type != "interval":
        per = number(10**6 if name == "second" else 10**3)
        return divide(part("microsecond", time).typed("numeric"), per)
    if name == "epoch":
        return call("date_part", "ratio", string(name), time, whole=time.type == "date")
    if name == "julian":
        return add(divide(extract(string("epoch"), time), number(86400)), number(2440588))
    if name == "millennium":
        found = divide(add(part("year", time), number(999)), number(1000))
    else:
        found = multiply(part("year", time), number(0)) if name in _ZONE_PARTS else part(name, time)
    return replace(found, type="numeric", whole=True)


def date_part(unit: Value, time: Value) -> Value:
    return convert(extract(unit, time), "double")


def date_trunc(unit: Value, time: Value, zone: Value | None = None) -> Value:
    name, time = _unit(unit), implied(time, "timestamptz")
    if zone:
        return in_zone(zone, date_trunc(unit, in_zone(zone, convert(time, "timestamptz"))))
    of = "timestamptz" if time.type == "date" else time.type
    if name in _YEARS:  # these begin with their year 1
        one, size = number(1), number(_YEARS[name])
        year = add(multiply(divide(subtract(part("year", time), one), size), size), one)
        return convert(call("make_date", "date", year, one, one), of)
    return call("date_trunc", of, string(name), time)


def date_bin(width: Value, time: Value, origin: Value) -> Value:
    time, origin = (implied(each, "timestamptz") for each in alike([time, origin]))
    of = "timestamp" if time.type == "timestamp" else "timestamptz"
    times = convert(time, "timestamp"), convert(origin, "timestamp")
    return call("time_bucket", of, implied(width, "interval"), *times)


def in_zone(zone: Value, time: Value) -> Value:
    """Return time AT TIME ZONE zone."""
    time = implied(time, "timestamptz")
    local = time.type == "timestamp"
    of = "timestamptz" if local else "timestamp"
    name = (zone.text or "").upper()
    if name in ("UTC", "GMT", "Z", "ETC/UTC"):
        return convert(time, of)
    # As in POSIX, the sign of an offset in text is the opposite of an interval's.
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-]?)(\d\d?)(?::(\d\d))?", name):
        minutes = (int(offset[2]) * 60 + int(offset[3] or 0)) * (1 if offset[1] == "-" else -1)
        zone = literals.interval(Span(0, 0, minutes * 60 * 10**6))
    if zone.type == "interval":
        return add(convert(time, "timestamp"), zone, "-" if local else "+").typed(of)
    marked = Value(f"CAST({time.sql} AS {'TIMESTAMP' if local else 'TIMESTAMPTZ'})")
    found = call("timezone", of, zone, marked)
    return Value(f"CAST({found.sql} AS TIMESTAMP)", of) if local else found


def age(first: Value, second: Value | None = None) -> Value:
    pair = [first, second] if second else [convert(NOW, "date"), first]
    times = (convert(v, "timestamp") if v.type in TIMES else v for v in alike(pair))
    return call("age", "interval", *(implied(time, "timestamp") for time in times))


def make_interval(amounts: dict[str, Value]) -> Value:
    parts = [multiply(literals.interval(literals.span(f"1 {u}")), n) for u, n in amounts.items()]
    return reduce(add, parts) if parts else literals.interval(Span(0, 0, 0))


def make_timestamp(y: Value, m: Value, d: Value, hours: Value, mins: Value, secs: Value) -> Value:
    steps = (make_interval({u: n}) for u, n in (("hours", hours), ("mins", mins), ("secs", secs)))
    return reduce(add, steps, call("make_date", "date", y, m, d))
