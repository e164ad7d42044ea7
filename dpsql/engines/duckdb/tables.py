"""Hold the schema against the data: its tables, the types of their columns, and their keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from dpsql.dialects.connection import complaint
from dpsql.dialects.duckdb import sql
from dpsql.dialects.duckdb_collations import collation_probe, collations_in
from dpsql.dialects.duckdb_literals import identifier
from dpsql.engines.duckdb.relations import bytewise
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.relations import select
from dpsql.errors import SchemaError, suggest
from dpsql.plan import types
from dpsql.plan.catalog import is_bytewise
from dpsql.plan.relations import Scan
from dpsql.plan.types import Type
from dpsql.schema import Column, Table

# Stored types that are read as another: the type, and the SQL that converts without failing.
_CONVERTED = {
    "UTINYINT": ("SMALLINT", "{}::SMALLINT"),
    "USMALLINT": ("INTEGER", "{}::INTEGER"),
    "UINTEGER": ("BIGINT", "{}::BIGINT"),
    "UBIGINT": ("HUGEINT", "{}::HUGEINT"),
    "HUGEINT": ("HUGEINT", "TRY_CAST({} AS DECIMAL(38,0))::HUGEINT"),
    # An enum's list of values may have been built from the data.
    "ENUM": ("VARCHAR", "{}::VARCHAR"),
    "UUID": ("VARCHAR", "{}::VARCHAR"),
    "TIMESTAMP WITH TIME ZONE": ("TIMESTAMP", "make_timestamp(epoch_us({}))"),
    **dict.fromkeys(
        ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), ("TIMESTAMP", "TRY_CAST({} AS TIMESTAMP)")
    ),
}
_NUMBERS = ("integer", "decimal", "float")
_STORED_KINDS = {"float": _NUMBERS, "decimal": _NUMBERS, "timestamp": ("date", "timestamp")}


@dataclass(frozen=True)
class Stored:
    type: Type
    reader: str  # the SQL that reads the column as that type
    spelled: str  # the type in the database


def table_sql(table: Table) -> str:
    return f"{DATABASE}.main.{identifier(table.name)}"


def view_sql(table: Table) -> str:
    return identifier(table.name)


def create_view(
    cursor: duckdb.DuckDBPyConnection, table: Table, scan: Scan, stored: list[Stored]
) -> None:
    """Give queries a table's declared columns alone, converted, and named as the plan has them."""
    items = (f"{s.reader} AS {sql(column)}" for s, column in zip(stored, scan.columns, strict=True))
    cursor.execute(f"CREATE VIEW {view_sql(table)} AS {select(items, table_sql(table))}")


def describe(cursor: duckdb.DuckDBPyConnection, table: Table, verify: bool = True) -> list[Stored]:
    """Return how each declared column is stored, and verify the keys that the guarantee needs."""
    try:
        found = cursor.sql(f"FROM {table_sql(table)}")
    except duckdb.Error as error:
        listed = cursor.execute(f"SHOW TABLES FROM {DATABASE}.main").fetchall()
        raise _unread(table, [name for (name,) in listed], error) from None
    spelled = dict(zip(found.columns, map(str, found.types), strict=True))
    stored = {name: stored_column(table, column, spelled) for name, column in table.columns.items()}
    stored |= _with_collations(cursor, table, stored)
    for name, column in table.columns.items():
        if verify and column.unique:
            keys = f"SELECT {stored[name].reader} AS k FROM {table_sql(table)}"
            verify_unique(cursor, table, column, stored[name].type, keys)
    return list(stored.values())


def read_as(stored: str) -> Type | None:
    """Return the type in which queries see a stored one, if they can."""
    name = "ENUM" if stored.startswith("ENUM(") and stored.endswith(")") else stored
    return types.named(_CONVERTED.get(name, (name,))[0])


