"""The views dpsql.budget and dpsql.history, for tools that show nothing but query results."""

from collections.abc import Sequence

from dpsql.frontend.parameters import literal
from dpsql.ledger import Ledger
from dpsql.privacy.cost import Cost
from dpsql.sandbox import VIEWS

MOST_HISTORY = 1000


def keep_notes(ledger: Ledger, entry: int, notes: Sequence[str]) -> None:
    if notes:
        ledger.store(_notes_key(entry), entry, " ".join(notes).encode())


def view_sql(name: str, ledger: Ledger, analyst: str | None, cost: Cost) -> str:
    """Return a view's rows, as the analyst may see them, as a query with no tables."""
    rows: list[Sequence[object]] = []
    if name == "budget":
        left = ledger.balance(analyst)
        amounts = (left.total, left.spent, left.remaining)
        deltas = (left.delta_total, left.delta_spent, left.delta_remaining)
        rhos = (left.rho_total, left.rho_spent, left.rho_remaining)
        rows.append(
            [analyst, *map(float, amounts + deltas), cost.nominal_epsilon, *map(float, rhos)]
        )
    else:
        for entry in ledger.history(MOST_HISTORY, analyst):
            stored = ledger.recall(_notes_key(entry.id))
            spent = entry.cost.nominal_epsilon, float(entry.delta)
            notes = stored and stored.answer.decode()
            rows.append([entry.id, entry.time, entry.analyst, entry.sql, *spent, notes])
    columns = VIEWS[name]
    values = ", ".join(
        f"({', '.join(map(literal, row))})" for row in rows or [[None] * len(columns)]
    )
    items = (f'#{i}::{of} AS "{column}"' for i, (column, of) in enumerate(columns.items(), start=1))
    return f"SELECT {', '.join(items)} FROM (VALUES {values}) LIMIT {len(rows)}"


def _notes_key(entry: int) -> bytes:
    return f"notes {entry}".encode()
