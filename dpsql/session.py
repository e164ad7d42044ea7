"""The library's API. The command, the REPL and every other interface go through a session."""

import os
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Self

from dpsql.errors import DataError, QueryRefused, suggest
from dpsql.explanation import Explanation
from dpsql.frontend import aggregates, functions
from dpsql.frontend.parameters import Parameters
from dpsql.frontend.planner import Plan, plan
from dpsql.ledger import Balance, Entry
from dpsql.postprocess.report import explanation, notes
from dpsql.postprocess.reuse import Reusing
from dpsql.privacy.cost import Cost
from dpsql.recent import Kept, Recent, with_origins
from dpsql.release import Curator
from dpsql.result import Result
from dpsql.sandbox import Sandbox
from dpsql.schema import Schema, load_schema
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON

Amount = int | float | str | Decimal | Fraction
PathName = str | os.PathLike[str]

MIN_DELTA = Fraction(1, 10**100)


def connect(
    data: PathName,
    schema: PathName | None = None,
    *,
    ledger: PathName | None = None,
    analyst: str | None = None,
    data_version: str | None = None,
) -> "Session":
    """Open a DuckDB file for private queries.

    `schema` defaults to the file's path with the suffix .yaml, and `ledger` to its path plus
    .ledger. `analyst` is recorded with each charge. `data_version` replaces the file's identity
    and modification time in deciding what may be replayed.
    """
    if not isinstance(data, str | os.PathLike):
        raise DataError(
            f"The data is a {type(data).__name__}.", hint="Give the path of a DuckDB file."
        )
    path = Path(data).expanduser()
    if not os.path.isfile(path):
        raise DataError(
            f"There is no database file at {path}.",
            hint=suggest(path.name, (file.name for file in path.parent.glob("*.duckdb")))
            or "Give the path of a DuckDB file.",
        )
    declared = load_schema(path.with_suffix(".yaml") if schema is None else schema)
    ledger_path = f"{path}.ledger" if ledger is None else os.path.expanduser(ledger)
    return Session(Curator(path, declared, ledger_path, data_version), declared, analyst)


class Session:
    """Answers queries on one database, against one ledger. Threads may share it."""

    # What may be called on private rows.
    functions = sorted({*functions.NAMES, *aggregates.NAMES})

    def __init__(self, curator: Curator, schema: Schema, analyst: str | None) -> None:
        self.schema = schema
        self._curator = curator
        self._analyst = analyst
        self._sandbox = Sandbox(curator.catalog, curator.public)
        self._plans: Recent[Plan] = Recent()
        self._answers: Recent[Kept] = Recent()

    def query(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: Amount | None = None,
        delta: Amount | None = None,
        fresh: bool = False,
        dialect: str = "duckdb",
    ) -> Result:
        """Answer one SELECT for `epsilon` in all. `delta` is spent only on undeclared keys.

        What was measured before is replayed at no cost, unless `fresh` pays for new noise.
        """
        if dialect != "duckdb":
            raise QueryRefused(f"The dialect {dialect} is not supported.", hint="Use duckdb.")
        cost = self.cost(epsilon, delta)
        asked, ledger = (
            (sql if isinstance(sql, str) else "", repr(parameters), cost),
            self._curator.ledger,
        )
        if not fresh and (kept := self._answers.get(asked)) and kept.is_current(ledger):
            return kept.replayed()
        planned = self._plan(sql, parameters, cost)
        with self._curator.reserve(
            planned.cost, planned.cells, sql=planned.sql, analyst=self._analyst, fresh=fresh
        ) as ticket:
            outer = planned.settled(supplier := Reusing(ticket))
            rows, intervals, said = outer.answer(supplier, self._sandbox)
        paid = ticket.charged != Cost()
        result = Result(
            columns=rows.names,
            types=rows.types,
            rows=rows.values,
            intervals=intervals,
            epsilon=ticket.charged.nominal_epsilon,
            delta=float(ticket.charged.delta),
            replayed=bool(ticket.origins) and not paid,
            notes=list(dict.fromkeys([*notes(outer.released), *said])),
        )
        if planned.lasting and ticket.origins and Kept.suits(result):
            self._answers.put(asked, Kept(result, ticket.origins))
        return with_origins(result, (o for o in ticket.origins.values() if o.entry != ticket.entry))

    def explain(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: Amount | Iterable[Amount] | None = None,
        delta: Amount | None = None,
    ) -> Explanation:
        """Show what a query would run, cost and get wrong, at each `epsilon`. This is free."""
        amounts: list[Amount | None] = (
            [epsilon]
            if isinstance(epsilon, str) or not isinstance(epsilon, Iterable)
            else [*epsilon]
        )
        plans = [self._plan(sql, parameters, self.cost(a, delta)) for a in amounts or [None]]
        return explanation([(each.outer, each.cost) for each in plans], self._curator.sql)

    def cost(self, epsilon: Amount | None = None, delta: Amount | None = None) -> Cost:
        """Check what a query may spend, and fill in the schema's defaults."""
        budget = self.schema.budget
        cost = Cost(_exact(epsilon, budget.query_epsilon), _exact(delta, budget.query_delta))
        if not MIN_QUERY_EPSILON <= cost.epsilon <= MAX_QUERY_EPSILON:
            raise QueryRefused(
                f"ε must be a number from 1e-6 to 1e9, and {epsilon} is not.",
                hint=f"Try {float(budget.query_epsilon):g}. A larger ε gives less noise.",
            )
        if cost.delta and not MIN_DELTA <= cost.delta < 1:
            raise QueryRefused(
                f"δ must be 0, or a number from 1e-100 to below 1, and {delta} is not.",
                hint="Try a value well below 1 / the number of people, such as 1e-7.",
            )
        return (
            Cost(delta=cost.delta, rho=cost.epsilon**2 / 2) if budget.accounting == "zcdp" else cost
        )

    def budget(self) -> Balance:
        return self._curator.ledger.balance()

    def history(self, limit: int | None = None) -> list[Entry]:
        """Return the newest `limit` charges, oldest first."""
        return self._curator.ledger.history(limit)

    def cancel(self) -> None:
        """Stop the queries that are running, from another thread."""
        self._curator.cancel()
        self._sandbox.cancel()

    def close(self) -> None:
        self._sandbox.close()
        self._curator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _plan(self, sql: str, parameters: Parameters | None, cost: Cost) -> Plan:
        asked = (sql if isinstance(sql, str) else "", repr(parameters), cost)
        if not (planned := self._plans.get(asked)):
            planned = plan(sql, parameters, cost, self._curator, self._sandbox)
            if planned.lasting:
                self._plans.put(asked, planned)
        return planned


def _exact(amount: object, default: Fraction) -> Fraction:
    """Return an amount as it is written, so that 0.1 is one tenth; -1 if it is no number."""
    if amount is None or isinstance(amount, Fraction):
        return default if amount is None else amount
    try:
        written = Decimal(str(amount))
        return Fraction(written) if abs(written.adjusted()) < 400 else Fraction(-1)
    except (ArithmeticError, ValueError):
        return Fraction(-1)
