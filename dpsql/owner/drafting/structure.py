"""Read names, types and constraints from DuckDB's catalog. No query here reads a row."""

import re
from typing import cast

import duckdb

from dpsql.data import Data
from dpsql.dialects.connection import complaint
from dpsql.dialects.duckdb import identifier
from dpsql.engines.duckdb_store import DATABASE
from dpsql.engines.duckdb_tables import read_as
from dpsql.engines.opening import survey
from dpsql.errors import DataError
from dpsql.owner.drafting.draft import MAX_VALUES, Column, Draft, Key, Table, find
from dpsql.owner.drafting.names import link_by_name
from dpsql.schema import ColumnType

_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)?"
_SPELLINGS = {"boolean": "true|false|yes|no|[tfyn01]", "date": r"\d.*\d", "timestamp": r"\d.*\dZ?"}
_TABLES = """
    SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
    WHERE table_catalog = ? ORDER BY ALL"""
_CONSTRAINTS = """
    SELECT table_name, constraint_column_names[1], constraint_type,
        referenced_table, referenced_column_names[1]
    FROM duckdb_constraints()
    WHERE database_name = ? AND schema_name = 'main' AND len(constraint_column_names) = 1"""


def read_structure(data: Data) -> Draft:
    draft, guessed = Draft([]), False
    with survey(data) as cursor:
        for schema, name, view in cursor.execute(_TABLES, [DATABASE]).fetchall():
            if schema != "main":
                draft.notes.append(f"{schema}.{name} is left out: only the schema main is read.")
                continue
            try:
                table = _table(cursor, name, view and data.kind == "database")
            except duckdb.Error as error:
                draft.notes.append(f"{name} is left out: {complaint(error)}")
                continue
            is_text = data.kind == "files" and not view  # Parquet is surveyed through views
            if not table.columns:
                draft.notes.append(f"{name} is left out: none of its types is supported.")
            elif is_text and _named_by_values(table):
                draft.notes.append(f"{name} is left out: its file needs a first line of names.")
            else:
                draft.tables.append(table)
                guessed |= is_text
        for constraint in cursor.execute(_CONSTRAINTS, [DATABASE]).fetchall():
            _constrain(draft, *constraint)
    if not draft.tables:
        raise DataError(
            " ".join(["The data has no table that dpsql can read.", *draft.notes]),
            hint="Give a DuckDB file, or CSV, TSV or Parquet files with names for their columns.",
        )
    link_by_name(draft)
    _list_enums(draft)
    if guessed:
        draft.notes.append(
            "Names come from the CSV's header, and types are guessed from its first rows. Confirm "
            "each type: a guess can reveal that some row holds a fraction or a word."
        )
    return draft


def _table(cursor: duckdb.DuckDBPyConnection, name: str, view: bool) -> Table:
    table, found = Table(name, [], view), cursor.sql(f"FROM {DATABASE}.main.{identifier(name)}")
    for column, stored in zip(found.columns, found.types, strict=True):
        read = read_as(str(stored))
        if not read or read.kind == "interval":
            # The full name of a nested type can hold values, as a struct's fields or an enum's.
            spelled = stored.id.upper() if "(" in str(stored) else stored
            table.omitted.append(f"{column} is left out: {spelled} is not supported.")
        elif find(column, table.columns):
            table.omitted.append(f"{column} is left out: another name differs only in case.")
        else:
            kind = "integer" if read.is_exact and not read.scale else cast(ColumnType, read.kind)
            labels = cast(list[str], stored.children[0][1]) if stored.id == "enum" else []
            table.columns.append(Column(column, kind, values=tuple(labels)))
    return table


def _named_by_values(table: Table) -> bool:
    """Return whether a file has no header, so that its names would publish someone's row."""
    typed = [column for column in table.columns if column.type != "text"]
    names = [column.name for column in typed if column.name not in ("NA", "NULL")]
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in names)
    positions = all(column.name == str(i) for i, column in enumerate(table.columns))
    return not (years or positions) and all(
        re.fullmatch(_SPELLINGS.get(column.type, _NUMBER) + "|NA|NULL", column.name, re.IGNORECASE)
        for column in typed
    )


def _constrain(
    draft: Draft, table: str, name: str, kind: str, parent: str | None, target: str | None
) -> None:
    if not (key := _key(draft, table, name)):
        return
    if kind == "NOT NULL":
        key.column.nullable = False
    elif kind in ("PRIMARY KEY", "UNIQUE"):
        key.column.unique = True
    elif parent and target and key.column.can_identify:
        to = _key(draft, parent, target)
        key.column.target = to if to and to.column.type == key.column.type else None


def _key(draft: Draft, table: str, name: str) -> Key | None:
    found = find(table, draft.tables)
    return Key(found, column) if found and (column := find(name, found.columns)) else None


def _list_enums(draft: Draft) -> None:
    for column in (c for table in draft.tables for c in table.columns if c.values):
        if (
            column.unique
            or column.target
            or len(column.values) > MAX_VALUES
            or "\0" in "".join(column.values)
        ):
            column.values = ()
        else:
            column.note = "an enum's labels: delete them if it was built from the data"
