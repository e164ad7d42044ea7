"""Expected errors, from running the estimator on the cells of an imagined group."""

from collections.abc import Callable, Sequence

import numpy as np

from dpsql.explanation import AggregateForecast
from dpsql.plan.measurement import Measurement, Statistic
from dpsql.postprocess.estimates import Estimator, Floats
from dpsql.postprocess.outputs import Output
from dpsql.postprocess.tables import reader
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.mechanism import Mechanism
from dpsql.syntax import to_sql

ASSUMED_ROWS = 1000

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
_MANY = 1e20  # so many rows that no mean is lost in the noise; its error is then scaled back


def forecast(
    output: Output, measurements: Sequence[Measurement], known_rows: int | None
) -> AggregateForecast:
    """Return an aggregate's errors under one measurement at several costs."""
    is_count, cap = output.function.startswith("count"), measurements[0].cap
    rows = None if is_count or output.function == "sum" else known_rows or ASSUMED_ROWS * cap
    bounds, width, sensitivity = None, 0.0, float(cap)
    if not is_count and output.statistic is not None:
        statistic = measurements[0].statistics[output.statistic]
        low, high = (
            output.offset + output.unit * float(e * statistic.step) for e in statistic.clip
        )
        bounds, width, share = (low, high), high - low, cap / (rows or 1)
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
            expected_margin(
                m.statistics, output, of_cell(m.mechanism), rows, known_rows is not None
            )
            for m in measurements
        ]

    return AggregateForecast(
        to_sql(output.written),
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


def _spread(cells: Cells) -> Floats:
    return (
        np.zeros(cells.width) if cells.kind is Kind.TREE else np.array(_SHARES[cells.kind], float)
    )
