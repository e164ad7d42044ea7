"""The groups of one grouping set, as totals of a measurement's public groups."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpsql.plan.measurement import Domain, KeyValue
from dpsql.postprocess.estimates import Flags, Floats


@dataclass(frozen=True)
class Groups:
    keys: dict[int, NDArray[Any]]  # by position in the measurement
    other: Flags  # where some key is NULL or undeclared
    of: NDArray[np.int64] | None  # which group each measured one adds to; None where they are these

    def totals(self, cells: Floats, margin: Floats | float) -> tuple[Floats, Floats | float]:
        if self.of is None:
            return cells, margin
        totals = np.zeros((len(self.other), cells.shape[1]))
        np.add.at(totals, self.of, cells)
        return totals, np.sqrt(np.bincount(self.of, np.ones(len(cells)) * margin**2))


def groups_of(domains: tuple[Domain, ...], kept: set[int]) -> Groups:
    codes, lists = np.zeros(1, dtype=np.int64), []
    for domain in domains:
        own, rows = _projected(domain, kept)
        codes = (codes[:, None] * len(rows) + own).ravel()
        lists.append(rows)
    shape = [len(rows) for rows in lists]
    keys, other = {}, np.zeros(math.prod(shape), dtype=bool)
    for domain, rows, positions in zip(domains, lists, np.indices(shape), strict=True):
        for i, key in enumerate(key for key in domain.keys if key in kept):
            keys[key] = np.array([row[i] for row in rows], object)[positions.ravel()]
            other |= positions.ravel() == len(rows) - 1
    whole = all(kept.issuperset(domain.keys) for domain in domains)
    return Groups(keys, other, None if whole else codes)


def _projected(
    domain: Domain, kept: set[int]
) -> tuple[NDArray[np.int64], list[tuple[KeyValue, ...]]]:
    """Return a domain's rows on the kept keys, with NULLs last, and where each row went."""
    columns = [i for i, key in enumerate(domain.keys) if key in kept]
    nulls = (None,) * len(columns)
    if len(columns) == len(domain.keys):
        return np.arange(len(domain.rows) + 1), [*domain.rows, nulls]
    projected = [*(tuple(row[i] for i in columns) for row in domain.rows), nulls]
    rows = [*dict.fromkeys(row for row in projected if row != nulls), nulls]
    index = {row: i for i, row in enumerate(rows)}
    return np.array([index[row] for row in projected]), rows
