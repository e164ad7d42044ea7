"""A result's values in PostgreSQL's text and binary formats.

A statement's types are promised before its parameters are known, so a value may be of another
Python type than its column suggests, such as an integer among decimals.
"""

import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

import numpy as np

from dpsql.server.replies import sized
from dpsql.server.types import BY_NAME, PgType

EPOCH = datetime(2000, 1, 1)
MICROSECOND = timedelta(microseconds=1)
NUMERIC_SIGNS = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}
NEGATIVE = 0x4000
VECTORS = {"int2vector": "int2", "oidvector": "oid"}

# DuckDB gives the infinite timestamps as Python's first and last.
_INFINITE = {datetime.max: ("infinity", 2**63 - 1), datetime.min: ("-infinity", -(2**63))}
_NEEDS_QUOTES = re.compile(r'[{},"\\\s]|\A(null)?\Z', re.IGNORECASE)


@cache
def as_text(name: str) -> Callable[[Any], str]:
    if name.startswith("_"):
        return lambda values: _array_text(values, as_text(name[1:]))
    if name in VECTORS:
        return lambda values: " ".join(map(str, _members(values)))
    return _TEXT.get(name, _plain)


@cache
def as_binary(name: str) -> Callable[[Any], bytes]:
    if name.startswith("_"):
        return lambda values: _array_binary(values, BY_NAME[name[1:]], first=1)
    if name in VECTORS:
        return lambda values: _array_binary(_members(values), BY_NAME[VECTORS[name]], first=0)
    return _BINARY.get(name) or encoder(BY_NAME[name], binary=False)


def encoder(kind: PgType, binary: int) -> Callable[[Any], bytes]:
    if binary:
        return as_binary(kind.name)
    text = as_text(kind.name)
    return lambda value: text(value).encode()


def _plain(value: object) -> str:
    return _json(value) if isinstance(value, list | dict) else str(value)


def _json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(_jsonable(value), ensure_ascii=False)


def _jsonable(value: object) -> object:
    match value:
        case dict():
            return {str(key): _jsonable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_jsonable, value))
        case float() | Decimal():
            return float(value) if math.isfinite(value) else _float_text(float(value))
    return value if isinstance(value, int | str | None) else str(value)


def _members(vector: str | Sequence[int]) -> Sequence[int]:
    return list(map(int, vector.split())) if isinstance(vector, str) else vector


def _whole(value: Any) -> int:
    if (whole := int(value)) != value:
        raise ValueError("A fraction is not an integer.")
    return whole


def _float_text(value: Any) -> str:
    shortest = str(value).removesuffix(".0")
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(shortest, shortest)


def _numeric_binary(value: Any) -> bytes:
    """Write digits in base 10,000, after their count, the first one's power, sign and scale."""
    written = f"{Decimal(str(value)):f}"
    if written in NUMERIC_SIGNS:
        return struct.pack("!HhHH", 0, 0, NUMERIC_SIGNS[written], 0)
    whole, _, fraction = written.removeprefix("-").partition(".")
    places = -(-len(fraction) // 4)
    rest, digits = int(whole + fraction.ljust(4 * places, "0")), []
    while rest:
        rest, digit = divmod(rest, 10_000)
        digits.append(digit)
    weight = len(digits) - places - 1 if digits else 0
    sign = NEGATIVE if digits and written.startswith("-") else 0
    header = len(digits), weight, sign, len(fraction)
    return struct.pack(f"!HhHH{len(digits)}H", *header, *reversed(digits))


def _naive(value: date) -> datetime:
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


def _clock_text(value: datetime | time) -> str:
    return str(value).rstrip("0") if value.microsecond else str(value)


def _timestamp_text(value: date | str, zone: str = "") -> str:
    if isinstance(value, str):
        return _far_text(value)
    moment = _naive(value)
    return _INFINITE[moment][0] if moment in _INFINITE else _clock_text(moment) + zone


def _far_text(value: str) -> str:
    """DuckDB gives text for the years that Python lacks."""
    return value.replace(" (BC)", "") + " BC" * ("(BC)" in value)


def _timestamp_binary(value: date) -> bytes:
    moment = _naive(value)
    count = _INFINITE[moment][1] if moment in _INFINITE else (moment - EPOCH) // MICROSECOND
    return struct.pack("!q", count)


def _days_and_rest(value: timedelta) -> tuple[int, int]:
    """Split a span so that both parts have its sign, where Python's rest is never negative."""
    sign, size = -1 if value.days < 0 else 1, abs(value)
    return sign * size.days, sign * (size.seconds * 10**6 + size.microseconds)


def _interval_text(value: timedelta) -> str:
    days, rest = _days_and_rest(value)
    clock = "-" * (rest < 0) + _clock_text((EPOCH + abs(rest) * MICROSECOND).time())
    if not days:
        return clock
    return f"{days} day{'s' * (days != 1)}" + f" {clock}" * bool(rest)


def _array_text(values: Sequence[Any], text: Callable[[Any], str]) -> str:
    def member(written: str) -> str:
        escaped = written.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if _NEEDS_QUOTES.search(written) else written

    return "{" + ",".join("NULL" if v is None else member(text(v)) for v in values) + "}"


def _array_binary(values: Sequence[Any], member: PgType, first: int) -> bytes:
    header = struct.pack("!iiI", bool(values), None in values, member.oid)
    if not values:
        return header
    encode = as_binary(member.name)
    members = sized(None if value is None else encode(value) for value in values)
    return header + struct.pack("!ii", len(values), first) + members


_TEXT: dict[str, Callable[[Any], str]] = {
    "bool": lambda value: "t" if value else "f",
    "bytea": lambda value: f"\\x{value.hex()}",
    "float4": lambda value: _float_text(np.float32(value)),
    "float8": _float_text,
    "numeric": lambda value: f"{Decimal(str(value)):f}",
    "date": lambda value: _far_text(str(value)),
    "time": _clock_text,
    "timestamp": _timestamp_text,
    "timestamptz": lambda value: _timestamp_text(value, "+00"),
    "interval": _interval_text,
    "json": _json,
}
_BINARY: dict[str, Callable[[Any], bytes]] = {
    "bool": struct.Struct("?").pack,
    "bytea": bytes,
    "int2": lambda value: _whole(value).to_bytes(2, signed=True),
    "int4": lambda value: _whole(value).to_bytes(4, signed=True),
    "int8": lambda value: _whole(value).to_bytes(8, signed=True),
    "oid": lambda value: _whole(value).to_bytes(4),
    "float4": struct.Struct("!f").pack,
    "float8": struct.Struct("!d").pack,
    "numeric": _numeric_binary,
    "date": lambda value: struct.pack("!i", (_naive(value) - EPOCH).days),
    "time": lambda value: _timestamp_binary(datetime.combine(EPOCH, value)),
    "timestamp": _timestamp_binary,
    "timestamptz": _timestamp_binary,
    "interval": lambda value: struct.pack("!qii", *reversed(_days_and_rest(value)), 0),
    "uuid": lambda value: UUID(str(value)).bytes,
}
