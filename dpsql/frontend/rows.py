"""A private relation as the frontend sees it: named row expressions over a filtered table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql import schema
from dpsql.plan.expr import TRUE, Column, Expr
from dpsql.plan.functions import call
from dpsql.plan.measurement import Scan


@dataclass(frozen=True)
class Field:
    table: str  # the name or alias that qualifies it, in lower case
    name: str
    expr: Expr


@dataclass(frozen=True)
class PrivateRows:
    source: Scan
    fields: tuple[Field, ...]
    declared: Mapping[Column, schema.Column]
    row_count: int | None  # the table's, where the owner has made it public
    conditions: tuple[Expr, ...] = ()

    @staticmethod
    def of(scan: Scan, table: schema.Table) -> "PrivateRows":
        fields = tuple(Field(table.name.lower(), column.name, column) for column in scan.columns)
        declared = dict(zip(scan.columns, table.columns.values(), strict=True))
        return PrivateRows(scan, fields, declared, table.row_count)

    @property
    def filter(self) -> Expr:
        return call("and", *self.conditions) if self.conditions else TRUE

    def where(self, conditions: Sequence[Expr]) -> "PrivateRows":
        return replace(self, conditions=(*self.conditions, *conditions))

    def renamed(self, table: str, columns: Sequence[str] = ()) -> "PrivateRows":
        names = [*columns, *(field.name for field in self.fields[len(columns) :])]
        pairs = zip(names, self.fields, strict=False)
        return replace(self, fields=tuple(Field(table.lower(), n, f.expr) for n, f in pairs))

    def find(self, column: exp.Column) -> Field | None:
        name, table = column.name.lower(), column.table.lower()
        matches = (f for f in self.fields if f.name.lower() == name and table in ("", f.table))
        return next(matches, None)
