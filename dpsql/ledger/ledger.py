"""Check and charge the budget, and keep answers for replay."""

import os
import sqlite3
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

from dpsql.errors import DataError, QueryRefused
from dpsql.ledger import file, format
from dpsql.ledger.exhausted import exhausted
from dpsql.ledger.records import Balance, Entry
from dpsql.privacy.cost import Cost

_T = TypeVar("_T")

# Sums of unrelated fractions grow without end, and Python prints integers of 4,300 digits at most.
_MAX_DENOMINATOR = 10**2000

_READ = ("BEGIN",)
_CHARGE = ("PRAGMA synchronous = FULL", "BEGIN IMMEDIATE")
# NORMAL still syncs around checkpoints, so a power cut can lose this write but no charge.
_STORE = ("PRAGMA synchronous = NORMAL", "BEGIN IMMEDIATE")


class Ledger:
    """Spending against `total`, shared by every thread and process that opens `path`.

    The file records spending only. The total belongs to the schema, so changing it resets nothing.
    """

    def __init__(
        self, path: str | os.PathLike[str], total: Cost, accounting: str = "basic"
    ) -> None:
        self._total = total
        self._lock = threading.Lock()
        self._name = os.fspath(path)
        self._identity: os.stat_result | None = None
        with file.explaining_failures(self._name):
            if self._name == ":memory:":
                self._db = file.open_memory(accounting)
            else:
                self._name = os.path.realpath(path)
                self._db = file.open_file(Path(self._name), accounting)
                self._identity = os.stat(self._name)

    def charge(self, cost: Cost, *, sql: str, analyst: str | None) -> int:
        """Spend `cost` and return the entry's id, or raise `BudgetExhausted` and spend nothing.

        The write lock is held from the check to the commit, so racing processes cannot both
        spend the same remainder. The charge is on disk when this returns.
        """
        if not Cost().fits(cost):
            raise ValueError(f"A cost cannot be negative: {cost}")

        def check_and_write(db: sqlite3.Connection) -> int:
            self._check_still_in_place()
            entries, spent = format.read_totals(db)
            remaining = self._remaining(spent)
            if not cost.fits(remaining):
                raise exhausted(cost, remaining)
            spent += cost
            _check_digits(cost, spent)
            entry = Entry(entries + 1, datetime.now(UTC), analyst, sql, cost.epsilon, cost.delta)
            format.write_charge(db, entry, spent)
            return entry.id

        return self._transact(_CHARGE, check_and_write)

    def store(self, key: bytes, entry: int, answer: bytes) -> None:
        """Keep the answer that `entry` paid for, in place of any earlier one under `key`."""
        self._transact(_STORE, lambda db: format.write_answer(db, key, entry, answer))

    def recall(self, key: bytes) -> bytes | None:
        def read(db: sqlite3.Connection) -> bytes | None:
            try:
                return format.read_answer(db, key)
            except format.Damage:
                raise DataError(
                    f"The ledger {self._name} holds a damaged answer to this query.",
                    hint="Pay for a new answer with --fresh (fresh=True in Python).",
                ) from None

        return self._transact(_READ, read)

    def balance(self) -> Balance:
        _, spent = self._transact(_READ, format.read_totals)
        total, remaining = self._total, self._remaining(spent)
        return Balance(
            total=total.epsilon,
            spent=spent.epsilon,
            remaining=remaining.epsilon,
            delta_total=total.delta,
            delta_spent=spent.delta,
            delta_remaining=remaining.delta,
        )

    def history(self, limit: int | None = None) -> list[Entry]:
        """Return the newest `limit` entries, or all of them, oldest first."""

        def read(db: sqlite3.Connection) -> list[Entry]:
            entries, _ = format.read_totals(db)
            return format.read_entries(db, after=0 if limit is None else max(entries - limit, 0))

        return self._transact(_READ, read)

    def close(self) -> None:
        with file.explaining_failures(self._name), self._lock:
            self._db.close()

    def _transact(self, begin: tuple[str, ...], work: Callable[[sqlite3.Connection], _T]) -> _T:
        # The lock and the connection clean up in C, where a KeyboardInterrupt cannot land.
        # A context manager of our own could be interrupted while it holds them.
        with file.explaining_failures(self._name), self._lock, self._db as db:
            for statement in begin:
                db.execute(statement)
            file.check_version(db, self._name)  # a newer dpsql may have upgraded the file
            return work(db)

    def _remaining(self, spent: Cost) -> Cost:
        return Cost(
            max(self._total.epsilon - spent.epsilon, Fraction(0)),
            max(self._total.delta - spent.delta, Fraction(0)),
        )

    def _check_still_in_place(self) -> None:
        """SQLite would go on writing to a deleted file, where no other process sees the charges."""
        if self._identity and not (
            os.path.exists(self._name) and os.path.samestat(self._identity, os.stat(self._name))
        ):
            raise DataError(
                f"The ledger {self._name} was moved, deleted or replaced while it was open.",
                hint="Put it back, and connect again.",
            )


def _check_digits(*costs: Cost) -> None:
    if any(max(c.epsilon.denominator, c.delta.denominator) > _MAX_DENOMINATOR for c in costs):
        raise QueryRefused(
            "The cost has too many digits to be recorded exactly.",
            hint="Give epsilon and delta as short decimals, such as 0.1.",
        )
