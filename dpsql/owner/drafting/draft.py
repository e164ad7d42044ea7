"""A schema in the making, with the comments that will stand beside it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeVar

from dpsql.schema import Budget, ColumnType, CsvOptions, Link, Value

DEFAULT_BUDGET = Budget(Fraction(5), Fraction(1, 10**7), Fraction(1, 2), Fraction(1, 10**9))
MAX_VALUES = 200  # a longer list is no longer read by the owner


@dataclass(eq=False)
class Column:
    name: str
    type: ColumnType
    lower: Value | None = None
    upper: Value | None = None
    values: tuple[str, ...] = ()
    nullable: bool = True
    unique: bool = False
    target: "Key | None" = None  # what it refers to
    by_name: bool = False  # whether only its name says so
    note: str = ""

    @property
    def can_identify(self) -> bool:
        return self.type in ("integer", "text")


@dataclass(eq=False)
class Table:
    name: str
    columns: list[Column]
    view: bool = False
    csv: CsvOptions = field(default_factory=CsvOptions)
    key: Column | None = None  # the column that seems to identify its rows
    unit: str | Link | None = None
    public: bool = False
    max_rows: int | None = None
    cap_note: str = ""
    notes: list[str] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)  # a line for each column that is left out

    @property
    def decided(self) -> bool:
        return self.public or self.unit is not None


@dataclass(frozen=True)
class Key:
    table: Table
    column: Column

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column.name}"


@dataclass
class Draft:
    tables: list[Table]
    budget: Budget = DEFAULT_BUDGET
    notes: list[str] = field(default_factory=list)  # for the top of the file, and the terminal

    @property
    def keys(self) -> list[Key]:
        """Return every column that could identify something."""
        return [Key(t, c) for t in self.tables for c in t.columns if c.can_identify]

    @property
    def loads(self) -> bool:
        return any(table.unit for table in self.tables) or all(t.public for t in self.tables)

    def to_bound(self, table: Table) -> list[Column]:
        """Return the columns of a table that lack the bounds or values that they could have."""
        targets = {
            column.target.column for t in self.tables for column in t.columns if column.target
        }
        return [
            column
            for column in table.columns
            if not (table.public or column.type == "boolean" or column.name.lower() == "id")
            and not (column.unique or column.target or column in targets)
            and (column.name != table.unit or table.unit == "row")
            and (column.lower, column.upper, column.values) == (None, None, ())
        ]


Named = TypeVar("Named", Table, Column)


def find(name: str, among: Iterable[Named]) -> Named | None:
    return next((each for each in among if each.name.lower() == name.lower()), None)
