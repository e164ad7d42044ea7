"""DuckDB's other spellings of the allow-listed functions."""

from collections.abc import Callable, Sequence
from functools import partial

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
}

_SYNONYMS = {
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
    joined = call("concat", *(call("||", separator, part) for part in parts))
    return call("substring", joined, number(len(separator.text or "") + 1))


def _epoch_ms(value: Expr) -> Expr:
    if value.type.is_number:
        return call("to_timestamp", call("/", value, number(1000)))
    thousandths = call("*", date_part(string("epoch"), value), number(1000))
    return cast(call("floor", call("round", thousandths, number(3))), types.INTEGERS["BIGINT"])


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
    "epoch_ms": _epoch_ms,
}

NAMES = sorted(
    name
    for name in {*RULES, *_SYNONYMS, *_BUILDERS, "if", "date_add"}
    if name.isidentifier() and name not in ("and", "or", "not", "in", "case", "like", "negate")
)


def apply(name: str, args: Sequence[Expr]) -> Expr:
    if name in _BUILDERS:
        return _BUILDERS[name](*args)
    return call(_SYNONYMS.get(name, name), *args)
