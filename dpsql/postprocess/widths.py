"""Give a result's exact numbers the types that DuckDB gives them. Ours may be wider."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from dpsql.plan import types
from dpsql.plan.measurement import KeyValue
from dpsql.plan.types import Type
from dpsql.sandbox import Rows


def fits(value: int | Decimal, of: Type) -> bool:
    """Return whether an exact type holds a value.

    >>> fits(-128, types.INTEGERS["TINYINT"]), fits(128, types.INTEGERS["TINYINT"])
    (True, False)
    """
    if of.kind == "integer":
        return -of.limit <= value < of.limit
    return bool(-of.limit <= Fraction(value) * 10**of.scale <= of.limit)


def holding(name: str, keys: Iterable[KeyValue]) -> str:
    """Return a key's type, or the next integer type that holds all its values."""
    if name not in types.INTEGERS:
        return name
    values = [int(key) for key in keys if key is not None]
    ends = min(values, default=0), max(values, default=0)
    wider = [of for of in types.INTEGERS.values() if of.limit >= types.INTEGERS[name].limit]
    return next((of.name for of in wider if all(fits(end, of) for end in ends)), "HUGEINT")


def as_described(header: Rows, computed: list[str], rows: list[tuple[Any, ...]]) -> Rows:
    """Return rows under the header's types, but for a column whose values do not fit its own."""
    names = []
    for i, (described, found) in enumerate(zip(header.types, computed, strict=True)):
        to, of = (types.named(name.removesuffix("[]")) for name in (described, found))
        if described != found and to and of and to.is_exact:
            cells = [row[i] for row in rows if row[i] is not None]
            values = [v for c in cells for v in c if v is not None] if "[" in found else cells
            alike = (to.kind, to.scale) == (of.kind, of.scale)
            if alike and fits(min(values, default=0), to) and fits(max(values, default=0), to):
                found = described
        names.append(found)
    return Rows(header.names, names, rows)
