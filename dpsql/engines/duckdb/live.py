"""Measurements on data that can change at any time. Nothing that one finds is relied on again.

A measurement copies the columns that it reads, verifies the copy, and runs on that. One that reads
a single large table and has nothing to verify runs where the table is, in one statement.

A key that the SQL never reads needs no verifying, unless it names the person: the sums are those
of a database in which that column is unique, and whose people have the same rows.
"""

import re
from collections.abc import Collection, Sequence
from functools import partial

import duckdb

from dpsql.dialects.duckdb import sql
from dpsql.dialects.duckdb_literals import identifier
from dpsql.engines import ExactGroups
from dpsql.engines.duckdb.borrowed import Borrowed
from dpsql.engines.duckdb.corrections import steady_sql
from dpsql.engines.duckdb.engine import UNVERIFIED, DuckDBEngine, attempt, fetch
from dpsql.engines.duckdb.public import send_frozen
from dpsql.engines.duckdb.quick import QuickWriter, states, tune
from dpsql.engines.duckdb.sums import Known, general_sql
from dpsql.engines.duckdb.tables import Stored, describe, verify_unique, view_sql
from dpsql.engines.relations import select
from dpsql.engines.sums import exact_groups
from dpsql.plan.expr import Column
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Relation, Scan
from dpsql.schema import Column as Declared
from dpsql.schema import Schema

_Chosen = list[tuple[Column, Declared, Stored]]


class LiveEngine(DuckDBEngine):
    def __init__(self, store: Borrowed, schema: Schema) -> None:
        super().__init__(store, schema)
        self._borrowed, self._attributes = store, set[Column]()
        with store.connection.cursor() as cursor:
            self._stored = {k: describe(cursor, t, verify=False) for k, t in schema.tables.items()}

    def verify_one_value_each(self, stored: Sequence[Column]) -> None:
        """Verify the keys too, so that bad data is refused on opening, before any charge."""
        self._attributes = set(stored)
        private = [scan for scan in self.catalog.scans.values() if scan.ownership.private]
        read = {c for scan in private for c in self.catalog.keys(scan)} | self._attributes
        scans = [scan for scan in private if read.intersection(scan.columns)]
        self._guarded(lambda cursor: self._bring(cursor, scans, read), UNVERIFIED)

    def _measure(self, measurement: Measurement, cursor: duckdb.DuckDBPyConnection) -> ExactGroups:
        query, rows = self.sql(measurement), self.catalog.with_person(measurement.source)
        leaves = [step for step in rows.walk() if not step.inputs]
        scans = [s for s in dict.fromkeys(leaves) if isinstance(s, Scan) and s.ownership.private]
        read = {c for scan in scans for c in scan.columns if sql(c) in query}
        in_place = partial(self._in_place, measurement, rows, scans[0], read)
        if len(leaves) == 1 and (found := attempt(in_place)):
            return found
        tune(cursor, self._bring(cursor, scans, read), states(measurement))
        send_frozen(cursor, measurement.source)
        writer, run = QuickWriter(self._writer.tables), partial(fetch, cursor, measurement)
        return attempt(lambda: run(steady_sql(measurement, rows, writer, Known()))) or run(query)

    def _in_place(
        self, measurement: Measurement, rows: Relation, scan: Scan, read: set[Column]
    ) -> ExactGroups | None:
        chosen = self._chosen(scan, read)
        if any(declared.unique or column in self._attributes for column, declared, _ in chosen):
            return None
        names = [declared.name for _, declared, _ in chosen]
        zoned = bool(re.search("TIMESTAMPTZ|timezone", self.sql(measurement)))
        with self._borrowed.in_place(scan.table, names, zoned) as there:
            if not there:
                return None
            writer = QuickWriter({scan.table: f"({_converted(chosen, there.rows)})"})
            query = (
                steady_sql(measurement, rows, writer, Known())
                if there.is_table
                else general_sql(measurement, rows, writer)
            )
            return exact_groups(measurement, there.connection.sql(query).fetchnumpy())

    def _bring(
        self, cursor: duckdb.DuckDBPyConnection, scans: Collection[Scan], read: set[Column]
    ) -> int:
        """Put verified copies in front of the empty tables, for this cursor alone.

        Return the rows in the largest.
        """
        sizes = [0]
        for scan in scans:
            table, chosen = self.catalog.tables[scan.table], self._chosen(scan, read)
            with self._borrowed.rows(cursor, scan.table, [c.name for _, c, _ in chosen]) as rows:
                copying = f"CREATE TEMP TABLE {view_sql(table)} AS {_converted(chosen, rows)}"
                sizes += cursor.execute(copying).fetchall()[0]
            self._borrowed.sizes[scan.table] = sizes[-1]
            copy = f"temp.main.{identifier(table.name)}"
            for column, declared, _ in chosen:
                if declared.unique:
                    keys = select([f"{sql(column)} AS k"], copy)
                    verify_unique(cursor, table, declared, column.type, keys)
        anchors = (anchor for scan in scans for anchor in scan.ownership.anchors)
        self._verify_attributes(cursor, self._attributes & read.union(anchors))
        return max(sizes)

    def _chosen(self, scan: Scan, read: set[Column]) -> _Chosen:
        declared = self.catalog.tables[scan.table].columns.values()
        every = list(zip(scan.columns, declared, self._stored[scan.table], strict=True))
        needed = read.union(scan.ownership.anchors)
        return [found for found in every if found[0] in needed] or every[:1]


def _converted(chosen: _Chosen, rows: str) -> str:
    return select((f"{stored.reader} AS {sql(column)}" for column, _, stored in chosen), rows)
