"""Measurements on data that can change at any time.

Each copies the columns that it reads, verifies the copy, and runs the general SQL on it. Nothing
that it finds outlives its cursor.

A key that the SQL never reads needs no verifying, unless it names the person: the sums are those
of a database in which that column is unique, and whose people have the same rows.
"""

from collections.abc import Collection, Sequence

import duckdb

from dpsql.dialects.duckdb import identifier, sql
from dpsql.engines.duckdb import UNVERIFIED, DuckDBEngine
from dpsql.engines.duckdb_borrowed import Borrowed
from dpsql.engines.duckdb_tables import describe, verify_unique, view_sql
from dpsql.engines.relations import select
from dpsql.plan.expr import Column
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Scan
from dpsql.schema import Schema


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
        read = {c for scan in private for c in self._keys(scan)} | self._attributes
        scans = [scan for scan in private if read.intersection(scan.columns)]
        self._guarded(lambda cursor: self._bring(cursor, scans, read), UNVERIFIED)

    def _query(
        self, cursor: duckdb.DuckDBPyConnection, measurement: Measurement
    ) -> tuple[str, int]:
        query, rows = self.sql(measurement), self.catalog.with_person(measurement.source)
        scans = {s.table: s for s in rows.walk() if isinstance(s, Scan) and s.ownership.private}
        read = {c for scan in scans.values() for c in scan.columns if sql(c) in query}
        self._bring(cursor, scans.values(), read)
        return query, 1

    def _bring(
        self, cursor: duckdb.DuckDBPyConnection, scans: Collection[Scan], read: set[Column]
    ) -> None:
        """Put verified copies in front of the empty tables, for this cursor alone."""
        read = read | {anchor for scan in scans for anchor in scan.ownership.anchors}
        for scan in scans:
            table = self.catalog.tables[scan.table]
            each = zip(scan.columns, table.columns.values(), self._stored[scan.table], strict=True)
            every = list(each)
            chosen = [found for found in every if found[0] in read] or every[:1]
            items = (f"{stored.reader} AS {sql(column)}" for column, _, stored in chosen)
            with self._borrowed.rows(cursor, scan.table, [c.name for _, c, _ in chosen]) as rows:
                cursor.execute(f"CREATE TEMP TABLE {view_sql(table)} AS {select(items, rows)}")
            copy = f"temp.main.{identifier(table.name)}"
            for column, declared, _ in chosen:
                if declared.unique:
                    keys = select([f"{sql(column)} AS k"], copy)
                    verify_unique(cursor, table, declared, column.type, keys)
        self._verify_attributes(cursor, self._attributes & read)

    def _keys(self, scan: Scan) -> list[Column]:
        declared = self.catalog.tables[scan.table].columns.values()
        return [column for column, said in zip(scan.columns, declared, strict=True) if said.unique]
