"""Hold each column against what is declared of it, in one pass over its table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from fractions import Fraction
from typing import Any

from dpsql.dialects.duckdb_literals import literal, quote
from dpsql.display.figures import plain
from dpsql.display.text import counted, shorten
from dpsql.engines.duckdb.tables import Stored, table_sql
from dpsql.owner.findings import Finding, Level, trade_off
from dpsql.owner.stored import Cursor
from dpsql.plan.expr import Constant
from dpsql.schema import Column, Table, Value

_EXAMPLES = 5


@dataclass(frozen=True)
class ColumnCheck:
    table: Table
    column: Column
    stored: Stored

    @property
    def tallies(self) -> dict[str, str]:
        """Return the aggregates that its findings need."""
        column, x = self.column, self._number
        wanted = {"values": f"count({x})"}
        if column.values:
            wanted["undeclared"] = f"count(*) FILTER ({self._undeclared})"
        if column.lower is not None or column.upper is not None:
            wanted["below"] = f"count(*) FILTER ({self._beyond(column.lower, '<')})"
            wanted["above"] = f"count(*) FILTER ({self._beyond(column.upper, '>')})"
            wanted |= {"least": f"min({x})::VARCHAR", "most": f"max({x})::VARCHAR"}
        if column.unique:
            wanted["repeats"] = (
                f"count({self.stored.reader}) - count(DISTINCT {self.stored.reader})"
            )
        return wanted

    def findings(self, cursor: Cursor, rows: int, tally: dict[str, Any]) -> Iterator[Finding]:
        values = tally["values"]
        if "repeats" in tally:
            yield self._duplicates(cursor, tally["repeats"], values)
        if not self.column.nullable:
            kind = "NULL or NaN" if self.stored.type.kind == "float" else "NULL"
            message = f"It says nullable: false, but is {kind} in {counted(rows - values, 'row')}."
            yield self._found("nulls", "error", rows - values, rows, message, "Remove nullable.")
        if "undeclared" in tally:
            yield self._keys(cursor, tally["undeclared"], values)
        if "below" in tally:
            yield self._clipped(tally)

    def _found(
        self, check: str, level: Level, count: int, total: int, message: str, edit: str
    ) -> Finding:
        where = self.table.name, self.column.name, check
        if not count:
            return Finding(*where, "ok", 0, total)
        return Finding(*where, level, count, total, message, edit)

    def _duplicates(self, cursor: Cursor, repeats: int, values: int) -> Finding:
        examples = self._commonest(cursor, "true", least=2) if repeats else ""
        names_person = self.table.privacy_unit == self.column.name and self.table.max_rows == 1
        return self._found(
            "duplicate_keys",
            "error",
            repeats,
            values,
            f"It is a key, so no query runs while these repeat: {examples}.",
            "Raise max_rows if a person can have several rows; otherwise remove the duplicates."
            if names_person
            else "Remove the duplicates, or else unique: true and any link that references it.",
        )

    def _keys(self, cursor: Cursor, undeclared: int, values: int) -> Finding:
        examples = self._commonest(cursor, self._undeclared, least=1) if undeclared else ""
        return self._found(
            "undeclared_keys",
            trade_off(undeclared, values),
            undeclared,
            values,
            f"These are not among its values, and go to the NULL group: {examples}.",
            "Add those that are publicly known to values, and correct misspellings in the data.",
        )

    def _clipped(self, tally: dict[str, Any]) -> Finding:
        sides, edits, column = [], [], self.column
        for side, bound, key, end, extreme in (
            ("below", column.lower, "lower", "down", tally["least"]),
            ("above", column.upper, "upper", "up", tally["most"]),
        ):
            if tally[side]:
                sides.append(f"{tally[side]:,} {side} {plain(bound)} ({end} to {extreme})")
                if rounded := _rounded(extreme, up=key == "upper", dated=isinstance(bound, date)):
                    edits.append(f"{key}: {rounded}")
        count = tally["below"] + tally["above"]
        return self._found(
            "clipped",
            trade_off(count, tally["values"]),
            count,
            tally["values"],
            f"Aggregates clip its values: {' and '.join(sides)}.",
            f"To keep them, at the price of more noise, write {', '.join(edits)}."
            if edits
            else "Replace those that stand for a missing value with NULL.",
        )

    def _commonest(self, cursor: Cursor, condition: str, least: int) -> str:
        found = cursor.execute(
            f"SELECT k::VARCHAR, n, count(*) OVER () FROM (SELECT {self.stored.reader} AS k, "
            f"count(*) AS n FROM {table_sql(self.table)} WHERE {condition} GROUP BY 1) "
            f"WHERE k IS NOT NULL AND n >= {least} ORDER BY n DESC, k LIMIT {_EXAMPLES}"
        ).fetchall()
        spell = quote if self.column.type == "text" else str
        shown = [f"{spell(shorten(value, 40))} ({counted(n, 'row')})" for value, n, _ in found]
        more = max((of for _, _, of in found), default=0) - len(found)
        return ", ".join(shown) + (f" and {more:,} more" if more else "")

    @property
    def _number(self) -> str:
        """Return the value as aggregates see it, to which NaN is NULL."""
        x = self.stored.reader
        return f"CASE WHEN NOT isnan({x}) THEN {x} END" if self.stored.type.kind == "float" else x

    @property
    def _undeclared(self) -> str:
        of = self.stored.type
        listed = [
            literal(Constant(plain(value), of))
            for value in self.column.values or ()
            # One with more digits than the column would be rounded to another's value.
            if not of.is_exact or (Fraction(str(value)) * 10**of.scale).denominator == 1
        ]
        among = f"{self.stored.reader} IN ({', '.join(listed or ['NULL'])})"
        return f"{self._number} IS NOT NULL AND ({among}) IS NOT true"

    def _beyond(self, bound: Value | None, sign: str) -> str:
        x, of = self._number, self.stored.type
        if bound is None:
            return "false"
        if of.is_time:
            return f"{x} {sign} {self.column.type} {quote(str(bound))}"
        if of.is_exact:
            steps = (math.ceil if sign == "<" else math.floor)(Fraction(str(bound)) * 10**of.scale)
            bound = Decimal(f"{steps}e-{of.scale}")
        # Where the column's type cannot hold the bound, every value is on the side that 0 is.
        inside = f"{x} {sign} {literal(Constant(plain(bound), of))}"
        return f"{x} IS NOT NULL AND coalesce({inside}, 0 {sign} {plain(bound)})"


def round_up(number: Decimal | int) -> Decimal:
    """Return the next number of one significant digit, which tells little of anyone's own.

    >>> [f"{round_up(Decimal(n)):f}" for n in ("1358", "-12", "0.042", "100")]
    ['2000', '-10', '0.05', '100']
    """
    return _one_digit(Decimal(number), ROUND_CEILING)


def _one_digit(number: Decimal, rounding: str) -> Decimal:
    return number.quantize(Decimal(1).scaleb(number.adjusted()), rounding)


def _rounded(extreme: str, up: bool, dated: bool) -> str | None:
    """Return a round bound beyond a value, if a schema can hold one."""
    if dated:
        year = extreme.partition("-")[0]
        ordinary = len(year) == 4 and "BC" not in extreme
        return f"{year}-{'12-31' if up else '01-01'}" if ordinary else None
    number = Decimal(extreme)
    if not number.is_finite() or abs(number.adjusted()) > 36:
        return None
    return plain(_one_digit(number, ROUND_CEILING if up else ROUND_FLOOR))
