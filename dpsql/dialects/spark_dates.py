"""Functions of times as Spark SQL, for a session in UTC.

Spark raises on overflow in these even with ANSI mode off, so each is given only times within
±50,000 years.
"""

from dpsql.dialects.spark_literals import DAY, MONTH, Spelling, between, template
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, number
from dpsql.plan.functions.dates import FINE_UNITS, UNIT_SECONDS, Span
from dpsql.plan.functions.signature import text_of
from dpsql.plan.types import Type

DAYS = 18_981_000  # from 1970 back to 50000 BC, rounded up
_MAX_ADDED_DAYS = 10**7
_MAX_EPOCH = 10**12
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120, "century": 1200}
_MICROS = {u: int(s * 10**6) for u, s in (FINE_UNITS | UNIT_SECONDS).items() if u not in _MONTHS}
_MONDAY = 10_959 * DAY  # 2000-01-03, on which buckets start by default

PARTS = {
    **{unit: unit + "({0})" for unit in ("second", "minute", "hour", "day", *[*_MONTHS][:3])},
    "microsecond": "pmod(unix_micros({0}), 60000000)",
    "millisecond": "(pmod(unix_micros({0}), 60000000) div 1000)",
    "week": "weekofyear({0})",
    "decade": "(year({0}) div 10)",
    "century": "if(year({0}) > 0, (year({0}) - 1) div 100 + 1, year({0}) div 100 - 1)",
    "dow": "(dayofweek({0}) - 1)",
    "isodow": "(weekday({0}) + 1)",
    "doy": "dayofyear({0})",
    "isoyear": "extract(YEAROFWEEK FROM {0})",
    "yearweek": "(extract(YEAROFWEEK FROM {0}) * 100 "
    "+ if(extract(YEAROFWEEK FROM {0}) > 0, 1, -1) * weekofyear({0}))",
    "epoch": "(unix_micros({0}) / 1e6D)",
}
_OF_CLOCK = ("microsecond", "millisecond", "second", "minute", "hour", "epoch")
_REST = f"({{0}}.total - {{0}}.months * {MONTH}L)"
_INTERVAL_PARTS = {
    "year": "({0}.months div 12)",
    "month": "({0}.months % 12)",
    "day": f"({_REST} div {DAY}L)",
    "hour": f"({_REST} % {DAY}L div 3600000000L)",
    "minute": f"({_REST} % 3600000000L div 60000000)",
    "second": f"({_REST} % 60000000 div 1000000)",
    # A whole year counts for 365.25 days.
    "epoch": "({0}.total / 1e6D + {0}.months div 12 * 453600)",
}


def bounded(time: str, of: Type) -> str:
    if of.kind == "date":
        return between(time, *(f"date_from_unix_date({days})" for days in (-DAYS, DAYS)))
    return between(time, *(f"timestamp_micros({days * DAY}L)" for days in (-DAYS, DAYS)))


def stamp(time: str, of: Type) -> str:
    """Return a date or timestamp as a timestamp, or NULL if it is out of bounds."""
    return f"CAST({bounded(time, of)} AS TIMESTAMP)"


def micros(time: str, of: Type) -> str:
    return f"unix_micros({stamp(time, of)})"


def _stamps(expr: Call, args: tuple[str, ...]) -> list[str]:
    return [stamp(x, arg.type) for arg, x in zip(expr.args, args, strict=True) if arg.type.is_time]


def _month_number(time: str) -> str:
    return f"(year({time}) * 12 + month({time}) - 1)"


def _floored(value: str, unit: int) -> str:
    return f"({value} - pmod({value}, {unit}L))"


def _part(expr: Call, _: str, x: str) -> str:
    unit, of = text_of(expr.args[0]), expr.args[1].type
    if of.kind == "interval":
        value = _INTERVAL_PARTS[unit].format(f"({x})")
    else:
        value = PARTS[unit].format((stamp if unit in _OF_CLOCK else bounded)(x, of))
    return f"CAST({value} AS {expr.type.name})"


def _truncated(expr: Call, *args: str) -> str:
    unit, (time,) = text_of(expr.args[0]), _stamps(expr, args)
    if unit in ("decade", "century"):
        years = _MONTHS[unit] // 12
        year = f"CAST(year({time}) div {years} * {years} AS INTEGER)"
        return f"CAST(make_date({year}, 1, 1) AS TIMESTAMP)"
    return f"date_trunc('{unit}', {time})"


def _boundaries(expr: Call, *args: str) -> str:
    """Count the boundaries between two times, but whole weeks between their days."""
    unit = text_of(expr.args[0])

    def counted(time: str) -> str:
        if unit in ("year", "decade", "century"):
            return f"(year({time}) div {_MONTHS[unit] // 12})"
        if unit in _MONTHS:
            return f"({_month_number(time)} div {_MONTHS[unit]})"
        size = min(_MICROS[unit], DAY)
        return f"({_floored(f'unix_micros({time})', size)} div {size}L)"

    start, end = map(counted, _stamps(expr, args))
    return f"(({end} - {start}) div {7 if unit == 'week' else 1})"


