"""The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), with channel binding."""

import hashlib
import hmac
import os
import re
from base64 import b64decode, b64encode
from pathlib import Path

from dpsql.ledger import Verifier
from dpsql.ledger.scram import ITERATIONS, SALT_BYTES
from dpsql.server.failures import violation

PLAIN, BOUND = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"

_SECRET_BYTES = 32
# The name in the first message is ignored, as in PostgreSQL: the startup message gave it.
_FIRST = re.compile(rb"((n|y|p=tls-server-end-point),,)(n=[^,]*,r=([!-+\--~]+)(?:,.*)?)")
_FINAL = re.compile(rb"(c=([^,]*),r=([^,]*)(?:,.*)?),p=([A-Za-z0-9+/]{43}=)")


def load_secret(path: Path) -> bytes:
    """Return the key behind decoys. If it changed on a restart, only real salts would stay."""
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if file.tell() < _SECRET_BYTES:
            file.write(os.urandom(_SECRET_BYTES))
        file.seek(0)
        return file.read(_SECRET_BYTES)


def decoy(secret: bytes, name: str) -> Verifier:
    """Return a verifier that looks like an analyst's, and that no password satisfies."""
    salt = hmac.digest(secret, name.encode(), "sha256")[:SALT_BYTES]
    return Verifier(salt, ITERATIONS, os.urandom(32), os.urandom(32))


def mechanisms(binding: bytes | None) -> list[str]:
    return [BOUND, PLAIN] if binding else [PLAIN]


class Exchange:
    def __init__(
        self, verifier: Verifier, binding: bytes | None, mechanism: str, first: bytes
    ) -> None:
        found = _FIRST.fullmatch(first)
        if not found or mechanism not in mechanisms(binding):
            raise violation("The first SCRAM message is malformed.")
        header, flag, bare, nonce = found.groups()
        bound = flag.startswith(b"p")
        # With "y" the client says that it saw no offer to bind, so someone removed ours.
        if bound != (mechanism == BOUND) or (binding and flag == b"y"):
            raise violation("SCRAM's channel binding was not negotiated as offered.")
        self._verifier, self._bare = verifier, bare
        self._channel = b64encode(header + (binding if binding and bound else b""))
        self._nonce = nonce + b64encode(os.urandom(18))
        salt = b64encode(verifier.salt)
        self.challenge = b"r=%b,s=%b,i=%d" % (self._nonce, salt, verifier.iterations)

    def verify(self, final: bytes) -> bytes | None:
        """Return the server's own proof, or None if the client's is wrong."""
        found = _FINAL.fullmatch(final)
        if not found or (found[2], found[3]) != (self._channel, self._nonce):
            raise violation("The last SCRAM message is malformed, or is for another connection.")
        transcript = b",".join([self._bare, self.challenge, found[1]])
        signature = hmac.digest(self._verifier.stored_key, transcript, "sha256")
        key = bytes(a ^ b for a, b in zip(b64decode(found[4]), signature, strict=True))
        if not hmac.compare_digest(hashlib.sha256(key).digest(), self._verifier.stored_key):
            return None
        return b"v=" + b64encode(hmac.digest(self._verifier.server_key, transcript, "sha256"))
