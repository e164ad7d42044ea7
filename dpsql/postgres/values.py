"""A translated expression: its SQL for DuckDB, and the type that PostgreSQL would give it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import QueryRefused

INTEGERS = ("smallint", "integer", "bigint")
# From narrow to wide. A "ratio" is a numeric that DuckDB holds as a DOUBLE, such as a mean.
NUMBERS = (*INTEGERS, "numeric", "ratio", "real", "double")
# A timestamptz is held as a TIMESTAMP in UTC.
TIMES = ("date", "timestamp", "timestamptz")
UNTYPED = "untyped"  # NULL, or a quoted literal, which takes the type of what it meets
OTHER = "other"  # left to DuckDB

_STORED = {
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), "smallint"),
    **dict.fromkeys(("USMALLINT", "INTEGER"), "integer"),
    **dict.fromkeys(("UINTEGER", "BIGINT"), "bigint"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "DECIMAL"), "numeric"),
    **dict.fromkeys(("VARCHAR", "ENUM", "UUID"), "text"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp"),
    **{name.upper(): name for name in ("double", "boolean", "date", "time", "interval")},
    "FLOAT": "real",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
}


class Level(IntEnum):
    """How tightly the outermost operator binds."""

    OR = 1
    AND = 2
    NOT = 3
    TEST = 4
    BITS = 5
    CONCAT = 6
    SUM = 7
    PRODUCT = 8
    SIGN = 9
    ATOM = 10


@dataclass(frozen=True, slots=True)
class Value:
    sql: str
    type: str = OTHER
    level: Level = Level.ATOM
    whole: bool = False  # known to have no fraction, whatever its type
    text: str | None = None  # of a constant
    items: tuple["Value", ...] | None = None  # of a written-out array or row
    factors: tuple["Value", "Value"] | None = None  # of a constant interval times a number

    def at(self, level: int) -> str:
        """Return the SQL as an operand that must bind at least as tightly as `level`."""
        return self.sql if self.level >= level else f"({self.sql})"

    def typed(self, name: str) -> "Value":
        return replace(self, type=name)

    def named(self, sql: str) -> "Value":
        """Return a reference to this value from another query."""
        return Value(sql, "text" if self.type == UNTYPED else self.type, whole=self.whole)

    @property
    def is_whole(self) -> bool:
        return self.whole or self.type in INTEGERS

    @property
    def integer(self) -> int | None:
        """Return the value of a small whole constant."""
        return int(self.text) if self.text and re.fullmatch(r"-?\d{1,18}", self.text) else None

    def constant(self, role: str) -> str:
        if self.text is None:
            raise QueryRefused(f"{role} must be a constant.", hint="Write it as a literal.")
        return self.text


NULL = Value("NULL", UNTYPED)
NOW = Value("now()", "timestamptz")


def stored(name: str) -> str:
    """Return the type of a column that DuckDB calls `name`."""
    return _STORED.get(name.partition("(")[0], OTHER)


def string(text: str, of: str = "text") -> Value:
    return Value(quote(text), of, text=text)


def number(written: str | int) -> Value:
    text = str(written)
    level = Level.SIGN if text.startswith("-") else Level.ATOM
    if re.fullmatch(r"-?\d{1,38}", text):
        size = max(int(text), -int(text) - 1)
        of = "integer" if size < 2**31 else "bigint" if size < 2**63 else "numeric"
        return Value(text, of, level, whole=True, text=text)
    exact = "e" not in text.lower() and len(text) < 40
    return Value(text, "numeric" if exact else "ratio", level, text=text)


def call(name: str, of: str, *args: Value, whole: bool = False) -> Value:
    return Value(f"{name}({listed(args)})", of, whole=whole)


def listed(values: Iterable[Value]) -> str:
    return ", ".join(value.sql for value in values)


def common(values: Iterable[Value]) -> str:
    """Return the type in which values meet."""
    found = [value.type for value in values if value.type != UNTYPED]
    for family in (NUMBERS, TIMES):
        if found and all(name in family for name in found):
            return max(found, key=family.index)
    return UNTYPED if not found else found[0] if len(set(found)) == 1 else OTHER
