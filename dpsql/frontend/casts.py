"""Conversions that the analyst writes: CAST and AT TIME ZONE."""

from collections.abc import Sequence

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import NULL, Call, Constant, Expr, number
from dpsql.plan.functions import call, cast
from dpsql.syntax import function_name

_NAMES = {"INT": "INTEGER", "TEXT": "VARCHAR", "REAL": "FLOAT", "INT128": "HUGEINT"}
_NAMES |= {"TIMESTAMPTZ": "TIMESTAMP"}
# The signed type that stands in for each, and its bits.
_UNSIGNED = {
    "UTINYINT": ("SMALLINT", 8),
    "USMALLINT": ("INTEGER", 16),
    "UINTEGER": ("BIGINT", 32),
    "UBIGINT": ("HUGEINT", 64),
}


def written(value: Expr, name: str) -> Expr:
    """Return CAST(value AS name)."""
    if name in _UNSIGNED:
        signed, bits = _UNSIGNED[name]
        value = written(value, signed)
        fits = call("and", call(">=", value, number(0)), call("<", value, number(2**bits)))
        return written(call("case", fits, value, NULL), signed)
    if name == "TIMESTAMPTZ" and value.type.kind == "text":
        return call("zoned text", value)
    name = "TEXT" if name.startswith("TEXT") else name
    name = name.replace(")", ", 0)") if name.startswith("DECIMAL") and "," not in name else name
    to = types.TIME if name == "TIME" else types.named(_NAMES.get(name, name))
    if to is None:
        raise QueryRefused(
            f"A cast to {name} is not allowed on private rows.",
            hint="Cast to an integer, DECIMAL, DOUBLE, BOOLEAN, TEXT, DATE, TIME or TIMESTAMP.",
        )
    converted = cast(for_text(value) if to.kind == "text" else value, to)
    # A cast that changes nothing still fixes the type that the analyst sees.
    return Call("cast", (value,), to) if to.is_exact and converted is value else converted


def at_time_zone(node: exp.Expr, time: Expr, zone: Expr) -> Expr:
    """Return `time`, which was written as `node`, AT TIME ZONE `zone`."""
    if isinstance(zone, Constant) and (zone.text or "").upper() == "UTC":
        return cast(time, types.TIMESTAMP)
    zoned = is_zoned(node) if time.type.kind == "timestamp" else False
    if zoned is None:
        raise QueryRefused(
            "Every stored timestamp is read as UTC, so it is unclear which way to convert this.",
            hint="Write x::TIMESTAMPTZ AT TIME ZONE 'Europe/Paris' for the local time there, or "
            "x::TIMESTAMP AT TIME ZONE 'Europe/Paris' if x is a local time.",
        )
    return call("to zone" if zoned else "from zone", zone, time)


def is_zoned(node: exp.Expr) -> bool | None:
    node = node.unnest()
    if isinstance(node, exp.Cast):
        return node.to.is_type("timestamptz")
    if isinstance(node, exp.AtTimeZone) or function_name(node) == "timezone":
        # As in the idiom x AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris', x is taken as plain.
        return not is_zoned(node.this if isinstance(node, exp.AtTimeZone) else node.expressions[-1])
    return {"to_timestamp": True, "epoch_ms": False, "strptime": False}.get(function_name(node))


def as_dates(compared: Sequence[Expr]) -> Sequence[Expr]:
    """Compare a date with midnight as a date, by which the engine can skip blocks of rows."""
    if not any(arg.type.kind == "date" for arg in compared):
        return compared
    return [
        Constant(arg.text.removesuffix(" 00:00:00"), types.DATE)
        if isinstance(arg, Constant) and arg.text and arg.text.endswith(" 00:00:00")
        else arg
        for arg in compared
    ]


def for_text(value: Expr) -> Expr:
    """DuckDB writes .5 for 0.5 where the type has no digit before the point."""
    if not isinstance(value, Call) or value.type.kind != "decimal":
        return value
    theirs, bare = decimal_type(value), f"DECIMAL({value.type.scale},{value.type.scale})"
    return (
        Call("cast", (value,), theirs)
        if (theirs.name == bare) != (value.type.name == bare)
        else value
    )


def decimal_type(expr: Expr) -> types.Type:
    """Return the type that DuckDB gives a decimal expression. Ours have only two widths."""
    width = max(_width(expr), expr.type.scale, 1)
    return types.named(f"DECIMAL({width},{expr.type.scale})") or expr.type


def _width(expr: Expr) -> int:
    if isinstance(expr, Constant):
        digits = (expr.text or "").lstrip("-")
        whole = (
            len(digits.partition(".")[0]) if "." in digits or not digits else max(len(digits), 10)
        )
        return whole + expr.type.scale
    if not isinstance(expr, Call) or (
        expr.name == "cast" and expr.type == types.named(expr.type.name)
    ):
        return min(len(str(expr.type.limit)), 38)
    operands = [arg for arg in expr.args if arg.type.is_exact]
    if expr.name in ("round", "trunc", "floor", "ceil", "negate", "abs"):
        return _width(operands[0])
    widths = [_width(arg) for arg in operands]
    if expr.name == "*":
        width = sum(widths)
    else:
        wholes = (width - arg.type.scale for width, arg in zip(widths, operands, strict=True))
        width = max(wholes, default=38) + expr.type.scale + (expr.name in ("+", "-"))
    stays_narrow = expr.name == "*" and max(widths) <= 18 and expr.type.scale < 18
    return min(width, 18 if stays_narrow else 38)
