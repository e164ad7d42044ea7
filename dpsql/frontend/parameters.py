"""Parameters (?, $1 and $name), written into the SQL as literals."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count, zip_longest
from uuid import UUID

import numpy as np
from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import QueryRefused, point_at

Parameters = Sequence[object] | Mapping[str, object]


def fill_in(sql: str, tokens: list[Token], parameters: Parameters) -> str:
    given = _by_name(parameters)
    pieces, unused, done = [], dict(given), 0
    for name, start, end in _places(tokens):
        if name not in given:
            raise _without_a_value(sql, name, start, end)
        unused.pop(name, None)
        pieces += [sql[done:start], f"({literal(given[name])})"]
        done = end
    if unused:
        raise QueryRefused(
            f"The SQL has no place for the parameter {next(iter(unused))}.",
            hint="Mark each place with ?, $1 or $name.",
        )
    return "".join([*pieces, sql[done:]])


def check_filled_in(sql: str, tokens: list[Token]) -> None:
    if place := next(_places(tokens), None):
        raise _without_a_value(sql, *place)


def _places(tokens: list[Token]) -> Iterator[tuple[str, int, int]]:
    """Yield each parameter's name, and where it starts and ends."""
    numbers = count(1)
    for token, following in zip_longest(tokens, tokens[1:]):
        if token.token_type == TokenType.PLACEHOLDER:
            yield str(next(numbers)), token.start, token.end + 1
        elif token.token_type == TokenType.PARAMETER and token.text == "$" and following:
            yield following.text.lower(), token.start, following.end + 1


def _without_a_value(sql: str, name: str, start: int, end: int) -> QueryRefused:
    return QueryRefused(
        f"No value was given for the parameter {name}.",
        hint="Pass a list of values for ? and $1, or a dictionary for $name.",
        place=point_at(sql, start, end - start),
    )


def _by_name(parameters: Parameters) -> dict[str, object]:
    if isinstance(parameters, Mapping):
        return {str(name).lower(): value for name, value in parameters.items()}
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Sequence):
        raise QueryRefused(
            "The parameters are neither a list nor a dictionary.",
            hint="Put a single value in a list, and pass the cost by name, as in epsilon=0.5.",
        )
    return {str(position): value for position, value in enumerate(parameters, start=1)}


def literal(value: object) -> str:
    match value:
        case np.datetime64():
            return literal(value.astype("datetime64[us]").item())
        case np.generic():
            return literal(value.item())
        case None:
            return "NULL"
        case bool():
            return str(value)
        case int() if abs(value) < 10**300:
            return str(int(value))
        case Decimal() if value.is_finite() and abs(value.adjusted()) < 38:
            return f"{value:f}"
        case float() | Decimal():
            return f"'{float(value)!r}'::DOUBLE"
        case str():
            return quote(value)
        case datetime():
            naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            return f"TIMESTAMP {quote(naive.isoformat(' '))}"
        case date():
            return f"DATE {quote(value.isoformat())}"
        case time() if value.tzinfo is None:
            return f"TIME {quote(value.isoformat())}"
        case UUID():
            return quote(str(value))
        case timedelta():
            rest = value.seconds * 10**6 + value.microseconds
            return f"INTERVAL '{value.days} days {rest} microseconds'"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
    raise QueryRefused(
        f"A parameter of the type {type(value).__name__} is not supported.",
        hint="Pass a number, text, a boolean, a date, a datetime, a timedelta, None or a list.",
    )
