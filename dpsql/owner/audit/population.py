"""The people whose rows a measurement reads, and copies of those rows that say whose each is.

People are numbered from 1, as `who`. A row with no person has 0, and is never removed. People
whose rows agree in all that the query reads are of one kind: removing any leaves the same rows.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from dpsql.dialects.connection import Connection
from dpsql.dialects.duckdb import sql
from dpsql.dialects.duckdb_literals import quote
from dpsql.engines.duckdb.tables import describe, table_sql, view_sql
from dpsql.owner.stored import with_person
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import columns
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Filter, Group, Project, Relation, Scan
from dpsql.schema import Schema


class Population:
    def __init__(
        self,
        connection: Connection,
        schema: Schema,
        catalog: Catalog,
        measurement: Measurement,
        query: str,
    ) -> None:
        self._connection, self._schema = connection, schema
        rows = catalog.with_person(measurement.source)
        scans = {s.table: s for s in rows.walk() if isinstance(s, Scan) and s.ownership.private}
        with connection.cursor() as cursor:
            self._columns = {
                key: dict(zip(table.columns, describe(cursor, table, verify=False), strict=True))
                for key, table in schema.tables.items()
            }
        # For each table, how to read the columns that the query names, by those names.
        read = {
            key: {
                sql(column): stored.reader
                for column, stored in zip(scan.columns, self._columns[key].values(), strict=True)
                if sql(column) in query
            }
            for key, scan in scans.items()
        }
        self._copy = {key: f"audit.rows{i}" for i, key in enumerate(scans)}
        self.copies = {view_sql(schema.tables[key]): copy for key, copy in self._copy.items()}
        self._fetch("CREATE SCHEMA IF NOT EXISTS audit")
        self._starts: dict[str, int] = {}  # of the rows of each table where a row is a person
        has_ids = schema.tables[next(iter(scans))].anchor
        kinds = self._by_id(read) if has_ids else self._by_row(read)
        if has_ids and _ignores_ids(measurement, rows):
            ((key, copy),) = self._copy.items()
            values = _spelled(
                name for name in read[key] if name != sql(scans[key].ownership.anchors[0])
            )
            each = f"SELECT who, list_sort(list({values})) AS held FROM {copy} WHERE who > 0"
            counts = "min(who) AS first, count(*) AS people, len(held) AS rows"
            kinds = f"SELECT {counts} FROM ({each} GROUP BY who) GROUP BY held"
        self._create("audit.kinds", kinds)
        ((self.kinds, self.people),) = self._fetch(
            "SELECT count(*), coalesce(sum(people), 0) FROM audit.kinds"
        )
        self.rows = sum(map(self._size, self._copy.values()))

    def _by_id(self, read: dict[str, dict[str, str]]) -> str:
        owned = {
            key: with_person(self._schema, self._columns, key, _items(named))
            for key, named in read.items()
        }
        ids = " UNION ALL ".join(f"SELECT person FROM ({rows})" for rows in owned.values())
        self._create(
            "audit.ids",
            "SELECT person, count(*) AS rows, row_number() OVER (ORDER BY person)::INT AS who "
            f"FROM ({ids}) WHERE person IS NOT NULL GROUP BY person",
        )
        for key, rows in owned.items():
            items = ", ".join([*read[key], "coalesce(who, 0) AS who"])
            joined = f"({rows}) LEFT JOIN audit.ids USING (person)"
            self._create(self._copy[key], f"SELECT {items} FROM {joined} ORDER BY who")
        return "SELECT who AS first, 1 AS people, rows FROM audit.ids"

    def _by_row(self, read: dict[str, dict[str, str]]) -> str:
        start, kinds = 0, []
        for key, named in read.items():
            self._starts[key], copy = start, self._copy[key]
            items = ", ".join([*_items(named), f"{start} + row_number() OVER () AS who"])
            self._create(copy, f"SELECT {items} FROM {table_sql(self._schema.tables[key])}")
            start += self._size(copy)
            counts = "min(who) AS first, count(*) AS people, 1 AS rows"
            kinds.append(f"SELECT {counts} FROM {copy} GROUP BY {_spelled(named)}")
        return " UNION ALL ".join(kinds)

    def longest(self, count: int) -> list[int]:
        """Return those who have the most rows."""
        query = f"SELECT first FROM audit.kinds ORDER BY rows DESC, first LIMIT {count}"
        return [who for (who,) in self._fetch(query)]

    def pick(self, count: int, wanted: Sequence[int]) -> tuple[list[int], int]:
        """Return the `wanted` and a random sample, and how many people they stand for."""
        order = f"first IN ({', '.join(map(str, [0, *wanted]))}) DESC, random()"
        limit = min(max(count, len(set(wanted))), self.kinds)
        found = self._fetch(f"SELECT first, people FROM audit.kinds ORDER BY {order} LIMIT {limit}")
        return sorted(who for who, _ in found), sum(people for _, people in found)

    def name(self, who: int) -> str:
        for key, start in reversed(self._starts.items()):
            if start < who:
                return f"row {who - start} of {self._schema.tables[key].name}"
        ((person,),) = self._fetch(f"SELECT person FROM audit.ids WHERE who = {who}")
        return f"id {quote(person) if isinstance(person, str) else person}"

    def _size(self, table: str) -> int:
        return int(self._fetch(f"SELECT count(*) FROM {table}")[0][0])

    def _create(self, table: str, query: str) -> None:
        self._fetch(f"CREATE OR REPLACE TABLE {table} AS {query}")

    def _fetch(self, query: str) -> list[Any]:
        with self._connection.cursor() as cursor:
            return cursor.execute(query).fetchall()


def _ignores_ids(measurement: Measurement, rows: Relation) -> bool:
    """Return whether one table is read, and its ids serve only to tell people apart."""
    read = measurement.expressions
    for step in rows.walk():
        if isinstance(step, Filter):
            read += step.expressions
        elif isinstance(step, Project):
            read += [expr for column, expr in step.outputs if column != expr]
        elif isinstance(step, Group):
            read += [expr for _, reduction in step.reductions for expr in reduction.expressions]
        elif not isinstance(step, Scan) or step.ownership.person in set(columns(*read)):
            return False
    return True


def _spelled(names: Iterable[str]) -> str:
    """Return columns as one value, in bytes, since -0.0 equals 0.0 and a collation equates more."""
    return f"[{', '.join(f'encode({name}::VARCHAR)' for name in names)}]::BLOB[]"


def _items(named: dict[str, str]) -> list[str]:
    return [f"{reader} AS {name}" for name, reader in named.items()]
