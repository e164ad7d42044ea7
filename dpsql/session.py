"""The library's API. The command, the REPL and every other interface go through a session."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from typing import Literal, Self

from dpsql.cancellation import Cancellation, cancelled_by
from dpsql.data import Data, PathName
from dpsql.database import NOW_STEP, Database, Opened, Source
from dpsql.errors import DataError
from dpsql.explanation import Batch, Explanation, Need
from dpsql.frontend import aggregates, functions, inference
from dpsql.frontend.parameters import Parameters
from dpsql.frontend.planner import Plan
from dpsql.kept import Kept, with_origins
from dpsql.ledger import Balance, Entry, Ledger
from dpsql.postprocess.forecast import group_size
from dpsql.postprocess.report import explanation, notes
from dpsql.postprocess.reuse import Reusing
from dpsql.privacy.cost import Cost
from dpsql.question import Question, checked_cost, spelled
from dpsql.result import Result
from dpsql.sandbox import Rows
from dpsql.schema import Schema, load_schema
from dpsql.statements import Explain, Setting, plan_lines, recognise
from dpsql.views import keep_notes

Amount = int | float | str | Decimal | Fraction


def connect(
    data: object,
    schema: PathName | None = None,
    *,
    ledger: PathName | None = None,
    analyst: str | None = None,
    data_version: str | None = None,
    previews: Literal["refuse", "empty"] = "refuse",
    now_step: int = NOW_STEP,
    memory_limit: str | None = None,
) -> "Session":
    """Open data for private queries.

    `data` is the path of a DuckDB, CSV, TSV or Parquet file or of a folder of tables, an open
    DuckDB connection, or a SparkSession or its address.

    `schema` defaults to the data's path with the suffix .yaml, and `ledger` to its path plus
    .ledger. Charges count against the quota of `analyst`. `data_version` replaces the files'
    identity and modification time in deciding what may be replayed. With `previews="empty"`, a
    request for rows gets none instead of a refusal. now() is rounded down to `now_step` seconds.
    """
    if previews not in ("refuse", "empty") or not isinstance(now_step, int) or now_step < 1:
        raise DataError(
            "previews must be 'refuse' or 'empty', and now_step a whole number of seconds.",
            hint="Leave them out for the defaults.",
        )
    files = _located(data, schema, ledger)
    source = Source(*files, data_version, memory_limit, previews == "empty", now_step)
    return Session(Database(source), analyst)


def connect_to_ledger(
    data: object, schema: PathName | None, ledger: PathName | None, analyst: str | None = None
) -> "Session":
    """Return a session for the budget and the analysts, which reads no data until it is queried."""
    source = Source(*_located(data, schema, ledger))
    # A database opens at once, and any other file is taken for one, so that path is checked.
    return Session(Database(source, deferred=source.data.kind != "database"), analyst)


def _located(
    data: object, schema: PathName | None, ledger: PathName | None
) -> tuple[Data, Schema, str]:
    found = Data.of(data)
    return found, load_schema(found.schema_path(schema)), found.ledger_path(ledger)


class Session:
    """Answers queries on one database, against one ledger. Threads may share it."""

    # What may be called on private rows.
    functions = sorted({*functions.NAMES, *aggregates.NAMES})

    def __init__(self, database: Database, analyst: str | None, forked: bool = False) -> None:
        self.schema, self.analyst = database.source.schema, analyst
        self._database, self._forked = database, forked
        self._settings: dict[str, str | None] = {}
        self._running: set[Cancellation] = set()

    def fork(self, analyst: str | None) -> "Session":
        """Return a session on the same open data, with its own analyst, settings and `cancel`."""
        return Session(self._database, analyst, forked=True)

    @property
    def ledger(self) -> Ledger:
        return self._database.ledger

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
        """Answer one statement for `epsilon` in all. `delta` is spent only on undeclared keys.

        What was measured before is replayed at no cost, unless `fresh` pays for new noise.
        """
        asking = {"epsilon": epsilon, "delta": delta}
        if not fresh and (kept := self.kept(sql, parameters, dialect=dialect, **asking)):
            return kept
        match recognise(sql) if isinstance(sql, str) else None:
            case Setting() as setting:
                return self._apply(setting)
            case Explain(query):
                found = self.explain(query, parameters, dialect=dialect, **asking)
                return _free(Rows(["QUERY PLAN"], ["VARCHAR"], [*zip(plan_lines(found))]))
        question = self._ask(sql, parameters, self.cost(**asking), dialect)
        with self._working(sql) as opened:
            return self._answer(opened, question, fresh)

    def kept(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: Amount | None = None,
        delta: Amount | None = None,
        dialect: str = "duckdb",
    ) -> Result | None:
        """Return the replay of SQL that was answered before, if that takes no work."""
        question = self._ask(sql, parameters, self.cost(epsilon, delta), dialect)
        opened = self._database.opened
        # Only files can say at once whether they have changed.
        if (
            not opened
            or not self._database.source.data.path
            or not (found := opened.answers.get(question))
        ):
            return None
        usable = not self._database.is_stale(opened, sql) and found.is_current(self.ledger)
        return found.replayed() if usable else None

    def describe(
        self, sql: str, parameters: Parameters | None = None, *, dialect: str = "duckdb"
    ) -> Result:
        """Return a statement's columns and their types, with no rows. Nothing runs."""
        match recognise(sql) if isinstance(sql, str) else None:
            case Setting(verb, name):
                names = [f"dpsql.{name}"] * (verb == "SHOW")
            case Explain():
                names = ["QUERY PLAN"]
            case _:
                question = self._ask(sql, parameters, Cost(), dialect)
                with self._working(sql) as opened:
                    return _free(opened.describe(question))
        return _free(Rows(names, ["VARCHAR"] * len(names), []))

    def column_types(self, sql: str | None = None) -> Mapping[str, Mapping[str, str]]:
        """Return each column's type, by table. Given `sql`, look again only at those it names."""
        return self._database.current(sql).tables

    def parameter_types(self, sql: str, *, dialect: str = "duckdb") -> list[str]:
        """Return the types that $1, $2 and so on seem to have, which is the same in any dialect."""
        tables = self.column_types(sql).values()
        return inference.parameter_types(
            sql, {n.lower(): t for each in tables for n, t in each.items()}
        )

    def explain(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: Amount | Iterable[Amount] | None = None,
        delta: Amount | None = None,
        dialect: str = "duckdb",
        rows: Amount | None = None,
    ) -> Explanation:
        """Show what a query would run, cost and get wrong, at each `epsilon`. This is free."""
        amounts: list[Amount | None] = (
            [epsilon]
            if isinstance(epsilon, str) or not isinstance(epsilon, Iterable)
            else [*epsilon]
        )
        asked = [
            self._ask(sql, parameters, self.cost(a, delta), dialect) for a in amounts or [None]
        ]
        with self._working(sql) as opened:
            plans = [opened.plan(question, self.analyst) for question in asked]
        return explanation([(p.outer, p.cost) for p in plans], opened.curator.sql, group_size(rows))

    def epsilon_for(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        margin: Amount,
        rows: Amount | None = None,
        typical: Amount | None = None,
        delta: Amount | None = None,
    ) -> list[Need]:
        """Find the ε that gives each aggregate a 95% `margin`, such as 10 or "1%". This is free.

        The group is taken to have `rows` rows, with a `typical` value each.
        """
        from dpsql.postprocess.needs import Target, needs  # a query need not wait for it

        return needs(
            lambda epsilon: self._plan(sql, parameters, self.cost(epsilon, delta)).outer,
            Target.of(margin, typical),
            group_size(rows),
        )

    def explain_batch(
        self,
        queries: Iterable[str | tuple[str, Amount]],
        *,
        epsilon: Amount | None = None,
        delta: Amount | None = None,
    ) -> Batch:
        """Price queries as if run in order. A pair gives a query its own ε. This is free."""
        from dpsql.postprocess.batch import batch, plan_each  # a query need not wait for it

        with self._working() as opened:
            plans = plan_each(
                queries,
                lambda sql, own: opened.plan(
                    self._ask(sql, None, self.cost(own, delta), "duckdb"), self.analyst
                ),
                epsilon,
            )
        return batch(plans, opened.curator.sql, self.schema, self.budget())

    def cost(self, epsilon: Amount | None = None, delta: Amount | None = None) -> Cost:
        """Check what a query may spend, and fill in this session's settings or the schema's."""
        given = {"epsilon": epsilon, "delta": delta}
        texts = (self._settings.get(k) if v is None else spelled(v) for k, v in given.items())
        return checked_cost(self.schema.budget, *texts)

    def budget(self) -> Balance:
        """Return the whole budget, or for an analyst their own part of it."""
        return self.ledger.balance(self.analyst)

    def history(self, limit: int | None = None) -> list[Entry]:
        """Return the newest `limit` charges, oldest first. An analyst sees only their own."""
        return self.ledger.history(limit, self.analyst)

    def cancel(self) -> None:
        """Stop this session's running queries, from another thread."""
        for query in list(self._running):
            query.request()

    def close(self) -> None:
        if not self._forked:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _working(self, sql: str | None = None) -> Iterator[Opened]:
        self._running.add(cancellation := Cancellation())
        try:
            with cancelled_by(cancellation):
                yield self._database.current(sql)
        finally:
            self._running.discard(cancellation)

    def _ask(self, sql: str, parameters: Parameters | None, cost: Cost, dialect: str) -> Question:
        return Question.of(sql, parameters, cost, dialect, self._database.source.now_step)

    def _plan(
        self, sql: str, parameters: Parameters | None, cost: Cost, dialect: str = "duckdb"
    ) -> Plan:
        question = self._ask(sql, parameters, cost, dialect)
        with self._working(sql) as opened:
            return opened.plan(question, self.analyst)

    def _answer(self, opened: Opened, question: Question, fresh: bool) -> Result:
        planned = opened.plan(question, self.analyst)
        with opened.curator.reserve(
            planned.cost, planned.cells, sql=planned.sql, analyst=self.analyst, fresh=fresh
        ) as ticket:
            outer = planned.settled(supplier := Reusing(ticket, planned.cost.nominal_epsilon))
            rows, intervals, said = outer.answer(supplier, opened.sandbox)
        result = Result(
            columns=[*planned.outer.header.names],
            types=rows.types,
            rows=rows.values,
            intervals=intervals,
            epsilon=ticket.charged.nominal_epsilon,
            delta=float(ticket.charged.delta),
            replayed=bool(ticket.origins) and not ticket.entry,
            notes=list(dict.fromkeys([*notes(outer.released), *said])),
        )
        if ticket.entry:
            keep_notes(opened.curator.ledger, ticket.entry, result.notes)
        if planned.lasting and ticket.origins and Kept.suits(result):
            opened.answers.put(question, Kept(result, ticket.origins, ticket.unreleased))
        return with_origins(result, (o for o in ticket.origins.values() if o.entry != ticket.entry))

    def _apply(self, setting: Setting) -> Result:
        if setting.verb == "SHOW":
            cost = self.cost()
            value = cost.nominal_epsilon if setting.name == "epsilon" else float(cost.delta)
            return _free(Rows([f"dpsql.{setting.name}"], ["VARCHAR"], [(f"{value:.15g}",)]))
        self.cost(**{setting.name: setting.value})
        self._settings[setting.name] = setting.value
        return _free(Rows([], [], []))


def _free(rows: Rows) -> Result:
    intervals = [(None,) * len(rows.names)] * len(rows.values)
    return Result(rows.names, rows.types, rows.values, [*intervals], 0.0, 0.0, False, [])
