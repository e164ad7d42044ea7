"""Released tables: a row for each group shown, with each aggregate's value and interval."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpsql.plan.measurement import Measurement
from dpsql.postprocess.estimates import (
    Estimate,
    Estimator,
    Flags,
    Floats,
    cell_margin,
    stands_clear,
)
from dpsql.postprocess.outputs import Output, Part, Released
from dpsql.postprocess.plausible import non_negative, whole
from dpsql.release import Release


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


def released_table(released: Released, run: Callable[[Measurement], Release]) -> Table:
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
    )


def _pieces(
    released: Released, part: Part, run: Callable[[Measurement], Release]
) -> Iterator[Table]:
    measurement = part.measurement
    if measurement is None:
        rows, none = np.full(1, float(released.most_rows or 0)), np.full(1, np.nan)
        column = NoisyColumn(rows, none, none, rows)
        yield Table([], np.zeros(1, np.int64), [column] * len(released.outputs))
        return
    release, margin = run(measurement), cell_margin(measurement.mechanism)
    for kept in part.sets:
        if measurement.shape is None:
            keys = dict(zip(part.keys, (np.array(v, object) for v in release.keys), strict=True))
            estimator = Estimator(measurement, release.cells, margin)
            shown = np.ones(len(release.cells), dtype=bool)
        else:
            keys, estimator, shown = _public_groups(measurement, part, kept, release.cells, margin)
        exact_total = released.all_rows and measurement.shape is not None
        # Hidden groups count towards totals when together they plainly hold someone.
        unseen = estimator.rows[~shown].sum()
        carried = bool(stands_clear(unseen, math.hypot(*estimator.rows_margin[~shown]), 1))
        if exact_total and released.most_rows is not None:
            estimator.settle(shown, released.most_rows - carried * unseen, exactly=not kept)
        size, count = int(shown.sum()), len(released.key_types)
        yield Table(
            [keys[i][shown] if i in kept else np.full(size, None) for i in range(count)],
            np.full(size, sum(1 << i for i in range(count) if i not in kept)),
            [
                _column(released, output, estimator.estimate(output), shown, carried, exact_total)
                for output in released.outputs
            ],
        )


def _public_groups(
    measurement: Measurement, part: Part, kept: frozenset[int], cells: Floats, margin: float
) -> tuple[dict[int, NDArray[Any]], Estimator, Flags]:
    """Add up the cells over the keys that a grouping set leaves out."""
    shape = measurement.shape or ()
    dropped = tuple(axis for axis, key in enumerate(part.keys) if key not in kept)
    totals = cells.reshape(*shape, -1).sum(axis=dropped)
    merged = math.prod(shape[axis] for axis in dropped)
    estimator = Estimator(measurement, totals.reshape(-1, cells.shape[1]), margin * merged**0.5)
    positions = iter(np.indices(totals.shape[:-1]))
    keys, null = {}, np.zeros(len(estimator.rows), dtype=bool)
    for index, key in zip(part.keys, measurement.keys, strict=True):
        if index in kept:
            domain, position = key.domain or (), next(positions).ravel()
            keys[index] = np.array([*domain, None], object)[position]
            null |= position == len(domain)
    return keys, estimator, ~null | estimator.occupied(null)


def _column(
    released: Released, output: Output, found: Estimate, shown: Flags, carried: bool, exact: bool
) -> NoisyColumn:
    raw, margin, least, most = found.value[shown], found.margin[shown], found.least, found.most
    if output.function == "count" and released.most_rows is not None:
        most = released.most_rows
    centre = value = raw
    rounded = whole if output.type in ("BIGINT", "HUGEINT") else np.asarray
    if output.function in ("count", "sum"):
        if least == 0:
            value = non_negative(raw, margin, exact and output.statistic is None)
        if carried:
            raw = raw + np.nansum(found.value[~shown]) / max(len(raw), 1)
    value = np.clip(rounded(value), least, most)
    # Around the clamped value as well, or an unlucky draw would look like a certain 0.
    low = np.clip(np.minimum(centre, most) - margin, least, value)
    high = np.clip(np.maximum(centre, least) + margin, value, most)
    if rounded is whole:
        low, high = np.rint(low), np.rint(high)
    column = NoisyColumn(value, low, high, rounded(raw))
    if output.function.startswith("stddev"):
        return NoisyColumn(*map(np.sqrt, column))
    return column
