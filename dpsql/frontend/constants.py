"""Parts of an expression that read no row. DuckDB evaluates them once, before any charge."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal

from sqlglot import exp

from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import FALSE, NULL, TRUE, Constant, number, string
from dpsql.plan.functions.dates import Span
from dpsql.plan.types import Type
from dpsql.sandbox import Rejected, Sandbox
from dpsql.syntax import AGGREGATES, function_name, to_sql

_VOLATILE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval"}
_VOLATILE |= {"error", "setseed", "sleep_ms"}
_READS_ROWS = (exp.Column, exp.Star, exp.PositionalColumn, exp.Query, exp.Window)
_READ_COLUMNS = ("columns", "grouping", "grouping_id")
_OFFSET = re.compile(r":[\d.]+ ?(?:[+-][0:]*[1-9]|(?!UTC|Z\s*$)[A-Za-z])")
READ_AS = {"TIMESTAMP WITH TIME ZONE": "TIMESTAMP", "UUID": "VARCHAR", '"NULL"': "INTEGER"}
READ_AS |= dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP")
READ_AS |= dict.fromkeys(("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"), "HUGEINT")


def is_constant(node: exp.Expr) -> bool:
    return not any(
        isinstance(part, _READS_ROWS)
        or (name := function_name(part)) in _VOLATILE
        or name in AGGREGATES
        or name in _READ_COLUMNS
        for part in node.bfs()
    )


@contextmanager
def _refusing(sql: str) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise QueryRefused(
            f"{sql[:60]} has no value: {error}", hint="Correct this constant."
        ) from None


class Constants:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._known: dict[str, Constant] = {}

    def of(self, node: exp.Expr) -> Constant:
        node = node.unnest()
        if isinstance(node, exp.Null):
            return NULL
        if isinstance(node, exp.Boolean):
            return TRUE if node.this else FALSE
        if node.is_string:
            return string(node.name)
        if node.is_number and re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?", spelled := to_sql(node)):
            return number(Decimal(spelled) if "." in spelled else int(spelled))
        if isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("date"):
            return self.parsed(node.this.name, types.DATE)
        return self.evaluate(to_sql(node))

    def parsed(self, text: str, to: Type) -> Constant:
        """Return a text literal as the type that it is compared with, as DuckDB reads it."""
        if to.kind == "date":
            with suppress(ValueError):
                if date.fromisoformat(text).isoformat() == text:
                    return Constant(text, to)
        # DuckDB applies an offset beside a TIMESTAMPTZ, and drops it beside a TIMESTAMP.
        if to.kind == "timestamp" and _OFFSET.search(text):
            raise QueryRefused(
                f"It is unclear whether to apply the time zone in {quote(text[:60])}.",
                hint="Write TIMESTAMPTZ before it to apply it, or give the time in UTC.",
            )
        return self.evaluate(f"CAST({quote(text)} AS {to.name})")

    def evaluate(self, sql: str) -> Constant:
        if sql not in self._known:
            with _refusing(sql):
                self._known[sql] = self._evaluate(sql)
        return self._known[sql]

    def check(self, node: exp.Expr) -> None:
        """Refuse a constant of any type that fails, which it would otherwise do after a charge."""
        if not isinstance(node, exp.Literal | exp.Null | exp.Boolean):
            with _refusing(sql := to_sql(node)):
                self._sandbox.run(f"SELECT ({sql})::VARCHAR")

    def _evaluate(self, sql: str) -> Constant:
        ((name, text),) = self._sandbox.run(
            f"SELECT typeof(x), x::VARCHAR FROM (SELECT {sql} AS x)"
        ).values
        found = types.TIME if name == "TIME" else types.named(READ_AS.get(name, name))
        if found is None:
            raise QueryRefused(
                f"A constant of the type {name} cannot be used on private rows.",
                hint="Use numbers, text, booleans, dates, timestamps or intervals.",
            )
        if text is None:
            return Constant(None, found)
        if found.kind == "interval":
            months, days = "year(x) * 12 + month(x)", "day(x)"
            rest = "(hour(x) * 60 + minute(x)) * 60000000 + microsecond(x)"
            parts = f"SELECT {months}, {days}, {rest} FROM (SELECT {sql} AS x)"
            return Span(*self._sandbox.run(parts).values[0]).constant()
        if found.is_exact and Decimal(text).copy_abs() > types.MAX_EXACT:
            raise QueryRefused(f"{text} has more than 38 digits.", hint="Cast it to DOUBLE.")
        if found.is_exact:
            return number(Decimal(text) if found.kind == "decimal" else int(text))
        return string(text) if found.kind == "text" else Constant(text.removesuffix("+00"), found)
