"""What names refer to, and the names that PostgreSQL gives to output columns."""

from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.postgres.casts import type_name
from dpsql.postgres.values import Value

Columns = list[tuple[str, Value]]

_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_CATALOG_NAMES = {"smallint": "int2", "int": "int4", "bigint": "int8", "decimal": "numeric"}
_CATALOG_NAMES |= {"float": "float4", "double": "float8", "boolean": "bool", "char": "bpchar"}
_SYNTAX: dict[type[exp.Expr], str] = {
    exp.Extract: "extract",
    exp.Substring: "substring",
    exp.StrPosition: "position",
    exp.Overlay: "overlay",
    exp.AtTimeZone: "timezone",
    exp.Exists: "exists",
    exp.Array: "array",
    exp.Tuple: "row",
    exp.CurrentDate: "current_date",
    exp.CurrentTimestamp: "current_timestamp",
    exp.Localtimestamp: "localtimestamp",
}


@dataclass
class Scope:
    """The relations that an expression can see. Their columns are None where they are unknown."""

    outer: "Scope | None" = None
    ctes: dict[str, Columns | None] = field(default_factory=dict)
    relations: dict[str, Columns | None] = field(default_factory=dict)

    def find(self, table: str, name: str) -> tuple[str, Value] | None:
        """Return a column. As in DuckDB, the case of its name need not match."""
        found = [
            column
            for alias, columns in self.relations.items()
            if table.lower() in ("", alias.lower())
            for column in columns or ()
            if column[0].lower() == name.lower()
        ]
        if found:
            return next((column for column in found if column[0] == name), found[0])
        return self.outer.find(table, name) if self.outer else None

    def with_cte(self, name: str) -> "Scope | None":
        return self if name in self.ctes else self.outer and self.outer.with_cte(name)


def folded(name: exp.Expr | str | None) -> str:
    if isinstance(name, exp.Identifier) and name.quoted:
        return name.name
    return (name.name if isinstance(name, exp.Expr) else name or "").translate(_LOWER)


def output_name(node: exp.Expr) -> str:
    return _named(node)[0]


def _named(node: exp.Expr | None) -> tuple[str, bool]:
    """Return a name, and whether it is firm enough to outlast a cast."""
    match node:
        case exp.Alias():
            return folded(node.args["alias"]), True
        case exp.Column() | exp.Anonymous():
            return folded(node.this), True
        case exp.Dot():
            return _named(node.expression)
        case exp.Paren() | exp.Filter() | exp.Window() | exp.WithinGroup() | exp.Collate():
            return _named(node.this)
        case exp.Bracket() | exp.Subquery() | exp.SetOperation():
            return _named(node.this)
        case exp.Select(expressions=[first, *_]):
            return _named(first)[0], True
        case exp.Trim():
            sides = {"LEADING": "ltrim", "TRAILING": "rtrim"}
            return sides.get(node.text("position").upper(), "btrim"), True
        case exp.Case():
            name, firm = _named(node.args.get("default"))
            return (name, True) if firm else ("case", False)
        case exp.Cast():
            name, firm = _named(node.this)
            to = node.to.expressions[0] if type_name(node.to) == "array" else node.to
            spelled = type_name(to)
            return (name, True) if firm else (_CATALOG_NAMES.get(spelled, spelled), False)
    return (_SYNTAX[type(node)], True) if node and type(node) in _SYNTAX else ("?column?", False)
