"""Cells: how one ε buys a count, a sum, a mean and a variance together.

A row with the value t, scaled to [0, 1], spreads a weight of exactly 1 over its statistic's
cells. No share is negative, so the row moves the cells by 1 in all, however many there are.

    COUNT      1
    MEAN       1 − t, t                    Kulesza, Suresh and Wang 2024
    VARIANCE   (1 − t)², 2t(1 − t), t²     Takakura, Liew and Hasegawa 2025

A row whose value is NULL puts its whole weight in one more cell, which comes last.
"""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from dpsql.privacy.samplers import Integers


class Kind(Enum):
    ROWS = "rows"  # COUNT(*) alone: one cell
    COUNT = "count"
    MEAN = "mean"
    VARIANCE = "variance"
    SIGNED_SUM = "signed sum"  # one cell, the sum itself; it says nothing of the count


class Sums(NamedTuple):
    """Exact sums for each group, over integers v. Those that a kind does not need are 0."""

    rows: Integers
    values: Integers  # how many v are not NULL
    total: Integers  # Σv
    squares: Integers  # Σv²


_WIDTH = {Kind.ROWS: 1, Kind.COUNT: 2, Kind.MEAN: 3, Kind.VARIANCE: 4, Kind.SIGNED_SUM: 1}


@dataclass(frozen=True)
class Cells:
    """The cells of one statistic whose values are integers from `low` to `high`."""

    kind: Kind
    low: int = 0
    high: int = 1
    nullable: bool = True  # false leaves the NULL cell out of counts; privacy never rests on it

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise ValueError("Cells need low < high.")

    @property
    def width(self) -> int:
        return _WIDTH[self.kind]

    @property
    def counted(self) -> int:
        """Return how many of the first cells add up to the number of rows."""
        if self.kind is Kind.SIGNED_SUM:
            return 0
        return self.width if self.nullable or self.kind is Kind.ROWS else self.width - 1

    @property
    def weight(self) -> int:
        """Return how far one row can move the integer cells, in L1.

        >>> Cells(Kind.SIGNED_SUM, -20, 5).weight, Cells(Kind.VARIANCE, -20, 5).weight
        (20, 625)
        """
        if self.kind is Kind.SIGNED_SUM:
            return max(abs(self.low), abs(self.high))
        span = self.high - self.low
        return {Kind.MEAN: span, Kind.VARIANCE: span * span}.get(self.kind, 1)

    def of(self, sums: Sums) -> list[Integers]:
        """Return the cells, which are linear in the sums, times `weight` to keep them whole."""
        if self.kind is Kind.ROWS:
            return [sums.rows]
        if self.kind is Kind.SIGNED_SUM:
            return [sums.total]
        n, low, span = sums.values, self.low, self.high - self.low
        nulls = (sums.rows - n) * self.weight
        if self.kind is Kind.COUNT:
            return [n, nulls]
        first = sums.total - low * n
        if self.kind is Kind.MEAN:
            return [span * n - first, first, nulls]
        second = sums.squares - 2 * low * sums.total + low * low * n
        mixed = span * first - second
        return [span * span * n - 2 * mixed - second, 2 * mixed, second, nulls]
