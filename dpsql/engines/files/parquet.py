"""Parquet files, which are read in place and keep their stored types."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb

from dpsql.dialects.duckdb_literals import identifier, quote
from dpsql.engines.files.finding import matching, paths_sql
from dpsql.errors import DataError, SchemaError, suggest
from dpsql.schema import Table

_FOLDER_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "decimal": "DOUBLE", "text": "VARCHAR"}


def parquet_reader(root: Path, files: Sequence[Path], types: Mapping[str, str] | None) -> str:
    """Return a FROM item. Folders such as year=2024 give columns, of `types` or else guessed."""
    if not _folder_columns(root, files):
        return f"read_parquet({paths_sql(files)}, hive_partitioning = false)"
    options = "" if types is None else ", hive_types_autocast = false"
    if types:
        options += f", hive_types = {{{', '.join(f'{quote(n)}: {t}' for n, t in types.items())}}}"
    return f"read_parquet({paths_sql(files)}, hive_partitioning = true{options})"


def declared_rows(
    cursor: duckdb.DuckDBPyConnection, root: Path, files: Sequence[Path], table: Table
) -> str:
    """Return a query for a table's declared columns."""
    folders, first = _folder_columns(root, files), stored_types(cursor, files[0])
    names = [*dict.fromkeys([*first, *folders])]
    items, types, read = [], {}, []
    for column in table.columns.values():
        if len(places := matching(column.name, names)) != 1:
            raise SchemaError(
                f"{files[0]} has {'more than one' if places else 'no'} column {column.name}.",
                hint=suggest(column.name, names) or "Remove it from the schema.",
                place=column.place,
            )
        name = names[places[0]]
        items.append(f"{identifier(name)} AS {identifier(column.name)}")
        if name in folders:
            types[name] = _FOLDER_TYPES.get(column.type, column.type)
        else:
            read.append(name)
    # DuckDB would cast each part to the types of the first, which can round or fail.
    for file in files[1:]:
        other = stored_types(cursor, file)
        if differing := [name for name in read if other.get(name) != first[name]]:
            raise DataError(
                f"{differing[0]} is {first[differing[0]]} in {files[0]}, but "
                f"{other.get(differing[0], 'absent')} in {file}.",
                hint="Write every part of a table with the same columns and types.",
            )
    return f"SELECT {', '.join(items)} FROM {parquet_reader(root, files, types)}"


def stored_types(cursor: duckdb.DuckDBPyConnection, file: Path) -> dict[str, str]:
    try:
        found = cursor.sql(f"FROM {parquet_reader(file, [file], {})}")
    except duckdb.Error:
        raise DataError(
            f"{file} cannot be read as Parquet.",
            hint="Check that it is a Parquet file, is complete, and may be read by this user.",
        ) from None
    return dict(zip(found.columns, map(str, found.types), strict=True))


def _folder_columns(root: Path, files: Sequence[Path]) -> list[str]:
    folders = Path(os.path.relpath(files[0], root)).parts[:-1]
    return [folder.split("=")[0] for folder in folders if folder.count("=") == 1]
