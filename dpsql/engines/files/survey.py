"""The tables of a file or folder, before there is a schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from dpsql.dialects.duckdb_literals import identifier
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.files.finding import entries, is_parquet, parts, table_name, unreadable
from dpsql.engines.files.parquet import parquet_reader, stored_types
from dpsql.engines.files.store import reading
from dpsql.errors import DataError


@contextmanager
def survey_files(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor with a view of each Parquet table."""
    tables = {name: files for name, files in _tables(root).items() if is_parquet(files[0])}
    every = [file for files in tables.values() for file in files]
    with closing(reading(root, every, None)) as connection, connection.cursor() as cursor:
        for name, files in tables.items():
            stored_types(cursor, files[0])
            view = f"IF NOT EXISTS {DATABASE}.main.{identifier(name)}"
            cursor.execute(f"CREATE VIEW {view} AS FROM {parquet_reader(root, files, None)}")
        yield cursor


def csv_tables(root: Path) -> dict[str, Path]:
    """Return the first file of each other table."""
    return {name: files[0] for name, files in _tables(root).items() if not is_parquet(files[0])}


def _tables(root: Path) -> dict[str, list[Path]]:
    try:
        tables = {table_name(entry): found for entry in entries(root) if (found := parts(entry))}
    except OSError as error:
        raise unreadable(error) from None
    if not tables:
        raise DataError(f"{root} has no CSV, TSV or Parquet file.", hint="Check the path.")
    return {name: [*filter(is_parquet, files)] or files for name, files in tables.items()}
