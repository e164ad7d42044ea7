"""Cells: how one ε buys a count, a sum, a mean and a variance together.

A row with the value t, scaled to [0, 1], spreads a weight of exactly 1 over its statistic's
cells. No share is negative, so the row moves the cells by 1 in all, however many there are.

    COUNT      1
    MEAN       1 − t, t                    Kulesza, Suresh and Wang 2024
    VARIANCE   (1 − t)², 2t(1 − t), t²     Takakura, Liew and Hasegawa 2025
    COVARIANCE the four products of (1 − s, s) and (1 − t, t)

A row whose value is NULL puts its whole weight in one more cell, which comes last.

For quantiles the cells are a TREE of histograms, each finer than the last. A row puts an even
share of its weight in one bin of each.
"""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from dpsql.privacy.samplers import Integers


class Kind(Enum):
    ROWS = "rows"  # COUNT(*) alone: one cell
    COUNT = "count"
    MEAN = "mean"
    VARIANCE = "variance"
    SIGNED_SUM = "signed sum"  # one cell, the sum itself; it says nothing of the count
    COVARIANCE = "covariance"
    DISTINCT = "distinct"  # one cell; a row adds at most one to its group's distinct values
    TREE = "tree"


class Sums(NamedTuple):
    """Exact sums for each group, over integers v. Those that a kind does not need are 0."""

    rows: Integers  # for a tree, a row of bins for each group
    values: Integers  # how many v are not NULL
    total: Integers  # Σv
    squares: Integers  # Σv², or Σuv for a covariance
    other: Integers  # Σu


_WIDTH = {Kind.COUNT: 2, Kind.MEAN: 3, Kind.VARIANCE: 4, Kind.COVARIANCE: 5}
_BRANCHING = 20  # at most; near where the error of a rank is least


@dataclass(frozen=True)
class Cells:
    """The cells of one statistic whose values are integers from `low` to `high`."""

    kind: Kind
    low: int = 0
    high: int = 1
    nullable: bool = True  # false leaves the NULL cell out of counts; privacy never rests on it
    other: "Cells | None" = None  # the range of a covariance's u
    stride: int = 1  # how many values share one of a tree's finest bins

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise ValueError("Cells need low < high.")

    @property
    def levels(self) -> list[int]:
        """Return how many bins each histogram of a tree has.

        >>> Cells(Kind.TREE, 0, 100).levels
        [11, 121]
        """
        bins = (self.high - self.low + self.stride // 2) // self.stride + 1
        depth = next(d for d in range(1, bins + 1) if _BRANCHING**d >= bins)
        branching = next(b for b in range(1, bins + 1) if b**depth >= bins)
        return [branching**level for level in range(1, depth + 1)]

    @property
    def width(self) -> int:
        return sum(self.levels) if self.kind is Kind.TREE else _WIDTH.get(self.kind, 1)

    @property
    def counted(self) -> int:
        """Return how many of the first cells add up to the count."""
        if self.kind in (Kind.SIGNED_SUM, Kind.TREE):
            return 0
        return self.width if self.nullable or self.width == 1 else self.width - 1

    @property
    def weight(self) -> int:
        """Return how far one row can move the integer cells, in L1.

        >>> Cells(Kind.SIGNED_SUM, -20, 5).weight, Cells(Kind.VARIANCE, -20, 5).weight
        (20, 625)
        """
        if self.kind is Kind.SIGNED_SUM:
            return max(abs(self.low), abs(self.high))
        if self.kind is Kind.TREE:
            return len(self.levels)
        span = self.high - self.low
        if self.other:
            return span * (self.other.high - self.other.low)
        return {Kind.MEAN: span, Kind.VARIANCE: span * span}.get(self.kind, 1)

    def of(self, sums: Sums) -> Integers:
        """Return a row of cells for each group: linear in the sums, and whole, times `weight`."""
        if self.kind is Kind.TREE:
            finest, groups = self.levels[-1], len(sums.rows)
            levels = [sums.rows.reshape(groups, n, finest // n).sum(axis=2) for n in self.levels]
            return np.concatenate(levels, axis=1)
        return np.stack(self._columns(sums), axis=1)

    def _columns(self, sums: Sums) -> list[Integers]:
        alone = {Kind.ROWS: sums.rows, Kind.DISTINCT: sums.values, Kind.SIGNED_SUM: sums.total}
        if self.kind in alone:
            return [alone[self.kind]]
        n, low, span = sums.values, self.low, self.high - self.low
        nulls = (sums.rows - n) * self.weight
        if self.kind is Kind.COUNT:
            return [n, nulls]
        first = sums.total - low * n
        if self.kind is Kind.MEAN:
            return [span * n - first, first, nulls]
        # A variance is the covariance of v with itself, with the two mixed cells added up.
        u, total_u = (self.other, sums.other) if self.other else (self, sums.total)
        both = sums.squares - low * total_u - u.low * first
        only_v, only_u = (u.high - u.low) * first - both, span * (total_u - u.low * n) - both
        mixed = [only_v, only_u] if self.other else [only_v + only_u]
        return [self.weight * n - only_v - only_u - both, *mixed, both, nulls]
