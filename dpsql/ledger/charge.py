"""Hold a cost against the total and a quota, in every cell that it reaches, and record it."""

import sqlite3
from collections.abc import Collection
from datetime import UTC, datetime

from dpsql.ledger import analysts, format
from dpsql.ledger.books import Books, View
from dpsql.ledger.exhausted import exhausted
from dpsql.ledger.limits import left
from dpsql.ledger.records import Entry
from dpsql.ledger.spending import Spending, read_cost
from dpsql.privacy.cost import Cost


def charge(
    db: sqlite3.Connection,
    view: View,
    cost: Cost,
    cells: Collection[int],
    sql: str,
    analyst: str | None,
) -> int:
    """Return the new entry's id. The caller holds the write lock, and rolls back on an error.

    No cell passes the limit, and people outside `cells` do not affect the answer. So each
    person's own charges obey the limit, however they were chosen (Feldman and Zrnic 2021).
    """
    books = Books(db, view)
    accounts, limits = [books.everyone], [books.limits.limit()]
    if analyst is not None:
        limits.append(books.limits.limit(analysts.admit(db, analyst).quota))
        accounts.append(format.read_account(db, analyst))
    spendings = [books.spending(account) for account in accounts]
    highest = [spending.largest(cells) for spending in spendings]
    remains = list(map(left, limits, highest))
    if cells and not all(map(cost.fits, remains)):
        short = _short_cells(cost, limits, spendings)
        some = len(short) < view.partition.size
        where = view.partition.describe(short.intersection(cells)) if some else None
        raise exhausted(cost, remains[0], remains[-1], analyst, where)
    for account, spending, before in zip(accounts, spendings, highest, strict=True):
        books.write(account, spending.plus(cost, cells), before + cost if cells else before)
    id, amounts = books.everyone.entries + 1, (cost.epsilon, cost.delta, cost.rho)
    described = view.partition.describe(cells)
    format.write_entry(db, Entry(id, datetime.now(UTC), analyst, sql, *amounts, described))
    return id


def _short_cells(cost: Cost, limits: list[Cost], spendings: list[Spending]) -> set[int]:
    short: set[int] = set()
    for limit, spending in zip(limits, spendings, strict=True):
        fits = {text: cost.fits(left(limit, read_cost(text))) for text in set(spending.cells)}
        short.update(cell for cell, text in enumerate(spending.cells) if not fits[text])
    return short
