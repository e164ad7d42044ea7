"""Released tables: a row for each group shown, with each aggregate's value and interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpsql.plan import types
from dpsql.plan.measurement import Statistic
from dpsql.postprocess.estimates import (
    Estimate,
    Estimator,
    Flags,
    Floats,
    stands_clear,
)
from dpsql.postprocess.groups import Groups, groups_of
from dpsql.postprocess.outputs import Output, Part, Released
from dpsql.postprocess.plausible import non_negative, whole
from dpsql.postprocess.quantiles import Quantiles
from dpsql.postprocess.stages import Supplier, measure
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


def released_table(released: Released, supplier: Supplier) -> Table:
    pieces = [piece for part in released.parts for piece in _pieces(released, part, supplier)]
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
    statistics: Sequence[Statistic], cells: Floats, margin: Floats | float
) -> Estimator | Quantiles:
    is_tree = statistics[0].cells.kind is Kind.TREE
    return (Quantiles if is_tree else Estimator)(statistics, cells, margin)


def _pieces(released: Released, part: Part, supplier: Supplier) -> Iterator[Table]:
    readings, notes = measure(part, released.outputs, supplier)
    if not readings:
        yield from (_from_schema(released, part, kept) for kept in part.sets)
        return
    release, first = readings[0], readings[0].measurement
    for kept in part.sets:
        if first.domains is None:
            keys = {i: np.array(values, object) for i, values in enumerate(release.keys)}
            groups = Groups(keys, np.zeros(len(release.cells), dtype=bool), None)
        else:
            groups = groups_of(first.domains, {part.keys.index(key) for key in kept})
        readers = [reader(r.statistics, *groups.totals(r.cells, r.margin)) for r in readings]
        shown, carried = ~groups.other, False
        exact = released.all_rows and not part.thresholded
        if not part.thresholded and groups.other.any():
            for each in readers:
                shown |= each.occupied(groups.other)
            if (shown & groups.other).any():
                notes = [
                    *notes,
                    "A NULL key also stands for values that the schema does not allow.",
                ]
            # Hidden groups count towards totals when together they plainly hold someone.
            noise = np.linalg.norm(readers[0].rows_margin[~shown])
            carried = bool(stands_clear(readers[0].rows[~shown].sum(), float(noise), 1))
        if exact and isinstance(main := readers[0], Estimator) and _counts_rows(released):
            total = (released.most_rows or 0) - carried * main.rows[~shown].sum()
            main.settle(shown, total, exactly=not kept)
        columns = [
            _column(
                released,
                o,
                readers[o.measure].estimate(readings[o.measure].outputs[o]),
                shown,
                carried,
                exact,
            )
            for o in released.outputs
        ]
        yield _table(released, part, kept, groups, shown, columns, notes)


def _from_schema(released: Released, part: Part, kept: frozenset[int]) -> Table:
    groups = groups_of(part.listed or (), {part.keys.index(key) for key in kept})
    rows, none = np.full(1, float(released.most_rows or 0)), np.full(1, np.nan)
    columns = [NoisyColumn(rows, none, none, rows)] * len(released.outputs)
    return _table(released, part, kept, groups, ~groups.other, columns, [])


def _table(
    released: Released,
    part: Part,
    kept: frozenset[int],
    groups: Groups,
    shown: Flags,
    columns: list[NoisyColumn],
    notes: list[str],
) -> Table:
    size, every = int(shown.sum()), range(len(released.key_types))
    keys = [
        groups.keys[part.keys.index(i)][shown] if i in kept else np.full(size, None) for i in every
    ]
    table = Table(keys, np.full(size, sum(1 << i for i in every if i not in kept)), columns, notes)
    return table if list(part.keys) == sorted(part.keys) else _by_written_keys(table)


def _by_written_keys(table: Table) -> Table:
    """Return the rows by the keys in the order written, which is not the order measured."""
    ranks = []
    for keys in reversed(table.keys):
        values = keys.tolist()
        first = {value: i for i, value in enumerate(dict.fromkeys(values))}
        ranks.append([len(first) if value is None else first[value] for value in values])
    order = np.lexsort(ranks)
    columns = [NoisyColumn(*(each[order] for each in column)) for column in table.columns]
    return Table([keys[order] for keys in table.keys], table.grouping[order], columns, table.notes)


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
