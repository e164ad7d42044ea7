"""Who is over `max_rows`, found once, so that everyone else can be added up as plain SQL would.

Someone within `max_rows` in each table of a source's basis is within its cap, and has the full
weight. Every step of a source stays within one person, so running it on the other people's rows
alone gives their rows of it. The sums are therefore exactly those of the general path. This holds
only while the data cannot change, which is so for the tables of a file that is held read-only.
"""

import threading
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import duckdb

from dpsql.dialects.duckdb import sql
from dpsql.engines.bounded import Bounds
from dpsql.engines.duckdb_sql import Known, corrected_sql, plain_sql
from dpsql.engines.duckdb_store import DATABASE
from dpsql.engines.relations import Writer, select
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column, columns
from dpsql.plan.measurement import GRAIN, Measurement
from dpsql.plan.relations import Ceiling, Project, Scan

# Where the heavy people hold more of a table than this, copying their rows does not pay.
_MOST_HEAVY_ROWS = 1_000_000


@dataclass(frozen=True)
class _Count:
    people: str  # a table of those over max_rows
    their_rows: int
    ownerless: bool  # whether any row has no person


class Census:
    def __init__(self, catalog: Catalog, writer: Writer, steady_views: frozenset[str]) -> None:
        self._catalog, self._writer, self._steady_views = catalog, writer, steady_views
        self._lock = threading.Lock()
        self._stored: set[str] | None = None
        self._ends: dict[Column, tuple[Any, ...]] = {}
        self._counts: dict[str, _Count] = {}
        self._copies: dict[tuple[str, tuple[str, ...]], str] = {}

    def shortcut(
        self, cursor: duckdb.DuckDBPyConnection, measurement: Measurement
    ) -> tuple[str, int] | None:
        """Return faster SQL for the sums and what to multiply them by, where there is such."""
        source, ownership = measurement.source, measurement.source.ownership
        if not ownership.cap or ownership.cap > measurement.cap:
            return None
        owned = self._catalog.with_person(source)
        scans = {node.table: node for node in owned.walk() if isinstance(node, Scan)}
        with self._lock:
            if not self._tables(cursor).issuperset(scans):
                return None  # a view can give other rows each time
            private = [table for table, scan in scans.items() if scan.ownership.anchors]
            # Where the person is at hand, looking for rows with none pays only beside the count.
            looked = not ownership.person or ownership.basis.issuperset(private)
            all_owned = looked and not any(self._count(cursor, t).ownerless for t in private)
            source = source if all_owned else owned
            basis = sorted(ownership.basis) if measurement.weighted else []
            ceilings = (s.ownership.basis for s in source.walk() if isinstance(s, Ceiling))
            light = not any(self._count(cursor, t).their_rows for each in ceilings for t in each)
            counts = [self._count(cursor, table) for table in basis]
            if sum(count.their_rows for count in counts) > _MOST_HEAVY_ROWS:
                return None
            known = Known(self._bounds(cursor, measurement), all_owned)
            if not (heavy := tuple(count.people for count in counts if count.their_rows)):
                full = GRAIN if measurement.weighted else 1
                return plain_sql(
                    measurement, source, replace(self._writer, all_light=light), known
                ), full
            copies = {table: self._copy(cursor, table, heavy) for table in private}
        theirs = replace(self._writer, tables={**self._writer.tables, **copies})
        return corrected_sql(measurement, source, self._writer, known, (owned, theirs)), 1

    def _bounds(self, cursor: duckdb.DuckDBPyConnection, measurement: Measurement) -> Bounds:
        """Return the declared bounds of the stored columns that are read and that keep them."""
        steps = list(measurement.source.walk())
        # A column that some step defines is not a stored one, whatever its name.
        defined: set[Column] = set()
        for step in steps:
            if isinstance(step, Project):
                defined.update(column for column, expr in step.outputs if column != expr)
            elif not isinstance(step, Scan):
                defined |= set(step.columns).difference(*(each.columns for each in step.inputs))
        read, found = set(columns(*measurement.expressions)) - defined, {}
        for scan in (step for step in steps if isinstance(step, Scan)):
            declared = self._catalog.tables[scan.table].columns.values()
            for column, said in zip(scan.columns, declared, strict=True):
                low, high = said.lower, said.upper
                if (
                    column in read
                    and isinstance(low, int | Decimal)
                    and isinstance(high, int | Decimal)
                ):
                    ends = self._extremes(cursor, scan.table, column)
                    # A float's bound is met by the nearest float, and NaN meets neither.
                    given = [
                        float(end) if column.type.kind == "float" else end for end in (low, high)
                    ]
                    if None not in ends and given[0] <= ends[0] <= ends[1] <= given[1]:
                        found[column] = Fraction(given[0]), Fraction(given[1])
        return found

    def _extremes(
        self, cursor: duckdb.DuckDBPyConnection, table: str, column: Column
    ) -> tuple[Any, ...]:
        if column not in self._ends:
            ends = f"min({sql(column)}), max({sql(column)})"
            query = f"SELECT {ends} FROM {self._writer.tables[table]}"
            self._ends[column] = cursor.execute(query).fetchall()[0]
        return self._ends[column]

    def _tables(self, cursor: duckdb.DuckDBPyConnection) -> set[str]:
        if self._stored is None:
            listing = f"FROM duckdb_tables() WHERE database_name = '{DATABASE}'"
            # A generated column may read the clock, and so makes its table a view.
            stored = "schema_name = 'main' AND sql NOT LIKE '%GENERATED ALWAYS%'"
            query = f"SELECT table_name {listing} AND {stored}"
            self._stored = {name.lower() for (name,) in cursor.execute(query).fetchall()}
            self._stored |= self._steady_views
        return self._stored

    def _count(self, cursor: duckdb.DuckDBPyConnection, table: str) -> _Count:
        if table not in self._counts:
            most = self._catalog.tables[table].max_rows
            person, _, rows = self._owned(table)
            people = f"heavy.people{len(self._counts)}"
            cursor.execute(
                "CREATE SCHEMA IF NOT EXISTS heavy;"
                f"CREATE OR REPLACE TEMP TABLE _dp_all AS SELECT {person} AS person, count(*) AS n "
                f"FROM {rows} WHERE {person} IS NOT NULL GROUP BY 1;"
                f"CREATE OR REPLACE TABLE {people} AS FROM _dp_all WHERE n > {most or 'NULL'}"
            )
            ((their_rows, broken),) = cursor.execute(
                f"SELECT (SELECT coalesce(sum(n), 0) FROM {people}), "
                f"count(*) > (SELECT coalesce(sum(n), 0) FROM _dp_all) "
                f"FROM {self._writer.tables[table]}"
            ).fetchall()
            self._counts[table] = _Count(people, their_rows, broken)
        return self._counts[table]

    def _copy(self, cursor: duckdb.DuckDBPyConnection, table: str, heavy: tuple[str, ...]) -> str:
        """Return a table of the rows that the `heavy` people have in `table`."""
        if (table, heavy) not in self._copies:
            person, anchor, rows = self._owned(table)
            people = " UNION ".join(f"SELECT person FROM {each}" for each in heavy)
            theirs = f"{select([anchor], rows)} WHERE {person} IN ({people})"
            copy = f"heavy.rows{len(self._copies)}"
            query = f"FROM {self._writer.tables[table]} WHERE {anchor} IN ({theirs})"
            cursor.execute(f"CREATE OR REPLACE TABLE {copy} AS {query}")
            self._copies[table, heavy] = copy
        return self._copies[table, heavy]

    def _owned(self, table: str) -> tuple[str, str, str]:
        """Return a table's person and anchor, and a FROM item that has both."""
        relation = self._catalog.with_person(self._catalog.relation(table))
        person, anchor = relation.ownership.person, self._catalog.scans[table].ownership.anchors[0]
        assert person is not None
        return sql(person), sql(anchor), self._writer.source(relation, [person, anchor])
