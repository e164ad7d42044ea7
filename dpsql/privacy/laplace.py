"""The discrete Laplace mechanism over all the cells of a measurement, in all its groups.

Each statistic's cells are brought to one `unit` a row, so that the k statistics share ε evenly.
A person's rows weigh at most `cap` in all, over all the groups, so the person moves the whole
table of cells by at most cap · k · unit in L1. Independent noise of that over ε on each cell is
then ε-differentially private, however many groups there are.

Where keys are not public, a group is kept only if its noisy count reaches `threshold`. Groups
that exist with and without the person are covered by the argument above. The person alone creates
at most `cap` others, with at most `most_in_a_group` rows each, and each of those is kept with
probability at most δ / cap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpsql.privacy.cells import Cells, Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.samplers import INT64_SAFE, Integers, discrete_laplace
from dpsql.privacy.threshold import tail_bound

# Scales of about this size are far finer than the noise, and keep the sampler within int64.
_FINE = 2**44


@dataclass(frozen=True)
class Laplace:
    statistics: tuple[Cells, ...]
    cost: Cost
    cap: int = 1
    grain: int = 1  # the sums count a whole row as this much
    most_in_a_group: int = 1

    @cached_property
    def unit(self) -> int:
        """Return the integer that stands for the weight of one row in one statistic."""
        share = self.cost.epsilon / (len(self.statistics) * self.cap)
        finest = max(math.ceil(_FINE * min(Fraction(1), share)), 2**16 * self.grain)
        return min(math.lcm(*(cells.weight for cells in self.statistics)) * self.grain, finest)

    @cached_property
    def sensitivity(self) -> int:
        # Rounding down to the unit adds less than 1 to the change in each cell that changes, and
        # a person has weight in at most cap · grain groups.
        rounded = sum(c.width for c in self.statistics if self.unit % (c.weight * self.grain))
        return self.cap * (len(self.statistics) * self.unit + rounded * self.grain)

    @cached_property
    def scale(self) -> Fraction:
        scale = self.sensitivity / self.cost.epsilon
        if scale.numerator <= _FINE:
            return scale
        # Rounded up, which only adds noise, so that a long fraction does not slow the sampler.
        step = Fraction(1, math.ceil(_FINE / scale))
        return math.ceil(scale / step) * step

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
        noise = tail_bound(self.scale, sum(self.counted), self.cost.delta / self.cap)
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
        noisy: Integers = exact + discrete_laplace(self.scale, exact.size).reshape(exact.shape)
        return noisy

    def passes(self, noisy: Integers) -> NDArray[np.bool_]:
        """Return which groups reach the threshold."""
        counted = noisy[:, self.counted]
        if int(np.abs(counted).max(initial=0)) * counted.shape[1] >= INT64_SAFE:
            counted = counted.astype(object)
        return np.asarray(counted.sum(axis=1) >= self.threshold, dtype=bool)
