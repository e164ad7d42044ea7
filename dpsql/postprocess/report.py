"""What an analyst is told about a plan: a result's notes, and the whole of EXPLAIN."""

import math
from collections.abc import Callable, Sequence

from dpsql.explanation import Explanation, MeasurementForecast
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.forecast import forecast
from dpsql.postprocess.outer import Outer
from dpsql.postprocess.outputs import Released


def notes(tables: Sequence[Released]) -> list[str]:
    found = []
    for table in tables:
        for part in table.parts:
            if part.measurement is None:
                found.append(
                    "The number of rows is declared in the schema, so it is exact and free."
                )
            elif part.measurement.shape is None:
                found.append(
                    "Rare groups are withheld: a group is shown only if its noisy count is at "
                    f"least {math.ceil(_threshold(part.measurement)):,}."
                )
            elif part.keys and not table.outputs:
                found.append("Every value that the schema allows is listed, present or not.")
    return list(dict.fromkeys(found))


def explanation(plans: Sequence[Outer], sql_of: Callable[[Measurement], str]) -> Explanation:
    """Compare the plans that one query has at several costs."""
    forecasts: dict[Measurement, MeasurementForecast] = {}
    costs = [
        [m.cost for m in {p.measurement for t in plan.released for p in t.parts} if m]
        for plan in plans
    ]
    for tables in zip(*(plan.released for plan in plans), strict=True):
        table = tables[0]
        for parts in zip(*(each.parts for each in tables), strict=True):
            if not (measurements := [part.measurement for part in parts if part.measurement]):
                continue
            first = measurements[0]
            known_rows = table.most_rows if table.all_rows and not first.keys else None
            groups = first.shape and math.prod(size - 1 for size in first.shape)
            new = MeasurementForecast(
                sql=sql_of(first),
                share=1 / len(costs[0]),
                groups=1 if groups == () else groups,
                thresholds=[_threshold(m) for m in measurements] if first.shape is None else None,
                aggregates=[],
            )
            listed = forecasts.setdefault(first, new).aggregates
            found = (forecast(output, measurements, known_rows) for output in table.outputs)
            listed += [aggregate for aggregate in found if aggregate not in listed]
    return Explanation(
        epsilons=[float(sum(cost.epsilon for cost in each)) for each in costs],
        delta=float(sum(cost.delta for cost in costs[0])),
        measurements=list(forecasts.values()),
        outer_sql=plans[0].sql,
        notes=notes(plans[0].released),
    )


def _threshold(measurement: Measurement) -> float:
    return measurement.mechanism.threshold / measurement.mechanism.one_row
