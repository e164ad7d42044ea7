"""The types of row expressions, each with a bound that holds whatever the rows contain."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dpsql.errors import QueryRefused

Kind = Literal[
    "null",
    "boolean",
    "integer",
    "decimal",
    "float",
    "text",
    "date",
    "timestamp",
    "time",
    "interval",
]

MAX_EXACT = 10**38 - 1
# What a stored text counts for, in the estimate of how long an expression's text can get.
NOMINAL_LENGTH = 100


@dataclass(frozen=True, slots=True)
class Type:
    kind: Kind
    name: str  # in SQL
    limit: int = 0  # exact numbers: the largest size, without the point; text: the nominal length
    scale: int = 0  # digits after the point
    collation: frozenset[str] = frozenset()

    @property
    def is_exact(self) -> bool:
        return self.kind in ("integer", "decimal")

    @property
    def is_wide(self) -> bool:
        """Return whether this is an exact number that takes 128 bits."""
        return self.name == "HUGEINT" or bool(re.match(r"DECIMAL\((19|[23]\d),", self.name))

    @property
    def is_number(self) -> bool:
        return self.is_exact or self.kind == "float"

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "timestamp")

    def limit_at(self, scale: int) -> int:
        """Return `limit` as it would be with `scale` digits after the point."""
        return int(self.limit * 10 ** (scale - self.scale))


NULL = Type("null", "INTEGER")
BOOLEAN = Type("boolean", "BOOLEAN", 1)
FLOAT = Type("float", "FLOAT")
DOUBLE = Type("float", "DOUBLE")
TEXT = Type("text", "VARCHAR", NOMINAL_LENGTH)
DATE = Type("date", "DATE")
TIMESTAMP = Type("timestamp", "TIMESTAMP")
TIME = Type("time", "TIME")  # of day; no column has it
INTERVAL = Type("interval", "INTERVAL")
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
INTEGERS = {
    name: Type("integer", name, min(2 ** (bits - 1), MAX_EXACT)) for name, bits in _BITS.items()
}

_BY_NAME = INTEGERS | {t.name: t for t in (BOOLEAN, FLOAT, DOUBLE, TEXT, DATE, TIMESTAMP, INTERVAL)}


def named(name: str) -> Type | None:
    """Return the type that SQL spells so, if row expressions may have it."""
    if match := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        width, scale = map(int, match.groups())
        return Type("decimal", f"DECIMAL({width},{scale})", 10**width - 1, scale)
    return _BY_NAME.get(name)


def integer(limit: int) -> Type:
    return Type("integer", "BIGINT" if limit < 2**63 else "HUGEINT", min(limit, MAX_EXACT))


def decimal(limit: int, scale: int) -> Type:
    if scale > 37:
        raise QueryRefused(
            "This expression needs more than 37 digits after the point.",
            hint="Cast one of its operands to DOUBLE.",
        )
    width = 18 if limit < 10**18 and scale < 18 else 38
    return Type("decimal", f"DECIMAL({width},{scale})", min(limit, MAX_EXACT), scale)


def exact(limit: int, scale: int, like: Sequence[Type]) -> Type:
    """Return a type wide enough for `limit`, which is a decimal if any of `like` is."""
    return decimal(limit, scale) if any(t.kind == "decimal" for t in like) else integer(limit)


def text(length: int, like: Sequence[Type] = ()) -> Type:
    collations = {t.collation for t in like if t.collation}
    if len(collations) > 1:
        raise QueryRefused(
            "Text columns with different collations cannot be mixed.",
            hint="Compare each with a constant instead.",
        )
    return replace(TEXT, limit=length, collation=frozenset[str]().union(*collations))


def collate(collation: frozenset[str]) -> str:
    """Return the clause that gives text a collation, or nothing where it has none."""
    return f" COLLATE {'.'.join(sorted(collation))}" if collation else ""


def common(types: Sequence[Type]) -> Type:
    """Return the type in which values of these types are compared or chosen among."""
    types = [t for t in types if t.kind != "null"] or [NULL]
    kinds = {t.kind for t in types}
    if len(set(types)) == 1:
        return types[0]
    if kinds == {"text"}:
        return text(max(t.limit for t in types), types)
    if kinds == {"date", "timestamp"}:
        return TIMESTAMP
    if not kinds <= {"boolean", "integer", "decimal", "float"}:
        raise QueryRefused(
            f"Values of the types {' and '.join(sorted(kinds))} cannot be mixed here.",
            hint="Cast them to one type.",
        )
    if "float" in kinds:
        return DOUBLE if DOUBLE in types else FLOAT
    scale = max(t.scale for t in types)
    widest = max(types, key=lambda t: t.limit_at(scale))
    result = exact(widest.limit_at(scale), scale, types)
    # Keeping a column's own type lets the engine skip blocks of rows by their statistics.
    if (widest.kind, widest.scale) == (result.kind, scale) and all(
        t.name == widest.name or t.limit_at(scale) < widest.limit for t in types
    ):
        return widest
    return result
