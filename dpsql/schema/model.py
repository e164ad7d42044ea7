"""What the owner declares: the budget, the tables, and what is public about each column."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Literal

ColumnType = Literal["integer", "float", "decimal", "boolean", "text", "date", "timestamp"]

# By column type: int; Decimal for float and decimal; bool; str; date; datetime (naive, in UTC).
Value = int | Decimal | bool | str | date | datetime

MIN_QUERY_EPSILON = Fraction(1, 10**6)
MAX_QUERY_EPSILON = Fraction(10**9)


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    lower: Value | None = None
    upper: Value | None = None
    values: tuple[Value, ...] | None = None
    nullable: bool = True
    unique: bool = False
    description: str | None = None
    # Where the file declares it, ready for `Error.place`.
    place: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Link:
    """The person who owns a row is the owner of the row that its column `via` references."""

    via: str
    table: str
    column: str


@dataclass(frozen=True)
class CsvOptions:
    """How a table's CSV files are written, where a file cannot say. None is the default rule."""

    delimiter: str | None = None
    decimal_separator: str | None = None
    thousands_separator: str | None = None
    decimal_places: int = 6
    date_format: str | None = None
    timestamp_format: str | None = None
    nulls: tuple[str, ...] | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    header: bool = True
    row_names: bool = False
    blank_rows: str | None = None  # "skip" or "keep"
    total_rows: str | None = None


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, Column]  # by lower-case name, in the file's order
    privacy_unit: str | Link | None  # "row", a column's name, a link, or None when public
    max_rows: int | None = None
    row_count: int | None = None
    description: str | None = None
    place: str | None = field(default=None, compare=False, repr=False)
    # Replay keys digest a table's repr. These two are part of the data's version instead.
    file: str | None = field(default=None, repr=False)
    csv: CsvOptions = field(default=CsvOptions(), repr=False)

    @property
    def anchor(self) -> str | None:
        """Return the key of the column that leads to a row's person, if one does."""
        unit = self.privacy_unit
        if unit is None or unit == "row":
            return None
        return (unit.via if isinstance(unit, Link) else unit).lower()


@dataclass(frozen=True)
class Budget:
    epsilon: Fraction
    delta: Fraction
    query_epsilon: Fraction
    query_delta: Fraction
    partition_by: tuple[str, ...] = ()
    accounting: str = "basic"


@dataclass(frozen=True)
class Schema:
    budget: Budget
    tables: Mapping[str, Table]  # by lower-case name, in the file's order
