"""Tables whose names and types can be described before there is a schema."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from dpsql.dialects.duckdb import identifier
from dpsql.engines.duckdb_store import DATABASE
from dpsql.engines.files.csv_cells import reading as cell_reading
from dpsql.engines.files.csv_layout import guessed_layout
from dpsql.engines.files.csv_malformed import malformed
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
                kind, rows = "VIEW", f"AS FROM {parquet_reader(root, stored, None)}"
            else:
                kind, rows = "TABLE", f"({_guessed_columns(cursor, files[0])})"
            target = f"IF NOT EXISTS {DATABASE}.main.{identifier(name)}"
            cursor.execute(f"CREATE {kind} {target} {rows}")
        yield cursor


def _guessed_columns(cursor: duckdb.DuckDBPyConnection, file: Path) -> str:
    """Give each column the first type as which the loader would read all of its first rows."""
    layout = guessed_layout(file)
    if re.search("[\udc80-\udcff\0]", "".join(layout.names)):
        raise DataError(f"{file} is not UTF-8.", hint="Save it as UTF-8.")
    cells = ", ".join(f"c{i}" for i in range(len(layout.names)))
    # A bad row is left for the loader to refuse, once there is a schema to hold the options.
    sample = f"FROM {layout.reader(lenient=True)} LIMIT {_SAMPLE_ROWS}"
    pairs = (
        f"SELECT unnest(range({len(layout.names)})) AS i, unnest([{cells}]) AS c FROM ({sample})"
    )
    try:
        cursor.execute(f"CREATE OR REPLACE TEMP TABLE cells AS SELECT DISTINCT * FROM ({pairs})")
    except duckdb.Error:
        raise malformed(layout) from None
    types: dict[int, str] = {}
    for guess in _GUESSES:
        r = cell_reading("c", Column("c", guess), layout)
        # 007 is a code, and a column with no values says nothing.
        fits = rf"bool_and({r.value} IS NOT NULL AND NOT regexp_matches(c, '^\s*0\d+\s*$'))"
        found = f"SELECT i FROM cells WHERE NOT {r.missing} GROUP BY i HAVING {fits}"
        types = {i: r.type for (i,) in cursor.execute(found).fetchall()} | types
    cursor.execute("DROP TABLE cells")
    columns: dict[str, str] = {}
    for i, name in enumerate(map(str.strip, layout.names)):
        if name:
            columns.setdefault(name.lower(), f"{identifier(name)} {types.get(i, 'VARCHAR')}")
    return ", ".join(columns.values())
