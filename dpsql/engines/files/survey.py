"""Tables whose names and types can be described before there is a schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from dpsql.dialects.duckdb import identifier
from dpsql.engines.duckdb_store import DATABASE
from dpsql.engines.files.csv_cells import reading as cell_reading
from dpsql.engines.files.csv_layout import guessed_layout
from dpsql.engines.files.csv_malformed import malformed
from dpsql.engines.files.csv_table import check_start
from dpsql.engines.files.finding import entries, is_parquet, parts, table_name, unreadable
from dpsql.engines.files.parquet import parquet_reader, stored_types
from dpsql.engines.files.store import reading
from dpsql.errors import DataError
from dpsql.schema import Column, ColumnType

_SAMPLE_ROWS = 20_000
_GUESSES: tuple[ColumnType, ...] = ("integer", "float", "boolean", "date", "timestamp")


@contextmanager
def survey_files(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        tables = {table_name(entry): found for entry in entries(root) if (found := parts(entry))}
    except OSError as error:
        raise unreadable(error) from None
    if not tables:
        raise DataError(f"{root} has no CSV, TSV or Parquet file.", hint="Check the path.")
    every = [file for files in tables.values() for file in files]
    with closing(reading(root, every, None)) as connection, connection.cursor() as cursor:
        for name, files in tables.items():
            if stored := [file for file in files if is_parquet(file)]:
                stored_types(cursor, stored[0])
                rows = f"VIEW {{}} AS FROM {parquet_reader(root, stored, None)}"
            else:
                rows = f"TABLE {{}} ({_guessed_columns(cursor, files[0])})"
            target = f"IF NOT EXISTS {DATABASE}.main.{identifier(name)}"
            cursor.execute(f"CREATE {rows.replace('{}', target, 1)}")
        yield cursor


def _guessed_columns(cursor: duckdb.DuckDBPyConnection, file: Path) -> str:
    """Give each column the first type as which the loader would read all of its first rows."""
    layout, columns = guessed_layout(file), {}
    check_start(cursor, layout)
    try:
        cursor.execute(
            f"CREATE OR REPLACE TEMP TABLE cells AS FROM {layout.reader()} LIMIT {_SAMPLE_ROWS}"
        )
    except duckdb.Error:
        raise malformed(layout) from None
    for i, name in enumerate(layout.names):
        if not (name := name.strip()) or name.lower() in columns:
            continue
        # 007 is a code, and a column with no values says nothing.
        code, found = rf"regexp_matches(c{i}, '^\s*0\d+\s*$')", "VARCHAR"
        for guess in _GUESSES:
            r = cell_reading(f"c{i}", Column(name, guess), layout)
            fits = f"SELECT bool_and({r.value} IS NOT NULL AND NOT {code}) FROM"
            distinct = f"(SELECT DISTINCT c{i} FROM cells) WHERE NOT {r.missing}"
            if cursor.execute(f"{fits} {distinct}").fetchall() == [(True,)]:
                found = r.type
                break
        columns[name.lower()] = f"{identifier(name)} {found}"
    cursor.execute("DROP TABLE cells")
    return ", ".join(columns.values())
