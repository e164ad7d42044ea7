"""What removing each person does to a measurement's sums, and to the cells that get the noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpsql.engines import ExactGroups
from dpsql.plan.measurement import Domain, Measurement, positions
from dpsql.privacy.cells import Kind, Sums
from dpsql.privacy.samplers import Integers
from dpsql.release import sums_at

_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Effect:
    """A row for each group that changes when some person is removed, in order of person."""

    who: NDArray[np.int64]
    lost: list[Sums]
    cells: Integers  # with the person
    moved: Integers  # those less the cells without
    own: NDArray[np.bool_]  # where the group's key is not public, and goes with the person


class Effects:
    def __init__(
        self,
        measurement: Measurement,
        whole: ExactGroups,
        who: NDArray[np.int64],
        lost: ExactGroups,
    ) -> None:
        self.measurement, self._who, self._lost = measurement, who, lost
        domains = measurement.domains
        if domains is None:
            every = tuple(range(len(measurement.keys)))
            domains = (Domain(every, tuple(zip(*whole.keys, strict=True))),)
        self._groups = math.prod(len(domain.rows) + 1 for domain in domains)
        self._position = positions(domains, lost.keys, len(who))
        found = positions(domains, whole.keys, len(whole.sums[0].rows))
        self._whole = sums_at(measurement, whole, found, self._groups)
        self._cells = measurement.mechanism.exact_cells(self._whole)

    def __iter__(self) -> Iterator[Effect]:
        """Yield everyone's, some people at a time, since a tree has thousands of cells."""
        order, step = np.argsort(self._who), max(_CELLS_AT_ONCE // self._cells.shape[1], 1)
        who = self._who[order]
        starts = np.unique(np.searchsorted(who, who[::step]))
        yield from map(self._of_rows, np.split(order, starts[1:]) if len(who) else ())

    def of(self, who: int) -> Effect:
        return self._of_rows(np.flatnonzero(self._who == who))

    def _of_rows(self, rows: NDArray[np.int64]) -> Effect:
        measurement, every = self.measurement, self._lost
        codes = self._who[rows] * self._groups + self._position[rows]
        pairs, pair = np.unique(codes, return_inverse=True)
        who, group = np.divmod(pairs, self._groups)
        chosen = ExactGroups(
            [],
            [Sums(*(column[rows] for column in sums)) for sums in every.sums],
            every.bins and [every.bins[row] for row in rows.tolist()],
        )
        lost, cells = sums_at(measurement, chosen, pair, len(pairs)), self._cells[group]
        own = np.zeros(len(pairs), dtype=bool)
        if measurement.statistics[0].cells.kind is Kind.TREE:
            # Its cells are totals of bins and are never rounded, so this is the same, but quicker.
            return Effect(who, lost, cells, measurement.mechanism.exact_cells(lost), own)
        left = [
            Sums(*(had[group] - gone for had, gone in zip(whole, each, strict=True)))
            for whole, each in zip(self._whole, lost, strict=True)
        ]
        if measurement.domains is None:
            own = np.asarray(left[0].rows == 0, dtype=bool)
        return Effect(who, lost, cells, cells - measurement.mechanism.exact_cells(left), own)
