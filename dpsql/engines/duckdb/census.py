"""Faster SQL with the same sums, from what is found once about tables that cannot change.

Someone within `max_rows` in each table of a source's basis is within its cap, and has the full
weight. Every step of a source stays within one person, so running it on the other people's rows
alone gives their rows of it. Their weights are counted from those rows, unless the source is the
whole table, or a join that was seen to change none. The sums are therefore exactly those of the
general path.

Which SQL runs depends on the data, so it must not show whether a query fails: see `DuckDBEngine`.
"""

import threading
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

import duckdb

from dpsql.dialects.duckdb import sql
from dpsql.engines.duckdb.bounded import Bounds
from dpsql.engines.duckdb.corrections import (
    Weights,
    changed_weight_sql,
    corrected_sql,
    count_sql,
    is_cheap,
    steady_sql,
)
from dpsql.engines.duckdb.heavy import Headcount, Heavy, are_few
from dpsql.engines.duckdb.quick import QuickWriter, states, tune
from dpsql.engines.duckdb.store import DATABASE, GENERATED
from dpsql.engines.duckdb.sums import Known, plain_sql
from dpsql.engines.relations import Writer
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column, columns, conjuncts
from dpsql.plan.measurement import GRAIN, Measurement
from dpsql.plan.ownership import plain
from dpsql.plan.relations import Ceiling, Group, Join, Project, Relation, Scan
from dpsql.recent import Recent
from dpsql.schema import Link


