"""The budget and its history, as text or JSON."""

import shutil

from dpsql.display.export import to_json
from dpsql.display.figures import figure
from dpsql.display.text import GridColumn, grid, printable, shorten
from dpsql.ledger import Entry
from dpsql.schema.model import Schema
from dpsql.session import Session

_MIN_SQL_WIDTH = 30


def describe_budget(session: Session, limit: int = 20) -> str:
    """Show the balance and the latest `limit` charges."""
    balance = session.budget()
    amounts = {
        "total": (balance.total, balance.delta_total),
        "spent": (balance.spent, balance.delta_spent),
        "remaining": (balance.remaining, balance.delta_remaining),
    }
    columns = [
        GridColumn(name, list(map(figure, pair)), right=True) for name, pair in amounts.items()
    ]
    parts = [grid([GridColumn("budget", ["ε", "δ"]), *columns])]
    # One more than is shown tells whether there are older ones.
    entries = session.history(limit + 1)
    if len(entries) > limit:
        title = f"The latest {limit} charges (dpsql budget --format json lists all):"
        parts.append(f"{title}\n{_history(entries[1:])}")
    else:
        parts.append(_history(entries) if entries else "Nothing has been charged yet.")
    parts += [f"Note: {printable(note)}" for note in _notes(session.schema)]
    return "\n\n".join(parts)


def budget_json(session: Session) -> str:
    balance = session.budget()
    names = ["total", "spent", "remaining", "delta_total", "delta_spent", "delta_remaining"]
    history = [
        {
            "id": entry.id,
            "time": entry.time,
            "analyst": entry.analyst,
            "sql": entry.sql,
            "epsilon": float(entry.epsilon),
            "delta": float(entry.delta),
        }
        for entry in session.history()
    ]
    amounts = {name: float(getattr(balance, name)) for name in names}
    return to_json({**amounts, "history": history, "notes": _notes(session.schema)})


def _history(entries: list[Entry]) -> str:
    columns = [
        GridColumn("time (UTC)", [f"{entry.time:%Y-%m-%d %H:%M}" for entry in entries]),
        GridColumn("analyst", [entry.analyst or "" for entry in entries]),
        GridColumn("ε", [figure(entry.epsilon) for entry in entries], right=True),
        GridColumn("δ", [figure(entry.delta) for entry in entries], right=True),
    ]
    columns = [column for column in columns if any(column.cells)]
    used = max(map(len, grid(columns).split("\n"))) + 3
    room = max(_MIN_SQL_WIDTH, shutil.get_terminal_size().columns - used)
    queries = [shorten(printable(" ".join(entry.sql.split())), room) for entry in entries]
    return grid([*columns, GridColumn("query", queries)])


def _notes(schema: Schema) -> list[str]:
    # With the size known, neighbours differ by a replaced row: one removal and one addition.
    return [
        f"{table.name} declares row_count, so its size is public and a person's values in it are"
        f" protected at 2ε ({figure(2 * schema.budget.epsilon)} for the whole budget)."
        for table in schema.tables.values()
        if table.row_count is not None
    ]
