"""Exact values from a scalar's own text."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal

from dpsql.errors import SchemaError
from dpsql.schema.model import ColumnType, Value
from dpsql.schema.node import Node

# DuckDB's widest exact numbers have 38 digits.
_MAX_EXPONENT = 38
_MAX_NUMBER_LENGTH = 100
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d{1,9})?", re.ASCII)
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"[Tt ]\d\d:\d\d(:\d\d(\.\d+)?)?( ?(Z|[-+]\d\d(:?\d\d)?))?"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_number(node: Node) -> Decimal:
    text = node.text()
    if len(text) > _MAX_NUMBER_LENGTH or not _NUMBER.fullmatch(text):
        raise _expected(node, "a finite number", "Write it like 1000, -0.5 or 1e-6.")
    number = Decimal(text)
    if not number:
        return Decimal(0)  # neither -0.0 nor 0e999999
    if not -_MAX_EXPONENT <= number.adjusted() < _MAX_EXPONENT:
        raise _expected(
            node,
            "a number of ordinary size",
            f"Apart from 0, sizes run from 1e-{_MAX_EXPONENT} to below 1e{_MAX_EXPONENT}.",
        )
    return Decimal(f"{number:f}")


def read_integer(node: Node) -> int:
    number = read_number(node)
    if number != int(number):
        raise _expected(node, "a whole number", "Round it, or give a column the type float.")
    return int(number)


def read_count(node: Node, least: int) -> int:
    count = read_integer(node)
    if count < least:
        raise _expected(node, f"{least} or more", f"Raise {node.label}, or leave it out.")
    return count


def read_boolean(node: Node) -> bool:
    if (value := _BOOLEANS.get(node.text().lower())) is None:
        raise _expected(node, "a boolean", "Write true or false.")
    return value


def read_date(node: Node) -> date:
    return _read_moment(node, _DATE, "a date", "Write year, month and day, like 2024-01-31.").date()


def read_timestamp(node: Node) -> datetime:
    hint = "Write it like 2024-01-31, 2024-01-31 18:30:00 or 2024-01-31T18:30:00+01:00."
    return _read_moment(node, f"{_DATE}({_TIME})?", "a timestamp", hint)


def read_last_timestamp(node: Node) -> datetime:
    """Read an upper bound, where a bare date takes in its whole day."""
    moment = read_timestamp(node)
    return datetime.combine(moment, time.max) if re.fullmatch(_DATE, node.text()) else moment


READERS: Mapping[ColumnType, Callable[[Node], Value]] = {
    "integer": read_integer,
    "float": read_number,
    "decimal": read_number,
    "boolean": read_boolean,
    "text": Node.text,
    "date": read_date,
    "timestamp": read_timestamp,
}


def _read_moment(node: Node, pattern: str, kind: str, hint: str) -> datetime:
    # `fromisoformat` alone would read 2024-01-31+02:00 as two in the morning.
    if not re.fullmatch(pattern, node.text()):
        raise _expected(node, kind, hint)
    try:
        moment = datetime.fromisoformat(re.sub(" (?=[-+Z])", "", node.text()))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError) as error:
        raise _expected(node, f"{kind} that exists ({error})", hint) from None


def _expected(node: Node, kind: str, hint: str) -> SchemaError:
    text = node.text()
    found = text if len(text) <= 40 else f"{text[:40]}..."
    return node.error(f"Expected {kind} for {node.label}, but found {found!r}.", hint)
