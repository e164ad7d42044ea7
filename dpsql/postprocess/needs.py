"""Find the ε that gives a margin, by trying the query's plan at several. No row is read."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from dpsql.errors import QueryRefused
from dpsql.explanation import Need
from dpsql.plan import types
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.forecast import (
    assumed_rows,
    bounds_of,
    is_ingredient,
    known_rows,
    shown_margin,
)
from dpsql.postprocess.outer import Outer
from dpsql.postprocess.outputs import QUANTILES, Output, Part, Released
from dpsql.postprocess.stages import threshold
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON
from dpsql.syntax import to_sql

# Every ε of three significant digits is tried, so that the answer can be typed as it is shown.
_PER_DECADE = 900
_CHOICES = range(round(math.log10(MAX_QUERY_EPSILON / MIN_QUERY_EPSILON)) * _PER_DECADE + 1)


@dataclass(frozen=True)
class Target:
    size: float
    relative: bool  # whether `size` is a percentage of the answer
    typical: float | None  # of one row

    @staticmethod
    def of(margin: object, typical: object) -> "Target":
        """
        >>> Target.of("±1%", 40)
        Target(size=1.0, relative=True, typical=40.0)
        """
        text = str(margin).strip().removeprefix("±")
        size = _number(text.removesuffix("%"))
        if not size > 0:
            raise QueryRefused(
                f"A margin must be a number above 0 or a percentage, and {margin} is not.",
                hint="Try 10, or 1%.",
            )
        value = None if typical is None else _number(str(typical))
        if value is not None and math.isnan(value):
            raise QueryRefused(f"A typical value must be a number, and {typical} is not.")
        return Target(size, text.endswith("%"), value)


class _Aggregate(NamedTuple):
    table: Released
    output: Output
    part: Part

    @property
    def measurement(self) -> Measurement:
        return self.part.measures[self.output.measure].measurement

    @property
    def known_rows(self) -> int | None:
        return known_rows(self.table, self.measurement)


def needs(plan_at: Callable[[Fraction], Outer], target: Target, rows: int | None) -> list[Need]:
    """Return the least ε for each noisy aggregate, in a group of `rows`."""

    @cache
    def aggregates(choice: int) -> list[_Aggregate]:
        return [
            _Aggregate(table, output, part)
            for table in plan_at(_epsilon(choice)).released
            for output in table.outputs
            for part in table.parts
            if part.measures
        ]

    def need_of(position: int) -> Need:
        return _need(lambda choice: aggregates(choice)[position], target, rows)

    # Where grouping sets are measured apart, an aggregate needs what the noisiest of them does.
    by_output: dict[tuple[str, Output], list[Need]] = {}
    for position, each in enumerate(aggregates(len(_CHOICES) // 2)):
        by_output.setdefault((each.table.name, each.output), []).append(need_of(position))
    found = [max(each, key=lambda need: need.epsilon or math.inf) for each in by_output.values()]
    return [need for i, need in enumerate(found) if need not in found[:i]]


def _need(at: Callable[[int], _Aggregate], target: Target, given_rows: int | None) -> Need:
    first = at(len(_CHOICES) // 2)
    output, function = first.output, first.output.function
    name, bounds = to_sql(output.written), bounds_of(output, first.measurement)
    rows = assumed_rows(first.measurement, first.known_rows, given_rows)
    answer, assumed = _imagined(function, bounds, rows, target)
    margin = target.size * abs(answer) / 100 if target.relative else target.size
    if is_ingredient(output):
        return Need(name, 0, None, ["Its margin depends on the data's variances."])
    if function in ("min", "max"):
        return Need(name, margin, None, ["An extreme can be one person's value, which ε hides."])
    if not margin:
        return Need(name, 0, None, [*assumed, "A percentage of 0 is no margin; give a number."])
    # Rounding to a whole number can carry an error of 2.6 past a margin of 2.7.
    allowed = min(margin, margin // 1 + 0.5) if output.type in types.INTEGERS else margin
    means = [target.typical] if target.typical is not None else bounds or [0]

    def suffices(choice: int) -> bool:
        each = at(choice)
        return all(
            shown_margin(each.measurement, each.output, rows, bool(each.known_rows), mean)
            <= allowed
            for mean in (means if function == "avg" else [None])
        )

    choice = bisect_left(_CHOICES, True, key=suffices)
    if choice not in _CHOICES:
        return Need(name, margin, None, [*assumed, "No ε up to 1e9 gives so small a margin."])
    return Need(name, margin, float(_epsilon(choice)), [*assumed, *_caveats(at(choice))])


def _imagined(
    function: str, bounds: tuple[float, float] | None, rows: int, target: Target
) -> tuple[float, list[str]]:
    """Return the answer that a percentage is taken of, and what the forecast assumes."""
    group = f"Assumes a group of {rows:,} rows"
    if bounds is None:
        return rows, [f"{group}."] * target.relative
    low, high = bounds
    typical = (low + high) / 2 if target.typical is None else target.typical
    values = f"with a typical value of {typical:g}"
    if target.typical is None:
        values += ", the middle of the bounds"
    if function == "sum":
        return rows * typical, [f"{group} {values}."] * target.relative
    if function == "avg":
        stated = target.relative or target.typical is not None
        return typical, [f"{group} {values}." if stated else f"{group}."]
    even = f"{group}, spread evenly from {low:g} to {high:g}"
    if function in QUANTILES:
        return typical, [f"{even}, {values}." if target.relative else f"{even}."]
    variance = (high - low) ** 2 / 12
    return {"var": variance, "std": variance**0.5, "cov": 0}[function[:3]], [f"{even}."]


def _caveats(aggregate: _Aggregate) -> list[str]:
    part, found = aggregate.part, []
    if part.measures[aggregate.output.measure].sizes:
        found.append("No max_rows is declared. Multiply ε by the cap that the query will choose.")
    if part.thresholded:
        needed = math.ceil(threshold(part.thresholded))
        unit = "people" if part.selection else "rows"
        found.append(f"At this ε, a group is shown only with about {needed:,} {unit} or more.")
    if part.sets[1:]:
        found.append("Totals over several groups have wider margins.")
    return found


def _epsilon(choice: int) -> Fraction:
    decade, step = divmod(choice, _PER_DECADE)
    return MIN_QUERY_EPSILON * Fraction(100 + step, 100) * Fraction(10) ** decade


def _number(text: str) -> float:
    """Return NaN for whatever is not a number of a size that sums can have."""
    try:
        return float(text) if abs(float(text)) < 1e100 else math.nan
    except ValueError:
        return math.nan
