"""Aggregates and their 95% margins, from a measurement's noisy cells.

Every statistic's cells add up to the number of rows. Those counts are combined by inverse
variance, and each statistic's cells are then shifted evenly to agree with the result. That is
the least-squares estimate, and everything else is read from it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpsql.plan.measurement import Statistic
from dpsql.postprocess.outputs import Output
from dpsql.privacy.cells import Kind

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# How often noise alone may make something absent, such as a NULL group, seem present.
FALSE_ALARM = 1e-5


class Estimate(NamedTuple):
    value: Floats  # not clamped; NaN stands for NULL
    margin: Floats
    least: Floats | float = -math.inf  # what is plausible
    most: Floats | float = math.inf
    upward: Floats | None = None  # the margin above the value, where it differs


def stands_clear(value: Floats, margin: Floats | float, tries: int) -> Flags:
    """Return where a count is too large to be noise, allowing for how many are looked at."""
    return value >= np.maximum(margin * math.log(max(tries, 1) / FALSE_ALARM, 20), 0.5)


class Estimator:
    def __init__(
        self, statistics: Sequence[Statistic], cells: Floats, margin: Floats | float
    ) -> None:
        """Take a row of cells for each group, and the margin of each cell."""
        self._statistics = statistics
        self._margin = margin
        self._cells: list[Floats] = []  # for each statistic, without its NULL cell
        self._totals: list[Floats] = []
        self._sizes: list[Floats] = []  # how many cells are in each total
        start = 0
        for statistic in self._statistics:
            layout = statistic.cells
            own = cells[:, start : start + layout.width]
            start += layout.width
            total = own[:, : layout.counted].sum(axis=1)
            size = np.full(len(own), float(layout.counted or math.inf))
            if 0 < layout.counted < layout.width:
                # NULLs that the schema rules out are counted only where they plainly exist.
                present = stands_clear(own[:, -1], margin, len(own))
                total, size = total + present * own[:, -1], size + present
            self._cells.append(own[:, : max(layout.width - 1, 1)])
            self._totals.append(total)
            self._sizes.append(size)
        precision = sum(1 / size for size in self._sizes) + np.finfo(float).tiny
        weighted = sum(total / size for total, size in zip(self._totals, self._sizes, strict=True))
        self.rows: Floats = np.asarray(weighted / precision)
        self._rows_variance: Floats = np.where(
            np.min(self._sizes, axis=0) < math.inf, 1 / precision, 0
        )

    @property
    def rows_margin(self) -> Floats:
        return np.asarray(self._margin * np.sqrt(self._rows_variance))

    def occupied(self, among: Flags) -> Flags:
        """Return which of the groups `among` plainly hold someone."""
        tries = int(among.sum())
        found = stands_clear(self.rows, self.rows_margin, tries)
        for statistic, cells in zip(self._statistics, self._cells, strict=True):
            if statistic.cells.kind is Kind.SIGNED_SUM:
                found |= stands_clear(np.abs(cells[:, 0]), self._margin, tries)
        return found & among

    def settle(self, groups: Flags, rows: float, exactly: bool) -> None:
        """Make `groups` add up to a public number of rows, which is `exactly` one group's."""
        self.rows = self.rows + groups * (rows - self.rows[groups].sum()) / max(groups.sum(), 1)
        if exactly:
            self._rows_variance = np.zeros_like(self.rows)

    def estimate(self, output: Output) -> Estimate:
        if output.statistic is None:
            return Estimate(self.rows, self.rows_margin, least=0)
        i = output.statistic
        statistic = self._statistics[i]
        layout, step = statistic.cells, float(statistic.step)
        if layout.kind is Kind.SIGNED_SUM:
            size = layout.weight * step
            return Estimate(
                self._cells[i][:, 0] * size, np.ones_like(self.rows) * self._margin * size
            )
        count = self._linear(i, np.ones(self._cells[i].shape[1]))
        if output.function == "count":
            return count._replace(least=0)
        start, width = output.offset + layout.low * step, (layout.high - layout.low) * step
        low, high = (output.offset + end * step for end in statistic.clip)
        if output.function == "sum":
            total = self._linear(i, self._weights(i, start, width))
            empty = (count.value < 0.5) & (count.margin < 0.5)
            least, most = 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
            return Estimate(np.where(empty, np.nan, total.value), total.margin, least, most)
        n = np.where(count.value >= np.maximum(count.margin, 0.5), count.value, np.nan)
        if statistic.other:
            area = layout.weight * step * float(statistic.other.step)
            value, margin = self._covariance(i, n)
            return _moment(output, n, value * area, margin * area, -area / 4, area / 4)
        mean, margin = self._mean(i, n, self._weights(i, 0, 1))
        if output.function == "avg":
            return Estimate(start + width * mean, width * margin, low, high)
        variance, margin = self._variance(i, n, mean, margin)
        return _moment(output, n, variance * width**2, margin * width**2, 0, (high - low) ** 2 / 4)

    def _weights(
        self, i: int, a: Floats | float, b: Floats | float, c: float = 0
    ) -> list[Floats | float]:
        """Return the weights on the cells that add up a + b·t + c·t² over the rows."""
        return [a, a + b / 2, a + b + c] if self._cells[i].shape[1] == 3 else [a, a + b]

    def _linear(self, i: int, weights: Sequence[Floats | float] | Floats) -> Estimate:
        share = sum(weights) / self._sizes[i]
        value = sum(w * cells for w, cells in zip(weights, self._cells[i].T, strict=True))
        value = value + share * (self.rows - self._totals[i])
        variance = sum(w * w for w in weights) + share**2 * (self._rows_variance - self._sizes[i])
        return Estimate(value, self._margin * np.sqrt(np.maximum(variance, 0)))

    def _mean(self, i: int, n: Floats, t: Sequence[Floats | float]) -> tuple[Floats, Floats]:
        """Return the mean of t. Its error is the noise on Σ(t − μ), over n, for the true mean μ."""
        mean = _clip(self._linear(i, t).value / n, 0, 1)
        margin = np.ones_like(mean)
        # That noise is widest at an end of the range of μ, so narrow the range and take the worst.
        for _ in range(2):
            ends = _clip(np.array([mean - margin, mean + margin]), 0, 1)
            margin = self._linear(i, [w - ends for w in t]).margin.max(axis=0) / n
        return mean, margin

    def _covariance(self, i: int, n: Floats) -> tuple[Floats, Floats]:
        """Return the covariance C of s and t. Its error is the noise on Σ((s − μ)(t − ν) − C),
        over n, less the product of the means' errors."""
        s, t = (0, 1, 0, 1), (0, 0, 1, 1)
        (mu, mu_off), (nu, nu_off) = self._mean(i, n, s), self._mean(i, n, t)
        value = self._linear(i, (0, 0, 0, 1)).value / n - mu * nu
        mus = _clip(np.array([mu - mu_off, mu + mu_off]), 0, 1)
        nus = _clip(np.array([[nu - nu_off], [nu + nu_off]]), 0, 1)
        weights = [(a - mus) * (b - nus) - value for a, b in zip(s, t, strict=True)]
        return value, self._linear(i, weights).margin.max(axis=(0, 1)) / n + mu_off * nu_off

    def _variance(self, i: int, n: Floats, mean: Floats, off: Floats) -> tuple[Floats, Floats]:
        """Return the variance V of t. Its error is the noise on Σ((t − μ)² − V), over n, less
        the square of the mean's error, which is at most `off`."""
        variance = self._linear(i, self._weights(i, 0, 0, 1)).value / n - mean**2
        means = np.clip([mean - off, mean + off], 0, 1)
        margin = np.ones_like(mean)
        for _ in range(2):
            ends = np.clip([[variance - margin], [variance + margin]], 0, 0.25)
            noise = self._linear(i, self._weights(i, means**2 - ends, -2 * means, 1))
            margin = noise.margin.max(axis=(0, 1)) / n + off**2
        return variance, margin


def _moment(
    output: Output, n: Floats, value: Floats, margin: Floats, least: float, most: float
) -> Estimate:
    """Return a variance or a covariance, with the sample correction where that was asked for."""
    value = _clip(value, least, most)
    if not output.function.endswith("samp"):
        return Estimate(value, margin, least, most)
    correction = np.where(n >= 1.5, np.maximum(n, 2) / np.maximum(n - 1, 1), np.nan)
    return Estimate(value * correction, margin * correction, 2 * least, 2 * most)


def _clip(values: Floats, low: float, high: float) -> Floats:
    return np.minimum(np.maximum(values, low), high)  # several times quicker than np.clip
