"""Conversions, both written and implied."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.postgres import literals
from dpsql.postgres.values import (
    INTEGERS,
    NUMBERS,
    OTHER,
    TIMES,
    UNTYPED,
    Level,
    Value,
    call,
    common,
    listed,
    number,
    string,
)

# By sqlglot's names and by those in pg_catalog.
_TYPES = {
    spelling: name
    for name, spellings in {
        "smallint": "smallint int2",
        "integer": "int int4",
        "bigint": "bigint int8",
        "numeric": "decimal numeric",
        "real": "float float4",
        "double": "double float8",
        "boolean": "boolean bool",
        "text": "text varchar nvarchar char nchar bpchar name uuid unknown",
        "date": "date",
        "time": "time",
        "timestamp": "timestamp",
        "timestamptz": "timestamptz",
        "interval": "interval",
    }.items()
    for spelling in spellings.split()
}
_HELD_AS = {"numeric": "DECIMAL(38, 10)", "ratio": "DOUBLE", "timestamptz": "TIMESTAMP"}


def type_name(to: exp.DataType) -> str:
    """Return a type's name without its schema or sizes."""
    if isinstance(to.this, exp.Interval):
        return "interval"
    kind = to.args.get("kind")
    return str((kind if isinstance(kind, str) else kind.name) if kind else to.this.name).lower()


def written(value: Value, to: exp.DataType) -> Value:
    """Return CAST(value AS to)."""
    spelled = type_name(to)
    if spelled == "array" and to.expressions:
        members = as_array(value)
        if members.items is None:
            return members
        inner = to.expressions[0]
        return array([written(item, inner) for item in members.items], _TYPES.get(type_name(inner)))
    if not (name := _TYPES.get(spelled)):
        raise QueryRefused(
            f"A cast to {spelled} is not supported.",
            hint="Cast to a number, boolean, text, date, time, timestamp or interval.",
        )
    sizes = [number(size.name) for size in to.expressions]
    if any(size.integer is None for size in sizes):
        raise QueryRefused(f"The size of a {name} is a whole number.", hint="Correct the type.")
    if name == "numeric" and sizes:
        digits = min(sizes[0].integer or 0, 38)
        scale = min(sizes[1].integer or 0, digits, 18 if digits == 38 else 37) if sizes[1:] else 0
        held = f"DECIMAL({digits}, {scale})"
        return Value(f"CAST({convert(value, name).sql} AS {held})", name, whole=not scale)
    if name == "double" and sizes and (sizes[0].integer or 0) <= 24:
        name = "real"
    value = convert(value, name)
    if name == "text" and (sizes or spelled == "char"):
        size = sizes[0] if sizes else number(1)
        if value.text is not None:
            return string(value.text[: size.integer])
        return call("left", name, value, size)
    return value


def convert(value: Value, to: str) -> Value:
    if value.type == to or to in (UNTYPED, OTHER):
        return value
    if to.endswith("[]"):
        members = as_array(value).items
        return array([convert(each, to[:-2]) for each in members], to[:-2]) if members else value
    if value.text is not None and value.type in (UNTYPED, "text"):
        return _literal(value.text, to)
    if to == "text":
        return _text(value)
    if value.type == "text" and to == "timestamptz":
        return _cast(Value(f"CAST({value.sql} AS TIMESTAMPTZ)"), to)
    if to == "numeric" and value.type != UNTYPED:
        # With no scale it keeps every digit, which no DECIMAL of DuckDB's does.
        if value.type in INTEGERS:
            return Value(f"CAST({value.sql} AS HUGEINT)", to, whole=True, text=value.text)
        return value.typed("ratio") if value.type in ("ratio", "double") else _cast(value, "ratio")
    if to in INTEGERS and value.type == "ratio" and not value.whole:
        value = call("round", "ratio", value)  # a DOUBLE's half would go to the even neighbour
    if to in INTEGERS and value.integer is not None and abs(value.integer) < 2**15:
        return replace(_cast(value, to), text=value.text)
    if (value.type, to) in (("timestamp", "timestamptz"), ("ratio", "double")):
        return value.typed(to)
    return _cast(value, to)


def _cast(value: Value, to: str) -> Value:
    return Value(f"CAST({value.sql} AS {_HELD_AS.get(to, to.upper())})", to, whole=value.is_whole)


def _literal(text: str, to: str) -> Value:
    if to in TIMES:
        return literals.moment(text, to)
    if to in NUMBERS:
        found = literals.numeric(text)
        if to in INTEGERS and not text.strip().lstrip("+-").isdigit():
            raise literals.invalid(text, to)
        if to == "integer" and number(found.sql).type == to:
            return found.typed(to)
        return found if to in ("numeric", "ratio") else convert(found, to)
    if to == "interval":
        return literals.interval(literals.span(text))
    if to == "boolean":
        return literals.boolean(text)
    return string(text) if to == "text" else _cast(string(text), to)


def _text(value: Value) -> Value:
    if value.type == "row" or value.type.endswith("[]"):  # DuckDB spells them another way
        raise QueryRefused(
            "An array or a row cannot be turned into text.", hint="Use array_to_string or concat."
        )
    if value.type == "timestamptz":
        return Value(f"{_text(convert(value, 'timestamp')).sql} || '+00'", "text", Level.CONCAT)
    text = Value(f"CAST({value.sql} AS TEXT)", "text")
    if value.type in ("ratio", "real", "double"):
        return call("regexp_replace", "text", text, string(r"\.0$"), string(""))
    return text


def implied(value: Value, to: str) -> Value:
    """Give a quoted literal the type that its place asks for."""
    return convert(value, to) if value.type == UNTYPED and value.text is not None else value


def alike(values: Sequence[Value]) -> list[Value]:
    to = common(values)
    return [implied(value, to) for value in values]


def array(items: Sequence[Value], of: str | None = None) -> Value:
    items = alike(items)
    return Value(f"[{listed(items)}]", f"{of or common(items)}[]", items=tuple(items))


def as_array(value: Value) -> Value:
    is_written = value.text is not None and value.type in (UNTYPED, "text")
    return array(literals.elements(value.text or "")) if is_written else value
