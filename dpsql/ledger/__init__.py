"""Durable spending, shared by processes, and the answers that it paid for."""

from dpsql.ledger.ledger import Ledger
from dpsql.ledger.records import Analyst, Balance, Cell, Entry, Stored, Verifier

__all__ = ["Analyst", "Balance", "Cell", "Entry", "Ledger", "Stored", "Verifier"]
