"""Share a query's ε and δ among its released tables, and then among their measurements."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from dpsql.errors import QueryRefused
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.outputs import Part, Released
from dpsql.privacy.cost import Cost

MAX_MEASUREMENTS = 256
_CHOOSING_A_CAP = Fraction(1, 4)  # beside 1 for any other measurement


def shares(
    tables: Sequence[Released], independent: int | None, cost: Cost
) -> tuple[list[Cost], Cost]:
    """Return each table's cost, and the total. Equal tables are measured, and paid for, once.

    Tables after the first `independent` may only look equal, on imagined results.
    """
    names = [t.parts if i < (independent or len(tables)) else i for i, t in enumerate(tables)]
    needs = {name: _needs(table.parts) for name, table in zip(names, tables, strict=True)}
    if sum(len(weights) for weights, _ in needs.values()) > MAX_MEASUREMENTS:
        raise QueryRefused(
            f"The query needs more than {MAX_MEASUREMENTS} measurements.",
            hint="Use GROUP BY instead of one SELECT for each case.",
        )
    weight = sum(sum(weights.values()) for weights, _ in needs.values())
    thresholds = sum(len(thresholded) for _, thresholded in needs.values())
    costs = {
        name: cost.part(
            sum(weights.values()) / (weight or Fraction(1)),
            Fraction(len(thresholded), thresholds or 1),
        )
        for name, (weights, thresholded) in needs.items()
    }
    return [costs[name] for name in names], sum(costs.values(), Cost())


def priced(table: Released, cost: Cost) -> Released:
    weights, thresholded = _needs(table.parts)
    if thresholded and not cost.delta:
        raise QueryRefused(
            "The released result that this query reads has too many values to list as groups.",
            hint="Filter that result further.",
        )
    total = sum(weights.values())
    changed = {
        measurement: replace(
            measurement,
            cost=cost.part(
                weight / total, Fraction(measurement in thresholded, len(thresholded) or 1)
            ),
        )
        for measurement, weight in weights.items()
    }
    return replace(table, parts=tuple(part.map(changed.__getitem__) for part in table.parts))


def _needs(parts: Sequence[Part]) -> tuple[dict[Measurement, Fraction], set[Measurement]]:
    """Return each measurement's claim on ε, and those that need δ."""
    weights = {step: Fraction(1) for part in parts for step in part.measurements}
    weights |= {m.sizes: _CHOOSING_A_CAP for part in parts for m in part.measures if m.sizes}
    return weights, {part.thresholded for part in parts if part.thresholded}
