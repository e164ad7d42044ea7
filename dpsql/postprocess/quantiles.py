"""Quantiles and extremes, read from a noisy tree of histograms.

The levels are first made to agree by least squares (Hay, Rastogi, Miklau and Suciu 2010). A rank
then falls in the bin that has as many running totals below it, which needs no totals to be in
order, and gives a tied value as it is.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dpsql.plan.measurement import Statistic
from dpsql.postprocess.estimates import Estimate, Flags, Floats, stands_clear
from dpsql.postprocess.outputs import Output


class Quantiles:
    def __init__(
        self, statistics: Sequence[Statistic], cells: Floats, margin: Floats | float
    ) -> None:
        self._statistic = statistics[0]
        sizes = self._statistic.cells.levels
        depth, branching = len(sizes), sizes[0]
        # A row is shared among the levels, so each level's cells are scaled back up.
        levels = np.split(cells * depth, np.cumsum(sizes)[:-1], axis=1)
        bins, variance = _consistent(levels, branching)
        self._totals = np.cumsum(bins, axis=1)
        self.rows: Floats = self._totals[:, -1]
        self.rows_margin: Floats = (
            np.ones_like(self.rows) * margin * depth * math.sqrt(branching * variance)
        )
        # Within each lower level, a running total ties up at most a quarter of the bins' variance.
        self._within = margin * depth * math.sqrt(branching * (depth - 1) / 4)

    def occupied(self, among: Flags) -> Flags:
        return among & stands_clear(self.rows, self.rows_margin, int(among.sum()))

    def rank_margin(self, output: Output) -> Floats:
        """Return by how many rows a rank may be off."""
        q = output.fraction
        across = 1 if output.function in ("min", "max") else math.sqrt(max(q * (1 - q), 0.1))
        return np.asarray(np.hypot(self.rows_margin * across, self._within))

    def estimate(self, output: Output) -> Estimate:
        n, off, at = np.round(self.rows), self.rank_margin(output), partial(self._at, output)
        first, last = (self._value(output, end) for end in self._statistic.clip)
        # An extreme is hidden in the noise, so it is the first value with enough people beyond.
        inward = np.maximum(np.minimum(off, n / 2), 0.5)
        if output.function == "min":
            value, low, high = at(inward), first, at(inward + off)
        elif output.function == "max":
            value, low, high = at(n - inward), at(n - inward - off), last
        else:
            position = output.fraction * (n - 1)
            if output.function == "quantile_disc":
                position = np.maximum(np.ceil(output.fraction * n - 1e-9) - 1, 0)
            below, above = np.floor(position) + 0.5, np.ceil(position) + 0.5
            value = at(below) + (at(above) - at(below)) * (position % 1)
            low, high = at(below - off), at(above + off)
        # A bin stands for all the values that round to it.
        argument, cells = self._statistic.argument, self._statistic.cells
        exact = argument is not None and argument.type.is_exact and cells.stride == 1
        half = 0 if exact else output.unit * float(self._statistic.step) * cells.stride / 2
        value = np.where(n >= np.maximum(self.rows_margin, 0.5), value, np.nan)
        return Estimate(value, value - low + half, first, last, high + half - value)

    def _at(self, output: Output, rank: Floats) -> Floats:
        cells = self._statistic.cells
        bins = (self._totals < rank[:, None]).sum(axis=1)
        return self._value(output, np.clip(cells.low + bins * cells.stride, *self._statistic.clip))

    def _value(self, output: Output, steps: Floats | int) -> Floats:
        return np.asarray(output.offset + output.unit * float(self._statistic.step) * steps)


def _consistent(levels: list[Floats], branching: int) -> tuple[Floats, float]:
    """Return the finest bins, and the variance of a coarsest one in units of a cell's."""

    def totals(level: Floats) -> Floats:
        families = level.reshape(len(level), level.shape[1] // branching, branching)
        return np.asarray(families.sum(axis=2))

    blended, variance = [levels[-1]], 1.0
    for level in reversed(levels[:-1]):
        variance = branching * variance / (branching * variance + 1)
        blended.append(variance * level + (1 - variance) * totals(blended[-1]))
    fitted = blended.pop()
    for level in reversed(blended):
        fitted = level + np.repeat((fitted - totals(level)) / branching, branching, axis=1)
    return fitted, variance
