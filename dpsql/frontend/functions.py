"""DuckDB's other spellings of the allow-listed functions."""

from collections.abc import Callable, Sequence
from functools import partial

from dpsql.errors import QueryRefused
from dpsql.frontend.casts import for_text
from dpsql.plan import types
from dpsql.plan.expr import NULL, Constant, Expr, number, string
from dpsql.plan.functions import RULES, call, cast
from dpsql.plan.functions.dates import PARTS
from dpsql.plan.functions.signature import mismatch

# Functions whose text arguments take the type of the others.
SAME_TYPED = ("coalesce", "ifnull", "least", "greatest", "nullif")
# Where a text literal stands for a time.
TIME_ARGUMENTS = {
    **dict.fromkeys(("date_diff", "datediff", "date_sub", "datesub"), (1, 2)),
    "age": (0, 1),
    "time_bucket": (2,),
}

# Functions that make an interval, which may only be added to a time.
INTERVALS = {
    f"to_{unit}s": unit
    for unit in (
        "microsecond",
        "millisecond",
        "second",
        "minute",
        "hour",
        "day",
        "week",
        "month",
        "year",
    )
}

_SYNONYMS = {
    "ord": "unicode",
    "list_slice": "array_slice",
    "ifnull": "coalesce",
    "ceiling": "ceil",
    "power": "pow",
    "mod": "%",
    "lcase": "lower",
    "ucase": "upper",
    "substr": "substring",
    "instr": "strpos",
    "prefix": "starts_with",
    "suffix": "ends_with",
    "datediff": "date_diff",
    "datesub": "date_sub",
    "datetrunc": "date_trunc",
    "try_strptime": "strptime",
    **dict.fromkeys(("len", "char_length", "character_length"), "length"),
}


def date_part(unit: Expr, value: Expr) -> Expr:
    return call("date_part", unit, value)


def _log(*args: Expr) -> Expr:
    logs = [call("log10", arg) for arg in args]
    return logs[0] if len(logs) == 1 else call("/", *reversed(logs))


def _strftime(first: Expr, second: Expr) -> Expr:
    return call("strftime", *((first, second) if first.type.is_time else (second, first)))


def _concat_ws(separator: Expr, *parts: Expr) -> Expr:
    if not isinstance(separator, Constant):
        raise mismatch("concat_ws", [separator, *parts])
    if separator.text is None:
        return separator
    joined = call("concat", *(call("||", separator, for_text(part)) for part in parts))
    return call("substring", joined, number(len(separator.text) + 1))


def _from_milliseconds(count: Expr) -> Expr:
    return call("make_timestamp", call("*", count, number(1000)))


def _epoch_ms(value: Expr) -> Expr:
    return _from_milliseconds(value) if value.type.is_number else call("epoch_ms", value)


def _finite(name: str, value: Expr) -> Expr:
    if not value.type.is_time:
        return call(name, value)
    finite = call("finite time", value)
    return finite if name == "isfinite" else call("not", finite)


def _shifted_left(value: Expr, places: Expr) -> Expr:
    if isinstance(places, Constant) and places.text in [str(n) for n in range(63)]:
        return call("*", value, number(2 ** int(places.text or 0)))
    return call("*", value, call("two to the", places))


def _time_bucket(width: Expr, time: Expr, *start: Expr) -> Expr:
    if start and start[0].type.kind in ("interval", "text"):
        raise QueryRefused(
            "time_bucket takes no offset or time zone on private rows.",
            hint="Give the start of one bucket instead, or convert the time with AT TIME ZONE.",
        )
    return call("time_bucket", width, time, *start)


def _random(*_: Expr) -> Expr:
    raise QueryRefused(
        "random is not allowed on private rows.",
        hint="Leave it out: the answer already has noise, and a sample would only add more.",
    )


_BUILDERS: dict[str, Callable[..., Expr]] = {
    **{
        part: partial(date_part, string(part))
        for part in (*PARTS, "dayofweek", "dayofmonth", "dayofyear", "weekday", "weekofyear")
        if part not in ("dow", "doy")
    },
    "datepart": date_part,
    "nullif": lambda value, other: call("case", call("=", value, other), NULL, value),
    "date": lambda value: cast(value, types.DATE),
    "log": _log,
    "strftime": _strftime,
    "concat_ws": _concat_ws,
    "concat": lambda *parts: call("concat", *map(for_text, parts)),
    "||": lambda left, right: call("||", for_text(left), for_text(right)),
    "epoch_ms": _epoch_ms,
    "epoch_ns": lambda time: call("*", call("epoch_us", time), number(1000)),
    "make_timestamp_ms": _from_milliseconds,
    "days_in_month": lambda time: date_part(string("day"), call("last_day", time)),
    "time_bucket": _time_bucket,
    **{name: partial(_finite, name) for name in ("isfinite", "isinf")},
    "~": lambda value: call("-", number(-1), value),
    "<<": _shifted_left,
    "~*": lambda value, pattern: call("regexp_matches", value, pattern, string("i")),
    "try": lambda value: value,
    "random": _random,
}

_SPECIAL = ("if", "date_add", "timezone", "string_split", "list_contains", *INTERVALS)
_UNLISTED = ("and", "or", "not", "in", "case", "like", "negate", "random")
NAMES = sorted(
    name
    for name in {*RULES, *_SYNONYMS, *_BUILDERS, *_SPECIAL}
    if name.isidentifier() and name not in _UNLISTED
)


def apply(name: str, args: Sequence[Expr]) -> Expr:
    if name in _BUILDERS:
        return _BUILDERS[name](*args)
    return call(_SYNONYMS.get(name, name), *args)
