"""Cutting the client's bytes into messages, and reading their fields.

Nothing here trusts a length or a count, and whatever is malformed raises `Failure`.
"""

from typing import NamedTuple

from dpsql.server.failures import Failure, violation


class Frame(NamedTuple):
    kind: bytes  # one letter, or none for a connection's first messages
    body: bytes


class Framer:
    def __init__(self) -> None:
        self.buffer = bytearray()

    def take(self, limit: int, *, lettered: bool = True) -> Frame | None:
        """Return the next message if it is all here. One over `limit` fails by its header."""
        header = lettered + 4
        if len(self.buffer) < header:
            return None
        length = int.from_bytes(self.buffer[lettered:header])
        if length < 4:
            raise violation("A message has an impossible length.", fatal=True)
        if length > limit:
            raise Failure("54000", f"A message is longer than {limit:,} bytes.", fatal=True)
        if len(self.buffer) < (end := lettered + length):
            return None
        frame = Frame(bytes(self.buffer[:lettered]), bytes(self.buffer[header:end]))
        del self.buffer[:end]
        return frame


class Fields:
    """Reads a body from left to right."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def raw(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._body):
            raise violation("A message is shorter than its fields.")
        return self._body[start : self._at]

    def signed(self, size: int) -> int:
        return int.from_bytes(self.raw(size), signed=True)

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.raw(size))

    def string(self) -> str:
        return utf8(self.raw(self._body.find(0, self._at) + 1 - self._at or -1)[:-1])

    def value(self) -> bytes | None:
        size = self.signed(4)
        return None if size == -1 else self.raw(size)

    def formats(self) -> list[int]:
        codes = [self.unsigned(2) for _ in range(self.unsigned(2))]
        if any(code > 1 for code in codes):
            raise violation("A format is 0 for text or 1 for binary.")
        return codes

    def end(self) -> None:
        if self._at != len(self._body):
            raise violation("A message is longer than its fields.")


def utf8(data: bytes) -> str:
    if 0 in data:
        raise Failure("22021", "Text cannot hold a NUL character.")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Failure("22021", "The text is not UTF-8.") from None


class Query(NamedTuple):
    sql: str


class Parse(NamedTuple):
    name: str
    sql: str
    oids: list[int]


class Bind(NamedTuple):
    portal: str
    statement: str
    formats: list[int]
    values: list[bytes | None]
    result_formats: list[int]


class Describe(NamedTuple):
    is_portal: bool
    name: str


class Execute(NamedTuple):
    portal: str
    most: int  # rows; all of them unless this is positive


class Close(NamedTuple):
    is_portal: bool
    name: str


Request = Query | Parse | Bind | Describe | Execute | Close


def read(frame: Frame) -> Request:
    fields = Fields(frame.body)
    request: Request
    match frame.kind:
        case b"Q":
            request = Query(fields.string())
        case b"P":
            name, sql = fields.string(), fields.string()
            request = Parse(name, sql, [fields.unsigned(4) for _ in range(fields.unsigned(2))])
        case b"B":
            portal, statement, formats = fields.string(), fields.string(), fields.formats()
            values = [fields.value() for _ in range(fields.unsigned(2))]
            request = Bind(portal, statement, formats, values, fields.formats())
        case b"E":
            request = Execute(fields.string(), fields.signed(4))
        case b"D" | b"C":
            if (target := fields.raw(1)) not in b"SP":
                raise violation("Only a statement or a portal can be described or closed.")
            request = (Describe if frame.kind == b"D" else Close)(target == b"P", fields.string())
        case b"F":
            raise Failure("0A000", "Functions cannot be called by their OID.")
        case _:
            raise violation(f"There is no message of type {frame.kind[0]}.", fatal=True)
    fields.end()
    return request


def startup_options(fields: Fields) -> dict[str, str]:
    options = {}
    while name := fields.string():
        options[name] = fields.string()
    fields.end()
    return options


def spread(formats: list[int], count: int) -> list[int]:
    """Return a format for each of `count` values. None means text, and one stands for all."""
    if len(formats) <= 1:
        return (formats or [0]) * count
    if len(formats) != count:
        raise violation(f"There are {len(formats)} formats for {count} values.")
    return formats
