"""A measurement: the point where an aggregate first mixes different people's rows.

The SQL that touches private data is generated from this value alone. Its filter, keys and
arguments are row expressions over one table in which each row is one person, so adding a person
adds at most one row, to one group. `privacy.laplace` takes the argument from there.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Column, Expr, columns
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.cost import Cost
from dpsql.privacy.laplace import Laplace

MAX_PUBLIC_GROUPS = 250_000
MAX_STATISTICS = 200
# The largest size of a value on its grid: floats must be exact, and squares must fit 64 bits
# with room to spare, since a 128-bit sum that often carries is slow.
GRID_LIMIT = {Kind.VARIANCE: 2**28, Kind.MEAN: 2**44, Kind.SIGNED_SUM: 2**44}

# A key as it leaves the engine: a boolean, a 64-bit integer, or any other value as text.
KeyValue = bool | int | str | None


@dataclass(frozen=True)
class Scan:
    """A private table, as far as the schema declares it."""

    table: str
    columns: tuple[Column, ...]


@dataclass(frozen=True)
class Key:
    expr: Expr
    domain: tuple[KeyValue, ...] | None = None  # the public values; NULL is not among them

    def __post_init__(self) -> None:
        # Equal intervals have several spellings, and the one shown would be some person's.
        if self.expr.type.kind == "interval":
            raise QueryRefused(
                "An interval cannot be a group key.", hint="Group by date_diff(unit, start, end)."
            )


@dataclass(frozen=True)
class Statistic:
    """An argument, counted in whole `step`s and clipped to the range of its `cells`."""

    cells: Cells
    argument: Expr | None = None
    step: Fraction = Fraction(1)
    clip: tuple[int, int] = (0, 1)

    def __post_init__(self) -> None:
        cells, (low, high) = self.cells, self.clip
        if not cells.low <= low <= high <= cells.high:
            raise ValueError("Clipped values must lie within the range of their cells.")
        if max(abs(low), abs(high)) > GRID_LIMIT.get(cells.kind, 1):
            raise ValueError("The grid is too fine.")
        if (self.argument is None) != (cells.kind is Kind.ROWS):
            raise ValueError("Every statistic but a count of rows has an argument.")


@dataclass(frozen=True)
class Measurement:
    source: Scan
    filter: Expr
    keys: tuple[Key, ...]
    statistics: tuple[Statistic, ...]
    cost: Cost

    def __post_init__(self) -> None:
        if not set(columns(*self.expressions)) <= set(self.source.columns):
            raise ValueError("A measurement reads only the declared columns of its source.")
        if self.filter.type.kind != "boolean":
            raise ValueError("A filter is boolean.")
        if not 0 < len(self.statistics) <= MAX_STATISTICS:
            raise QueryRefused(
                f"One SELECT may aggregate up to {MAX_STATISTICS} different arguments.",
                hint="Use GROUP BY instead of one aggregate for each case.",
            )

    @property
    def expressions(self) -> list[Expr]:
        arguments = (s.argument for s in self.statistics if s.argument is not None)
        return [self.filter, *(key.expr for key in self.keys), *arguments]

    @cached_property
    def mechanism(self) -> Laplace:
        return Laplace(tuple(statistic.cells for statistic in self.statistics), self.cost)

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        return public_shape(self.keys)


def public_shape(keys: tuple[Key, ...]) -> tuple[int, ...] | None:
    """Return how many groups each key has, NULL included; None if they cannot all be listed."""
    shape = tuple(len(key.domain) + 1 for key in keys if key.domain is not None)
    return shape if len(shape) == len(keys) and math.prod(shape) <= MAX_PUBLIC_GROUPS else None
