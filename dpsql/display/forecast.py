"""An explanation as text: the rewritten SQL, the sensitivity, the cost and the expected error."""

import math
import re
import shutil
from textwrap import TextWrapper

from dpsql.display.figures import figure
from dpsql.display.text import GridColumn, counted, grid, printable
from dpsql.explanation import AggregateForecast, Explanation, MeasurementForecast

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def describe_explanation(explanation: Explanation) -> str:
    parts = []
    for number, measurement in enumerate(explanation.measurements, 1):
        title = "On the private table"
        if len(explanation.measurements) > 1:
            title += f" (measurement {number}, {figure(100 * measurement.share, 3)}% of ε)"
        parts.append(_sql(title, measurement.sql))
        parts += _accuracy(measurement, explanation.epsilons)
    title = "On the noisy result" if explanation.measurements else "On public data"
    parts.append(_sql(title, explanation.outer_sql))
    notes = [f"Note: {printable(note)}" for note in explanation.notes]
    parts.append("\n".join([_cost(explanation), *notes]))
    return "\n\n".join(parts)


def _sql(title: str, sql: str) -> str:
    wrapper = TextWrapper(
        shutil.get_terminal_size().columns,
        initial_indent="  ",
        subsequent_indent="      ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    # A line break inside quotes would change the SQL, so those spaces hide from the wrapper.
    hidden = _QUOTED.sub(lambda found: found[0].replace(" ", "\0"), printable(sql, keep="\n"))
    return "\n".join([f"{title}:", *map(wrapper.fill, hidden.split("\n"))]).replace("\0", " ")


def _accuracy(measurement: MeasurementForecast, epsilons: list[float]) -> list[str]:
    parts = []
    if measurement.aggregates:
        parts.append(_errors(measurement.aggregates, epsilons))
    remarks = []
    for size in sorted({a.assumed_rows for a in measurement.aggregates if a.assumed_rows}):
        remarks.append(f"* For a group of {counted(size, 'row')}; larger groups do better.")
    if measurement.thresholds is not None:
        needs = zip(measurement.thresholds, epsilons, strict=True)
        counts = ", ".join(f"{math.ceil(count)} at ε = {figure(e)}" for count, e in needs)
        remarks.append(f"A group is shown if its noisy count reaches {counts}.")
    elif measurement.groups not in (None, 1):
        remarks.append(f"{measurement.groups:,} public groups share one ε.")
    return [*parts, "\n".join(remarks)] if remarks else parts


def _errors(aggregates: list[AggregateForecast], epsilons: list[float]) -> str:
    rows = []
    for aggregate in aggregates:
        bounds = " to ".join(map(figure, aggregate.bounds or ()))
        name = aggregate.aggregate + (" *" if aggregate.assumed_rows else "")
        about = [name, bounds, figure(aggregate.sensitivity, 6)]
        figures = zip(epsilons, aggregate.standard_errors, aggregate.margins, strict=True)
        for epsilon, error, margin in figures:
            rows.append([*about, figure(epsilon), figure(error, 2), f"± {figure(margin, 2)}"])
            about = ["", "", ""]
    headings = ["aggregate", "clipped to", "sensitivity", "ε", "std. error", "95% margin"]
    return grid(
        [GridColumn(name, [row[i] for row in rows], right=i > 1) for i, name in enumerate(headings)]
    )


def _cost(explanation: Explanation) -> str:
    if not any(explanation.epsilons):
        return "Running it would cost nothing."
    epsilons = " or ".join(map(figure, explanation.epsilons))
    delta = f", and δ = {figure(explanation.delta)}" if explanation.delta else ""
    return f"Running it would cost ε = {epsilons}{delta}. Nothing was spent."
