"""The one exit for data: recompute the cost, charge it, run the measurement, add the noise."""

import hashlib
import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from dpsql.cancellation import check_cancelled, is_cancelled
from dpsql.data import Data
from dpsql.engines import Engine, ExactGroups, PublicData
from dpsql.engines.opening import open_engine, version_of
from dpsql.errors import SchemaError
from dpsql.ledger import Ledger
from dpsql.plan.expr import Column
from dpsql.plan.measurement import KeyValue, Measurement, positions
from dpsql.plan.partition import Partition
from dpsql.plan.relations import Match, Scan
from dpsql.privacy.cells import Sums
from dpsql.privacy.cost import Cost
from dpsql.privacy.samplers import Integers
from dpsql.schema import CsvOptions, Schema, partition_values

__all__ = ["Curator", "Origin", "PublicData", "Release", "Ticket", "open_ledger"]

# Part of every replay key, so that an answer stored in another layout is never misread.
_ANSWER_FORMAT = 1

Cells = frozenset[int] | None  # of the partition; None is all of them


class Origin(NamedTuple):
    """The ledger entry that paid for a release, and when."""

    entry: int
    time: datetime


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

    def __init__(
        self,
        data: Data,
        schema: Schema,
        ledger: str | Path | Ledger,
        version: str | None,
        memory_limit: str | None,
        engine: Engine | None = None,  # where the owner's audit has opened the data already
    ) -> None:
        self._engine = engine or open_engine(data, schema, memory_limit)
        self.catalog, self.public = self._engine.catalog, self._engine.public
        version = self._engine.version if version is None else _tagged(version, schema)
        self._context = version and _digest(_ANSWER_FORMAT, version, schema.tables)
        attributes = partition_values(schema)
        try:
            declared = {self._stored(name): [*map(_text, values)] for name, values in attributes}
            self._partition = Partition(declared, self.public.distinct)
            self._engine.verify_one_value_each(list(declared))
            self.ledger = (
                ledger.at_version(version)
                if isinstance(ledger, Ledger)
                else _ledger(ledger, schema, version)
            )
        except BaseException:
            self._engine.close()
            raise

    def _stored(self, name: str) -> Column:
        scans = self.catalog.scans.values()
        column, *others = (c for scan in scans for c in scan.columns if c.name.lower() == name)
        if others:  # one person could be in a cell by each, and spend in both
            raise SchemaError(f"{name} in partition_by fits two columns.", hint="Rename one.")
        return column

    def sql(self, measurement: Measurement) -> str:
        """Check a measurement, and return the SQL for its sums."""
        self.check(measurement)
        return self._engine.sql(measurement)

    def check(self, measurement: Measurement) -> None:
        """Refuse a measurement that may not be run. This reads no private row."""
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
        cost = measurement.cost
        if not Cost().fits(cost) or bool(cost.epsilon) == bool(cost.rho):
            raise ValueError("A measurement costs some ε, or else some ρ.")
        if measurement.domains is None:
            _ = measurement.mechanism.threshold  # which there is only with δ and a count
        measurement.check_size()
        self._engine.check(measurement)

    def reach(self, measurements: Iterable[Measurement]) -> Cells:
        """Return the cells of the partition whose people could affect any of the measurements."""
        reached: frozenset[int] = frozenset()
        for source, measurement in {each.source: each for each in measurements}.items():
            self._engine.check(measurement)  # its conditions are about to be run on public values
            if (cells := self._partition.reach(source)) is None:
                return None
            reached |= cells
        return reached

    def reserve(
        self, cost: Cost, cells: Cells, *, sql: str, analyst: str | None, fresh: bool
    ) -> "Ticket":
        """Return the right to measure for `cost` in all. `cells` are those it expects to reach."""
        return Ticket(
            self, cost, cells, partial(self.ledger.charge, sql=sql, analyst=analyst), fresh
        )

    def stale(self, sql: str | None) -> bool:
        return self._engine.stale(sql)

    def close_data(self) -> None:
        self._engine.close()


