"""Read the balance, by analyst and by cell, and the history."""

import sqlite3
from dataclasses import replace
from fractions import Fraction

from dpsql.ledger import analysts, format
from dpsql.ledger.books import Books, View
from dpsql.ledger.records import Analyst, Balance, Cell, Entry
from dpsql.ledger.spending import read_cost


def balance(db: sqlite3.Connection, view: View, analyst: str | None) -> Balance:
    books = Books(db, view)
    shared = books.limits.balance(books.everyone.largest)
    if analyst is None:
        return shared
    member = analysts.find(db, analyst) or analysts.admit(db, analyst)
    own = books.limits.balance(format.read_account(db, analyst).largest, member.quota)
    usable = Fraction(member.active)
    return replace(
        own,
        remaining=usable * min(own.remaining, shared.remaining),
        delta_remaining=usable * shared.delta_remaining,
        rho_remaining=usable * min(own.rho_remaining, shared.rho_remaining),
    )


def cells(db: sqlite3.Connection, view: View) -> list[Cell]:
    books = Books(db, view)
    amounts = books.spending(books.everyone).cells
    balances = {text: books.limits.balance(read_cost(text)) for text in set(amounts)}
    return [Cell(view.partition.label(cell), balances[text]) for cell, text in enumerate(amounts)]


def members(db: sqlite3.Connection, view: View) -> list[Analyst]:
    limits = Books(db, view).limits
    return [
        Analyst(
            name,
            quota,
            limits.balance(format.read_account(db, name).largest, quota).spent,
            active,
            verifier is not None,
        )
        for name, active, quota, verifier in analysts.every(db)
    ]


def history(db: sqlite3.Connection, limit: int | None, analyst: str | None) -> list[Entry]:
    if analyst is None:
        return format.read_entries(db, format.read_totals(db), limit)
    if analysts.find(db, analyst) is None:
        return []
    return format.read_entries(db, format.read_account(db, analyst), limit)
