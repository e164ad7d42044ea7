"""Who may spend. A name's row and account are never deleted, so nothing resets a quota."""

import sqlite3
from dataclasses import astuple
from fractions import Fraction
from typing import Any, NamedTuple

from dpsql.errors import DataError, QueryRefused, suggest
from dpsql.ledger import format, scram
from dpsql.ledger.records import Verifier
from dpsql.schema.budget import MAX_EPSILON

MAX_NAME_BYTES = 63  # PostgreSQL's limit on a user's name

_MAX_QUOTA_DENOMINATOR = 10**100


class Member(NamedTuple):
    name: str
    active: bool
    quota: Fraction | None
    verifier: Verifier | None


def enrol(name: str, quota: Fraction | None, password: str | None) -> Member:
    """Check what the owner gave, and hash the password. This needs no lock."""
    if not _is_name(name):
        raise DataError(
            f"{name[:80]!r} cannot be an analyst's name.",
            hint=f"Use 1 to {MAX_NAME_BYTES} bytes of printable text, with no space at either end.",
        )
    if quota is not None and not (
        0 <= quota <= MAX_EPSILON and quota.denominator <= _MAX_QUOTA_DENOMINATOR
    ):
        raise DataError(
            f"A quota is an ε from 0 to {float(MAX_EPSILON):g}.",
            hint="Give a short decimal, such as 0.5, or leave it out.",
        )
    if password is not None and (not password or "\0" in password):
        raise DataError(
            "A password cannot be empty or hold a NUL character.",
            hint="Choose another, or leave it out if the analyst will not log in.",
        )
    return Member(name, True, quota, None if password is None else scram.verifier(password))


def add(db: sqlite3.Connection, member: Member, replace: bool) -> None:
    known = find(db, member.name)
    if known is None:
        # An account without its analyst is damage, and must not be overwritten.
        if format.get(db, "totals", "WHERE analyst = ?", member.name):
            raise format.Damage("an analyst is missing")
        format.write_account(db, format.Account(member.name))
    elif known.active and not replace:
        raise DataError(
            f"There is already an analyst called {member.name}.",
            hint="To change the quota or password, add it with --replace (replace=True in Python). "
            "Its spending is kept.",
        )
    _write(db, member)


def remove(db: sqlite3.Connection, name: str) -> None:
    member = find(db, name)
    if member is None or not member.active:
        raise DataError(
            f"There is no analyst called {name[:80]!r}.",
            hint=suggest(name, (other.name for other in every(db) if other.active))
            or "`dpsql analyst list` shows the names.",
        )
    _write(db, member._replace(active=False, verifier=None))


def admit(db: sqlite3.Connection, name: str) -> Member:
    """Return an active analyst. If any name could spend, a new name would dodge a quota."""
    member = find(db, name)
    if member is None or not member.active:
        raise QueryRefused(
            f"The analyst {name[:80]!r} {'was removed' if member else 'has not been added'}.",
            hint="The owner can add the name with `dpsql analyst add DATA NAME`.",
        )
    return member


def find(db: sqlite3.Connection, name: str) -> Member | None:
    rows = format.get(db, "analysts", "WHERE name = ?", name) if _is_name(name) else []
    return _member(*rows[0]) if rows else None


def every(db: sqlite3.Connection) -> list[Member]:
    return [_member(*row) for row in format.get(db, "analysts", "ORDER BY name")]


def _is_name(name: str) -> bool:
    return name.isprintable() and name == name.strip() and 0 < len(name.encode()) <= MAX_NAME_BYTES


def _member(name: str, active: int, quota: str | None, *secret: Any) -> Member:
    verifier = None if secret[0] is None else Verifier(*secret)
    return Member(name, bool(active), None if quota is None else Fraction(quota), verifier)


def _write(db: sqlite3.Connection, member: Member) -> None:
    quota = None if member.quota is None else str(member.quota)
    secret = astuple(member.verifier) if member.verifier else (None,) * 4
    format.put(db, "analysts", member.name, int(member.active), quota, *secret)
