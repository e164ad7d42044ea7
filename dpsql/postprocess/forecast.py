"""Expected errors, from running the estimator on the cells of an imagined group."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from dpsql.errors import QueryRefused
from dpsql.explanation import AggregateForecast
from dpsql.plan.measurement import Measurement, Statistic
from dpsql.postprocess.estimates import Estimator, Floats
from dpsql.postprocess.outputs import Output, Released
from dpsql.postprocess.tables import reader
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.mechanism import Mechanism
from dpsql.syntax import to_sql

ASSUMED_ROWS = 1000
_MOST_ROWS = 10**15

# How the cells share out values that are spread evenly over their range.
_SHARES: dict[Kind, list[float]] = {
    Kind.ROWS: [1],
    Kind.DISTINCT: [1],
    Kind.COUNT: [1, 0],
    Kind.MEAN: [1 / 2, 1 / 2, 0],
    Kind.VARIANCE: [1 / 3, 1 / 3, 1 / 3, 0],
    Kind.COVARIANCE: [1 / 4, 1 / 4, 1 / 4, 1 / 4, 0],
    Kind.SIGNED_SUM: [0],
}
_COMPOSITES = ("CORR", "REGR_R2", "REGR_SLOPE", "REGR_INTERCEPT")
_MANY = 1e20  # so many rows that no mean is lost in the noise; its error is then scaled back


def group_size(rows: object) -> int | None:
    """Check the number of rows that an analyst expects in a group, if they gave one."""
    text = str(rows).replace(",", "")
    with suppress(ValueError):
        if 1 <= float(text) <= _MOST_ROWS:
            return round(float(text))
    if rows is not None:
        raise QueryRefused(f"A group's rows must be a number from 1 to 1e15, and {rows} is not.")
    return None


def known_rows(table: Released, measurement: Measurement) -> int | None:
    """Return the declared row count, where that is the size of the one group."""
    return table.most_rows if table.all_rows and not measurement.keys else None


def assumed_rows(measurement: Measurement, known: int | None, given: int | None) -> int:
    return known or given or ASSUMED_ROWS * measurement.cap


def bounds_of(output: Output, measurement: Measurement) -> tuple[float, float] | None:
    """Return what an aggregate's argument is clipped to; None for a count."""
    if output.function.startswith("count") or output.statistic is None:
        return None
    statistic = measurement.statistics[output.statistic]
    low, high = (output.offset + output.unit * float(e * statistic.step) for e in statistic.clip)
    return low, high


def is_ingredient(output: Output) -> bool:
    """Return whether the aggregate as written is computed from this estimate and others."""
    return to_sql(output.written).upper().startswith(_COMPOSITES)


def forecast(
    output: Output, measurements: Sequence[Measurement], known: int | None, given: int | None
) -> AggregateForecast:
    """Return an aggregate's errors under one measurement at several costs."""
    first, cap = measurements[0], measurements[0].cap
    bounds, sensitivity = bounds_of(output, first), float(cap)
    rows = assumed_rows(first, known, given) if bounds and output.function != "sum" else None
    if bounds and output.statistic is not None:
        statistic, (low, high) = first.statistics[output.statistic], bounds
        width, share = high - low, cap / (rows or 1)
        other = statistic.other
        moment = width * (
            float(other.cells.high - other.cells.low) * other.step if other else width
        )
        sensitivity = {
            "sum": cap * max(-low, high),
            "var": moment * share,
            "cov": moment * share,
            "std": width * share**0.5,
        }.get(output.function[:3], width * share)

    def errors(of_cell: Callable[[Mechanism], float]) -> list[float]:
        return [
            expected_margin(m.statistics, output, of_cell(m.mechanism), rows, known is not None)
            for m in measurements
        ]

    return AggregateForecast(
        f"{output.function} for " * is_ingredient(output) + to_sql(output.written),
        bounds,
        sensitivity,
        rows,
        errors(lambda mechanism: mechanism.deviation),
        errors(lambda mechanism: mechanism.margin),
    )


def expected_margin(
    statistics: Sequence[Statistic],
    output: Output,
    of_cell: float,
    rows: int | None = None,
    known_rows: bool = False,
) -> float:
    """Return an aggregate's margin in a group of `rows`, given the margin of one cell."""
    cells = np.concatenate([_spread(statistic.cells) for statistic in statistics])
    estimator = reader(statistics, cells[None, :] * _MANY, of_cell)
    if not isinstance(estimator, Estimator):
        tree = statistics[0]
        width = output.unit * float((tree.clip[1] - tree.clip[0]) * tree.step)
        share = float(estimator.rank_margin(output)[0]) / (rows or 1)
        return width * (min(share, 1) if rows else share)
    if known_rows and output.function != "count distinct":
        estimator.settle(np.ones(1, dtype=bool), _MANY, exactly=True)
    found = estimator.estimate(output)
    size = float(found.margin[0]) * (_MANY / rows if rows else 1)
    if output.function.startswith("stddev") and size:
        return size / (2 * float(found.value[0]) ** 0.5 or 1)
    return size


def shown_margin(
    measurement: Measurement, output: Output, rows: int, known: bool, mean: float | None
) -> float:
    """Return the margin that an answer would show, also in a group so small that noise swamps it.

    Values are spread evenly over their range, or else all equal `mean`.
    """
    statistics, of_cell = measurement.statistics, measurement.mechanism.margin
    shares = [_spread(statistic.cells) for statistic in statistics]
    if output.statistic is not None:
        layout, step = (own := statistics[output.statistic]).cells, float(own.step)
        if layout.kind is Kind.TREE:
            half_a_bin = output.unit * step * layout.stride / 2
            margin = expected_margin(statistics, output, of_cell, rows)
            lost = reader(statistics, shares[0][None, :], of_cell).rows_margin[0] > rows
            return math.inf if lost else margin + half_a_bin
        if mean is not None:
            steps = (mean - output.offset) / step - layout.low
            t = min(max(steps / (layout.high - layout.low or 1), 0), 1)
            ends = [1 - t, t] if layout.kind is Kind.MEAN else [(1 - t) ** 2, 2 * t * (1 - t), t**2]
            shares[output.statistic] = np.array([*ends, 0])
    estimator = Estimator(statistics, np.concatenate(shares)[None, :] * rows, of_cell)
    if known and output.function != "count distinct":
        estimator.settle(np.ones(1, dtype=bool), rows, exactly=True)
    value, margin = (float(each[0]) for each in estimator.estimate(output)[:2])
    if output.function.startswith("stddev"):
        below, at, above = (max(value + side, 0) ** 0.5 for side in (-margin, 0, margin))
        margin = max(at - below, above - at)
    return math.inf if math.isnan(margin) else margin


def _spread(cells: Cells) -> Floats:
    return (
        np.zeros(cells.width) if cells.kind is Kind.TREE else np.array(_SHARES[cells.kind], float)
    )
