"""Arithmetic and comparisons, whose meaning depends on the types of their operands."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from dpsql.errors import QueryRefused
from dpsql.plan.functions.dates import DAY
from dpsql.postgres import literals
from dpsql.postgres.casts import alike, as_array, convert, implied
from dpsql.postgres.values import (
    INTEGERS,
    NULL,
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
)


def _infix(left: Value, symbol: str, right: Value, of: str, level: Level) -> Value:
    whole = of in NUMBERS and left.is_whole and right.is_whole and symbol != "/"
    return Value(f"{left.at(level)} {symbol} {right.at(level + 1)}", of, level, whole)


def _numbers(left: Value, right: Value) -> tuple[Value, Value, str]:
    left, right = alike([left, right])
    of = common([left, right])
    if of == "real" and left.type != right.type:
        return convert(left, "double"), convert(right, "double"), "double"
    return left, right, of


def negate(value: Value) -> Value:
    if value.type in NUMBERS and value.text == value.sql and value.level == Level.ATOM:
        negative = number(f"-{value.sql}")
        return negative if value.type in INTEGERS else negative.typed(value.type)
    factors = value.factors and (value.factors[0], negate(value.factors[1]))
    return Value(f"-{value.at(Level.ATOM)}", value.type, Level.SIGN, value.whole, factors=factors)


def add(left: Value, right: Value, symbol: str = "+") -> Value:
    if symbol == "+" and right.type in TIMES:
        left, right = right, left
    if left.type not in (*TIMES, "time"):
        left, right, of = _numbers(left, right)
        return _infix(left, symbol, right, of, Level.SUM)
    is_time = symbol == "-" and re.match(r"\s*\d{4}-", right.text or "")
    right = implied(right, left.type if is_time else "interval")
    if right == NULL and left.type != "date":
        right = convert(NULL, "interval")
    if right.type in TIMES:
        if left.type == right.type == "date":
            return convert(_infix(left, symbol, right, "bigint", Level.SUM), "integer")
        left, right = convert(left, "timestamp"), convert(right, "timestamp")
        return _infix(left, symbol, right, "interval", Level.SUM)
    if right.type in NUMBERS:
        return _infix(left, symbol, convert(right, "integer"), left.type, Level.SUM)
    of = "timestamp" if left.type == "date" and right.type != UNTYPED else left.type
    if right.factors and left.type != "time":
        each, times = right.factors
        months, days, microseconds = literals.span(each.text or "")
        # Private rows add an interval only a whole number of times, and at most 2³¹.
        if not months and (microseconds % 10**6 or not times.is_whole):
            step = convert(number(days * DAY * 10**6 + microseconds), "bigint")
            start = call("epoch_us", "bigint", convert(left, "timestamp"))
            moved = add(start, convert(multiply(times, step), "bigint"), symbol)
            return call("make_timestamp", of, moved)
        right = multiply(each, times)
    return _infix(left, symbol, right, of, Level.SUM)


def subtract(left: Value, right: Value) -> Value:
    if right.type in TIMES:
        left = implied(left, right.type)
    return add(left, right, "-")


def multiply(left: Value, right: Value) -> Value:
    if right.type == "interval":
        left, right = right, left
    if left.type != "interval":
        left, right, of = _numbers(left, right)
        return _infix(left, "*", right, of, Level.PRODUCT)
    right = implied(right, "double")
    if left.factors:
        left, earlier = left.factors
        right = multiply(earlier, right)
    times = convert(right, "bigint") if right.is_whole else right
    product = _infix(left, "*", times, "interval", Level.PRODUCT)
    return replace(product, factors=(left, right)) if left.text else product


def _divisor(value: Value) -> Value:
    """Make a divisor of 0 give NULL, since noise can make any count 0 after it was paid for."""
    if value.text is None or value.type not in NUMBERS:
        guarded = call("nullif", value.type, value, number(0), whole=value.whole)
        return value if value.sql.startswith("nullif(") and value.sql.endswith(", 0)") else guarded
    if not Decimal(value.text):
        raise QueryRefused("This divides by zero.", hint="Correct this constant.")
    return value


def divide(left: Value, right: Value) -> Value:
    if left.type == "interval":
        return _infix(left, "/", _divisor(implied(right, "double")), left.type, Level.PRODUCT)
    left, right, of = _numbers(left, right)
    symbol = "//" if of in INTEGERS else "/"
    return _infix(left, symbol, _divisor(right), "ratio" if of == "numeric" else of, Level.PRODUCT)


def modulo(left: Value, right: Value) -> Value:
    left, right, of = _numbers(left, right)
    return _infix(left, "%", _divisor(right), of, Level.PRODUCT)


def bits(symbol: str, left: Value, right: Value) -> Value:
    left, right, of = _numbers(left, right)
    return Value(f"{left.at(Level.ATOM)} {symbol} {right.at(Level.ATOM)}", of, Level.BITS)


def concatenate(left: Value, right: Value) -> Value:
    if left.type.endswith("[]") or right.type.endswith("[]"):
        return _infix(left, "||", right, common([left, right]), Level.CONCAT)
    left, right = (v if v.type == OTHER else convert(v, "text") for v in (left, right))
    return _infix(left, "||", right, "text", Level.CONCAT)


def test(sql: str) -> Value:
    return Value(sql, "boolean", Level.TEST)


def operand(value: Value) -> str:
    return value.at(Level.TEST + 1)


def compare(symbol: str, left: Value, right: Value) -> Value:
    if left.type == right.type == "row" and symbol in ("=", "<>"):
        pairs = zip(left.items or (), right.items or (), strict=False)
        if len(left.items or ()) == len(right.items or ()):
            return connect("AND" if symbol == "=" else "OR", [compare(symbol, *p) for p in pairs])
    left, right = alike([left, right])
    return test(f"{operand(left)} {symbol} {operand(right)}")


def connect(word: str, values: Sequence[Value]) -> Value:
    """Join conditions with AND or OR."""
    if not values:
        return Value("TRUE" if word == "AND" else "FALSE", "boolean")
    level = Level[word]
    sql = f" {word} ".join(implied(value, "boolean").at(level) for value in values)
    return Value(sql, "boolean", level)


def deny(value: Value) -> Value:
    return Value(f"NOT {implied(value, 'boolean').at(Level.ATOM)}", "boolean", Level.NOT)


def among(value: Value, items: Sequence[Value]) -> Value:
    if not items or value.type == "row":
        return connect("OR", [compare("=", value, item) for item in items])
    value, *items = alike([value, *items])
    return test(f"{operand(value)} IN ({listed(items)})")


def quantified(symbol: str, word: str, value: Value, members: Value) -> Value:
    """Return a comparison with ANY or ALL of an array."""
    items = as_array(members).items
    if items is None:
        if members.type == UNTYPED:
            return convert(members, "boolean")
        return test(f"{operand(value)} {symbol} {word} (SELECT unnest({members.sql}))")
    if (symbol, word) == ("=", "ANY"):
        return among(value, items)
    if (symbol, word) == ("<>", "ALL"):
        return deny(among(value, items))
    return connect("OR" if word == "ANY" else "AND", [compare(symbol, value, i) for i in items])
