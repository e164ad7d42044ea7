"""The whole statement of a budget: its spending by day, its notes, and all of it as JSON."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from dpsql.display.export import to_json
from dpsql.display.figures import figure
from dpsql.ledger import Analyst, Balance, Entry
from dpsql.privacy.cost import Cost
from dpsql.schema.model import Schema
from dpsql.session import Session


class Day(NamedTuple):
    day: date
    charges: int
    cost: Cost  # their plain sum, whatever partitions they reached


def by_day(entries: Iterable[Entry]) -> list[Day]:
    costs: dict[date, list[Cost]] = {}
    for entry in entries:
        costs.setdefault(entry.time.date(), []).append(entry.cost)
    return [Day(day, len(each), sum(each, Cost())) for day, each in sorted(costs.items())]


def notes(schema: Schema) -> list[str]:
    # With the size known, neighbours differ by a replaced row: one removal and one addition.
    found = [
        f"{table.name} declares row_count, so its size is public and a person's values in it are"
        f" protected at 2ε ({figure(2 * schema.budget.epsilon)} for the whole budget)."
        for table in schema.tables.values()
        if table.row_count is not None
    ]
    if schema.budget.accounting == "zcdp":
        found.append("Under zCDP a query's ε costs ρ = ε² / 2, and it is ρ that adds up.")
    return found


def budget_json(session: Session) -> str:
    ledger, name = session.ledger, session.analyst
    balance, entries = session.budget(), session.history()
    cells = ledger.partitions() if session.schema.budget.partition_by else []
    history = [
        {"id": e.id, "time": e.time, "analyst": e.analyst, "sql": e.sql, "partitions": e.cells}
        | _cost(e.cost)
        | {"epsilon": e.cost.nominal_epsilon}
        for e in entries
    ]
    return to_json(
        {
            **_amounts(balance),
            "accounting": balance.accounting,
            "analysts": [_analyst(a) for a in ledger.analysts() if name in (None, a.name)],
            "partitions": [{"partition": c.label, **_amounts(c.balance)} for c in cells],
            "days": [
                {"day": d.day, "charges": d.charges, **_cost(d.cost)} for d in by_day(entries)
            ],
            "history": history,
            "notes": notes(session.schema),
        }
    )


def analysts_json(analysts: Iterable[Analyst]) -> str:
    return to_json([*map(_analyst, analysts)])


def _analyst(analyst: Analyst) -> dict[str, object]:
    quota = None if analyst.quota is None else float(analyst.quota)
    return vars(analyst) | {"quota": quota, "spent": float(analyst.spent)}


def _amounts(balance: Balance) -> dict[str, float]:
    return {name: float(value) for name, value in vars(balance).items() if name != "accounting"}


def _cost(cost: Cost) -> dict[str, float]:
    return {name: float(value) for name, value in vars(cost).items()}
