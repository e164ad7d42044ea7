"""The budget and who spent it, where and when, as text."""

import shutil
from collections.abc import Sequence
from typing import SupportsFloat

from dpsql.display.figures import figure
from dpsql.display.statement import Day, by_day, notes
from dpsql.display.text import GridColumn, grid, printable, shorten
from dpsql.ledger import Analyst, Balance, Cell, Entry
from dpsql.session import Session

_MIN_SQL_WIDTH = 30


def describe_budget(session: Session, limit: int = 20) -> str:
    """Show the balance, and at most `limit` rows each of partitions, days and charges."""
    ledger, name = session.ledger, session.analyst
    balance, entries = session.budget(), session.history()
    zcdp = balance.accounting == "zcdp"
    parts = [_balance(balance, name or "budget")]
    if name is None and (analysts := ledger.analysts()):
        parts.append(describe_analysts(analysts, zcdp))
    if len(cells := ledger.partitions()) > 1 and ledger.balance().spent:
        cells.sort(key=lambda cell: -cell.balance.spent)
        title = f"The {limit} of {len(cells):,} partitions that spent most"
        parts.append(_cut(title, len(cells) > limit, _partitions(cells[:limit], zcdp)))
    if entries:
        days = by_day(entries)
        parts.append(_cut(f"The latest {limit} days", len(days) > limit, _days(days[-limit:])))
        history = _history(entries[-limit:])
        parts.append(_cut(f"The latest {limit} charges", len(entries) > limit, history))
    else:
        parts.append("Nothing has been charged yet.")
    said = [f"Note: {printable(note)}" for note in notes(session.schema)]
    return "\n\n".join([*parts, "\n".join(said)] if said else parts)


def describe_analysts(analysts: Sequence[Analyst], zcdp: bool) -> str:
    def status(analyst: Analyst) -> str:
        if not analyst.active:
            return "removed"
        return "has a password" if analyst.has_password else "no password"

    quotas = ["none" if each.quota is None else figure(each.quota) for each in analysts]
    return grid(
        [
            GridColumn("analyst", [each.name for each in analysts]),
            GridColumn("quota", quotas, right=True),
            _amounts("ε spent", [each.spent for each in analysts], zcdp),
            GridColumn("status", [*map(status, analysts)]),
        ]
    )


def with_queries(columns: list[GridColumn], queries: Sequence[str]) -> str:
    """Lay out a table whose last column is as much of each query as fits."""
    used = max(map(len, grid(columns).split("\n"))) + 3
    room = max(_MIN_SQL_WIDTH, shutil.get_terminal_size().columns - used)
    cells = [shorten(printable(" ".join(sql.split())), room) for sql in queries]
    return grid([*columns, GridColumn("query", cells)])


def _cut(title: str, is_cut: bool, table: str) -> str:
    return f"{title} (dpsql budget --format json lists all):\n{table}" if is_cut else table


def _amounts(heading: str, amounts: Sequence[SupportsFloat], rounded: bool = False) -> GridColumn:
    """`rounded` suits what was converted to or from ρ, which is no short decimal."""
    return GridColumn(heading, [figure(a, 4 if rounded else 9) for a in amounts], right=True)


def _balance(balance: Balance, title: str) -> str:
    zcdp = balance.accounting == "zcdp"
    units = {"ε": "", "δ": "delta_"} | ({"ρ": "rho_"} if zcdp else {})
    columns = [
        _amounts(name, [getattr(balance, prefix + name) for prefix in units.values()], zcdp)
        for name in ("total", "spent", "remaining")
    ]
    return grid([GridColumn(title, [*units]), *columns])


def _partitions(cells: Sequence[Cell], zcdp: bool) -> str:
    balances = [cell.balance for cell in cells]
    left = [each.rho_remaining if zcdp else each.remaining for each in balances]
    return grid(
        [
            GridColumn("partition", [cell.label for cell in cells]),
            _amounts("ε spent", [each.spent for each in balances], zcdp),
            _amounts("δ spent", [each.delta_spent for each in balances]),
            _amounts(f"{'ρ' if zcdp else 'ε'} remaining", left, zcdp),
        ]
    )


def _days(days: Sequence[Day]) -> str:
    unit = "ρ" if any(day.cost.rho for day in days) else "ε"
    return grid(
        [
            GridColumn("day (UTC)", [str(day.day) for day in days]),
            GridColumn("charges", [f"{day.charges:,}" for day in days], right=True),
            _amounts(f"sum of {unit}", [day.cost.epsilon + day.cost.rho for day in days]),
            _amounts("sum of δ", [day.cost.delta for day in days]),
        ]
    )


def _history(entries: Sequence[Entry]) -> str:
    columns = [GridColumn("time (UTC)", [f"{entry.time:%Y-%m-%d %H:%M}" for entry in entries])]
    if any(entry.analyst for entry in entries):
        columns.append(GridColumn("analyst", [entry.analyst or "" for entry in entries]))
    if any(entry.cells != "all" for entry in entries):
        columns.append(GridColumn("partitions", [shorten(entry.cells, 40) for entry in entries]))
    columns.append(_amounts("ε", [entry.cost.nominal_epsilon for entry in entries]))
    if any(entry.rho for entry in entries):
        columns.append(_amounts("ρ", [entry.rho for entry in entries], rounded=True))
    columns.append(_amounts("δ", [entry.delta for entry in entries]))
    return with_queries(columns, [entry.sql for entry in entries])
