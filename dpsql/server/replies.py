"""The server's messages, as bytes."""

import struct
from collections.abc import Iterable, Sequence

from dpsql.server.failures import Failure
from dpsql.server.types import Column


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


def strings(*texts: str) -> bytes:
    return b"".join(text.replace("\0", "").encode(errors="replace") + b"\0" for text in texts)


PARSED, BOUND, CLOSED = message(b"1"), message(b"2"), message(b"3")
NO_DATA, EMPTY_QUERY, SUSPENDED = message(b"n"), message(b"I"), message(b"s")
COPY_DONE = message(b"c")
_NULL = b"\xff" * 4


def authentication(step: int, data: bytes = b"") -> bytes:
    return message(b"R", step.to_bytes(4) + data)


def negotiation(version: int, unknown: Sequence[str]) -> bytes:
    return message(b"v", struct.pack("!II", version, len(unknown)) + strings(*unknown))


def backend_key(key: bytes) -> bytes:
    return message(b"K", key)


def parameter_status(name: str, value: str) -> bytes:
    return message(b"S", strings(name, value))


def ready(status: str) -> bytes:
    return message(b"Z", status.encode())


def complete(tag: str) -> bytes:
    return message(b"C", strings(tag))


def error(failure: Failure) -> bytes:
    severity = "FATAL" if failure.fatal else "ERROR"
    more = {"D": failure.detail, "H": failure.hint, "P": failure.position}
    extra = (f"{letter}{value}" for letter, value in more.items() if value)
    return _report(b"E", severity, failure.sqlstate, failure.message, *extra)


def notice(severity: str, sqlstate: str, text: str) -> bytes:
    return _report(b"N", severity, sqlstate, text)


def _report(kind: bytes, severity: str, sqlstate: str, text: str, *extra: str) -> bytes:
    fields = f"S{severity}", f"V{severity}", f"C{sqlstate}", f"M{text}", *extra
    return message(kind, strings(*fields, ""))


def parameter_description(oids: Sequence[int]) -> bytes:
    return message(b"t", struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def row_description(columns: Sequence[Column], formats: Sequence[int]) -> bytes:
    fields = (
        strings(name) + struct.pack("!IhIhih", 0, 0, kind.oid, kind.size, kind.modifier, form)
        for (name, kind), form in zip(columns, formats, strict=True)
    )
    return message(b"T", len(columns).to_bytes(2) + b"".join(fields))


def sized(values: Iterable[bytes | None]) -> bytes:
    return b"".join([_NULL if v is None else len(v).to_bytes(4) + v for v in values])


def data_row(values: Sequence[bytes | None]) -> bytes:
    return message(b"D", len(values).to_bytes(2) + sized(values))


def copy_out(columns: int) -> bytes:
    return message(b"H", b"\0" + columns.to_bytes(2) + b"\0\0" * columns)


def copy_data(line: str) -> bytes:
    return message(b"d", line.encode())
