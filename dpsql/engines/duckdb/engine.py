"""Measurements run in DuckDB. No text of the analyst's reaches this connection.

Faster SQL is chosen by the data, so whether it fails must not show. The general SQL, which is the
same for all data, is known to bind before the charge, and takes over from any other that fails.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

import duckdb

from dpsql.cancellation import check_cancelled
from dpsql.dialects.connection import complaint
from dpsql.dialects.duckdb import sql
from dpsql.engines import ExactGroups, several_values
from dpsql.engines.duckdb.census import Census
from dpsql.engines.duckdb.public import DuckDBPublic, send_frozen
from dpsql.engines.duckdb.relations import DuckDBWriter, one_spelling
from dpsql.engines.duckdb.store import Store
from dpsql.engines.duckdb.sums import general_sql
from dpsql.engines.duckdb.tables import create_view, describe, view_sql
from dpsql.engines.relations import select
from dpsql.engines.sums import exact_groups
from dpsql.errors import QueryFailed, QueryRefused
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Call, Column, string, walk
from dpsql.plan.functions.effort import check_effort
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Sample
from dpsql.schema import Schema

T = TypeVar("T")

UNVERIFIED = "The database could not be read to verify its keys."

# DuckDB allows 1,000 levels. Ours open with a parenthesis or a CASE, which is four at the most.
_SURELY_SHALLOW = 150
_FAILURES: tuple[type[Exception], ...] = (duckdb.Error, QueryRefused, RecursionError)


class DuckDBEngine:
    def __init__(self, store: Store, schema: Schema) -> None:
        self._store, self._connection, self.version = store, store.connection, store.version
        try:
            self.catalog = self._guarded(partial(_catalog, schema), UNVERIFIED)
        except BaseException:
            self.close()
            raise
        self._writer = DuckDBWriter({key: view_sql(table) for key, table in schema.tables.items()})
        self.public = DuckDBPublic(self._connection, self._writer)
        self._census = Census(self.catalog, self._writer, store.steady_views)
        self._general_sql = lru_cache(maxsize=32)(self._write)
        self._checked = lru_cache(maxsize=32)(self._check)

    def verify_one_value_each(self, stored: Sequence[Column]) -> None:
        if stored:
            self._guarded(lambda cursor: self._verify_attributes(cursor, stored), UNVERIFIED)

    def _verify_attributes(
        self, cursor: duckdb.DuckDBPyConnection, stored: Collection[Column]
    ) -> None:
        for rows, person, column in self.catalog.varying(stored):
            items = [f"DISTINCT {sql(person)} AS p", one_spelling(column)]
            pairs = select(items, self._writer.source(rows, [person, column]))
            several = "WHERE p IS NOT NULL GROUP BY p HAVING count(*) > 1 LIMIT 1"
            if cursor.execute(f"SELECT 1 FROM ({pairs}) {several}").fetchall():
                raise several_values(column)

    def sql(self, measurement: Measurement) -> str:
        return self._general_sql(measurement)

    def identity(self, measurement: Measurement) -> str:
        if not any(isinstance(step, Sample) for step in measurement.source.walk()):
            return self.sql(measurement)
        # A sample is as good by any hash, and ledgers know it by the unmixed one.
        rows = self.catalog.with_person(measurement.source)
        return general_sql(measurement, rows, replace(self._writer, mixer=()))

    def _write(self, measurement: Measurement) -> str:
        return general_sql(measurement, self.catalog.with_person(measurement.source), self._writer)

    def check(self, measurement: Measurement) -> None:
        self._checked(measurement)

    def _check(self, measurement: Measurement) -> None:
        check_effort(*measurement.all_expressions)
        query = self.sql(measurement)  # which refuses an unknown time zone, and what is too long
        if query.count("(") + query.count("CASE") > _SURELY_SHALLOW:
            self._check_binds(measurement, query)
        # A bad pattern or replacement fails only once a row reaches it, so try each on a constant.
        trials = {
            sql(replace(node, args=(string("a"), *node.args[1:])))
            for expr in measurement.all_expressions
            for node in walk(expr)
            if isinstance(node, Call) and node.name.startswith(("regexp", "strptime"))
        }
        if not trials:
            return
        with self._connection.cursor() as cursor:
            try:
                cursor.execute(f"SELECT {', '.join(sorted(trials))}").fetchall()
            except duckdb.Error as error:
                raise QueryRefused(complaint(error), hint="Correct the pattern.") from None

    def _check_binds(self, measurement: Measurement, query: str) -> None:
        """Binding reads no row, and comes before DuckDB looks at its statistics."""
        with suppress(duckdb.Error), self._connection.cursor() as cursor:
            send_frozen(cursor, measurement.source)
            cursor.sql(query)
            return
        raise QueryRefused(
            "The SQL on private rows is nested too deeply for DuckDB, once it is made safe.",
            hint="Use fewer steps one after another, or fewer aggregates in one subquery.",
        )

    def run(self, measurement: Measurement) -> ExactGroups:
        failure = "The query could not finish. Its charge stands."
        return self._guarded(partial(self._measure, measurement), failure)

    def _measure(self, measurement: Measurement, cursor: duckdb.DuckDBPyConnection) -> ExactGroups:
        send_frozen(cursor, measurement.source)

        def faster() -> ExactGroups | None:
            found = self._census.shortcut(cursor, measurement)
            return found and fetch(cursor, measurement, *found)

        return attempt(faster) or fetch(cursor, measurement, self.sql(measurement))

    def _guarded(self, work: Callable[[duckdb.DuckDBPyConnection], T], failure: str) -> T:
        """Read private rows. The engine's own errors can quote them, and so are dropped."""
        with suppress(duckdb.Error), self._connection.cursor() as cursor:
            found = work(cursor)
            self._store.confirm()
            return found
        raise QueryFailed(
            failure,
            hint="The owner can check the file, its views, and the memory and disk space left.",
        )

    def stale(self, sql: str | None) -> bool:
        return self._store.stale(sql)

    def close(self) -> None:
        self._store.close()


def attempt(faster: Callable[[], ExactGroups | None]) -> ExactGroups | None:
    with suppress(*_FAILURES):
        return faster()
    return None


def fetch(
    cursor: duckdb.DuckDBPyConnection, measurement: Measurement, query: str, factor: int = 1
) -> ExactGroups:
    check_cancelled()  # an interrupt reaches only a statement that is running
    return exact_groups(measurement, cursor.execute(query).fetchnumpy(), factor)


def _catalog(schema: Schema, cursor: duckdb.DuckDBPyConnection) -> Catalog:
    stored = {key: describe(cursor, table) for key, table in schema.tables.items()}
    catalog = Catalog(schema, {key: [each.type for each in found] for key, found in stored.items()})
    for key, table in schema.tables.items():
        create_view(cursor, table, catalog.scans[key], stored[key])
    return catalog
