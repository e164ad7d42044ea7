"""What sessions on the same data share: the open engine, its ledger, and what was planned on it."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from dpsql.data import Data
from dpsql.frontend.parameters import fill_in
from dpsql.frontend.planner import Plan, describe, plan
from dpsql.frontend.statement import tokenize
from dpsql.frontend.surroundings import Surroundings
from dpsql.kept import Kept
from dpsql.ledger import Ledger
from dpsql.question import Question
from dpsql.recent import Recent
from dpsql.release import Curator, open_ledger
from dpsql.sandbox import VIEWS, Rows, Sandbox
from dpsql.schema import Schema
from dpsql.views import view_sql

NOW_STEP = 3600


@dataclass(frozen=True)
class Source:
    data: Data
    schema: Schema
    ledger: str
    data_version: str | None = None
    memory_limit: str | None = None
    empty_previews: bool = False
    now_step: int = NOW_STEP


class Opened:
    """One version of the data. It closes once the last query on it has finished."""

    def __init__(self, source: Source, curator: Curator | None = None) -> None:
        self.curator = curator or _curator(source, source.ledger)
        self.sandbox = Sandbox(self.curator.catalog, self.curator.public, source.memory_limit)
        self.plans: Recent[Plan] = Recent()
        self.answers: Recent[Kept] = Recent()
        # The ledger is left to close itself, since a caller may still hold it.
        self.close_data = weakref.finalize(self, _close, self.sandbox, self.curator)
        self._empty_previews = source.empty_previews
        # Each table's columns and their types.
        self.tables = {
            table.name: {
                declared.name: column.type.name
                for declared, column in zip(table.columns.values(), scan.columns, strict=True)
            }
            for table, scan in zip(
                source.schema.tables.values(), self.curator.catalog.scans.values(), strict=True
            )
        } | {f"dpsql.{name}": columns for name, columns in VIEWS.items()}

    def describe(self, question: Question) -> Rows:
        _, sql, names = self._in_duckdb(question)
        return _named(describe(sql, self.curator, self.sandbox), names)

    def plan(self, question: Question, analyst: str | None) -> Plan:
        if planned := self.plans.get(question):
            return planned
        (asked, sql, names), cost = self._in_duckdb(question), question.cost
        view = partial(view_sql, ledger=self.curator.ledger, analyst=analyst, cost=cost)
        surroundings = Surroundings(question.now, view, self._empty_previews)
        planned = plan(sql, cost, surroundings, self.curator, self.sandbox)
        outer = replace(planned.outer, header=_named(planned.outer.header, names))
        planned = replace(planned, sql=asked, outer=outer)
        if planned.lasting:
            self.plans.put(question, planned)
        return planned

    def _in_duckdb(self, question: Question) -> tuple[str, str, Sequence[str | None] | None]:
        """Return the SQL with its parameters, the same in DuckDB's dialect, and its own names."""
        sql, parameters = question.sql, question.parameters
        if parameters is not None:
            sql = fill_in(sql, tokenize(sql), parameters)
        if question.dialect == "duckdb":
            return sql, sql, None
        from dpsql.postgres import translate

        translation = translate(sql, self.tables)
        return sql, translation.sql, translation.names


class Database:
    def __init__(self, source: Source, deferred: bool = False) -> None:
        """With `deferred`, open only the ledger until something needs the data."""
        self.source, self._lock, self._closed = source, threading.Lock(), False
        self.opened = None if deferred else Opened(source)
        self.ledger = (
            self.opened.curator.ledger
            if self.opened
            else open_ledger(source.data, source.schema, source.ledger, source.data_version)
        )

    def is_stale(self, opened: Opened, sql: str | None) -> bool:
        """Return whether the data has changed since `opened`, in a way that `sql` could see."""
        return not self._closed and opened.curator.stale(sql)

    def current(self, sql: str | None = None) -> Opened:
        opened = self.opened
        while not opened or self.is_stale(opened, sql):
            with self._lock:
                if self.opened is opened:
                    # The ledger stays open, so that one in memory keeps what was spent.
                    self.opened = fresh = Opened(self.source, _curator(self.source, self.ledger))
                    self.ledger = fresh.curator.ledger
                    return fresh
                opened = self.opened
        return opened

    def close(self) -> None:
        self._closed = True
        if self.opened:
            self.opened.close_data()
        self.ledger.close()


def _curator(source: Source, ledger: str | Ledger) -> Curator:
    return Curator(source.data, source.schema, ledger, source.data_version, source.memory_limit)


def _named(header: Rows, names: Sequence[str | None] | None) -> Rows:
    if not names or len(names) != len(header.names):
        return header
    return replace(header, names=[a or b for a, b in zip(names, header.names, strict=True)])


def _close(sandbox: Sandbox, curator: Curator) -> None:
    sandbox.close()
    curator.close_data()
