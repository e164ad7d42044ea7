"""Have DuckDB split a CSV file into cells of text, exactly or not at all.

DuckDB wants UTF-8 and one kind of line ending, and takes a line of spaces for a short row. Such a
file is read from a copy without those. The copy keeps each row's own text, so the row that makes
it necessary does not change how any other is read.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from dpsql.dialects.duckdb_literals import quote
from dpsql.engines.files.csv_layout import Layout, is_zipped
from dpsql.engines.files.csv_malformed import malformed
from dpsql.engines.files.finding import paths_sql
from dpsql.errors import DataError

_COMPARED_ROWS = 20


@contextmanager
def cells_of(cursor: duckdb.DuckDBPyConnection, layout: Layout, scratch: Path) -> Iterator[str]:
    """Yield a FROM item for `layout.rows()`, with the columns c0, c1... Only a bare NA is NULL."""
    if layout.options.encoding == "utf-8" and _splits(cursor, layout, layout):
        yield _reader(layout)
        return
    try:
        copy = _copied(layout, scratch)
        if not copy or not _splits(cursor, copy, layout):
            raise malformed(layout)
        yield _reader(copy)
    finally:
        scratch.unlink(missing_ok=True)


def attempt(cursor: duckdb.DuckDBPyConnection, query: str) -> list[tuple[Any, ...]] | None:
    """Return None if the query fails on the file, since DuckDB's error would quote the row."""
    try:
        return cursor.execute(query).fetchall()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error:
        return None


def _reader(layout: Layout, null: str = "NA") -> str:
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(layout.names)))
    ending = layout.ending.encode("unicode_escape").decode()
    return (
        f"read_csv({paths_sql([layout.file])}, columns = {{{columns}}}, auto_detect = false, "
        f"header = false, skip = {layout.skip}, delim = {quote(layout.delimiter)}, quote = '\"', "
        f"escape = '\"', nullstr = {quote(null)}, allow_quoted_nulls = false, "
        f"hive_partitioning = false, new_line = '{ending}', "
        f"compression = '{'gzip' if is_zipped(layout.file) else 'none'}')"
    )


def _splits(cursor: duckdb.DuckDBPyConnection, read: Layout, original: Layout) -> bool:
    """Return whether DuckDB starts at the first row, and finds each as wide as the header."""

    def bare(cells: Iterable[str | None]) -> list[str]:
        return [re.sub(r'[\s"]', "", cell or "") for cell in cells]

    # DuckDB passes over surplus cells that are NULL. No bare cell is a line break.
    reader = _reader(read, null="\n")
    # After a stray quote in the rows that it skips, it finds no rows at all, and says nothing.
    found = attempt(cursor, f"FROM {reader} LIMIT {_COMPARED_ROWS}")
    expected = [bare(row.cells) for row in islice(original.rows(), _COMPARED_ROWS)]
    if found is None or [*map(bare, found)] != expected:
        return False
    return attempt(cursor, f"SELECT count(COLUMNS(*)) FROM {reader}") is not None


def _copied(layout: Layout, scratch: Path) -> Layout | None:
    """Return the layout of a plain copy, or None if some byte is not in the file's encoding."""
    try:
        created = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(created, "w", encoding="utf-8", newline="") as copy:
            copy.write("header\n")  # or the first row alone would lose a byte order mark
            copy.writelines(row.text.rstrip("\r\n") + "\n" for row in layout.rows())
    except UnicodeEncodeError:
        return None
    except OSError as error:
        raise DataError(
            f"{layout.file} is read from a copy in {scratch.parent}, which cannot be written: "
            f"{error.strerror}.",
            hint="Make room there, or set TMPDIR to another folder.",
        ) from None
    return replace(layout, file=scratch, skip=1, ending="\n")
