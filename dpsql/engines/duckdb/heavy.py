"""The people over `max_rows` in tables that cannot change, and their rows. Not for two threads."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import duckdb

from dpsql.dialects.duckdb import sql
from dpsql.engines.duckdb.corrections import WEIGHT
from dpsql.engines.relations import Writer, select
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column
from dpsql.plan.measurement import GRAIN

# Up to here a copy takes every column. A larger one takes those that are read, compressed.
FEW_ROWS = 100_000
_MOST_COPIED_ROWS = 20_000_000


@dataclass(frozen=True)
class Headcount:
    people: str  # a query for those over max_rows, and for the weight of their rows under it
    their_rows: int
    excess: int  # what those rows lose of their full weight, in all
    ownerless: bool  # whether any row has no person


@dataclass
class _Copy:
    name: str
    held: set[Column] = field(default_factory=set)
    asked: set[Column] = field(default_factory=set)


class Heavy:
    def __init__(self, catalog: Catalog, writer: Writer) -> None:
        self._catalog, self._writer = catalog, writer
        self.counts: dict[str, Headcount] = {}
        self._copies: dict[tuple[str, tuple[Headcount, ...]], _Copy] = {}

    def count(self, cursor: duckdb.DuckDBPyConnection, table: str, rows: int) -> Headcount:
        """Count each person's rows in a table that has `rows` in all."""
        most = self._catalog.tables[table].max_rows or "NULL"
        person, _, owned = self._owned(table)
        each = f"SELECT {person} AS id, count(*) AS n FROM {owned} GROUP BY 1"
        name = f"heavy.people{len(self.counts)}"
        weight = f"least({most}::HUGEINT * {GRAIN} // n, {GRAIN})::BIGINT"
        # Everyone within max_rows shares one row, whose person is NULL.
        ((their_rows, excess, with_owner),) = cursor.execute(
            "ATTACH IF NOT EXISTS ':memory:' AS heavy (COMPRESS);"
            f"CREATE OR REPLACE TABLE {name} AS "
            f"SELECT CASE WHEN n > {most} THEN id END AS person, sum(n) AS n "
            f"FROM ({each}) WHERE id IS NOT NULL GROUP BY 1;"
            f"SELECT sum(n) FILTER (person IS NOT NULL), "
            f"sum(n * ({GRAIN} - {weight})) FILTER (person IS NOT NULL), sum(n) FROM {name}"
        ).fetchall()
        listed = select(["person AS _heavy", f"{weight} AS {WEIGHT}"], name)
        self.counts[table] = Headcount(
            f"{listed} WHERE person IS NOT NULL",
            their_rows or 0,
            excess or 0,
            (with_owner or 0) < rows,
        )
        return self.counts[table]

    def rows(
        self,
        cursor: duckdb.DuckDBPyConnection,
        table: str,
        wanted: Sequence[Column],
        heavy: tuple[Headcount, ...],
    ) -> str:
        """Return a FROM item for the rows that the `heavy` people have in `table`.

        The rows are copied only when asked for again, since a copy costs more than one use saves.
        """
        scan, few = self._catalog.scans[table], are_few(heavy)
        copy = self._copies.setdefault((table, heavy), _Copy(f"heavy.rows{len(self._copies)}"))
        needed = set(scan.columns) if few else {*wanted, scan.ownership.anchors[0]}
        if needed <= copy.held:
            return copy.name
        person, anchor, owned = self._owned(table)
        people = " UNION ".join(f"SELECT _heavy FROM ({each.people})" for each in heavy)
        if person != anchor:
            people = f"{select([anchor], owned)} WHERE {person} IN ({people})"
        theirs, more = f"(FROM {self._writer.tables[table]} WHERE {anchor} IN ({people}))", []
        if self.has_weights(table, heavy):
            join = f"{self._writer.tables[table]} JOIN ({heavy[0].people}) ON {person} = _heavy"
            theirs, more = f"(SELECT * EXCLUDE (_heavy) FROM {join})", [WEIGHT]
        if not needed <= copy.asked or sum(c.their_rows for c in heavy) > _MOST_COPIED_ROWS:
            copy.asked |= needed
            return theirs
        # It only gains columns, so SQL that was written for the last copy still runs.
        kept = select([*(sql(c) for c in scan.columns if c in copy.asked), *more], theirs)
        cursor.execute(f"CREATE OR REPLACE TABLE {copy.name} AS {kept}")
        copy.held = set(copy.asked)
        if not few:
            with suppress(duckdb.TransactionException):  # another query reads the last copy
                cursor.execute("CHECKPOINT heavy")
        return copy.name

    def has_weights(self, table: str, heavy: tuple[Headcount, ...]) -> bool:
        """Return whether a table's `rows` come with a `WEIGHT`: it names its own heavy people."""
        named = self._catalog.scans[table].ownership.person is not None
        return named and heavy == (self.counts.get(table),)

    def _owned(self, table: str) -> tuple[str, str, str]:
        """Return a table's person and anchor, and a FROM item that has both."""
        relation = self._catalog.with_person(self._catalog.relation(table))
        person, anchor = relation.ownership.person, self._catalog.scans[table].ownership.anchors[0]
        assert person is not None
        return sql(person), sql(anchor), self._writer.source(relation, [person, anchor])


def are_few(heavy: Sequence[Headcount]) -> bool:
    return sum(count.their_rows for count in heavy) <= FEW_ROWS
