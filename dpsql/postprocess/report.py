"""What an analyst is told about a plan: a result's notes, and the whole of EXPLAIN."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from dpsql.explanation import Explanation, MeasurementForecast
from dpsql.plan.measurement import Domain, Measurement
from dpsql.postprocess.forecast import forecast, known_rows
from dpsql.postprocess.outer import Outer
from dpsql.postprocess.outputs import Output, Part, Released
from dpsql.postprocess.stages import threshold
from dpsql.privacy.cost import Cost
from dpsql.syntax import to_sql


def notes(tables: Sequence[Released]) -> list[str]:
    found: list[str] = []
    for table in tables:
        found += table.notes
        for part in table.parts:
            if part.listed is not None:
                found.append("Every value that the schema allows is listed, present or not.")
            elif not part.measurements:
                found.append(
                    "The number of rows is declared in the schema, so it is exact and free."
                )
        if any(output.function in ("min", "max") for output in table.outputs):
            found.append(
                "MIN and MAX are private estimates of the extremes, and tend to lie inside them."
            )
    return list(dict.fromkeys(found))


def explanation(
    plans: Sequence[tuple[Outer, Cost]],
    sql_of: Callable[[Measurement], str],
    rows: int | None = None,
) -> Explanation:
    """Compare the plans that one query has at several costs, in a group of `rows`."""
    (outer, cost), said = plans[0], []
    forecasts: dict[Measurement, MeasurementForecast] = {}
    for tables in zip(*(plan.released for plan, _ in plans), strict=True):
        table = tables[0]
        for parts in zip(*(each.parts for each in tables), strict=True):
            for steps in zip(*(part.measurements for part in parts), strict=True):
                first, shape = steps[0], steps[0].shape
                chooses = first == parts[0].thresholded
                # Its groups are not known until the selection has run.
                runnable = first if shape is not None or chooses else _without_groups(first)
                new = MeasurementForecast(
                    sql=sql_of(runnable),
                    share=float((first.cost.epsilon + first.cost.rho) / (cost.epsilon + cost.rho)),
                    groups=None if shape is None else math.prod(size - 1 for size in shape),
                    thresholds=[threshold(step) for step in steps] if chooses else None,
                    aggregates=[],
                )
                listed = forecasts.setdefault(first, new).aggregates
                known = known_rows(table, first)
                found = (forecast(o, steps, known, rows) for o in _served(table, parts[0], first))
                listed += [aggregate for aggregate in found if aggregate not in listed]
            said += ["Rare groups are withheld."] * bool(parts[0].thresholded)
            if any(measure.sizes for measure in parts[0].measures):
                said.append(
                    "No max_rows is declared, so a cap is chosen privately when the query runs. "
                    "The figures are for a cap of 1, and grow in proportion to it."
                )
    return Explanation(
        epsilons=[each.nominal_epsilon for _, each in plans],
        delta=float(cost.delta),
        measurements=list(forecasts.values()),
        outer_sql=to_sql(outer.tree),
        notes=[*notes(outer.released), *dict.fromkeys(said)],
    )


def _served(table: Released, part: Part, step: Measurement) -> list[Output]:
    return [o for o in table.outputs if part.measures[o.measure].measurement == step]


def _without_groups(measurement: Measurement) -> Measurement:
    return replace(measurement, joint=(Domain(tuple(range(len(measurement.keys))), ()),))
