"""The one exit for data: recompute the cost, charge it, run the measurement, add the noise."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from dpsql.engines import Engine, ExactGroups, PublicData
from dpsql.engines.duckdb import DuckDBFile
from dpsql.ledger import Ledger
from dpsql.plan.measurement import KeyValue, Measurement
from dpsql.plan.relations import Match, Scan
from dpsql.privacy.cells import Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.samplers import Integers
from dpsql.schema import Schema

__all__ = ["Curator", "PublicData", "Release", "Ticket"]

# Part of every replay key, so that an answer stored in another layout is never misread.
_ANSWER_FORMAT = 1


@dataclass(frozen=True)
class Release:
    """A measurement's noisy cells, in units of one row. From here on they are public."""

    cells: NDArray[np.float64]  # a row for each group
    # Each key's values for the groups that passed the threshold. With public keys there are
    # none: the groups are the product of the domains, each with NULL last.
    keys: list[list[KeyValue]]

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(
            (self.cells.shape, self.cells.astype("<f8").tobytes(), self.keys)
        )

    @staticmethod
    def decode(stored: bytes) -> "Release":
        shape, cells, keys = msgspec.msgpack.decode(stored)
        return Release(np.frombuffer(cells, "<f8").reshape(shape), keys)


class Curator:
    """Holds the data and the ledger, and hands out nothing that it has not charged for."""

    def __init__(self, data: Path, schema: Schema, ledger: str | Path, version: str | None) -> None:
        self._engine: Engine = DuckDBFile(data, schema)
        try:
            budget = schema.budget
            self.ledger = Ledger(ledger, Cost(budget.epsilon, budget.delta), budget.accounting)
        except BaseException:
            self._engine.close()
            raise
        self.catalog = self._engine.catalog
        self.public = self._engine.public
        version = self._engine.version if version is None else f"tag {version}"
        self._context = version and _digest(_ANSWER_FORMAT, version, schema.tables)

    def sql(self, measurement: Measurement) -> str:
        """Check a measurement, and return the SQL for its sums. This reads no private row."""
        for step in measurement.source.walk():
            if isinstance(step, Scan) and step is not self.catalog.scans[step.table]:
                raise ValueError("A measurement reads tables as the schema declares them.")
            if (
                isinstance(step, Match)
                and step.ownership.private
                and not step.right.ownership.private
            ):
                keys = [right for _, right in step.pairs]
                if step.matches < self.public.multiplicity(step.right, keys):
                    raise ValueError("A join to a public relation says how many rows can match.")
        if measurement.cost.epsilon <= 0 or measurement.cost.delta < 0:
            raise ValueError("A measurement costs some ε.")
        if measurement.domains is None:
            _ = measurement.mechanism.threshold  # which there is only with δ and a count
        measurement.check_size()
        self._engine.check(measurement)
        return self._engine.sql(measurement)

    def reserve(self, cost: Cost, *, sql: str, analyst: str | None, fresh: bool) -> "Ticket":
        """Return the right to measure for `cost` in all."""
        return Ticket(
            self, cost, lambda due: self.ledger.charge(due, sql=sql, analyst=analyst), fresh
        )

    def cancel(self) -> None:
        self._engine.cancel()

    def close(self) -> None:
        self._engine.close()
        self.ledger.close()


class Ticket:
    """Runs a query's measurements one by one, so that each may depend on those before it.

    The first that cannot be replayed pays for all that the query has left, in one charge.
    """

    def __init__(
        self, curator: Curator, cost: Cost, charge: Callable[[Cost], int], fresh: bool
    ) -> None:
        self._curator, self._left, self._charge, self._fresh = curator, cost, charge, fresh
        self._entry: int | None = None
        self._keys: dict[Measurement, bytes] = {}
        self._releases: dict[Measurement, Release] = {}
        self.charged = Cost()

    @property
    def replayed(self) -> bool:
        return bool(self._releases) and self._entry is None

    def replay(self, measurement: Measurement) -> Release | None:
        """Return the measurement's release if it has had one, which is free."""
        if measurement not in self._keys:
            curator, context = self._curator, self._curator._context
            noise = measurement.mechanism, measurement.domains
            key = self._keys[measurement] = _digest(context, curator.sql(measurement), noise)
            if context and not self._fresh and (stored := curator.ledger.recall(key)):
                self._use(measurement.cost)
                self._releases[measurement] = Release.decode(stored)
        return self._releases.get(measurement)

    def run(self, measurement: Measurement) -> Release:
        if release := self.replay(measurement):
            return release
        curator, due = self._curator, self._left
        self._use(measurement.cost)
        # Charge first: a crash mid-query must not buy a free look at the data.
        if self._entry is None:
            self._entry, self.charged = self._charge(due), due
        release = _add_noise(measurement, curator._engine.run(measurement))
        if curator._context:
            curator.ledger.store(self._keys[measurement], self._entry, release.encode())
        self._releases[measurement] = release
        return release

    def _use(self, cost: Cost) -> None:
        if not cost.fits(self._left):
            raise ValueError("The measurements cost more than was reserved for them.")
        self._left = Cost(self._left.epsilon - cost.epsilon, self._left.delta - cost.delta)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def exact_cells(measurement: Measurement, exact: ExactGroups) -> Integers:
    """Return the cells before noise: for every public group, or else for each group found."""
    if measurement.domains is None:
        return measurement.mechanism.exact_cells(exact.sums)
    # Keys outside their domain go to one more group, which is last.
    position, groups = np.zeros(len(exact.sums[0].rows), dtype=np.int64), 1
    for domain in measurement.domains:
        index, other = {row: i for i, row in enumerate(domain.rows)}, len(domain.rows)
        found = zip(*(exact.keys[key] for key in domain.keys), strict=True)
        position = position * (other + 1) + np.array([index.get(k, other) for k in found], np.int64)
        groups *= other + 1

    def spread(found: Integers) -> Integers:
        every = np.zeros(groups, dtype=found.dtype)
        np.add.at(every, position, found)
        return every

    sums = [Sums(*map(spread, each)) for each in exact.sums]
    if exact.bins is not None:
        size, rows = measurement.statistics[0].cells.levels[-1], exact.sums[0].rows
        bins = np.array([size if b is None else b for b in exact.bins], np.int64)
        histogram = np.zeros((groups, size + 1), dtype=np.int64)
        np.add.at(histogram, (position, bins), rows.astype(np.int64))
        sums = [sums[0]._replace(rows=histogram[:, :size])]  # without the NULLs
    return measurement.mechanism.exact_cells(sums)


def _add_noise(measurement: Measurement, exact: ExactGroups) -> Release:
    mechanism = measurement.mechanism
    noisy, keys = mechanism.add_noise(exact_cells(measurement, exact)), []
    if measurement.domains is None:
        kept = mechanism.passes(noisy)
        noisy, flags = noisy[kept], kept.tolist()
        keys = [list(compress(values, flags)) for values in exact.keys]
    return Release(noisy.astype(np.float64) / mechanism.unit, keys)
