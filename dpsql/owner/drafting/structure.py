"""Read names, types and constraints from DuckDB's catalog, or guess those of a CSV file."""

from collections import Counter
from pathlib import Path
from typing import cast

import duckdb

from dpsql.data import Data
from dpsql.dialects.connection import complaint
from dpsql.dialects.duckdb_literals import identifier
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.duckdb.tables import read_as
from dpsql.engines.files.csv_guess import guess
from dpsql.engines.files.survey import csv_tables
from dpsql.engines.opening import survey
from dpsql.errors import DataError
from dpsql.owner.drafting.draft import MAX_VALUES, Column, Draft, Key, Table, find
from dpsql.owner.drafting.names import link_by_name
from dpsql.schema import ColumnType

_TABLES = """
    SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
    WHERE table_catalog = ? ORDER BY ALL"""
_CONSTRAINTS = """
    SELECT table_name, constraint_column_names[1], constraint_type,
        referenced_table, referenced_column_names[1]
    FROM duckdb_constraints()
    WHERE database_name = ? AND schema_name = 'main' AND len(constraint_column_names) = 1"""


def read_structure(data: Data, encoding: str) -> Draft:
    draft = Draft([])
    guessed = csv_tables(data.path) if data.kind == "files" and data.path else {}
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
            if table.columns:
                draft.tables.append(table)
            else:
                draft.notes.append(f"{name} is left out: none of its types is supported.")
        for name, file in guessed.items():
            _add_csv(draft, cursor, name, file, encoding)
        for constraint in cursor.execute(_CONSTRAINTS, [DATABASE]).fetchall():
            _constrain(draft, *constraint)
    if not draft.tables:
        raise DataError(
            " ".join(["The data has no table that dpsql can read.", *draft.notes]),
            hint="Give a DuckDB file, or CSV, TSV or Parquet files with names for their columns.",
        )
    draft.tables.sort(key=lambda table: table.name)
    link_by_name(draft)
    _list_enums(draft)
    if guessed:
        draft.notes.append(
            "Names come from the CSV's header, and types are guessed from its first rows. Confirm "
            "both: a guess can reveal that some row holds a fraction or a word."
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


def _add_csv(
    draft: Draft, cursor: duckdb.DuckDBPyConnection, name: str, file: Path, encoding: str
) -> None:
    if not (found := guess(cursor, file, encoding)):
        draft.notes.append(f"{name} is left out: its file needs a first line of names.")
        return
    table = Table(name, [], csv=found.options)
    times = Counter(column.casefold() for column, _ in found.columns)
    for column, kind in found.columns:
        if times[column.casefold()] == 1:
            table.columns.append(Column(column, kind))
        else:
            table.omitted.append(f"{column} is left out: the header has that name twice.")
    for option, settings in found.undecided.items():
        choices = " or ".join(f'csv: {{{option}: "{setting}"}}' for setting in settings)
        draft.notes.append(f"{name} can be read in several ways. Give the table {choices}.")
    if table.columns:
        draft.tables.append(table)
    else:
        draft.notes.append(f"{name} is left out: no column has a name of its own.")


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