class Census:
    def __init__(self, catalog: Catalog, writer: Writer, steady_views: frozenset[str]) -> None:
        self._catalog, self._steady_views = catalog, steady_views
        self._writer, self._heavy = QuickWriter(writer.tables), Heavy(catalog, writer)
        self._lock = threading.Lock()
        self._stored: set[str] | None = None
        self._sizes: dict[str, int] = {}
        self._ends: dict[tuple[str, Column], tuple[Any, ...]] = {}
        self._same_weights: Recent[bool] = Recent()

    def shortcut(
        self, cursor: duckdb.DuckDBPyConnection, measurement: Measurement
    ) -> tuple[str, int] | None:
        """Return faster SQL for the sums and what to multiply them by, and tune the cursor."""
        owned = self._catalog.with_person(measurement.source)
        scans = {scan.table: scan for scan in _scans(owned)}
        ownership = measurement.source.ownership
        with self._lock:
            if not self._tables(cursor).issuperset(scans):
                return None  # a view can give other rows each time
            rows = max(self._size(cursor, table) for table in scans)
            known = Known(self._bounds(cursor, measurement))
            if ownership.cap and ownership.cap <= measurement.cap:
                private = [table for table, scan in scans.items() if scan.ownership.anchors]
                return self._within_caps(cursor, measurement, owned, private, known, rows)
        tune(cursor, rows, states(measurement))
        return steady_sql(measurement, owned, self._writer, known), 1

    def _within_caps(
        self,
        cursor: duckdb.DuckDBPyConnection,
        measurement: Measurement,
        owned: Relation,
        private: list[str],
        known: Known,
        rows: int,
    ) -> tuple[str, int]:
        """Return the SQL for a measurement whose cap cuts only people who are over `max_rows`."""
        count, ownership = partial(self._count, cursor), measurement.source.ownership
        # Where the person is at hand, looking for rows with none pays only beside the count.
        looked = not ownership.person or ownership.basis.issuperset(private)
        known = replace(known, all_owned=looked and not any(count(t).ownerless for t in private))
        source = measurement.source if known.all_owned else owned
        ceilings = (step.ownership.basis for step in source.walk() if isinstance(step, Ceiling))
        light = all(self._is_light(cursor, table) for each in ceilings for table in each)
        counts = map(count, sorted(ownership.basis) if measurement.weighted else [])
        if not (heavy := tuple(each for each in counts if each.their_rows)):
            tune(cursor, rows, states(measurement))
            query = plain_sql(measurement, source, replace(self._writer, all_light=light), known)
            return query, GRAIN if measurement.weighted else 1
        theirs = replace(self._writer, theirs=partial(self._heavy.rows, cursor, heavy=heavy))
        weights: Weights = "two passes" if is_cheap(owned) and not are_few(heavy) else "one pass"
        if isinstance(owned, Scan) and ownership.cap == measurement.cap:
            if not measurement.expressions:
                return count_sql(measurement, source, self._writer, known, heavy[0].excess), 1
            weights = "stored"  # the rows are the whole table's, which were counted already
        elif any(self._heavy.has_weights(table, heavy) for table in private) and _only_joins(owned):
            kept = self._keeps_weights(cursor, measurement.cap, owned, theirs)
            weights = "stored" if kept else weights
        return corrected_sql(measurement, source, self._writer, known, (owned, theirs), weights), 1

    def _keeps_weights(
        self, cursor: duckdb.DuckDBPyConnection, cap: int, owned: Relation, theirs: Writer
    ) -> bool:
        """Return whether counting each heavy person's rows again gives their stored weight."""
        if (keeps := self._same_weights.get(key := (owned, cap))) is None:
            keeps = not cursor.execute(changed_weight_sql(owned, theirs, cap)).fetchall()
            self._same_weights.put(key, keeps)
        return keeps

    def _is_light(self, cursor: duckdb.DuckDBPyConnection, table: str) -> bool:
        """Return whether no id is over `max_rows`. Any number of rows can share a broken link."""
        count, linked = self._count(cursor, table), self._catalog.tables[table].privacy_unit
        return not (count.their_rows or (count.ownerless and isinstance(linked, Link)))

    def _bounds(self, cursor: duckdb.DuckDBPyConnection, measurement: Measurement) -> Bounds:
        """Return the declared bounds of the stored columns that are read and that keep them."""
        read = _as_stored(measurement.source).intersection(columns(*measurement.expressions))
        found = {}
        for scan in _scans(measurement.source):
            declared = self._catalog.tables[scan.table].columns.values()
            for column, said in zip(scan.columns, declared, strict=True):
                given = [end for end in (said.lower, said.upper) if isinstance(end, int | Decimal)]
                if column in read and len(given) == 2:
                    # A float's bound is met by the nearest float, and NaN meets neither.
                    low, high = map(float, given) if column.type.kind == "float" else given
                    least, most = self._extremes(cursor, scan.table, column)
                    if least is not None and low <= least <= most <= high:
                        found[column] = Fraction(low), Fraction(high)
        return found

    def _extremes(
        self, cursor: duckdb.DuckDBPyConnection, table: str, column: Column
    ) -> tuple[Any, ...]:
        if (table, column) not in self._ends:
            ends = f"min({sql(column)}), max({sql(column)})"
            query = f"SELECT {ends} FROM {self._writer.tables[table]}"
            self._ends[table, column] = cursor.execute(query).fetchall()[0]
        return self._ends[table, column]

    def _tables(self, cursor: duckdb.DuckDBPyConnection) -> set[str]:
        if self._stored is None:
            listing = f"FROM duckdb_tables() WHERE database_name = '{DATABASE}'"
            stored = f"schema_name = 'main' AND sql NOT LIKE '%{GENERATED}%'"
            query = f"SELECT table_name {listing} AND {stored}"
            self._stored = {name.lower() for (name,) in cursor.execute(query).fetchall()}
            self._stored |= self._steady_views
        return self._stored

    def _size(self, cursor: duckdb.DuckDBPyConnection, table: str) -> int:
        if table not in self._sizes:
            query = f"SELECT count(*) FROM {self._writer.tables[table]}"
            self._sizes[table] = cursor.execute(query).fetchall()[0][0]
        return self._sizes[table]

    def _count(self, cursor: duckdb.DuckDBPyConnection, table: str) -> Headcount:
        if not (found := self._heavy.counts.get(table)):
            tune(cursor, rows := self._size(cursor, table), 1)
            found = self._heavy.count(cursor, table, rows)
            cursor.execute("RESET perfect_ht_threshold")
        return found


def _scans(source: Relation) -> list[Scan]:
    return [step for step in dict.fromkeys(source.walk()) if isinstance(step, Scan)]


def _only_joins(source: Relation) -> bool:
    """Return whether a source only joins whole tables on their columns.

    With any other condition, an analyst could make the choice of SQL turn on one chosen row.
    """
    return all(
        isinstance(step, Scan)
        or (
            isinstance(step, Join)
            and step.kind in ("inner", "left")
            and len(step.pairs) == len(conjuncts(step.condition))
            and all(isinstance(plain(side), Column) for pair in step.pairs for side in pair)
        )
        for step in source.walk()
    )


def _as_stored(source: Relation) -> set[Column]:
    """Return the columns whose name stands for one table's stored values at every step.

    A name proves nothing by itself: a step may reuse it, and two tables can both give a.b.c.
    """
    tables = Counter(column for scan in _scans(source) for column in scan.columns)
    stored = {column for column, count in tables.items() if count == 1}
    for step in source.walk():
        if isinstance(step, Project):
            stored -= {column for column, expr in step.outputs if column != expr}
        elif isinstance(step, Group):
            stored -= {column for column, _ in step.reductions}
        elif not isinstance(step, Scan):
            stored -= set(step.columns).difference(*(each.columns for each in step.inputs))
    return stored
