"""Measurements run in DuckDB. No text of the analyst's reaches this connection.

Faster SQL is chosen by the data, so whether it fails must not show. Only a measurement far below
every limit of size may use it, and the general SQL takes over if it fails all the same.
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

# A tenth of the limits on depth, on an expression's parts and on the length of its SQL.
_MODEST_DEPTH, _MODEST_NODES, _MODEST_LENGTH = 100, 10_000, 400_000
_FAILURES: tuple[type[Exception], ...] = (duckdb.Error, QueryRefused)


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
        check_effort(*measurement.all_expressions)
        self.sql(measurement)  # which refuses an unknown time zone, and what is too long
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

    def run(self, measurement: Measurement) -> ExactGroups:
        failure = "The query could not finish. Its charge stands."
        return self._guarded(partial(self._measure, measurement), failure)

    def _measure(self, measurement: Measurement, cursor: duckdb.DuckDBPyConnection) -> ExactGroups:
        send_frozen(cursor, measurement.source)
        if self._is_modest(measurement):
            with suppress(*_FAILURES):
                if found := self._census.shortcut(cursor, measurement):
                    query, factor = found
                    return exact_groups(measurement, cursor.execute(query).fetchnumpy(), factor)
        check_cancelled()
        return exact_groups(measurement, cursor.execute(self.sql(measurement)).fetchnumpy())

    def _is_modest(self, measurement: Measurement) -> bool:
        calls = [expr for expr in measurement.all_expressions if isinstance(expr, Call)]
        rows = self.catalog.with_person(measurement.source)
        return (
            rows.depth + max((call.depth for call in calls), default=0) <= _MODEST_DEPTH
            and all(call.nodes <= _MODEST_NODES for call in calls)
            and len(self.sql(measurement)) <= _MODEST_LENGTH
        )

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


def _catalog(schema: Schema, cursor: duckdb.DuckDBPyConnection) -> Catalog:
    stored = {key: describe(cursor, table) for key, table in schema.tables.items()}
    catalog = Catalog(schema, {key: [each.type for each in found] for key, found in stored.items()})
    for key, table in schema.tables.items():
        create_view(cursor, table, catalog.scans[key], stored[key])
    return catalog
