"""A measurement: the point where an aggregate first mixes different people's rows.

The SQL that touches private data is generated from this value alone. Its source gives each row
one owner, and each person's rows weigh at most `cap` in all: either the source has no more, or
each of a person's n rows gets the weight min(1, cap / n). Keys and arguments are functions of one
row. `privacy.mechanism` takes the argument from there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Expr, columns
from dpsql.plan.relations import Relation, Sample, check_keys
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.cost import Cost
from dpsql.privacy.gaussian import Gaussian
from dpsql.privacy.laplace import Laplace
from dpsql.privacy.mechanism import Mechanism

MAX_PUBLIC_GROUPS = 250_000
MAX_STATISTICS = 200
MAX_CELLS = 10_000_000  # over all public groups
# Weights are whole multiples of 1 / GRAIN, rounded down, so that weighted sums stay exact.
GRAIN = 2**16
# The largest size of a value on its grid: floats must be exact, and squares must fit 64 bits
# with room to spare, since DuckDB adds larger ones a third more slowly.
GRID_LIMIT = {Kind.VARIANCE: 2**26, Kind.MEAN: 2**44, Kind.SIGNED_SUM: 2**44}
GRID_LIMIT |= {Kind.COVARIANCE: 2**26, Kind.TREE: 2**20}

# A key as it leaves the engine: a boolean, a 64-bit integer, or any other value as text.
KeyValue = bool | int | str | None


@dataclass(frozen=True)
class Key:
    expr: Expr
    domain: tuple[KeyValue, ...] | None = None  # the public values; NULL is not among them

    def __post_init__(self) -> None:
        check_keys([self.expr])


@dataclass(frozen=True)
class Domain:
    """The public combinations of some keys. Rows with any other go to one more group, last."""

    keys: tuple[int, ...]
    rows: tuple[tuple[KeyValue, ...], ...]


@dataclass(frozen=True)
class Statistic:
    """An argument, counted in whole `step`s and clipped to the range of its `cells`."""

    cells: Cells
    argument: Expr | None = None
    step: Fraction = Fraction(1)
    clip: tuple[int, int] = (0, 1)
    other: "Statistic | None" = None  # the second argument of a covariance

    def __post_init__(self) -> None:
        cells, (low, high) = self.cells, self.clip
        if not cells.low <= low <= high <= cells.high:
            raise ValueError("Clipped values must lie within the range of their cells.")
        if max(abs(low), abs(high)) > GRID_LIMIT.get(cells.kind, 1):
            raise ValueError("The grid is too fine.")
        if (self.argument is None) != (cells.kind is Kind.ROWS):
            raise ValueError("Every statistic but a count of rows has an argument.")
        if cells.other != (self.other and self.other.cells) or (
            self.other and self.other.cells.kind is not Kind.VARIANCE
        ):
            raise ValueError("The cells of a covariance have the range of each argument.")


@dataclass(frozen=True)
class Measurement:
    source: Relation
    keys: tuple[Key, ...]
    statistics: tuple[Statistic, ...]
    cap: int
    cost: Cost
    joint: tuple[Domain, ...] = ()  # for keys that are listed together, in place of their own

    def __post_init__(self) -> None:
        ownership = self.source.ownership
        kinds = {statistic.cells.kind for statistic in self.statistics}
        if not set(columns(*self.expressions)) <= set(self.source.columns):
            raise ValueError("A measurement reads only the columns of its source.")
        if not ownership.private or self.cap < 1 or (self.weighted and not ownership.anchors):
            raise ValueError("A measurement caps each person's rows.")
        if Kind.DISTINCT in kinds and self.weighted:
            raise ValueError("Distinct values cannot be weighted.")
        if kinds & {Kind.DISTINCT, Kind.TREE} and len(self.statistics) > 1:
            raise ValueError("Distinct values and histograms are measured on their own.")
        if not 0 < len(self.statistics) <= MAX_STATISTICS:
            raise QueryRefused(
                f"One SELECT may aggregate up to {MAX_STATISTICS} different arguments.",
                hint="Use GROUP BY instead of one aggregate for each case.",
            )

    def check_size(self) -> None:
        cells = sum(statistic.cells.width for statistic in self.statistics)
        if math.prod(self.shape or ()) * cells > MAX_CELLS:
            raise QueryRefused(
                f"The groups and aggregates together need more than {MAX_CELLS:,} noisy cells.",
                hint="Ask for fewer groups, or fewer aggregates at a time.",
            )

    @property
    def expressions(self) -> list[Expr]:
        both = (each for s in self.statistics for each in (s, s.other) if each)
        return [*(key.expr for key in self.keys), *(s.argument for s in both if s.argument)]

    @cached_property
    def all_expressions(self) -> list[Expr]:
        """Return its own, and those of every step of its source."""
        return [*self.expressions, *(e for step in self.source.walk() for e in step.expressions)]

    @property
    def weighted(self) -> bool:
        ownership = self.source.ownership
        return not (ownership.strict and ownership.cap and ownership.cap <= self.cap)

    @cached_property
    def mechanism(self) -> Mechanism:
        source, keys = self.source, tuple(key.expr for key in self.keys)
        once_a_group = isinstance(source, Sample) and source.keys == keys and self.domains is None
        return (Gaussian if self.cost.rho else Laplace)(
            tuple(statistic.cells for statistic in self.statistics),
            self.cost,
            cap=self.cap,
            grain=GRAIN if self.weighted else 1,
            most_in_a_group=1 if once_a_group else self.cap,
        )

    @cached_property
    def domains(self) -> tuple[Domain, ...] | None:
        """Return the domains whose product is the public groups; None if there are not such."""
        return public_domains(self.keys, self.joint)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.domains is None else tuple(len(d.rows) + 1 for d in self.domains)

    @cached_property
    def _hash(self) -> int:
        return hash((self.source, self.keys, self.statistics, self.cap, self.cost))

    def __hash__(self) -> int:
        return self._hash


def public_domains(keys: tuple[Key, ...], joint: tuple[Domain, ...]) -> tuple[Domain, ...] | None:
    together = {position for domain in joint for position in domain.keys}
    domains = list(joint)
    for position, key in enumerate(keys):
        if position not in together:
            if key.domain is None:
                return None
            domains.append(Domain((position,), tuple(zip(key.domain))))
    groups = math.prod(len(domain.rows) + 1 for domain in domains)
    # One list is as large as it is; it is products that grow without anyone meaning them to.
    if groups > MAX_PUBLIC_GROUPS and len(domains) > 1:
        return None
    return tuple(sorted(domains, key=lambda domain: domain.keys))


def positions(
    domains: Sequence[Domain], keys: Sequence[Sequence[KeyValue]], size: int
) -> NDArray[np.int64]:
    """Return which public group each of `size` combinations of keys belongs to."""
    position = np.zeros(size, dtype=np.int64)
    for domain in domains:
        index, other = {row: i for i, row in enumerate(domain.rows)}, len(domain.rows)
        found = zip(*(keys[key] for key in domain.keys), strict=True)
        position = position * (other + 1) + np.array([index.get(k, other) for k in found], np.int64)
    return position