class Ticket:
    """Runs a query's measurements one by one, so that each may depend on those before it.

    The first that cannot be replayed pays for all that the query has left, in one charge. One
    that reaches cells which that charge did not pays for them then.
    """

    def __init__(
        self, curator: Curator, cost: Cost, cells: Cells, charge: Callable[..., int], fresh: bool
    ) -> None:
        self._curator, self._ledger, self._charge = curator, curator.ledger, charge
        self._left, self._cells, self.entry = cost, cells, 0
        self._replays = bool(curator._context) and not fresh
        self._keys: dict[Measurement, bytes] = {}
        self._releases: dict[Measurement, Release] = {}
        self._turn = ExitStack()
        self.charged = Cost()
        self.origins: dict[bytes, Origin] = {}  # of every release that the answer reads, by key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._turn.close()

    @property
    def unreleased(self) -> list[bytes]:
        """Return the keys of the measurements that were asked for, but read from other releases."""
        return [key for key in self._keys.values() if key not in self.origins]

    def replay(self, measurement: Measurement) -> Release | None:
        """Return the measurement's release if it has had one, which is free."""
        if measurement not in self._keys:
            curator, noise = self._curator, (measurement.mechanism, measurement.domains)
            curator.check(measurement)
            identity = curator._engine.identity(measurement)
            self._keys[measurement] = _digest(curator._context, identity, noise)
            self._recall(measurement)
        return self._releases.get(measurement)

    def relatives(self, family: bytes) -> list[tuple[bytes, bytes]]:
        """Return the keys and descriptions of the releases of this data that share a family."""
        return (
            self._ledger.relatives(_digest(self._curator._context, family)) if self._replays else []
        )

    def reuse(self, key: bytes, instead_of: Measurement) -> Release | None:
        """Return an earlier release, and give up the right to run a measurement in its favour."""
        if release := self._stored(key):
            self._use(instead_of.cost)
        return release

    def run(self, measurement: Measurement, family: bytes = b"", about: bytes = b"") -> Release:
        """Release a measurement. `family` and `about` are kept with it, for `relatives`."""
        if not self.replay(measurement) and self._replays and not self.entry:
            # Whoever asks the same meanwhile waits here, and then finds this answer. The turn is
            # the query's first key, since one that comes late finds the first releases stored.
            first = next(iter(self._keys.values()))
            self._turn.enter_context(self._ledger.turn(first, is_cancelled))
            if self._recall(measurement):
                self._turn.close()
        if measurement in self._releases:
            return self._releases[measurement]
        check_cancelled()
        # Charge first: a crash mid-query must not buy a free look at the data.
        self._pay_for(measurement)
        curator, key = self._curator, self._keys[measurement]
        release = self._releases[measurement] = released(
            measurement, curator._engine.run(measurement)
        )
        if curator._context:
            family = family and _digest(curator._context, family)
            self._ledger.store(key, self.entry, release.encode(), family=family, about=about)
            self.origins[key] = Origin(self.entry, datetime.now(UTC))
        return release

    def _pay_for(self, measurement: Measurement) -> None:
        due, reached, paid = self._left, self._curator.reach([measurement]), self._cells
        self._use(measurement.cost)
        every = self._curator._partition.cells
        cells = None if reached is None or paid is None else paid | reached
        if not self.entry:
            self.entry, self.charged = self._charge(due, cells=_listed(cells)), due
        elif paid is not None and (more := (every if cells is None else cells) - paid):
            self._charge(due, cells=_listed(more))
        self._cells = cells  # only now, since a charge that was refused has paid for none

    def _recall(self, measurement: Measurement) -> bool:
        if release := self._stored(self._keys[measurement]):
            self._use(measurement.cost)
            self._releases[measurement] = release
        return release is not None

    def _stored(self, key: bytes) -> Release | None:
        if not self._replays or not (stored := self._ledger.recall(key)):
            return None
        self.origins[key] = Origin(stored.entry, stored.time)
        return Release.decode(stored.answer)

    def _use(self, cost: Cost) -> None:
        if not cost.fits(self._left):
            raise ValueError("The measurements cost more than was reserved for them.")
        self._left -= cost


def open_ledger(data: Data, schema: Schema, path: str, version: str | None) -> Ledger:
    """Open the ledger as a `Curator` would, and leave the data unread."""
    version = version_of(data, schema) if version is None else _tagged(version, schema)
    return _ledger(path, schema, version)


def _ledger(path: str | Path, schema: Schema, version: str | None) -> Ledger:
    budget, attributes = schema.budget, partition_values(schema)
    total = Cost(budget.epsilon, budget.delta)
    return Ledger(path, total, budget.accounting, partition=attributes, data_version=version)


def _tagged(tag: str, schema: Schema) -> str:
    """The same files are other data once they are read in another way."""
    read = [(t.name, t.file, t.csv) for t in schema.tables.values()]
    return f"tag {tag}" + "".join(repr(each) for each in read if each[1:] != (None, CsvOptions()))


def _listed(cells: Cells) -> list[int] | None:
    return None if cells is None else sorted(cells)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def exact_cells(measurement: Measurement, exact: ExactGroups) -> Integers:
    """Return the cells before noise: for every public group, or else for each group found."""
    if measurement.domains is None:
        return measurement.mechanism.exact_cells(exact.sums)
    position = positions(measurement.domains, exact.keys, len(exact.sums[0].rows))
    sums = sums_at(measurement, exact, position, math.prod(measurement.shape or ()))
    return measurement.mechanism.exact_cells(sums)


def sums_at(
    measurement: Measurement, exact: ExactGroups, position: NDArray[np.int64], groups: int
) -> list[Sums]:
    """Add each of the groups found to the one of `groups` that is its `position`."""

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
    return sums


def released(measurement: Measurement, exact: ExactGroups) -> Release:
    return add_noise(measurement, exact_cells(measurement, exact), exact.keys)


def add_noise(measurement: Measurement, cells: Integers, found: list[list[KeyValue]]) -> Release:
    """Noise the cells, and keep only those of the keys `found` that may be shown."""
    mechanism = measurement.mechanism
    noisy, keys = mechanism.add_noise(cells), []
    if measurement.domains is None:
        kept = mechanism.passes(noisy)
        noisy, flags = noisy[kept], kept.tolist()
        keys = [list(compress(values, flags)) for values in found]
    return Release(noisy.astype(np.float64) / mechanism.unit, keys)
