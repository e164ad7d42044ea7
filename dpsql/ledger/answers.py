"""Keep noisy answers, within a size limit. Nothing here reads or writes spending."""

import sqlite3
from datetime import UTC, datetime

from dpsql.errors import DataError
from dpsql.ledger import format
from dpsql.ledger.records import Stored

MAX_BYTES = 256_000_000
MAX_RELATIVES = 50

_ROW_BYTES = 100  # about what a row and its index entries take beside their content


def write(
    db: sqlite3.Connection, key: bytes, entry: int, answer: bytes, family: bytes, about: bytes
) -> None:
    # Even if the new answer is not kept, the one that it supersedes must not be replayed.
    db.execute("DELETE FROM answers WHERE key = ?", (key,))
    size = len(answer) + len(about) + 2 * (len(key) + len(family)) + _ROW_BYTES
    if size > MAX_BYTES:
        return
    evict = """DELETE FROM answers
        WHERE id = (SELECT min(id) FROM answers) AND (SELECT size FROM stored) > ?"""
    while db.execute(evict, (MAX_BYTES - size,)).rowcount:
        pass
    time = format.write_time(datetime.now(UTC))
    checksums = format.checksum(key, family, about), format.checksum(key, entry, time, answer)
    db.execute(
        "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (size, key, entry, time, family, about, *checksums, answer),
    )


def read(db: sqlite3.Connection, key: bytes) -> Stored | None:
    query = "SELECT entry, time, answer, checksum FROM answers WHERE key = ?"
    for entry, time, answer, checksum in db.execute(query, (key,)).fetchall():
        if format.checksum(key, entry, time, answer) != checksum:
            raise DataError(
                "The ledger holds a damaged answer to this query.",
                hint="Pay for a new answer with --fresh (fresh=True in Python).",
            )
        return Stored(answer, entry, format.read_time(time))
    return None


def relatives(db: sqlite3.Connection, family: bytes) -> list[tuple[bytes, bytes]]:
    query = """SELECT key, about, about_checksum FROM answers
        WHERE family = ? ORDER BY id DESC LIMIT ?"""
    rows = db.execute(query, (family, MAX_RELATIVES)).fetchall()
    # One damaged description should not stop every query in its family.
    return [(key, about) for key, about, crc in rows if format.checksum(key, family, about) == crc]


def entry_of(db: sqlite3.Connection, key: bytes) -> int | None:
    rows = db.execute("SELECT entry FROM answers WHERE key = ?", (key,)).fetchall()
    return rows[0][0] if rows else None
