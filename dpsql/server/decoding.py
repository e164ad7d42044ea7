"""Parameters, from PostgreSQL's text and binary formats to the values that a session takes."""

import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from dpsql.server.encoding import EPOCH, MICROSECOND, NEGATIVE, NUMERIC_SIGNS
from dpsql.server.failures import Failure
from dpsql.server.requests import Fields, utf8
from dpsql.server.types import BY_OID

TRUTH = {
    **dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True),
    **dict.fromkeys(("f", "false", "n", "no", "off", "0"), False),
}
_MEMBER = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*|([^{},"\\]++))(?:,|\Z)', re.DOTALL)


class Cast(NamedTuple):
    """A value that goes as text for the SQL to cast, such as an interval of one month."""

    value: object
    to: str


def decode(data: bytes | None, oid: int, binary: int) -> object:
    if data is None:
        return None
    if binary and oid and oid not in BY_OID:
        raise Failure("0A000", f"The type with OID {oid} can be sent only as text.")
    name = BY_OID[oid].name if oid in BY_OID else "text"
    try:
        return _from_binary(data, name) if binary else _from_text(utf8(data), name)
    except (ValueError, LookupError, ArithmeticError, struct.error):
        sqlstate = "22P03" if binary else "22P02"
        raise Failure(sqlstate, f"A parameter is not a valid {name}.") from None


def sample(oid: int) -> object:
    """Return a value that gives a query the types that any other of its kind would."""
    name = BY_OID[oid].name if oid in BY_OID else ""
    if name.startswith("_"):
        return _array([_from_text(_SAMPLES.get(name[1:], ""), name[1:])])
    return _from_text(_SAMPLES[name], name) if name in _SAMPLES else None


def _from_text(text: str, name: str) -> object:
    if not name.startswith("_"):
        return _TEXT.get(name, str)(text)
    if not (braced := re.fullmatch(r"\{(.*)\}", text.strip(), re.DOTALL)):
        raise ValueError
    inside, at, members = braced[1].strip(), 0, list[object]()
    while at < len(inside):
        if not (member := _MEMBER.match(inside, at)):
            raise ValueError
        quoted, bare, at = member[1], (member[2] or "").strip(), member.end()
        written = bare if quoted is None else re.sub(r"(?s)\\(.)", r"\1", quoted)
        members.append(None if bare.upper() == "NULL" else _from_text(written, name[1:]))
    return _array(members)


def _from_binary(data: bytes, name: str) -> object:
    if not name.startswith("_"):
        return _BINARY.get(name, utf8)(data)
    fields = Fields(data)
    dimensions, _, _ = struct.unpack("!iiI", fields.raw(12))
    if dimensions not in (0, 1):
        raise Failure("0A000", "An array parameter can have only one dimension.")
    count = struct.unpack("!ii", fields.raw(8))[0] if dimensions else 0
    members = [fields.value() for _ in range(count)]
    fields.end()
    return _array([None if m is None else _from_binary(m, name[1:]) for m in members])


def _array(members: list[object]) -> object:
    values = [member.value if isinstance(member, Cast) else member for member in members]
    cast = next((member.to for member in members if isinstance(member, Cast)), None)
    return Cast(values, f"{cast}[]") if cast else values


def _moment(parse: Callable[[str], date], name: str) -> Callable[[str], object]:
    def read(text: str) -> object:
        try:
            return parse(text)
        except ValueError:  # infinity, or a spelling that only SQL knows
            return Cast(text, name)

    return read


def _counted(code: str, name: str, convert: Callable[[int], date]) -> Callable[[bytes], object]:
    """Return a reader of steps since 2000, where the extreme counts are the infinities."""
    largest = 2 ** (8 * struct.calcsize(code) - 1) - 1
    infinite = {largest: Cast("infinity", name), ~largest: Cast("-infinity", name)}

    def read(data: bytes) -> object:
        (count,) = struct.unpack(code, data)
        return infinite.get(count) or convert(count)

    return read


def _since_epoch(microseconds: int) -> datetime:
    return EPOCH + microseconds * MICROSECOND


def _numeric(data: bytes) -> Decimal:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    digits = struct.unpack(f"!{count}H", data[8:])
    if sign not in (0, NEGATIVE):
        return Decimal({code: name for name, code in NUMERIC_SIGNS.items()}[sign])
    if max(digits, default=0) > 9999 or max(abs(weight), scale) > 1000:
        raise ValueError
    padding = 4 * (weight + 1 - count) + scale
    written = "".join(f"{digit:04}" for digit in digits) + "0" * padding
    return Decimal(f"{'-' * bool(sign)}0{written[: padding if padding < 0 else None]}E-{scale}")


def _interval(data: bytes) -> Cast:
    microseconds, days, months = struct.unpack("!qii", data)
    return Cast(f"{months} months {days} days {microseconds} microseconds", "interval")


def _bytea(data: bytes) -> Cast:
    return Cast("".join(f"\\x{byte:02x}" for byte in data), "bytea")


def _one(code: str) -> Callable[[bytes], Any]:
    return lambda data: struct.unpack(code, data)[0]


_TEXT: dict[str, Callable[[str], object]] = {
    "bool": lambda text: TRUTH[text.strip().lower()],
    "bytea": lambda text: _bytea(bytes.fromhex(text[2:]) if text[:2] == "\\x" else text.encode()),
    **dict.fromkeys(("int2", "int4", "int8", "oid"), int),
    **dict.fromkeys(("float4", "float8"), float),
    "numeric": Decimal,
    "date": _moment(date.fromisoformat, "date"),
    "time": lambda text: Cast(text, "time"),
    "timestamp": _moment(lambda t: datetime.fromisoformat(t).replace(tzinfo=None), "timestamp"),
    "timestamptz": _moment(datetime.fromisoformat, "timestamptz"),
    "interval": lambda text: Cast(text, "interval"),
    "uuid": lambda text: Cast(str(UUID(text)), "uuid"),
}
_BINARY: dict[str, Callable[[bytes], object]] = {
    "bool": _one("?"),
    "bytea": _bytea,
    "int2": _one("!h"),
    "int4": _one("!i"),
    "int8": _one("!q"),
    "oid": _one("!I"),
    "float4": _one("!f"),
    "float8": _one("!d"),
    "numeric": _numeric,
    "date": _counted("!i", "date", lambda days: EPOCH.date() + timedelta(days)),
    "time": lambda data: Cast(str(_since_epoch(_one("!q")(data)).time()), "time"),
    "timestamp": _counted("!q", "timestamp", _since_epoch),
    "timestamptz": _counted("!q", "timestamptz", lambda n: _since_epoch(n).replace(tzinfo=UTC)),
    "interval": _interval,
    "uuid": lambda data: Cast(str(UUID(bytes=data)), "uuid"),
}
_SAMPLES = {
    **dict.fromkeys(("bool", "int2", "int4", "oid", "float4", "float8"), "1"),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "char", "bytea"), "1"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "2000-01-01"),
    "int8": str(2**32),
    "numeric": "1.5",
    "time": "00:00:00",
    "interval": "1 day",
    "uuid": "0" * 32,
}
