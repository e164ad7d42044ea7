"""What both kinds of noise share: a table of cells, with a row for each group.

Each statistic's cells are brought to one `unit` a row, so that the k statistics share the cost
evenly. A person's rows weigh at most `cap` in all, over all the groups.

Where keys are not public, a group is kept only if its noisy count reaches `threshold`. Groups
that exist with and without the person are covered by the noise. The person alone creates
at most `cap` others, with at most `most_in_a_group` rows each, and each of those is kept with
probability at most δ / cap.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpsql.privacy.cells import Cells, Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.samplers import INT64_SAFE, Integers

# Scales of about this size are far finer than the noise, and keep the sampler within int64.
_FINE = 2**44


@dataclass(frozen=True)
class Mechanism(ABC):
    statistics: tuple[Cells, ...]
    cost: Cost
    cap: int = 1
    grain: int = 1  # the sums count a whole row as this much
    most_in_a_group: int = 1

    @cached_property
    def unit(self) -> int:
        """Return the integer that stands for the weight of one row in one statistic."""
        share = Fraction(self.cost.nominal_epsilon) / (len(self.statistics) * self.cap)
        finest = max(math.ceil(_FINE * min(Fraction(1), share)), 2**16 * self.grain)
        return min(math.lcm(*(cells.weight for cells in self.statistics)) * self.grain, finest)

    @cached_property
    def rounded(self) -> int:
        """Return in how many cells rounding down to the unit can add, less than 1, to a person's
        effect. They have weight in at most cap · grain groups."""
        cells = sum(c.width for c in self.statistics if self.unit % (c.weight * self.grain))
        return cells * self.cap * self.grain

    @property
    @abstractmethod
    def deviation(self) -> float:
        """Return the standard deviation of one cell's noise, in rows."""

    @property
    @abstractmethod
    def margin(self) -> float:
        """Return the half-width that holds one cell's noise 95% of the time, in rows.

        A weighted sum of draws has no heavier tails than one draw, so margins add in quadrature.
        """

    @abstractmethod
    def _noise(self, size: int) -> Integers: ...

    @abstractmethod
    def _tail_bound(self, draws: int, delta: Fraction) -> int:
        """Return a k ≥ 1 that a sum of draws reaches with probability at most δ."""

    @cached_property
    def counted(self) -> list[bool]:
        """Return, for each cell, whether it is part of the count that meets the threshold."""
        return [i < cells.counted for cells in self.statistics for i in range(cells.width)]

    @cached_property
    def one_row(self) -> int:
        """Return the most that a single row adds to the counted cells."""
        return self.unit * sum(cells.counted > 0 for cells in self.statistics)

    @cached_property
    def threshold(self) -> int:
        if self.grain > 1 or not self.one_row:
            raise ValueError("A threshold needs a count of whole rows.")
        noise = self._tail_bound(sum(self.counted), self.cost.delta / self.cap)
        return self.most_in_a_group * self.one_row + noise

    def exact_cells(self, sums: Sequence[Sums]) -> Integers:
        """Return a row of cells for each group."""
        blocks = []
        for cells, exact in zip(self.statistics, sums, strict=True):
            factor = Fraction(self.unit, cells.weight * self.grain)
            # Bounds every intermediate value, the sums of squares included.
            size = max(abs(end) for c in (cells, cells.other) if c for end in (c.low, c.high))
            largest = 16 * size**2 * factor.numerator * max(int(exact.rows.sum()), 1)
            dtype = np.int64 if max(largest, factor.denominator) < INT64_SAFE else object
            whole = cells.of(Sums(*(array.astype(dtype) for array in exact)))
            blocks.append(whole * factor.numerator // factor.denominator)
        return np.concatenate(blocks, axis=1)

    def add_noise(self, exact: Integers) -> Integers:
        # Where both are int64, both are below 2⁶² in size, so their sum fits.
        noisy: Integers = exact + self._noise(exact.size).reshape(exact.shape)
        return noisy

    def passes(self, noisy: Integers) -> NDArray[np.bool_]:
        """Return which groups reach the threshold."""
        counted = noisy[:, self.counted]
        if int(np.abs(counted).max(initial=0)) * counted.shape[1] >= INT64_SAFE:
            counted = counted.astype(object)
        return np.asarray(counted.sum(axis=1) >= self.threshold, dtype=bool)


def rounded_up(size: Fraction) -> Fraction:
    """Return a shorter fraction, so as not to slow the sampler. Rounding up only adds noise."""
    if size.numerator <= _FINE:
        return size
    step = Fraction(1, math.ceil(_FINE / size))
    return math.ceil(size / step) * step
