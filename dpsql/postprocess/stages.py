"""Run a part's measurements in order. The later ones take their groups and cap from the earlier."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpsql.errors import QueryRefused
from dpsql.plan.measurement import Domain, KeyValue, Measurement, Statistic
from dpsql.plan.relations import Sample
from dpsql.postprocess.caps import choose_cap
from dpsql.postprocess.estimates import Floats
from dpsql.postprocess.outputs import Output, Part, Released
from dpsql.privacy.cells import Kind
from dpsql.release import Release

_MOST_TREE_CELLS = 4_000_000
_STRIDES = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]


@dataclass(frozen=True)
class Reading:
    """Noisy cells for a measurement's groups, which may be laid out as an earlier one's were."""

    measurement: Measurement
    statistics: tuple[Statistic, ...]
    cells: Floats
    margin: Floats | float  # of each group's cells
    keys: list[list[KeyValue]]  # of the groups that passed a threshold
    outputs: Mapping[Output, Output]  # how to read each aggregate from `statistics`
    threshold: float = 0

    @staticmethod
    def of(measurement: Measurement, release: Release, outputs: Sequence[Output]) -> "Reading":
        own, margin = {output: output for output in outputs}, measurement.mechanism.margin
        return Reading(
            measurement,
            measurement.statistics,
            release.cells,
            margin,
            release.keys,
            own,
            threshold(measurement),
        )


class Supplier:
    """Where releases come from. This one imagines them, to try a plan before it is paid for."""

    def release(self, measurement: Measurement) -> Release:
        """Return what an empty table would give without noise."""
        groups = 0 if measurement.shape is None else math.prod(measurement.shape)
        width = sum(statistic.cells.width for statistic in measurement.statistics)
        return Release(np.zeros((groups, width)), [[] for _ in measurement.keys])

    def read(self, measurement: Measurement, outputs: Sequence[Output]) -> Reading:
        return Reading.of(measurement, self.release(measurement), outputs)


def measure(
    part: Part, outputs: Sequence[Output], supplier: Supplier, only: int | None = None
) -> tuple[list[Reading], list[str]]:
    """Return a reading for each measure, or else of the selection alone, and notes on them."""
    readings, notes = [], []
    for index, each in enumerate(part.measures):
        if only not in (None, index):
            continue
        measurement = each.measurement
        if part.selection:
            chosen = tuple(zip(*supplier.release(part.selection).keys, strict=True))
            measurement = replace(
                measurement, joint=(Domain(tuple(range(len(part.keys))), chosen),)
            )
        if each.sizes:
            choice = choose_cap(
                supplier.release(each.sizes).cells[:, 0], each.sizes.mechanism.margin
            )
            measurement = _with_cap(measurement, choice.cap)
            notes.append(choice.note)
        own = [output for output in outputs if output.measure == index]
        readings.append(supplier.read(_coarsened(measurement), own))
    if part.selection and not part.measures:
        readings.append(Reading.of(part.selection, supplier.release(part.selection), ()))
    if part.thresholded:
        least = threshold(part.selection) if part.selection else readings[0].threshold
        notes.insert(
            0,
            "Rare groups are withheld: a group is shown only if its noisy "
            f"{'count of people' if part.selection else 'count'} is at least {math.ceil(least):,}.",
        )
        if not any(supplier.release(part.selection).keys if part.selection else readings[0].keys):
            notes.append(
                "No group was large enough. If each belongs to one person, put the person's "
                "column in the GROUP BY too, and aggregate that again."
            )
    return readings, notes


def each_measure(tables: Iterable[Released]) -> Iterator[tuple[Part, list[Output], int]]:
    """Yield each measure once, with all that the tables read from its part."""
    parts: dict[Part, list[Output]] = {}
    for table in tables:
        for part in table.parts:
            parts.setdefault(part, []).extend(table.outputs)
    for part, outputs in parts.items():
        yield from ((part, outputs, index) for index in range(len(part.measures) or 1))


def threshold(measurement: Measurement) -> float:
    """Return the noisy count that a group needs to be shown; 0 where the groups are public."""
    mechanism = measurement.mechanism
    return mechanism.threshold / mechanism.one_row if measurement.domains is None else 0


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
