"""A DuckDB database file, held read-only."""

import os
import re
from pathlib import Path

import duckdb

from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb_literals import quote
from dpsql.engines.duckdb.store import DATABASE
from dpsql.errors import DataError


class DatabaseFile:
    steady_views: frozenset[str] = frozenset()

    def __init__(self, path: Path, memory_limit: str | None) -> None:
        self._path, self._identity, before = path, _identity(path), file_version(path)
        try:
            self.connection = Connection(
                f"SET temp_directory = {quote(f'{path}.tmp')};"
                f"ATTACH {quote(str(path))} AS {DATABASE} (TYPE duckdb, READ_ONLY)",
                memory_limit,
            )
        except duckdb.Error as error:
            raise _unopened(path, error) from None
        self.version = before if before == file_version(path) else None
        self._file = open(path, "rb")  # noqa: SIM115 - held, to see whether the file changes
        self._modified = os.fstat(self._file.fileno()).st_mtime_ns

    def stale(self, sql: str | None) -> bool:
        """Return whether the file has changed, or another has been renamed into its place."""
        return _identity(self._path) not in (None, self._identity)

    def confirm(self) -> None:
        # The lock on the file is lost once this process closes any other handle on it, and
        # what was verified or counted would not hold of other rows.
        if os.fstat(self._file.fileno()).st_mtime_ns != self._modified:
            raise DataError("The database was changed while open.", hint="Connect again.")

    def close(self) -> None:
        self.connection.close()
        self._file.close()


def _identity(path: Path) -> tuple[int, int, int] | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_dev, stat.st_ino, stat.st_mtime_ns


def file_version(path: Path) -> str:
    """Return the identity and modification time of the file and of its write-ahead log."""
    log = Path(f"{path.resolve()}.wal")
    stats = [file.stat() for file in (path, log) if file.exists()]
    return repr([(stat.st_dev, stat.st_ino, stat.st_mtime_ns) for stat in stats])


def _unopened(path: Path, error: duckdb.Error) -> DataError:
    if holder := re.search(r"(?:held|open) in\s+(.*?\(PID \d+\))", str(error)):
        return DataError(
            f"{path} is open for writing in {holder[1]}.",
            hint="Close it there, or open it read-only there.",
        )
    if isinstance(error, duckdb.ResourceInUseException):
        return DataError(
            f"{path} is open for writing in this process.",
            hint="Close that connection first, or open it with read_only=True.",
        )
    return DataError(
        f"{path} cannot be opened: {complaint(error)}",
        hint="Give a DuckDB database, a file whose name ends in .csv, .tsv or .parquet, or a "
        "folder of such files.",
    )
