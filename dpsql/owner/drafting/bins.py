"""Public grids for histograms, and the range that a noisy histogram shows to be occupied.

Nothing here sees the data. Bin i runs from edge i to edge i + 1.
"""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np

from dpsql.postprocess.estimates import Floats, stands_clear
from dpsql.schema import ColumnType, Value

# Numbers are their own edges. Those of dates are months, counted from the year 0.
Edges = Sequence[Decimal]
Span = tuple[int, int]  # the first bin and the last

FEWEST = 5  # people behind a proposal, however small the noise
TIMES = ("date", "timestamp")
_MOST_FINE_BINS = 30
_YEARS = (
    *range(1000, 1900, 100),
    *range(1900, 1990, 10),
    *range(1990, 2050),
    *range(2050, 2201, 50),
)
_MONTHS = (1, 3, 6, 12, 24, 60, 120, 600, 1200)


def _round_numbers(kind: ColumnType) -> list[Decimal]:
    powers = range(0 if kind == "integer" else -9, 19)
    return [digit * Decimal(10) ** power for power in powers for digit in (1, 2, 5)]


def coarse(kind: ColumnType) -> Edges:
    """Return years, or else 1, 2, 5, 10 and so on in both signs, with a bin for 0 alone."""
    if kind in TIMES:
        return [Decimal(12 * year) for year in _YEARS]
    sizes = _round_numbers(kind)
    return [*(-size for size in reversed(sizes)), Decimal(0), Decimal(0), *sizes]


def fine(kind: ColumnType, low: Decimal, high: Decimal) -> Edges:
    """Return even, round steps that cover a range.

    >>> [int(edge) for edge in fine("integer", Decimal(-2), Decimal(3))]
    [-2, -1, 0, 0, 1, 2, 3]
    """
    steps = [*map(Decimal, _MONTHS)] if kind in TIMES else _round_numbers(kind)
    step = next(step for step in steps if high - low <= step * _MOST_FINE_BINS)
    edges = [i * step for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return sorted(edges + [Decimal(0)] * (low <= 0 <= high))


def clear(counts: Floats, margin: float) -> Span | None:
    """Return the first and the last bin of all the runs that stand clear of the noise."""
    core = np.zeros(len(counts), dtype=bool)
    for width in (1, 2, 4, 8):
        sums = np.convolve(np.where(core, 0, counts), np.ones(width))[width - 1 : len(counts)]
        # So widened, noise passes in a run no more often than in one bin.
        passes = stands_clear(sums, margin * (1 + (width - 1) / 6), len(counts))
        for start in np.flatnonzero(passes & (sums > FEWEST - 0.5)):
            run = counts[start : start + width]
            core[start : start + width] |= run >= max(run.sum() / width, FEWEST) / 2
    found = np.flatnonzero(core)
    return (int(found[0]), int(found[-1])) if len(found) else None


def coarse_span(edges: Edges, counts: Floats, margin: float) -> Span | None:
    """Follow the tails only on good evidence, since each bin more than doubles the range."""
    if not (span := clear(counts, margin)):
        return None
    (first, last), zero = span, edges.index(Decimal(0)) if 0 in edges else 0
    if zero and not first < zero < last:
        # Values of the other sign are usually of a like size, and far from these in bins.
        far = 2 * zero - (last if first >= zero else first)
        like = range(far, far + 9) if far < zero else range(far - 8, far + 1)
        others = [i for i in like if (i - zero) * (far - zero) > 0 and counts[i] > _rows(6, margin)]
        first, last = min([first, *others]), max([last, *others])
    below, price = counts[zero if zero <= first else 0 : first], _rows(3, margin)
    return first - _tail(below[::-1], price), last + _tail(counts[last + 1 :], price)


def fine_span(edges: Edges, counts: Floats, margin: float) -> Span | None:
    """A tail that fades into the noise is taken to go on as long again. A sharp edge is kept."""
    if not (span := clear(counts, margin)):
        return None
    price = _rows(1, margin)
    first = span[0] - _tail(counts[: span[0]][::-1], price)
    last = span[1] + _tail(counts[span[1] + 1 :], price)
    thin = counts[first : last + 1] < 6 * price
    before, after = (int(np.cumprod(side).sum()) for side in (thin, thin[::-1]))
    return max(first - before, 0), min(last + after, len(edges) - 2)


def _rows(scales: float, margin: float) -> float:
    """Return so many scales of the noise, but never so few rows that one person is enough."""
    return max(scales * margin / math.log(20), FEWEST / 2)


def _tail(beyond: Floats, price: float) -> int:
    """Return how many bins to take, if each must bring `price` people on average."""
    return int(np.argmax(np.cumsum([0, *(beyond - price)])))


def first_day(month: Decimal) -> date:
    return date(int(month) // 12, int(month) % 12 + 1, 1)


def bounds(kind: ColumnType, edges: Edges, first: int, last: int) -> tuple[Value, Value]:
    low, high = edges[first], edges[last + 1]
    if kind in TIMES:
        return first_day(low), first_day(high) - timedelta(days=1)
    if _one_each(kind, edges):  # a bin's integer is its edge that is further from 0
        low, high = (max(edges[i : i + 2], key=abs) for i in (first, last))
    return (int(low), int(high)) if kind == "integer" else (low.normalize(), high.normalize())


def reaching_zero(kind: ColumnType, edges: Edges, first: int, last: int) -> Span:
    """Stretch a span to 0 where that adds little noise, to take in a thin tail of small values."""
    low, high = edges[first], edges[last + 1]
    if (
        0 not in edges
        or _one_each(kind, edges)
        or not (0 <= low <= high / 4 or low / 4 <= high <= 0)
    ):
        return first, last
    zero = edges.index(Decimal(0))
    return min(first, zero), max(last, zero)


def _one_each(kind: ColumnType, edges: Edges) -> bool:
    return kind == "integer" and edges[-1] - edges[0] < len(edges)