def stored_column(table: Table, column: Column, spelled: dict[str, str]) -> Stored:
    name = next((t for n, t in spelled.items() if n.lower() == column.name.lower()), None)
    if name is None:
        raise SchemaError(
            f"The table {table.name} has no column {column.name} in the database.",
            hint=suggest(column.name, spelled) or "Remove it from the schema.",
            place=column.place,
        )
    name = "ENUM" if name.startswith("ENUM") else name
    read, (_, reader) = read_as(name), _CONVERTED.get(name, (name, "{}"))
    if not read or not _agrees(column.type, read):
        raise SchemaError(
            f"{table.name}.{column.name} is declared {column.type}, but the database stores it "
            f"as {name}.",
            hint=f"Declare it with type: {read.kind}."
            if read and read.kind != "interval"
            else "Remove it from the schema, or convert it in the database.",
            place=column.place,
        )
    return Stored(read, reader.format(identifier(column.name)), name)


def _agrees(declared: str, read: Type) -> bool:
    if declared == "integer":
        return read.is_exact and read.scale == 0
    return read.kind in _STORED_KINDS.get(declared, (declared,))


def _with_collations(
    cursor: duckdb.DuckDBPyConnection, table: Table, stored: dict[str, Stored]
) -> dict[str, Stored]:
    texts = {name: column for name, column in stored.items() if column.type.kind == "text"}
    if not texts:
        return {}
    found = collations(cursor, table_sql(table), [column.reader for column in texts.values()])
    for (name, column), collation in zip(texts.items(), found, strict=True):
        if has_collation(cursor, table_sql(table), [column.reader]):
            # One that the plan does not know is dropped, as is any on an id. The rest are given
            # again in one spelling, since DuckDB will not compare NOCASE with nocase.
            kept = frozenset[str]() if is_bytewise(table, name) else collation
            reader = f"({bytewise(column.reader)}{types.collate(kept)})"
            texts[name] = replace(column, type=replace(column.type, collation=kept), reader=reader)
    return texts


def collations(
    cursor: duckdb.DuckDBPyConnection, source: str, texts: Sequence[str]
) -> list[frozenset[str]]:
    return collations_in(cursor.execute(collation_probe(source, texts)).fetchall()[0])


def has_collation(cursor: duckdb.DuckDBPyConnection, source: str, texts: Iterable[str]) -> bool:
    try:
        cursor.sql(select((f"{text} = 'a' COLLATE \"binary\"" for text in texts), source))
    except duckdb.BinderException:  # its own conflicts with this one
        return True
    return False


def verify_unique(
    cursor: duckdb.DuckDBPyConnection, table: Table, column: Column, of: Type, keys: str
) -> None:
    """Refuse a key whose values, which the query `keys` calls k, repeat."""
    present = f"FROM ({keys}) WHERE k IS NOT NULL"
    descents = f"FROM (SELECT k <= lag(k) OVER () AS falls {present}) WHERE falls LIMIT 1"
    if not cursor.execute(descents).fetchall():
        return  # keys are mostly stored in rising order, which takes no memory to see
    if of.kind == "integer" and not of.is_wide:  # in a fifth of the time that hashing takes
        ordered = np.sort(cursor.execute(present).fetchnumpy()["k"])
        repeats = bool((ordered[1:] == ordered[:-1]).any())
    else:
        repeated = f"SELECT 1 {present} GROUP BY k HAVING count(*) > 1 LIMIT 1"
        repeats = bool(cursor.execute(repeated).fetchall())
    if repeats:
        raise SchemaError(
            f"{table.name}.{column.name} is a key in the schema, but a value repeats in it.",
            hint="Remove the duplicates. A column is a key if it says unique: true, is the target "
            "of references, or names the person under max_rows: 1.",
            place=column.place,
        )


def _unread(table: Table, stored: list[str], error: duckdb.Error) -> SchemaError:
    if table.name.lower() in map(str.lower, stored):
        return SchemaError(
            f"The view {table.name} cannot be read: {complaint(error)}",
            hint="A view may read only tables in the same file.",
            place=table.place,
        )
    return SchemaError(
        f"The database has no table {table.name}.",
        hint=suggest(table.name, stored) or f"Its tables are: {', '.join(stored) or 'none'}.",
        place=table.place,
    )
