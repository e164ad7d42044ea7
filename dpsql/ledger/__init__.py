"""Durable spending, shared by processes, and the answers that it paid for."""

from dpsql.ledger.ledger import Ledger
from dpsql.ledger.records import Balance, Entry

__all__ = ["Balance", "Entry", "Ledger"]