def _complete(expr: Call, *args: str) -> str:
    unit, (start, end) = text_of(expr.args[0]), _stamps(expr, args)
    if unit in _MICROS:
        return f"((unix_micros({end}) - unix_micros({start})) div {_MICROS[unit]}L)"
    months = f"({_month_number(end)} - {_month_number(start)})"
    # The month is complete if adding it to the earlier time does not pass the later.
    early = f"CAST(timestampadd(MONTH, {months}, {start}) > {end} AS INTEGER)"
    late = f"CAST(timestampadd(MONTH, -{months}, {end}) > {start} AS INTEGER)"
    return f"(({months} + if({start} <= {end}, -{early}, {late})) div {_MONTHS[unit]})"


def _interval(months: str, rest: str) -> str:
    parts = f"'total', {months} * {MONTH}L + {rest}, 'months', CAST({months} AS BIGINT)"
    return f"CASE WHEN {rest} IS NOT NULL THEN named_struct({parts}) END"


def _elapsed(expr: Call, *args: str) -> str:
    end, start = _stamps(expr, args)
    return _interval("0", f"(unix_micros({end}) - unix_micros({start}))")


def _age(expr: Call, *args: str) -> str:
    """Subtract field by field. A month that is borrowed is as long as the earlier time's."""
    end, start = _stamps(expr, args)
    since = (f"(unix_micros({t}) - unix_micros(date_trunc('month', {t})))" for t in (end, start))
    rest = "({} - {})".format(*since)
    sign = f"if({end} < {start}, -1, 1)"
    borrowed = f"if({sign} * {rest} < 0, {sign}, 0)"
    months = f"({_month_number(end)} - {_month_number(start)} - {borrowed})"
    length = f"day(last_day(least({end}, {start}))) * {DAY}L"
    return _interval(months, f"({rest} + {borrowed} * {length})")


def _add_days(expr: Call, day: str, days: str) -> str:
    return (
        f"date_add({bounded(day, types.DATE)}, {between(days, -_MAX_ADDED_DAYS, _MAX_ADDED_DAYS)})"
    )


def _add_interval(expr: Call, x: str, _: str, times: str) -> str:
    time, span = stamp(x, expr.args[0].type), Span.of(expr.args[1])
    if expr.args[2] != number(1):
        times = between(times, -span.most_times, span.most_times)
    if span.months:
        time = f"timestampadd(MONTH, {times} * {span.months}, {time})"
    rest = span.days * DAY + span.microseconds
    return f"timestamp_micros(unix_micros({time}) + {times} * {rest}L)"


def _bucket(expr: Call, *args: str) -> str:
    span, (time, *origin) = Span.of(expr.args[0]), _stamps(expr, args)
    if span.months:
        month, first = _month_number(time), _month_number(origin[0]) if origin else 2000 * 12
        start = f"{month} - pmod({month} - {first}, {span.months}) - {1970 * 12}"
        value = f"add_months(DATE '1970-01-01', {start})"
    else:
        at, first = f"unix_micros({time})", f"unix_micros({origin[0]})" if origin else _MONDAY
        width = span.days * DAY + span.microseconds
        value = f"timestamp_micros({at} - pmod({at} - {first}, {width}L))"
    return f"CAST({value} AS {expr.type.name})"


def _from_zone(_: Call, zone: str, x: str) -> str:
    """Of a local time that comes twice, DuckDB takes the later and Java the earlier."""
    local = bounded(x, types.TIMESTAMP)
    later = f"to_utc_timestamp({local} + INTERVAL 3 HOUR, {zone}) - INTERVAL 3 HOUR"
    fits = f"from_utc_timestamp({later}, {zone}) = {local}"
    return f"if({fits}, {later}, to_utc_timestamp({local}, {zone}))"


def _milliseconds(expr: Call, x: str) -> str:
    at = micros(x, types.TIMESTAMP)
    return f"(({at} + if({at} < 0, -500, 500)) div 1000)"


def _make_date(expr: Call, year: str, month: str, day: str) -> str:
    known = expr.args[0]
    within = isinstance(known, Constant) and 1 <= int(known.text or 0) <= 9999
    return f"make_date({year if within else between(year, 1, 9999)}, {month}, {day})"


def _from_seconds(_: Call, x: str) -> str:
    seconds = between(x, f"-{_MAX_EPOCH}D", f"{_MAX_EPOCH}D")
    return f"timestamp_micros(CAST(rint({seconds} * 1e6D) AS BIGINT))"


def _from_micros(_: Call, x: str) -> str:
    return f"timestamp_micros({between(x, -_MAX_EPOCH * 10**6, _MAX_EPOCH * 10**6)})"


SPELLINGS: dict[str, Spelling] = {
    "date_part": _part,
    "date_trunc": _truncated,
    "date_diff": _boundaries,
    "date_sub": _complete,
    "age": _age,
    "time between": _elapsed,
    "days between": template("(CAST(unix_date({}) AS BIGINT) - unix_date({}))"),
    "add days": _add_days,
    "add interval": _add_interval,
    "last_day": lambda expr, x: f"last_day({bounded(x, expr.args[0].type)})",
    "make_date": _make_date,
    "time_bucket": _bucket,
    "epoch_ms": _milliseconds,
    "epoch_us": lambda _, x: micros(x, types.TIMESTAMP),
    "to zone": lambda _, zone, x: f"from_utc_timestamp({bounded(x, types.TIMESTAMP)}, {zone})",
    "from zone": _from_zone,
    "finite time": template("CASE WHEN {} IS NOT NULL THEN true END"),
    "make_timestamp": _from_micros,
    "to_timestamp": _from_seconds,
}
