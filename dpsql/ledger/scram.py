"""Derive a SCRAM-SHA-256 verifier from a password, as PostgreSQL does."""

import hashlib
import hmac
import os
import stringprep
import unicodedata

from dpsql.ledger.records import Verifier

ITERATIONS = 4096
SALT_BYTES = 16

_PROHIBITED = (
    stringprep.in_table_a1,
    stringprep.in_table_c21_c22,
    stringprep.in_table_c3,
    stringprep.in_table_c4,
    stringprep.in_table_c5,
    stringprep.in_table_c6,
    stringprep.in_table_c7,
    stringprep.in_table_c8,
    stringprep.in_table_c9,
)


def verifier(password: str, salt: bytes | None = None) -> Verifier:
    salt = os.urandom(SALT_BYTES) if salt is None else salt
    prepared = saslprep(password).encode(errors="surrogateescape")
    salted = hashlib.pbkdf2_hmac("sha256", prepared, salt, ITERATIONS)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    return Verifier(salt, ITERATIONS, stored_key, hmac.digest(salted, b"Server Key", "sha256"))


def saslprep(password: str) -> str:
    """Normalise a password by RFC 4013, or return it unchanged if that prohibits it.

    PostgreSQL and its clients check the text before normalising it, where the RFC checks after.
    """
    spaced = (" " if stringprep.in_table_c12(char) else char for char in password)
    mapped = "".join(char for char in spaced if not stringprep.in_table_b1(char))
    if not mapped or any(prohibits(char) for char in mapped for prohibits in _PROHIBITED):
        return password
    leftward = [stringprep.in_table_d1(char) for char in mapped]
    if any(leftward) and (
        not (leftward[0] and leftward[-1]) or any(map(stringprep.in_table_d2, mapped))
    ):
        return password
    return unicodedata.normalize("NFKC", mapped)
