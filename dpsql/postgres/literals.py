"""Quoted literals, read as PostgreSQL reads them for each type."""

import re
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo, available_timezones

from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import QueryRefused
from dpsql.plan.functions.dates import DAY, Span
from dpsql.postgres.values import NULL, UNTYPED, Value, number, string

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*"
_DATES = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.](?P<y>\d{4})",
    rf"{_NAME}[- ]+(?P<d>\d\d?)[-, ]+(?P<y>\d{{4}})",
    rf"(?P<d>\d\d?)[- ]+{_NAME}[-, ]+(?P<y>\d{{4}})",
    rf"(?P<y>\d{{4}})-{_NAME}-(?P<d>\d\d?)",
)
_CLOCK = (
    r"(?:[ t]+(?P<H>\d\d?):(?P<M>\d\d?)(?::(?P<S>\d\d?(?:\.\d{0,20})?))? *(?P<half>[ap]m)?)?"
    r" *(?P<zone>[+-]\d\d?(?::?\d\d){0,2}|[a-z][\w/]*)?(?: ad)?"
)
_DECIMAL = r"[+-]?(?:\d{1,60}(?:\.\d{0,60})?|\.\d{1,60})"

# Months, days and microseconds in each unit of an interval.
_UNITS = {
    spelling: parts
    for spellings, parts in {
        "us usec usecs microsecond microseconds": (0, 0, 1),
        "ms msec msecs millisecond milliseconds": (0, 0, 10**3),
        "s sec secs second seconds": (0, 0, 10**6),
        "m min mins minute minutes": (0, 0, 60 * 10**6),
        "h hr hrs hour hours": (0, 0, 3600 * 10**6),
        "d day days": (0, 1, 0),
        "w week weeks": (0, 7, 0),
        "mon mons month months": (1, 0, 0),
        "y yr yrs year years": (12, 0, 0),
        "decade decades": (120, 0, 0),
        "century centuries": (1200, 0, 0),
        "millennium millennia": (12000, 0, 0),
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(
    rf" *(?:([+-]?)(\d{{1,9}})(?:-(\d\d?)|:(\d\d?)(?::({_DECIMAL}))?)|({_DECIMAL}) *([a-z]*)),?"
)


def invalid(text: str, of: str) -> QueryRefused:
    return QueryRefused(f"{quote(text[:60])} is not a valid {of}.", hint="Correct this constant.")


def boolean(text: str) -> Value:
    word = text.strip().lower()
    for truth, words in ((True, ("true", "yes", "1")), (False, ("false", "no", "0"))):
        if word in (("on",) if truth else ("of", "off")) or (
            word and any(each.startswith(word) for each in words)
        ):
            return Value(str(truth).upper(), "boolean")
    raise invalid(text, "boolean")


def numeric(text: str) -> Value:
    written = text.strip().lower()
    if re.fullmatch(r"nan|[+-]?inf(inity)?", written):
        return Value(f"CAST({quote(written)} AS DOUBLE)", "ratio")
    if not re.fullmatch(rf"{_DECIMAL}(e[+-]?\d{{1,4}})?", written):
        raise invalid(text, "number")
    exact = Decimal(written)
    found = number(f"{exact:f}" if abs(exact.adjusted()) < 18 else written.lstrip("+"))
    return found.typed("numeric") if found.is_whole else found


def moment(text: str, of: str) -> Value:
    """Return a date, timestamp or timestamptz. Only the last applies an offset."""
    written, held = text.strip().lower(), "DATE" if of == "date" else "TIMESTAMP"
    if written in ("now", "yesterday", "today", "tomorrow"):
        raise QueryRefused(
            f"The literal '{written}' is not supported.", hint="Use now() or current_date."
        )
    if written.lstrip("+-") == "infinity":
        return Value(f"CAST({quote(written.lstrip('+'))} AS {held})", of)
    written = "1970-01-01" if written == "epoch" else written
    found = next(filter(None, (re.fullmatch(d + _CLOCK, written) for d in _DATES)), None)
    if not found:
        raise invalid(text, of)
    try:
        time = _moment(found, of)
    except (ValueError, OverflowError, OSError, KeyError):
        raise invalid(text, of) from None
    spelled = time.date().isoformat() if of == "date" else time.isoformat(" ")
    return Value(f"{held} '{spelled}'", of)


def _moment(found: re.Match[str], of: str) -> datetime:
    month = int(found["m"]) if found["m"].isdigit() else _MONTHS.index(found["m"]) + 1
    time = datetime(int(found["y"]), month, int(found["d"]))
    hours, minutes, seconds = (Fraction(found[part] or 0) for part in "HMS")
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] == "pm")
    since_midnight = (hours * 60 + minutes) * 60 + seconds
    if since_midnight > DAY or minutes > 59 or seconds > 60:
        raise ValueError(found[0])
    zone = _zone(found["zone"] or "z")
    if of != "date":
        time += datetime.resolution * round(since_midnight * 10**6)
    if of == "timestamptz":
        return time.replace(tzinfo=zone).astimezone(UTC).replace(tzinfo=None)
    return time


