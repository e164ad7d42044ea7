"""The ledger's tables, and how their rows are written, read and checked.

Amounts are exact fractions in text. Every row ends in a checksum of its other columns, since
SQLite notices damage to its own structure but not to a value.
"""

import sqlite3
import zlib
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from dpsql.ledger.records import Entry
from dpsql.privacy.cost import Cost

APPLICATION_ID = int.from_bytes(b"dpsq")
VERSION = 1
PAGE_SIZE = 4096

# An empty cell stands for all people, and an empty analyst in `totals` for all analysts.
_TABLES = f"""
PRAGMA page_size = {PAGE_SIZE};
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE settings (
    name TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE totals (
    cell TEXT, analyst TEXT, entries INTEGER NOT NULL, epsilon TEXT NOT NULL,
    delta TEXT NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (cell, analyst)
) WITHOUT ROWID;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, analyst TEXT, cells TEXT NOT NULL,
    sql TEXT NOT NULL, epsilon TEXT NOT NULL, delta TEXT NOT NULL, checksum INTEGER NOT NULL
);
CREATE TABLE answers (
    key BLOB NOT NULL PRIMARY KEY, entry INTEGER NOT NULL, answer BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
"""


class Damage(Exception):
    """The ledger's content contradicts itself."""


def initialise(db: sqlite3.Connection, accounting: str) -> None:
    db.executescript(_TABLES)
    _put(db, "settings", "accounting", accounting)
    _put(db, "totals", "", "", 0, "0", "0")


def verify(db: sqlite3.Connection) -> None:
    # Answers can run to gigabytes, so each is checked when it is recalled instead.
    for table in ("sqlite_schema", "settings", "totals", "entries"):
        if db.execute(f"PRAGMA quick_check({table})").fetchall() != [("ok",)]:
            raise Damage(f"SQLite finds faults in {table}")
    db.execute("SELECT key, entry, answer, checksum FROM answers LIMIT 0")
    if db.execute("SELECT count(*) FROM entries").fetchall() != [(read_totals(db)[0],)]:
        raise Damage("entries are missing")


def read_accounting(db: sqlite3.Connection) -> str:
    for _, accounting in _get(db, "settings", "WHERE name = 'accounting'"):
        return str(accounting)
    raise Damage("its accounting is missing")


def read_totals(db: sqlite3.Connection) -> tuple[int, Cost]:
    """Return the number of entries and their summed cost, without reading them."""
    rows = _get(db, "totals", "WHERE cell = '' AND analyst = ''")
    if len(rows) != 1:
        raise Damage("its totals are missing")
    _, _, entries, epsilon, delta = rows[0]
    if db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchall() != [(entries,)]:
        raise Damage("its totals disagree with its entries")
    return entries, Cost(Fraction(epsilon), Fraction(delta))


def write_charge(db: sqlite3.Connection, entry: Entry, spent: Cost) -> None:
    """Append `entry`, which brings spending to `spent`."""
    time = entry.time.isoformat(timespec="microseconds")
    analyst = entry.analyst and _storable(entry.analyst)
    amounts = str(entry.epsilon), str(entry.delta)
    _put(db, "entries", entry.id, time, analyst, "", _storable(entry.sql), *amounts)
    _put(db, "totals", "", "", entry.id, str(spent.epsilon), str(spent.delta))


def read_entries(db: sqlite3.Connection, after: int) -> list[Entry]:
    rows = _get(db, "entries", "WHERE id > ? ORDER BY id", after)
    return [
        Entry(id, datetime.fromisoformat(time).astimezone(UTC), who, sql, Fraction(e), Fraction(d))
        for id, time, who, _, sql, e, d in rows
    ]


def write_answer(db: sqlite3.Connection, key: bytes, entry: int, answer: bytes) -> None:
    _put(db, "answers", key, entry, answer)


def read_answer(db: sqlite3.Connection, key: bytes) -> bytes | None:
    rows = _get(db, "answers", "WHERE key = ?", key)
    return rows[0][2] if rows else None


def _put(db: sqlite3.Connection, table: str, *values: object) -> None:
    marks = "?, " * len(values)
    db.execute(f"REPLACE INTO {table} VALUES ({marks}?)", (*values, _checksum(*values)))


def _get(db: sqlite3.Connection, table: str, clause: str, *parameters: object) -> list[Any]:
    rows = db.execute(f"SELECT * FROM {table} {clause}", parameters).fetchall()
    if any(_checksum(*row[:-1]) != row[-1] for row in rows):
        raise Damage(f"a row of {table} fails its checksum")
    return [row[:-1] for row in rows]


def _checksum(*values: object) -> int:
    checksum = 0
    for value in values:
        data = value if isinstance(value, bytes) else str(value).encode()
        checksum = zlib.crc32(f"{type(value).__name__} {len(data)} ".encode(), checksum)
        checksum = zlib.crc32(data, checksum)
    return checksum


def _storable(text: str) -> str:
    # Command-line arguments can hold lone surrogates, which SQLite cannot store.
    return text.encode(errors="backslashreplace").decode()
