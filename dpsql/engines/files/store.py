"""A file or a folder as a `Store`: CSV is loaded into memory, and Parquet left in place."""

import glob
import secrets
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import duckdb

from dpsql import progress
from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb_literals import quote
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.duckdb.tables import table_sql
from dpsql.engines.files.csv_table import CsvFile
from dpsql.engines.files.finding import find_files, is_parquet, unreadable
from dpsql.engines.files.parquet import declared_rows
from dpsql.errors import DataError, Error
from dpsql.schema import Schema


class Stamp(NamedTuple):
    device: int
    inode: int
    modified: int
    size: int
    changed: int  # also moves when the time of modification is set back


class Files:
    def __init__(self, root: Path, schema: Schema, memory_limit: str | None) -> None:
        self._root, self._schema = root, schema
        files = find_files(root, schema)
        self._stamps = _stamps(files)
        self.version: str | None = _version(schema, self._stamps)
        self.steady_views = frozenset(key for key, found in files.items() if is_parquet(found[0]))
        every = [file for found in files.values() for file in found]
        scratch = self._scratch = _scratch(root)
        self.connection = reading(root, [*every, scratch], memory_limit)
        try:
            with self.connection.cursor() as cursor:
                for key, table in schema.tables.items():
                    if key in self.steady_views:
                        rows = declared_rows(cursor, root, files[key], table)
                        cursor.execute(f"CREATE VIEW {table_sql(table)} AS {rows}")
                    else:
                        for file in files[key]:
                            with _progress(cursor, file):
                                CsvFile(file, table).load(cursor, scratch)
            self._confirm(self._stamps)
        except BaseException as error:
            self.close()
            if isinstance(error, duckdb.Error):  # not from a row: `load` keeps those in
                raise DataError(
                    f"{root} cannot be read: {complaint(error)}",
                    hint="Raise the memory limit, or use Parquet, which is read in place."
                    if isinstance(error, duckdb.OutOfMemoryException)
                    else "Check the names of its files and folders.",
                ) from None
            raise

    def empty_rows(self, cursor: duckdb.DuckDBPyConnection, key: str) -> int:
        table = self._schema.tables[key]
        files = () if key in self.steady_views else self._stamps[key]
        return sum(CsvFile(file, table).empty_rows(cursor, self._scratch) for file in files)

    def stale(self, sql: str | None) -> bool:
        try:
            return _stamps(find_files(self._root, self._schema)) != self._stamps
        except Error:
            return True  # opening it again says what is wrong

    def confirm(self) -> None:
        self._confirm(self.steady_views)

    def _confirm(self, keys: Iterable[str]) -> None:
        expected = {key: self._stamps[key] for key in keys}
        if _stamps(expected) != expected:
            raise DataError("A file was changed while it was read.", hint="Try again.")

    def close(self) -> None:
        self.connection.close()


def reading(root: Path, files: Iterable[Path], memory_limit: str | None) -> Connection:
    """Return a connection that can read these files and no others."""
    names = {spelled for file in files for spelled in (str(file), glob.escape(str(file)))}
    try:
        return Connection(
            f"SET temp_directory = {quote(f'{root}.tmp')}; SET parquet_metadata_cache = true;"
            f"SET allowed_paths = [{', '.join(map(quote, names))}];"
            f"ATTACH ':memory:' AS {DATABASE}",
            memory_limit,
        )
    except duckdb.Error as error:
        raise DataError(f"{root} cannot be opened: {complaint(error)}") from None


def _scratch(root: Path) -> Path:
    """Return a path for the plain copy that some CSV files are read from. Nothing is made."""
    name = f"dpsql-{secrets.token_hex(16)}"
    try:
        return Path(tempfile.gettempdir(), name)
    except FileNotFoundError:  # a read-only machine, on which most files still load
        return root.parent / name


def _progress(cursor: duckdb.DuckDBPyConnection, file: Path) -> AbstractContextManager[None]:
    if not progress.shown.get():
        return nullcontext()
    # DuckDB's own bar would go to standard output.
    cursor.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
    return progress.showing(file.name, cursor.query_progress)


def files_version(root: Path, schema: Schema) -> str:
    return _version(schema, _stamps(find_files(root, schema)))


def _version(schema: Schema, stamps: Mapping[str, Mapping[Path, Stamp]]) -> str:
    return repr(
        [
            (key, table.csv, [stamp[:4] for stamp in stamps[key].values()])
            for key, table in schema.tables.items()
        ]
    )


def _stamps(files: Mapping[str, Iterable[Path]]) -> dict[str, dict[Path, Stamp]]:
    def stamp(file: Path) -> Stamp:
        stat = file.stat()
        return Stamp(stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size, stat.st_ctime_ns)

    try:
        return {key: {file: stamp(file) for file in found} for key, found in files.items()}
    except OSError as error:
        raise unreadable(error) from None
