"""The server's certificate, and which addresses may go without one."""

import hashlib
import ipaddress
import re
import ssl
from pathlib import Path
from typing import NamedTuple

from dpsql.errors import DataError

# The hash that binds a login to a certificate, by the OID of its signature (RFC 5929, 4.1).
_HASHES = {
    "2a864886f70d01010b": "sha256",  # RSA
    "2a864886f70d01010c": "sha384",
    "2a864886f70d01010d": "sha512",
    "2a8648ce3d040302": "sha256",  # ECDSA
    "2a8648ce3d040303": "sha384",
    "2a8648ce3d040304": "sha512",
}


class Tls(NamedTuple):
    context: ssl.SSLContext
    binding: bytes | None  # None for a signature that names no hash, such as Ed25519


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_tls(certificate: Path, key: Path) -> Tls:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["postgresql"])
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise DataError(
            f"{certificate} and {key} are not a certificate and its key.",
            hint="Give both in PEM format, the key without a passphrase.",
        ) from None
    first = re.search(f"(?s){ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", certificate.read_text("latin-1"))
    return Tls(context, _binding(ssl.PEM_cert_to_DER_cert(first[0])) if first else None)


def _binding(der: bytes) -> bytes | None:
    """A certificate is a sequence: what is signed, the algorithm (its OID first), the signature."""
    _, after_signed = _element(_element(der)[0])
    oid, _ = _element(_element(after_signed)[0])
    return hashlib.new(_HASHES[oid.hex()], der).digest() if oid.hex() in _HASHES else None


def _element(der: bytes) -> tuple[bytes, bytes]:
    """Return the content of the first element, and what follows it."""
    start = 2 + (der[1] - 128 if der[1] > 127 else 0)
    end = start + (int.from_bytes(der[2:start]) if der[1] > 127 else der[1])
    return der[start:end], der[end:]
