"""Released tables: a row for each group shown, with each aggregate's value and interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpsql.plan import types
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.estimates import (
    Estimate,
    Estimator,
    Flags,
    Floats,
    cell_margin,
    stands_clear,
)
from dpsql.postprocess.groups import Groups, groups_of
from dpsql.postprocess.outputs import Output, Part, Released
from dpsql.postprocess.plausible import non_negative, whole
from dpsql.postprocess.quantiles import Quantiles
from dpsql.postprocess.stages import Run, measure
from dpsql.privacy.cells import Kind


class NoisyColumn(NamedTuple):
    """NaN stands for NULL, and in `low` and `high` for no interval."""

    shown: Floats
    low: Floats
    high: Floats
    raw: Floats  # not clamped, so that it can be added up without bias


@dataclass(frozen=True)
class Table:
    keys: list[NDArray[Any]]  # of `KeyValue`s
    grouping: NDArray[np.int64]
    columns: list[NoisyColumn]
    notes: list[str]


def released_table(released: Released, run: Run) -> Table:
    pieces = [piece for part in released.parts for piece in _pieces(released, part, run)]
    if len(pieces) == 1:
        return pieces[0]
    return Table(
        [np.concatenate(keys) for keys in zip(*(p.keys for p in pieces), strict=True)],
        np.concatenate([piece.grouping for piece in pieces]),
        [
            NoisyColumn(*map(np.concatenate, zip(*columns, strict=True)))
            for columns in zip(*(p.columns for p in pieces), strict=True)
        ],
        [note for piece in pieces for note in piece.notes],
    )


def reader(
    measurement: Measurement, cells: Floats, margin: Floats | float
) -> Estimator | Quantiles:
    is_tree = measurement.statistics[0].cells.kind is Kind.TREE
    return (Quantiles if is_tree else Estimator)(measurement, cells, margin)


def _pieces(released: Released, part: Part, run: Run) -> Iterator[Table]:
    measured = measure(part, run)
    if not measured.releases:
        rows, none = np.full(1, float(released.most_rows or 0)), np.full(1, np.nan)
        column = NoisyColumn(rows, none, none, rows)
        yield Table([], np.zeros(1, np.int64), [column] * len(released.outputs), [])
        return
    first, release = measured.releases[0]
    for kept in part.sets:
        if first.domains is None:
            keys = {i: np.array(values, object) for i, values in enumerate(release.keys)}
            groups = Groups(keys, np.zeros(len(release.cells), dtype=bool), None)
        else:
            groups = groups_of(first.domains, {part.keys.index(key) for key in kept})
        readers = [
            reader(m, *groups.totals(r.cells, cell_margin(m.mechanism)))
            for m, r in measured.releases
        ]
        shown, carried = ~groups.other, False
        exact = released.all_rows and not part.thresholded
        if not part.thresholded and groups.other.any():
            for each in readers:
                shown |= each.occupied(groups.other)
            # Hidden groups count towards totals when together they plainly hold someone.
            noise = np.linalg.norm(readers[0].rows_margin[~shown])
            carried = bool(stands_clear(readers[0].rows[~shown].sum(), float(noise), 1))
        if exact and isinstance(main := readers[0], Estimator) and _counts_rows(released):
            total = (released.most_rows or 0) - carried * main.rows[~shown].sum()
            main.settle(shown, total, exactly=not kept)
        size, count = int(shown.sum()), len(released.key_types)
        yield Table(
            [
                groups.keys[part.keys.index(i)][shown] if i in kept else np.full(size, None)
                for i in range(count)
            ],
            np.full(size, sum(1 << i for i in range(count) if i not in kept)),
            [
                _column(released, o, readers[o.measure].estimate(o), shown, carried, exact)
                for o in released.outputs
            ],
            measured.notes,
        )


def _counts_rows(released: Released) -> bool:
    return not any(o.measure == 0 and o.function == "count distinct" for o in released.outputs)


def _column(
    released: Released, output: Output, found: Estimate, shown: Flags, carried: bool, exact: bool
) -> NoisyColumn:
    raw, margin, least, most = found.value[shown], found.margin[shown], found.least, found.most
    upward = margin if found.upward is None else found.upward[shown]
    if output.function.startswith("count") and released.most_rows is not None:
        most = released.most_rows
    centre = value = raw
    is_whole = output.type in types.INTEGERS
    if output.never_negative:
        is_rows = output.function == "count" and output.statistic is None
        value = non_negative(raw, margin, exact and is_rows)
    if carried and output.function in ("count", "sum"):
        raw = raw + np.nansum(found.value[~shown]) / max(len(raw), 1)
    if is_whole:
        value, raw = (whole(value),) * 2 if value is raw else (whole(value), whole(raw))
    value = np.minimum(np.maximum(value, least), most)
    # Around the clamped value as well, or an unlucky draw would look like a certain 0.
    low = np.minimum(np.maximum(np.minimum(centre, most) - margin, least), value)
    high = np.minimum(np.maximum(np.maximum(centre, least) + upward, value), most)
    if is_whole:
        low, high = np.rint(low), np.rint(high)
    column = NoisyColumn(value, low, high, raw)
    if output.function.startswith("stddev"):
        return NoisyColumn(*map(np.sqrt, column))
    return column
