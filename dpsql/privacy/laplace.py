"""The discrete Laplace mechanism over all the cells of a measurement, in all its groups.

Each statistic's cells are brought to one `unit` a row, so that the k statistics share ε evenly.
A person has one row, which lies in one group, so they move the whole table of cells by at most
k · unit in L1. Independent noise of scale k · unit / ε on each cell is then ε-differentially
private, however many groups there are.

Where keys are not public, a group is kept only if its noisy count reaches `threshold`. A group
that exists with and without the person is covered by the argument above. One that the person
alone creates has an exact count of at most k · unit, and so is kept with probability at most δ.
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

    @cached_property
    def unit(self) -> int:
        """Return the integer that stands for the weight of one row in one statistic."""
        finest = math.ceil(_FINE * min(1, self.cost.epsilon / len(self.statistics)))
        return min(math.lcm(*(cells.weight for cells in self.statistics)), finest)

    @cached_property
    def sensitivity(self) -> int:
        # Rounding down to the unit adds less than 1 to the change in each cell.
        rounded = sum(cells.width for cells in self.statistics if self.unit % cells.weight)
        return len(self.statistics) * self.unit + rounded

    @cached_property
    def scale(self) -> Fraction:
        scale = self.sensitivity / self.cost.epsilon
        if scale.numerator <= _FINE:
            return scale
        # Rounded up, which only adds noise, so that a long fraction does not slow the sampler.
        grain = Fraction(1, math.ceil(_FINE / scale))
        return math.ceil(scale / grain) * grain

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
        return self.one_row + tail_bound(self.scale, sum(self.counted), self.cost.delta)

    def exact_cells(self, sums: Sequence[Sums]) -> Integers:
        """Return a row of cells for each group."""
        columns = []
        for cells, exact in zip(self.statistics, sums, strict=True):
            # Bounds every intermediate value, the sums of squares included.
            per_row = 16 * max(abs(cells.low), abs(cells.high)) ** 2 * self.unit
            largest = per_row * int(exact.rows.max(initial=1))
            dtype = np.int64 if largest < INT64_SAFE else object
            for column in cells.of(Sums(*(array.astype(dtype) for array in exact))):
                columns.append(column * self.unit // cells.weight)
        return np.stack(columns, axis=1)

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
