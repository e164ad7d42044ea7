"""The one exit for data: recompute the cost, charge it, run the measurement, add the noise."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from dpsql.engines import Engine, ExactGroups
from dpsql.engines.duckdb import DuckDBFile
from dpsql.ledger import Ledger
from dpsql.plan.measurement import KeyValue, Measurement
from dpsql.privacy.cells import Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.samplers import Integers
from dpsql.schema import Schema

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
        self._engine: Engine = DuckDBFile(data)
        try:
            self.scans = {key: self._engine.describe(t) for key, t in schema.tables.items()}
            budget = schema.budget
            self.ledger = Ledger(ledger, Cost(budget.epsilon, budget.delta), budget.accounting)
        except BaseException:
            self._engine.close()
            raise
        self._schema = schema
        version = self._engine.version if version is None else f"tag {version}"
        self._context = version and _digest(_ANSWER_FORMAT, version, schema.tables)

    def sql(self, measurement: Measurement) -> str:
        """Check a measurement, and return the SQL that it would run. This reads no row."""
        table = measurement.source.table.lower()
        if measurement.source != self.scans[table]:
            raise ValueError("A measurement reads a table as the schema declares it.")
        if self._schema.tables[table].privacy_unit != "row":
            raise ValueError("A measurement's sensitivity assumes one row a person.")
        if measurement.cost.epsilon <= 0 or (
            measurement.shape is None and measurement.cost.delta <= 0
        ):
            raise ValueError("A measurement costs some ε, and a threshold some δ.")
        self._engine.check(measurement)
        return self._engine.sql(measurement)

    def reserve(
        self, measurements: Sequence[Measurement], *, sql: str, analyst: str | None, fresh: bool
    ) -> "Ticket":
        """Charge, all at once, for those measurements that cannot be replayed."""
        replays, unpaid = {}, {}
        for measurement in measurements:
            key = _digest(self._context, self.sql(measurement), *_noise_settings(measurement))
            stored = self.ledger.recall(key) if self._context and not fresh else None
            if stored is None:
                unpaid[measurement] = key
            else:
                replays[measurement] = Release.decode(stored)
        cost = sum((measurement.cost for measurement in unpaid), Cost())
        # Charge first: a crash mid-query must not buy a free look at the data.
        entry = self.ledger.charge(cost, sql=sql, analyst=analyst) if unpaid else 0
        return Ticket(self, cost, entry, replays, unpaid)

    def _release(self, measurement: Measurement, key: bytes, entry: int) -> Release:
        release = _add_noise(measurement, self._engine.run(measurement))
        if self._context:
            self.ledger.store(key, entry, release.encode())
        return release

    def cancel(self) -> None:
        self._engine.cancel()

    def close(self) -> None:
        self._engine.close()
        self.ledger.close()


@dataclass
class Ticket:
    """The right to run each of the measurements that were paid for, once."""

    _curator: Curator
    cost: Cost
    _entry: int
    _releases: dict[Measurement, Release]
    _paid: dict[Measurement, bytes]

    def run(self, measurement: Measurement) -> Release:
        if measurement not in self._releases:
            key = self._paid.pop(measurement)
            self._releases[measurement] = self._curator._release(measurement, key, self._entry)
        return self._releases[measurement]


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _noise_settings(measurement: Measurement) -> tuple[object, ...]:
    return measurement.mechanism, [key.domain for key in measurement.keys]


def exact_cells(measurement: Measurement, exact: ExactGroups) -> Integers:
    """Return the cells before noise: for every public group, or else for each group found."""
    shape = measurement.shape
    if shape is None:
        return measurement.mechanism.exact_cells(exact.sums)
    # A key outside its domain goes to the NULL group, which is last.
    position = np.zeros(len(exact.sums[0].rows), dtype=np.int64)
    for key, size, values in zip(measurement.keys, shape, exact.keys, strict=True):
        index = {value: i for i, value in enumerate(key.domain or ())}
        position = position * size + np.array([index.get(v, size - 1) for v in values], np.int64)

    def spread(found: Integers) -> Integers:
        every = np.zeros(math.prod(shape), dtype=found.dtype)
        np.add.at(every, position, found)
        return every

    return measurement.mechanism.exact_cells([Sums(*map(spread, sums)) for sums in exact.sums])


def _add_noise(measurement: Measurement, exact: ExactGroups) -> Release:
    mechanism = measurement.mechanism
    noisy, keys = mechanism.add_noise(exact_cells(measurement, exact)), []
    if measurement.shape is None:
        kept = mechanism.passes(noisy)
        noisy, flags = noisy[kept], kept.tolist()
        keys = [list(compress(values, flags)) for values in exact.keys]
    return Release(noisy.astype(np.float64) / mechanism.unit, keys)
