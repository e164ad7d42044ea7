"""Hold the schema against Spark's tables, and give each an empty twin in DuckDB.

The twins make the catalog, and refuse what DuckDB would. Their connection also spells and sorts
what Spark returns, so that keys read the same from either engine.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dpsql.dialects import duckdb_literals
from dpsql.dialects.connection import Connection
from dpsql.dialects.spark_literals import identifier, type_name
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.duckdb.tables import stored_column, table_sql
from dpsql.engines.relations import select
from dpsql.errors import SchemaError, suggest
from dpsql.plan.relations import Scan
from dpsql.schema import Table

_IN_DUCKDB = {"INT": "INTEGER", "TIMESTAMP_NTZ": "TIMESTAMP"}
_IN_DUCKDB |= dict.fromkeys(("STRING", "CHAR"), "VARCHAR")


@dataclass(frozen=True)
class SparkTable:
    """A table's name and its declared columns' names and types, as Spark spells them."""

    name: str
    columns: Mapping[str, str]

    def reader(self, scan: Scan) -> str:
        """Return a FROM item with the columns as the plan names them, and text bytewise."""
        items = (
            f"CAST({identifier(stored)} AS {type_name(column.type)}) AS {identifier(column.name)}"
            for stored, column in zip(self.columns, scan.columns, strict=True)
        )
        return f"({select(items, identifier(self.name))})"

    def is_unchanged(self, session: Any) -> bool:
        return self.columns.items() <= _types(session, self.name).items()


def describe(session: Any, table: Table) -> SparkTable:
    name = table.name
    if not session.catalog.tableExists(identifier(name)):
        listed = [row.tableName for row in session.sql("SHOW TABLES").collect()]
        # Spark may be set to tell cases apart, and the schema does not.
        if not (name := next((each for each in listed if each.lower() == name.lower()), "")):
            raise SchemaError(
                f"Spark has no table or view {table.name}.",
                hint=suggest(table.name, listed)
                or f"Those in its current database are: {', '.join(listed) or 'none'}.",
                place=table.place,
            )
    found, columns = _types(session, name), {}
    for column in table.columns.values():
        alike = [each for each in found if each.lower() == column.name.lower()]
        stored = column.name if column.name in found or not alike else alike[0]
        named = {stored: found[stored]} if alike else found
        stored_column(table, column, {n: _in_duckdb(of) for n, of in named.items()})
        columns[stored] = found[stored]
    return SparkTable(name, columns)


def _types(session: Any, name: str) -> dict[str, str]:
    fields = session.table(identifier(name)).schema.fields
    return {field.name: field.dataType.simpleString().upper() for field in fields}


def _in_duckdb(stored: str) -> str:
    name = stored.partition(" COLLATE ")[0]
    name = name.partition("(")[0] if name.startswith(("CHAR(", "VARCHAR(")) else name
    return _IN_DUCKDB.get(name, name)


class Twins:
    version: str | None = None
    steady_views: frozenset[str] = frozenset()

    def __init__(
        self, tables: Iterable[tuple[Table, SparkTable]], memory_limit: str | None
    ) -> None:
        setup = [f"SET temp_directory = ''; ATTACH ':memory:' AS {DATABASE}"]
        for table, stored in tables:
            columns = ", ".join(
                f"{duckdb_literals.identifier(name)} {_in_duckdb(of)}"
                + " COLLATE NOCASE" * ("_LCASE" in of or "_CI" in of)
                for name, of in stored.columns.items()
            )
            setup.append(f"CREATE TABLE {table_sql(table)} ({columns or '_ BOOLEAN'})")
        self.connection = Connection(";".join(setup), memory_limit)

    def stale(self, sql: str | None) -> bool:
        return False

    def confirm(self) -> None:
        """They have no rows."""

    def close(self) -> None:
        self.connection.close()
