"""Scalar functions. One that is not listed goes to DuckDB under the same name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from inspect import Signature, signature

from dpsql.errors import QueryRefused
from dpsql.postgres import formats, namesakes, patterns, times
from dpsql.postgres.casts import alike, convert, implied
from dpsql.postgres.operators import (
    add,
    compare,
    concatenate,
    divide,
    modulo,
    multiply,
    subtract,
)
from dpsql.postgres.values import (
    INTEGERS,
    NULL,
    OTHER,
    UNTYPED,
    Value,
    call,
    common,
    number,
    string,
)

MAX_SERIES = 1_000_000

_RETURNS = {
    name: of
    for of, names in {
        "text": "lower upper trim ltrim rtrim replace translate reverse md5 chr",
        "double": "cbrt sin cos tan cot asin acos atan atan2 sinh cosh tanh degrees radians pi "
        "random asinh acosh atanh gamma lgamma",
        "integer": "generate_subscripts uuid_extract_version",
        "bigint": "bit_count",
        "time": "make_time",
        "boolean": "starts_with isfinite",
        "timestamptz": "now",
    }.items()
    for name in names.split()
}
_SYNONYMS = {"btrim": "trim", "ceiling": "ceil", "pow": "power", "substr": "substring"}
_SYNONYMS |= dict.fromkeys(("char_length", "character_length"), "length")
_SYNONYMS |= dict.fromkeys(
    ("current_timestamp", "transaction_timestamp", "statement_timestamp", "clock_timestamp"), "now"
)
_CASTS = {"int2": "smallint", "int4": "integer", "int8": "bigint", "float4": "real"}
_CASTS |= {"float8": "double", "bool": "boolean", "text": "text", "date": "date"}
_CASTS |= {"timestamptz": "timestamptz"}
# These need constants, and get NULL for each parameter when a statement is only described.
_OF_NULL = {"date_trunc": "timestamptz", "date_part": "double", "to_char": "text"}
_OF_NULL |= {"to_date": "date", "to_timestamp": "timestamptz", "regexp_replace": "text"}
_OF_NULL |= {"regexp_like": "boolean", "timezone": "timestamp", "date_bin": "timestamp"}


def _choice(name: str, first: Value, *rest: Value) -> Value:
    values = alike([first, *rest])
    of = common(values)
    whole = all(value.is_whole for value in values)
    return call(name, "text" if of == UNTYPED else of, *values, whole=whole)


def _nullif(value: Value, other: Value) -> Value:
    value, other = alike([value, other])
    of = common([value, other]) if value.type in INTEGERS else value.type
    return call("nullif", "text" if of == UNTYPED else of, value, other, whole=value.is_whole)


def _rounding(name: str, value: Value, digits: Value | None = None) -> Value:
    value = implied(value, "numeric" if digits else "double")
    if digits is None:
        if value.is_whole:
            return convert(value, "double") if value.type in INTEGERS else value
        if name == "round" and value.type in ("real", "double"):
            # A half goes to the even neighbour, as it does in a cast.
            return Value(f"CAST(CAST({value.sql} AS BIGINT) AS DOUBLE)", "double", whole=True)
        return call(name, value.type, value, whole=True)
    digits = convert(digits, "integer")
    places = digits.integer
    found = call(name, value.type, value, digits if places is None else number(places))
    if places is None or places > 18:
        return convert(found, "numeric")
    return Value(f"CAST({found.sql} AS DECIMAL(38, {max(places, 0)}))", "numeric", whole=places < 1)


def _real(name: str, first: Value, second: Value | None = None) -> Value:
    args = [implied(arg, "double") for arg in (first, second) if arg]
    return call(name, "ratio" if common(args) in ("numeric", "ratio") else "double", *args)


def _abs(value: Value) -> Value:
    return call("abs", value.type, value, whole=value.whole)


def _sign(value: Value) -> Value:
    of = "numeric" if value.type in ("numeric", "ratio") else "double"
    return convert(call("sign", "smallint", value), of)


def _div(left: Value, right: Value) -> Value:
    return convert(_rounding("trunc", divide(left, right)), "numeric")


def _width_bucket(value: Value, low: Value, *rest: Value) -> Value:
    if low.items is not None and not rest:
        passed = (convert(compare(">=", value, edge), "integer") for edge in low.items)
        return reduce(add, passed, number(0))
    if len(rest) != 2:
        raise _arguments("width_bucket")
    high, count = rest[0], implied(rest[1], "integer")
    value, low, high = alike([value, low, high])
    scaled = multiply(subtract(value, low), convert(count, "bigint"))
    place = divide(convert(scaled, "numeric"), subtract(high, low))
    cases = f"WHEN {place.sql} < 0 THEN -1 WHEN {place.sql} >= {count.sql} THEN {count.sql}"
    return Value(f"CAST(CASE {cases} ELSE floor({place.sql}) END + 1 AS INTEGER)", "integer")


def _count(name: str, first: Value, *rest: Value) -> Value:
    return convert(call(name, "bigint", first, *rest), "integer")


def _counting(name: str, position: int, *args: Value) -> Value:
    """Call a function of text that takes a count at `position`."""
    values = (implied(v, "integer") if i == position else v for i, v in enumerate(args))
    return call(name, "text", *values)


def _padded(name: str, value: Value, width: Value, padding: Value | None = None) -> Value:
    return _counting(name, 1, value, width, padding or string(" "))


def _substring(value: Value, start: Value, length: Value | None = None) -> Value:
    if start.type in (UNTYPED, "text") and start != NULL and not length:
        return patterns.extracted(value, start)
    start, lengths = implied(start, "integer"), [implied(length, "integer")] if length else []
    if start.integer is not None and start.integer >= 0:
        return call("substring", "text", value, start, *lengths)
    # DuckDB would count a negative start from the end.
    if lengths:
        end = subtract(add(start, lengths[0]), number(1))
        value = call("left", "text", value, _at_least(0, end))
    return call("substring", "text", value, _at_least(1, start))


def _at_least(least: int, value: Value) -> Value:
    test = compare("<", value, number(least))
    return Value(f"CASE WHEN {test.sql} THEN {least} ELSE {value.sql} END", value.type)


def _overlay(value: Value, new: Value, start: Value, length: Value | None = None) -> Value:
    after = add(start, length or _count("length", new))
    before = call("left", "text", value, subtract(start, number(1)))
    return reduce(concatenate, (before, new, call("substring", "text", value, after)))


def _concat(name: str, first: Value, *rest: Value) -> Value:
    return call(name, "text", *map(namesakes.shown, (first, *rest)))


def _make_date(year: Value, month: Value, day: Value) -> Value:
    return call("make_date", "date", *(implied(part, "integer") for part in (year, month, day)))


def _unnest(value: Value) -> Value:
    return call("unnest", value.type[:-2] if value.type.endswith("[]") else OTHER, value)


def series(start: Value, stop: Value, step: Value | None = None) -> Value:
    """Return generate_series as an array."""
    step = step or number(1)
    if step.type == "interval" or (step.type == UNTYPED and step.integer is None):
        ends = [implied(end, "timestamptz") for end in alike([start, stop])]
        of = "timestamp" if common(ends) == "timestamp" else "timestamptz"
        ends = [convert(end, "timestamp") for end in ends]
        return _bounded(f"{of}[]", *ends, step=implied(step, "interval"), size="epoch({})")
    start, stop, step = alike([start, stop, step])
    if (of := common([start, stop, step])) in (*INTEGERS, OTHER):
        return _bounded(f"{of}[]", start, stop, step=step, size="({})::DOUBLE")
    # The quotient is a DOUBLE, which may fall just short of a whole number.
    count = f"CAST(floor({divide(subtract(stop, start), step).sql} + 1e-9) AS BIGINT)"
    each = add(start, multiply(Value("_i", "bigint"), step)).sql
    steps = series(number(0), Value(count, "bigint")).sql
    return Value(f"list_transform({steps}, LAMBDA _i : {each})", f"{of}[]")


def _bounded(of: str, *ends: Value, step: Value, size: str) -> Value:
    """DuckDB builds a constant list while it binds, where no time limit can stop it."""
    start, stop, by = (size.format(each.sql) for each in (*ends, step))
    too_long = f"error('generate_series may give up to {MAX_SERIES:,} values.')"
    size = f"({stop} - {start}) / nullif({by}, 0)"
    last = f"CASE WHEN {size} > {MAX_SERIES} THEN {too_long} ELSE {ends[1].sql} END"
    return call("generate_series", of, ends[0], replace(ends[1], sql=last), step)


_RULES: dict[str, Callable[..., Value]] = {
    **{name: partial(_choice, name) for name in ("coalesce", "greatest", "least")},
    **{name: partial(_rounding, name) for name in ("round", "trunc", "floor", "ceil")},
    **{name: partial(_real, name) for name in ("sqrt", "exp", "ln", "log", "log10", "power")},
    **{name: partial(_count, name) for name in ("length", "strpos", "ascii", "bit_length")},
    **{name: partial(_counting, name, 1) for name in ("left", "right", "repeat")},
    **{name: partial(_padded, name) for name in ("lpad", "rpad")},
    **{name: partial(_concat, name) for name in ("concat", "concat_ws")},
    **{name: partial(convert, to=of) for name, of in _CASTS.items()},
    **namesakes.RULES,
    "octet_length": partial(_count, "strlen"),
    "nullif": _nullif,
    "abs": _abs,
    "sign": _sign,
    "mod": modulo,
    "div": _div,
    "width_bucket": _width_bucket,
    "substring": _substring,
    "overlay": _overlay,
    "regexp_like": patterns.matches,
    "regexp_replace": patterns.replaced,
    "extract": times.extract,
    "date_part": times.date_part,
    "date_trunc": times.date_trunc,
    "date_bin": times.date_bin,
    "timezone": times.in_zone,
    "age": times.age,
    "make_date": _make_date,
    "make_timestamp": times.make_timestamp,
    "to_char": formats.to_char,
    "to_date": formats.to_date,
    "to_timestamp": formats.to_timestamp,
    "unnest": _unnest,
    "generate_series": lambda start, stop, step=None: _unnest(series(start, stop, step)),
    "row": lambda *items: replace(call("row", "row", *items), items=items),
}


@cache
def _signature(name: str) -> Signature:
    return signature(_RULES[name])


def _arguments(name: str) -> QueryRefused:
    return QueryRefused(
        f"{name} does not take this number of arguments.", hint="Check it in PostgreSQL's manual."
    )


def apply(name: str, args: Sequence[Value]) -> Value:
    name = _SYNONYMS.get(name, name)
    if name not in _RULES:
        namesakes.check(name)
        return call(name, _RETURNS.get(name, OTHER), *(() if name == "now" else args))
    try:
        _signature(name).bind(*args)
    except TypeError:
        raise _arguments(name) from None
    if name in _OF_NULL and NULL in args:
        return convert(NULL, _OF_NULL[name])
    return _RULES[name](*args)
