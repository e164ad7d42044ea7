"""Transactions undo settings and close cursors. They never touch the ledger."""

from typing import NamedTuple

from dpsql.server.failures import Failure
from dpsql.server.portals import Portal, Shelf
from dpsql.server.settings import Settings, Snapshot

IDLE, OPEN, FAILED = "I", "T", "E"  # as ReadyForQuery reports them
MAX_SAVEPOINTS = 10_000

_LONGEST_NAME = 63


class _Mark(NamedTuple):
    name: str
    settings: Snapshot
    serial: int  # of the newest portal


class Transaction:
    """Outside BEGIN, the statements up to the next ReadyForQuery make one transaction."""

    def __init__(self, settings: Settings, portals: Shelf[Portal]) -> None:
        self.status = IDLE
        self._settings, self._portals = settings, portals
        self._serial = 0
        self._marks = [self._mark()]  # the transaction's start, then its savepoints

    def open_portal(self, name: str, portal: Portal) -> None:
        portal.serial = self._serial = self._serial + 1
        self._portals.add(name, portal)

    def end(self, *, commit: bool) -> None:
        if not commit:
            self._undo(0)
        lasting = self._settings.state.lasting
        self._settings.restore(Snapshot(lasting, lasting))
        self._portals.keep(lambda portal: portal.hold)
        self.status, self._marks = IDLE, [self._mark()]

    def fail(self) -> None:
        if self.status == IDLE:
            self.end(commit=False)
        else:
            self.status = FAILED

    def savepoint(self, name: str) -> None:
        self.require("SAVEPOINT")
        if len(self._marks) > MAX_SAVEPOINTS:
            raise Failure("54000", f"A transaction can hold at most {MAX_SAVEPOINTS:,} savepoints.")
        self._marks.append(self._mark(name[:_LONGEST_NAME]))

    def release(self, name: str) -> None:
        self.require("RELEASE")
        del self._marks[self._find(name) :]

    def rollback_to(self, name: str) -> None:
        self.require("ROLLBACK TO")
        self._undo(self._find(name))
        self.status = OPEN

    def require(self, verb: str) -> None:
        if self.status == IDLE:
            raise Failure("25P01", f"{verb} needs a transaction.", hint="Send BEGIN first.")

    def _mark(self, name: str = "") -> _Mark:
        return _Mark(name, self._settings.state, self._serial)

    def _find(self, name: str) -> int:
        for index in range(len(self._marks) - 1, 0, -1):
            if self._marks[index].name == name[:_LONGEST_NAME]:
                return index
        raise Failure("3B001", f'There is no savepoint "{name[:_LONGEST_NAME]}".')

    def _undo(self, index: int) -> None:
        mark = self._marks[index]
        del self._marks[index + 1 :]
        self._settings.restore(mark.settings)
        self._portals.keep(lambda portal: portal.serial <= mark.serial)
