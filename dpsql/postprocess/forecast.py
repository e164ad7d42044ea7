"""Expected errors, from running the estimator on the cells of an imagined group."""

from collections.abc import Sequence

import numpy as np

from dpsql.explanation import AggregateForecast
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.estimates import Estimator, cell_deviation, cell_margin
from dpsql.postprocess.outputs import Output
from dpsql.privacy.cells import Kind

ASSUMED_ROWS = 1000

# How the cells share out values that are spread evenly over their range.
_SHARES = {
    Kind.ROWS: [1],
    Kind.COUNT: [1, 0],
    Kind.MEAN: [1 / 2, 1 / 2, 0],
    Kind.VARIANCE: [1 / 3, 1 / 3, 1 / 3, 0],
    Kind.SIGNED_SUM: [0],
}
_MANY = 1e20  # so many rows that no mean is lost in the noise; its error is then scaled back


def forecast(
    output: Output, measurements: Sequence[Measurement], known_rows: int | None
) -> AggregateForecast:
    """Return an aggregate's errors under one measurement at several costs."""
    rows = None if output.function in ("count", "sum") else known_rows or ASSUMED_ROWS
    bounds, sensitivity = None, 1.0
    if output.function != "count" and output.statistic is not None:
        statistic = measurements[0].statistics[output.statistic]
        low, high = (output.offset + float(end * statistic.step) for end in statistic.clip)
        bounds, width = (low, high), high - low
        by_function = {"sum": max(-low, high), "avg": width / (rows or 1)}
        spread = width**2 / (rows or 1)
        sensitivity = by_function.get(
            output.function, spread**0.5 if "std" in output.function else spread
        )

    def error(measurement: Measurement, of_cell: float) -> float:
        shares = [share for s in measurement.statistics for share in _SHARES[s.cells.kind]]
        estimator = Estimator(measurement, np.array([shares], dtype=float) * _MANY, of_cell)
        if known_rows is not None:
            estimator.settle(np.ones(1, dtype=bool), _MANY, exactly=True)
        found = estimator.estimate(output)
        size = float(found.margin[0]) * (_MANY / rows if rows else 1)
        if output.function.startswith("stddev") and size:
            return size / (2 * float(found.value[0]) ** 0.5 or 1)
        return size

    return AggregateForecast(
        output.label,
        bounds,
        sensitivity,
        rows,
        [error(m, cell_deviation(m.mechanism)) for m in measurements],
        [error(m, cell_margin(m.mechanism)) for m in measurements],
    )