def _zone(written: str) -> tzinfo | None:
    if written in ("z", "utc", "gmt", "ad"):
        return UTC
    if written[0] in "+-":
        padded = re.sub(r"^([+-])(\d)(?!\d)", r"\g<1>0\2", written)
        return datetime.fromisoformat(f"2000-01-01T00:00{padded}").tzinfo
    return ZoneInfo({name.lower(): name for name in available_timezones()}[written])


def span(text: str) -> Span:
    """Return an interval's parts. A fraction of a unit spills into the smaller ones.

    >>> span("1.5 months 2h ago")
    Span(months=-1, days=-15, microseconds=-7200000000)
    """
    written = " ".join(text.lower().split()).removeprefix("@")
    if written.startswith("p"):
        calendar, _, clock = written[1:].partition("t")
        written = calendar.replace("m", "mon") + clock
    sign, written = -1 if written.endswith(" ago") else 1, written.removesuffix(" ago")
    amounts: list[tuple[Fraction, str]] = []
    done = 0
    while done < len(written) or not amounts:
        if not (found := _PART.match(written, done)):
            raise invalid(text, "interval")
        minus, first, extra_months, minutes, seconds, amount, unit = found.groups()
        done = found.end()
        if amount:
            amounts.append((Fraction(amount), unit or ("d" if ":" in written[done:] else "s")))
        else:
            parts = (
                {"y": first, "mon": extra_months} if extra_months else {"h": first, "m": minutes}
            )
            amounts += [(Fraction(minus + n), unit) for unit, n in parts.items()]
            amounts.append((Fraction(seconds or 0) * (-1 if minus == "-" else 1), "s"))
    total = [0, 0, 0]
    for count, unit in amounts:
        if unit not in _UNITS:
            raise invalid(text, "interval")
        months, days, micros = (sign * count * each for each in _UNITS[unit])
        months = Fraction(round(months)) if _UNITS[unit][0] > 1 else months
        days += (months - int(months)) * 30
        micros += (days - int(days)) * DAY * 10**6
        total = [total[0] + int(months), total[1] + int(days), total[2] + round(micros)]
    return Span(*total)


def interval(parts: Span) -> Value:
    units = zip(parts, ("months", "days", "microseconds"), strict=True)
    text = " ".join(f"{count} {unit}" for count, unit in units if count) or "0 days"
    return Value(f"(INTERVAL '{text}')", "interval", text=text)


def elements(text: str) -> list[Value]:
    """Return the members of an array that is written as '{a,"b c",NULL}'."""
    member = r'\s*(?:"((?:[^"\\]|\\.)*+)"\s*|((?:[^,"{}\\]|\\.)++))'
    if not re.fullmatch(rf"\{{\s*+(?:{member}(?:,{member})*+)?\}}", text.strip(), re.DOTALL):
        raise invalid(text, "array")
    return [
        NULL
        if bare.strip().upper() == "NULL"
        else string(re.sub(r"\\(.)", r"\1", quoted or bare.strip()), UNTYPED)
        for quoted, bare in re.findall(member, text.strip()[1:-1].strip(), re.DOTALL)
    ]
