"""The ledger's tables, and how their rows are written, read and checked.

Amounts are exact fractions in text. Rows carry a checksum of their other columns, since SQLite
notices damage to its own structure but not to a value.
"""

import sqlite3
import zlib
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from dpsql.ledger.records import Entry
from dpsql.ledger.spending import read_cost, write_cost
from dpsql.privacy.cost import Cost

APPLICATION_ID = int.from_bytes(b"dpsq")
VERSION = 1
PAGE_SIZE = 4096

EVERYONE = ""  # the account of all analysts and the owner together

_TABLES = f"""
PRAGMA page_size = {PAGE_SIZE};
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE terms (
    id INTEGER PRIMARY KEY, accounting TEXT NOT NULL, reserved TEXT NOT NULL,
    partition TEXT NOT NULL, version TEXT, epoch INTEGER NOT NULL, levelled INTEGER NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE TABLE versions (version TEXT PRIMARY KEY, checksum INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE totals (
    analyst TEXT PRIMARY KEY, entries INTEGER NOT NULL, epoch INTEGER NOT NULL,
    largest TEXT NOT NULL, amounts TEXT NOT NULL, cells BLOB NOT NULL, checksum INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE analysts (
    name TEXT PRIMARY KEY, active INTEGER NOT NULL, quota TEXT, salt BLOB, iterations INTEGER,
    stored_key BLOB, server_key BLOB, checksum INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, analyst TEXT, cells TEXT NOT NULL,
    sql TEXT NOT NULL, cost TEXT NOT NULL, checksum INTEGER NOT NULL
);
CREATE INDEX entries_by_analyst ON entries (analyst) WHERE analyst IS NOT NULL;
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, size INTEGER NOT NULL, key BLOB NOT NULL UNIQUE,
    entry INTEGER NOT NULL, time TEXT NOT NULL, family BLOB NOT NULL, about BLOB NOT NULL,
    about_checksum INTEGER NOT NULL, checksum INTEGER NOT NULL, answer BLOB NOT NULL
);
CREATE INDEX answers_by_family ON answers (family);
CREATE TABLE stored (size INTEGER NOT NULL);
INSERT INTO stored VALUES (0);
CREATE TRIGGER answer_added AFTER INSERT ON answers
    BEGIN UPDATE stored SET size = size + new.size; END;
CREATE TRIGGER answer_removed AFTER DELETE ON answers
    BEGIN UPDATE stored SET size = size - old.size; END;
"""


class Damage(Exception):
    """The ledger's content contradicts itself."""


class Terms(NamedTuple):
    """What the recorded amounts and cells mean."""

    accounting: str
    reserved: Fraction  # the δ set aside for converting ρ to ε
    partition: str  # a digest
    version: str | None  # a digest of the data's version
    epoch: int  # counts the changes of partition and version
    levelled: int  # the last epoch that raised all cells to the largest


class Account(NamedTuple):
    """The running totals of one analyst, or of `EVERYONE`."""

    name: str
    entries: int = 0
    epoch: int = 0  # of its last charge
    largest: Cost = Cost()
    amounts: str = ""  # this and `cells` are an encoded `Spending`
    cells: bytes = b""


def initialise(db: sqlite3.Connection, terms: Terms) -> None:
    db.executescript(_TABLES)
    write_terms(db, terms)
    write_account(db, Account(EVERYONE))


def verify(db: sqlite3.Connection) -> None:
    # Entries and answers grow with use, and no charge relies on them. They are checked when read.
    for table in ("sqlite_schema", "terms", "totals", "analysts"):
        if db.execute(f"PRAGMA quick_check({table})").fetchall() != [("ok",)]:
            raise Damage(f"SQLite finds faults in {table}")
    db.execute("SELECT * FROM answers, stored, versions LIMIT 0")
    read_terms(db)
    read_totals(db)


def read_terms(db: sqlite3.Connection) -> Terms:
    for _, accounting, reserved, *rest in get(db, "terms", "WHERE id = 1"):
        return Terms(accounting, Fraction(reserved), *rest)
    raise Damage("its accounting is missing")


def write_terms(db: sqlite3.Connection, terms: Terms) -> None:
    put(db, "terms", 1, terms.accounting, str(terms.reserved), *terms[2:])
    if terms.version is not None:
        put(db, "versions", terms.version)


def has_version(db: sqlite3.Connection, version: str) -> bool:
    return bool(get(db, "versions", "WHERE version = ?", version))


def read_totals(db: sqlite3.Connection) -> Account:
    """Return everyone's account, without reading the entries that it sums."""
    account = read_account(db, EVERYONE)
    if db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchall() != [(account.entries,)]:
        raise Damage("its totals disagree with its entries")
    return account


def read_account(db: sqlite3.Connection, name: str) -> Account:
    for _, entries, epoch, largest, *spending in get(db, "totals", "WHERE analyst = ?", name):
        return Account(name, entries, epoch, read_cost(largest), *spending)
    raise Damage("its totals are missing")


def write_account(db: sqlite3.Connection, account: Account) -> None:
    put(db, "totals", *account[:3], write_cost(account.largest), *account[4:])


def write_entry(db: sqlite3.Connection, entry: Entry) -> None:
    texts = storable(entry.cells), storable(entry.sql), write_cost(entry.cost)
    put(db, "entries", entry.id, write_time(entry.time), entry.analyst, *texts)


def read_entries(db: sqlite3.Connection, account: Account, limit: int | None) -> list[Entry]:
    """Return the newest `limit` entries of an account, oldest first."""
    count = account.entries if limit is None else max(min(limit, account.entries), 0)
    if account.name == EVERYONE:
        rows = get(db, "entries", "WHERE id > ? ORDER BY id DESC", account.entries - count)
    else:
        rows = get(db, "entries", "WHERE analyst = ? ORDER BY id DESC LIMIT ?", account.name, count)
    if len(rows) != count:
        raise Damage("entries are missing")
    return [_entry(*row) for row in reversed(rows)]


def _entry(id: int, time: str, analyst: str | None, cells: str, sql: str, amounts: str) -> Entry:
    cost = read_cost(amounts)
    return Entry(id, read_time(time), analyst, sql, cost.epsilon, cost.delta, cost.rho, cells)


def write_time(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")


def read_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def put(db: sqlite3.Connection, table: str, *values: object) -> None:
    marks = "?, " * len(values)
    db.execute(f"REPLACE INTO {table} VALUES ({marks}?)", (*values, checksum(*values)))


def get(db: sqlite3.Connection, table: str, clause: str, *parameters: object) -> list[Any]:
    rows = db.execute(f"SELECT * FROM {table} {clause}", parameters).fetchall()
    if any(checksum(*row[:-1]) != row[-1] for row in rows):
        raise Damage(f"a row of {table} fails its checksum")
    return [row[:-1] for row in rows]


def checksum(*values: object) -> int:
    return zlib.crc32(msgspec.msgpack.encode(values))


def storable(text: str) -> str:
    # Command-line arguments can hold lone surrogates, which SQLite cannot store.
    return text.encode(errors="backslashreplace").decode()
