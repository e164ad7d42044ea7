"""Create and open the ledger's file, and explain why one cannot be used.

Only SQLite opens the file: closing any other handle on it would drop this process's locks.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dpsql.errors import DataError
from dpsql.ledger import format

LOCK_WAIT_SECONDS = 10.0

_RESTORE = "Restore it from a backup. A new ledger would forget what has been spent."


def open_memory(terms: format.Terms) -> sqlite3.Connection:
    db = _connect("file::memory:")
    format.initialise(db, terms)
    return db


def open_file(path: Path, terms: format.Terms) -> sqlite3.Connection:
    # Look for the log first: a racing process creates the ledger before its log.
    has_log = os.path.exists(f"{path}-wal")
    if not path.exists():
        if has_log:
            raise DataError(
                f"The ledger {path} is missing, but its log {path.name}-wal is still there.",
                hint="Put the ledger back. To start afresh and forget spending, delete the log.",
            )
        _create(path, terms)
    if not path.is_file():
        raise DataError(f"The ledger {path} is not a file.", hint="Give the path of a file.")
    size = path.stat().st_size
    if size == 0:
        raise format.Damage("it is empty")
    # A writer would fold the log into the file on closing, even into one that we refuse.
    with closing(_connect(f"{path.as_uri()}?mode=ro")) as reader:
        reader.execute("BEGIN")
        _check(reader, path)
    # SQLite pads a partial last page with zeros. Only a log could still hold the whole of it.
    if size % format.PAGE_SIZE and not has_log:
        raise format.Damage("it is cut short")
    db = _connect(f"{path.as_uri()}?mode=rw")
    db.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
    # A short log is soon overwritten in place, which syncs without the file system's journal.
    db.execute("PRAGMA wal_autocheckpoint = 100")
    return db


def check_version(db: sqlite3.Connection, name: object) -> None:
    [(version,)] = db.execute("PRAGMA user_version").fetchall()
    if version > format.VERSION:
        raise DataError(
            f"The ledger {name} has format {version}, newer than this dpsql's {format.VERSION}.",
            hint="Upgrade dpsql.",
        )
    if version != format.VERSION:
        raise format.Damage(f"there is no format {version}")


@contextmanager
def explaining_failures(name: object) -> Iterator[None]:
    """Turn whatever SQLite or the file system raises into a `DataError`."""
    try:
        yield
    except sqlite3.ProgrammingError as error:
        raise DataError(
            f"The ledger {name} cannot be used: {error}", hint="Connect again."
        ) from error
    # SQLite quotes a damaged table definition in its message, which then fails to decode.
    except (format.Damage, sqlite3.Error, OSError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            problem = f"stayed locked for {LOCK_WAIT_SECONDS:g} seconds"
            hint = "Close any program that holds a transaction open on it, and try again."
        elif code == sqlite3.SQLITE_NOTADB:
            problem = "is damaged, or is not a dpsql ledger"
            hint = f"Check the path. If it is right: {_RESTORE}"
        elif isinstance(error, OSError) or code in (
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_PERM,
            sqlite3.SQLITE_IOERR,
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_TOOBIG,
        ):
            problem = f"cannot be written: {getattr(error, 'strerror', error)}"
            hint = (
                "It needs a writable directory on a local disk with free space. "
                "Choose its path with --ledger (ledger= in Python)."
            )
        else:
            problem, hint = f"is damaged: {error}", _RESTORE
        raise DataError(f"The ledger {name} {problem}.", hint=hint) from error


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )


def _create(path: Path, terms: format.Terms) -> None:
    """Put a complete ledger at `path`, unless another process does so first.

    No unfinished ledger ever has that name, so an empty or partial one is always damage.
    """
    if not path.parent.is_dir():
        raise DataError(
            f"The ledger's directory {path.parent} does not exist.",
            hint="Create it, or choose another path with --ledger (ledger= in Python).",
        )
    draft = path.with_name(f".dpsql-{os.urandom(8).hex()}.tmp")
    try:
        draft.touch(mode=0o660)  # it will hold password verifiers, and everyone's SQL
        with closing(_connect(draft.as_uri())) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            format.initialise(db, terms)
            # This last write syncs the whole file. The first charge syncs the directory.
            db.executescript("PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL")
        with suppress(FileExistsError):
            os.link(draft, path)  # a rename would replace the winner of a race
    finally:
        draft.unlink(missing_ok=True)


def _check(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchall() != [(format.APPLICATION_ID,)]:
        raise DataError(
            f"{path} is not a dpsql ledger.",
            hint="Name the ledger with --ledger (ledger= in Python).",
        )
    check_version(db, path)
    format.verify(db)
