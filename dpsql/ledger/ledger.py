"""The ledger's operations, each in one transaction."""

import copy
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

from dpsql.errors import DataError
from dpsql.ledger import analysts, answers, file, reports, turns
from dpsql.ledger.books import Books, View
from dpsql.ledger.charge import charge
from dpsql.ledger.partition import Partition
from dpsql.ledger.records import Analyst, Balance, Cell, Entry, Stored, Verifier
from dpsql.privacy.cost import Cost

_T = TypeVar("_T")

_READ = ("BEGIN",)
_WRITE = ("PRAGMA synchronous = FULL", "BEGIN IMMEDIATE")
# NORMAL still syncs around checkpoints, so a power cut can lose this write but no charge.
_STORE = ("PRAGMA synchronous = NORMAL", "BEGIN IMMEDIATE")


class Ledger:
    """Spending against `total`, shared by every thread and process that opens `path`.

    The file records spending only. The total belongs to the schema, so changing it resets nothing.
    `partition` gives each attribute's name and public values; see `Partition` for its cells.
    A `data_version` of None counts as new at every charge.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        total: Cost,
        accounting: str = "basic",
        *,
        partition: Sequence[tuple[str, Sequence[object]]] = (),
        data_version: str | None = None,
    ) -> None:
        view = View.of(total, accounting, Partition(partition), data_version)
        self._lock = threading.Lock()
        self._name = os.fspath(path)
        self._identity: os.stat_result | None = None
        with file.explaining_failures(self._name):
            if self._name == ":memory:":
                self._db = file.open_memory(view.terms)
                self._turns = turns.Turns(None)
            else:
                self._name = os.path.realpath(path)
                self._db = file.open_file(Path(self._name), view.terms)
                self._identity = os.stat(self._name)
                self._turns = turns.shared(f"{self._name}-turns")
        weakref.finalize(self, self._db.close)
        self._first: Ledger | None = None  # which closes the file once it is let go
        try:
            self._open(view)
        except BaseException:
            self.close()
            raise

    def _open(self, view: View) -> None:
        epoch = self._transact(_READ, lambda db: Books(db, view).recorded.epoch)
        self._view = replace(view, opened=epoch)

    def at_version(self, data_version: str | None) -> "Ledger":
        """Return the same open ledger, as a session on another version of the data sees it."""
        view, other = self._view, copy.copy(self)
        other._first = self._first or self
        other._open(View.of(view.total, view.terms.accounting, view.partition, data_version))
        return other

    def charge(
        self, cost: Cost, *, sql: str, analyst: str | None, cells: Sequence[int] | None = None
    ) -> int:
        """Spend `cost` in `cells`, or in all, and return the entry's id. A refusal is free.

        The write lock is held from the check to the commit, so racing processes cannot both
        spend the same remainder. The charge is on disk when this returns.
        """
        if not Cost().fits(cost):
            raise ValueError(f"A cost cannot be negative: {cost}")
        accounting = self._view.terms.accounting
        if cost.epsilon if accounting == "zcdp" else cost.rho:
            raise ValueError(f"The cost is not in {accounting} accounting: {cost}")
        chosen = self._view.partition.choose(cells)
        return self._write(lambda db: charge(db, self._view, cost, chosen, sql, analyst))

    def balance(self, analyst: str | None = None) -> Balance:
        """Return the whole budget, or an analyst's quota, spending and usable remainder."""
        return self._transact(_READ, lambda db: reports.balance(db, self._view, analyst))

    def partitions(self) -> list[Cell]:
        """Return every cell in order, as the next charge would find it."""
        return self._transact(_READ, lambda db: reports.cells(db, self._view))

    def history(self, limit: int | None = None, analyst: str | None = None) -> list[Entry]:
        """Return the newest `limit` entries, of everyone or of one analyst, oldest first."""
        return self._transact(_READ, lambda db: reports.history(db, limit, analyst))

    def add_analyst(
        self,
        name: str,
        *,
        quota: Fraction | None = None,
        password: str | None = None,
        replace: bool = False,
    ) -> None:
        """Let `name` spend up to `quota` in ε, counting whatever that name has spent before."""
        member = analysts.enrol(name, quota, password)
        self._write(lambda db: analysts.add(db, member, replace))

    def remove_analyst(self, name: str) -> None:
        """Refuse further charges and forget the password. The spending stays."""
        self._write(lambda db: analysts.remove(db, name))

    def analysts(self) -> list[Analyst]:
        """Return everyone who was ever added, by name."""
        return self._transact(_READ, lambda db: reports.members(db, self._view))

    def verifier(self, name: str) -> Verifier | None:
        """Return what checks the password of `name`, or None if they cannot log in."""
        member = self._transact(_READ, lambda db: analysts.find(db, name))
        return member.verifier if member else None

    def store(
        self, key: bytes, entry: int, answer: bytes, *, family: bytes = b"", about: bytes = b""
    ) -> None:
        """Keep the answer that `entry` paid for, in place of any earlier one under `key`."""
        self._transact(_STORE, lambda db: answers.write(db, key, entry, answer, family, about))

    def recall(self, key: bytes) -> Stored | None:
        return self._transact(_READ, lambda db: answers.read(db, key))

    def relatives(self, family: bytes) -> list[tuple[bytes, bytes]]:
        """Return the key and `about` of a family's newest 50 answers, newest first."""
        return self._transact(_READ, lambda db: answers.relatives(db, family))

    def entries_of(self, keys: Sequence[bytes]) -> list[int | None]:
        """Return the entry that paid for each key's answer, without reading the answers."""
        return self._transact(_READ, lambda db: [answers.entry_of(db, key) for key in keys])

    def turn(self, key: bytes, cancelled: Callable[[], bool]) -> AbstractContextManager[None]:
        """Hold `key` against every other thread and process. A holder must not ask for it again."""
        return self._turns.take(key, cancelled)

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

    def _write(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        def in_place(db: sqlite3.Connection) -> _T:
            self._check_still_in_place()
            return work(db)

        return self._transact(_WRITE, in_place)

    def _check_still_in_place(self) -> None:
        """SQLite would go on writing to a deleted file, where no other process sees the charges."""
        if self._identity and not (
            os.path.exists(self._name) and os.path.samestat(self._identity, os.stat(self._name))
        ):
            raise DataError(
                f"The ledger {self._name} was moved, deleted or replaced while it was open.",
                hint="Put it back, and connect again.",
            )
