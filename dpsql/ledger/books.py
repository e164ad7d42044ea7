"""Carry recorded spending over to a session's own partition, data version and accounting."""

import hashlib
import sqlite3
from dataclasses import dataclass
from fractions import Fraction

from dpsql.errors import DataError
from dpsql.ledger import format
from dpsql.ledger.format import EVERYONE, Account, Terms
from dpsql.ledger.limits import Limits
from dpsql.ledger.partition import Partition
from dpsql.ledger.spending import Spending, most
from dpsql.privacy.cost import Cost


@dataclass(frozen=True)
class View:
    """What one session believes about the budget and the data."""

    total: Cost
    partition: Partition
    terms: Terms  # with which it would start a ledger
    opened: int = 0  # the ledger's epoch when the session opened it

    @staticmethod
    def of(total: Cost, accounting: str, partition: Partition, version: str | None) -> "View":
        if accounting not in ("basic", "zcdp") or (accounting == "zcdp" and total.delta <= 0):
            raise ValueError("The accounting is basic, or zcdp with some δ.")
        reserved = total.delta / 2 if accounting == "zcdp" else Fraction(0)
        digest = None if version is None else _digest(version)
        terms = Terms(accounting, reserved, _digest(partition.attributes), digest, 0, 0)
        return View(total, partition, terms)


class Books:
    """The ledger within one transaction, as a session sees it. Only `write` changes the file.

    A change of partition or version starts an epoch, and each account catches up when it is next
    read. Catching up only raises cells, and never past the largest.
    """

    def __init__(self, db: sqlite3.Connection, view: View) -> None:
        self._db, self._view = db, view
        self.recorded = format.read_terms(db)
        self.everyone = format.read_totals(db)
        self._terms = self._with_cells(self._with_accounting(self.recorded))
        self.limits = Limits(
            view.total, self._terms.accounting, self._terms.reserved, self.everyone.largest
        )

    def spending(self, account: Account) -> Spending:
        partition = self._view.partition
        if account.epoch < self._terms.levelled or not account.entries:
            return Spending.level(account.largest, partition.size)
        spending = Spending.decode(account.amounts, account.cells)
        return spending.after_gains(partition) if account.epoch < self._terms.epoch else spending

    def write(self, account: Account, spending: Spending, highest: Cost) -> None:
        """Record one more entry, after which the cells it reached stand at `highest` or less."""
        if account.name == EVERYONE and self._terms != self.recorded:
            format.write_terms(self._db, self._terms)
        largest = most([account.largest, highest])
        changed = account.entries + 1, self._terms.epoch, largest, *spending.encode()
        format.write_account(self._db, Account(account.name, *changed))

    def _with_accounting(self, terms: Terms) -> Terms:
        own = self._view.terms
        if terms.accounting == own.accounting:
            return terms
        if self.everyone.largest != Cost():
            raise DataError(
                f"The ledger is kept in {terms.accounting} accounting, not {own.accounting}.",
                hint="Spending cannot be converted. "
                f"Set `accounting: {terms.accounting}` in the schema file.",
            )
        return terms._replace(accounting=own.accounting, reserved=own.reserved)

    def _with_cells(self, terms: Terms) -> Terms:
        own = self._view.terms
        same_cells = terms.partition == own.partition
        if same_cells and own.version is not None and terms.version == own.version:
            return terms
        # In other cells, or in older data where a value is still missing, a person may be
        # anywhere. Only the largest cell is then sure to cover them.
        epoch = terms.epoch + 1
        levelled = terms.levelled if same_cells and self._data_is_newer(terms) else epoch
        return terms._replace(
            partition=own.partition, version=own.version, epoch=epoch, levelled=levelled
        )

    def _data_is_newer(self, terms: Terms) -> bool:
        """Versions have no order, but an unseen one that was opened after the last is newer."""
        version = self._view.terms.version
        if version is None:
            return terms.version is None or terms.epoch == self._view.opened
        return terms.epoch == self._view.opened and not format.has_version(self._db, version)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
