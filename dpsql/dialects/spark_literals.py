"""Names, types and constants as Spark SQL.

Spark lacks three of the plan's types. A HUGEINT is a DECIMAL(38,0), a TIME is the microseconds
since midnight, and an INTERVAL is its `months` and its `total` microseconds at 30 days a month.
"""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from dpsql.dialects import duckdb_literals
from dpsql.dialects.connection import Connection
from dpsql.errors import QueryRefused
from dpsql.plan.expr import Constant
from dpsql.plan.types import Type

Spelling = Callable[..., str]  # takes a call, and the SQL of each of its arguments

DAY = 86_400 * 10**6  # microseconds
MONTH = 30 * DAY

_NAMES = {"VARCHAR": "STRING", "HUGEINT": "DECIMAL(38,0)", "TIME": "BIGINT"}
_NAMES |= {"INTERVAL": "STRUCT<total: BIGINT, months: BIGINT>"}
_SUFFIXES = {"TINYINT": "Y", "SMALLINT": "S", "INTEGER": "", "BIGINT": "L"}


class _Count(NamedTuple):
    """How a time travels between the engines, as a number."""

    from_duckdb: str
    to_spark: str
    from_spark: str
    to_duckdb: str
    most: int  # in size, for DuckDB to hold it


_NUMBERED = {
    "date": _Count(
        "({} - DATE '1970-01-01')::INTEGER",
        "date_from_unix_date({})",
        "unix_date({})",
        "(DATE '1970-01-01' + {})",
        2**31 - 2,
    ),
    "timestamp": _Count(
        "epoch_us({})", "timestamp_micros({})", "unix_micros({})", "make_timestamp({})", 92 * 10**17
    ),
    "time": _Count("epoch_us({})", "{}", "{}", "make_timestamp({})::TIME", DAY),
}


def unsupported(what: str, hint: str = "Write it another way.") -> QueryRefused:
    return QueryRefused(f"{what} cannot be used on private rows in Spark.", hint=hint)


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"


def type_name(of: Type) -> str:
    return _NAMES.get(of.name, of.name)


def double(value: float) -> str:
    if not math.isfinite(value) or str(value) == "-0.0":
        return f"CAST('{value}' AS DOUBLE)"
    return f"({value!r}D)" if value < 0 else f"{value!r}D"


def between(value: str, low: object, high: object) -> str:
    return f"CASE WHEN {value} >= {low} AND {value} <= {high} THEN {value} END"


def template(text: str) -> Spelling:
    return lambda _, *args: text.format(*args)


def sent(value: str, of: Type) -> str:
    """Return the DuckDB SQL for a value, in a form that Spark takes from Arrow or from text."""
    if of.kind in _NUMBERED:
        finite = value if of.kind == "time" else f"CASE WHEN isfinite({value}) THEN {value} END"
        return _NUMBERED[of.kind].from_duckdb.format(finite)
    return f"TRY_CAST({value} AS DECIMAL(38,0))" if of.name == "HUGEINT" else value


def received(value: str, of: Type) -> str:
    """Return the Spark SQL for a value that was `sent`."""
    if of.kind == "interval":
        raise unsupported("A column of intervals", "Use date_diff(unit, start, end).")
    if of.kind in _NUMBERED:
        return _NUMBERED[of.kind].to_spark.format(value)
    return f"CAST({value} AS {type_name(of)})"


def returned(value: str, of: Type) -> str:
    """Return the Spark SQL for a value that goes to DuckDB; NULL if DuckDB could not hold it."""
    if count := _NUMBERED.get(of.kind):
        return between(count.from_spark.format(value), -count.most, count.most)
    return f"try_validate_utf8({value})" if of.kind == "text" else value


def restored(value: str, of: Type) -> str:
    """Return the DuckDB SQL for a value that was `returned`."""
    count = _NUMBERED.get(of.kind)
    return count.to_duckdb.format(value) if count else f"CAST({value} AS {of.name})"


def literal(constant: Constant) -> str:
    text, to = constant.text, constant.type
    if text is not None and to.kind == "text":
        return quote(text)
    if to.name in _SUFFIXES and (digits := duckdb_literals.bare(constant)):
        return re.sub(r"\d+", rf"\g<0>{_SUFFIXES[to.name]}", digits)
    return _read(constant)


@lru_cache(maxsize=10_000)
def _read(constant: Constant) -> str:
    """Let DuckDB read a constant's text, which is in its notation."""
    to, value = constant.type, duckdb_literals.literal(constant)
    if constant.text is None or _evaluate(value + " IS NULL")[0]:
        return f"CAST(NULL AS {type_name(to)})"
    if to.kind == "interval":
        return _interval(value)
    (found,) = _evaluate(sent(value, to))
    if found is None:
        raise unsupported(f"The constant {constant.text[:60]}", "Use a smaller, finite value.")
    if to.kind == "float":
        return double(found) if to.name == "DOUBLE" else received(double(found), to)
    if to.kind == "boolean":
        return str(found).lower()
    if to.kind in _NUMBERED:
        return received(f"({found}{'L' * (to.kind != 'date')})", to)
    return received(f"{found:f}BD" if not isinstance(found, int) else f"{found}BD", to)


def _interval(value: str) -> str:
    months = f"(12 * year({value}) + month({value}))"
    count, rest = _evaluate(f"{months}, epoch_us({value} - to_months({months}::INTEGER))")
    if abs(total := count * MONTH + rest) >= 2**63:
        raise unsupported("An interval this long", "Shorten it.")
    return f"named_struct('total', {total}L, 'months', {count}L)"


def _evaluate(items: str) -> tuple[Any, ...]:
    with _reader().cursor() as cursor:
        return cursor.execute(f"SELECT {items}").fetchall()[0]


@cache
def _reader() -> Connection:
    return Connection("SET threads = 1")
