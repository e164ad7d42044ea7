"""Run a part's measurements in order. The later ones take their groups and cap from the earlier."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dpsql.errors import QueryRefused
from dpsql.plan.measurement import Domain, Measurement
from dpsql.plan.relations import Sample
from dpsql.postprocess.caps import choose_cap
from dpsql.postprocess.estimates import cell_margin
from dpsql.postprocess.outputs import Part
from dpsql.privacy.cells import Kind
from dpsql.release import Release

Run = Callable[[Measurement], Release]

_MOST_TREE_CELLS = 4_000_000
_STRIDES = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]


@dataclass(frozen=True)
class Measured:
    releases: list[tuple[Measurement, Release]]  # for each measure, or else the selection alone
    notes: list[str]


def measure(part: Part, run: Run) -> Measured:
    releases, notes = [], []
    for each in part.measures:
        measurement = each.measurement
        if part.selection:
            chosen = tuple(zip(*run(part.selection).keys, strict=True))
            measurement = replace(
                measurement, joint=(Domain(tuple(range(len(part.keys))), chosen),)
            )
        if each.sizes:
            choice = choose_cap(run(each.sizes).cells[:, 0], cell_margin(each.sizes.mechanism))
            measurement = _with_cap(measurement, choice.cap)
            notes.append(choice.note)
        measurement = _coarsened(measurement)
        releases.append((measurement, run(measurement)))
    if part.selection and not part.measures:
        releases.append((part.selection, run(part.selection)))
    return Measured(releases, notes)


def imagine(measurement: Measurement) -> Release:
    """Return what an empty table would give without noise, to try a plan on before it is paid."""
    groups = 0 if measurement.shape is None else math.prod(measurement.shape)
    width = sum(statistic.cells.width for statistic in measurement.statistics)
    return Release(np.zeros((groups, width)), [[] for _ in measurement.keys])


def _with_cap(measurement: Measurement, cap: int) -> Measurement:
    source = measurement.source
    return replace(
        measurement,
        cap=cap,
        source=replace(source, limit=cap) if isinstance(source, Sample) else source,
    )


def _coarsened(measurement: Measurement) -> Measurement:
    """Return a measurement whose histograms have as many bins as its groups leave room for."""
    statistic = measurement.statistics[0]
    if statistic.cells.kind is not Kind.TREE:
        return measurement
    groups = math.prod(measurement.shape or ())
    for stride in _STRIDES:
        if groups * (cells := replace(statistic.cells, stride=stride)).width <= _MOST_TREE_CELLS:
            return replace(measurement, statistics=(replace(statistic, cells=cells),))
    raise QueryRefused("There are too many groups for a quantile.", hint="Group by fewer keys.")
