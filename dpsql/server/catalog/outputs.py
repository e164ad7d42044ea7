"""The names and types that PostgreSQL would give a query's columns and parameters."""

import re

from sqlglot import exp

from dpsql.server.catalog.functions import looked_up
from dpsql.server.catalog.parsing import catalog_type
from dpsql.server.catalog.system import RELATIONS
from dpsql.syntax import function_name

_NAMES: dict[type, str] = {
    exp.Case: "case",
    exp.Array: "array",
    exp.Exists: "exists",
    exp.Trim: "btrim",
}
_UNTYPED = (exp.Null, exp.Literal)
_FIRST_ARGUMENT = ("coalesce", "nullif", "min", "max")


def output_name(node: exp.Expr) -> str:
    match node:
        case exp.Alias() | exp.Column() | exp.Dot():
            return node.alias_or_name
        case exp.Anonymous():
            return function_name(node)
        case exp.Case() if output_name(node.args.get("default") or exp.Null()) != "?column?":
            return output_name(node.args["default"])
        case exp.Cast() if output_name(node.this) == "?column?":
            return catalog_type(node) or node.to.sql("postgres").lower()
        case exp.Cast() | exp.Paren() | exp.Bracket() | exp.Window() | exp.Filter():
            return output_name(node.this)
        case exp.Subquery() if node.selects:
            return output_name(node.selects[0])
    return _NAMES.get(type(node), "?column?")


class Kinds:
    """Follows a value back, by its name, to the system column or cast that it comes from.

    It goes by name alone, which is enough since system columns carry their table's prefix.
    """

    def __init__(self, tree: exp.Expr) -> None:
        self._columns: dict[str, str] = {}
        self._aliases: dict[str, exp.Expr] = {}
        for node in tree.walk():
            if isinstance(node, exp.Table) and node.name in RELATIONS:
                self._columns |= RELATIONS[node.name].columns
            elif isinstance(node, exp.CTE | exp.Subquery):
                names = node.alias_column_names
                for i, each in enumerate(getattr(node.this, "selects", [])):
                    name = names[i] if i < len(names) else output_name(each)
                    value = each.unalias()
                    if node.alias and not (isinstance(value, exp.Column) and value.name == name):
                        self._aliases.setdefault(name, value.copy())  # the tree gets rewritten

    def named(self, name: str, seen: frozenset[str] = frozenset()) -> str | None:
        if name in self._aliases and name not in seen:
            return self.of(self._aliases[name], seen | {name})
        return self._columns.get(name)

    def of(self, node: exp.Expr, seen: frozenset[str] = frozenset()) -> str | None:
        """Return an expression's pg_type.typname, or None to go by what DuckDB says."""
        match node:
            case exp.Column():
                return self.named(node.name, seen)
            case exp.Alias() | exp.Paren() | exp.Order():
                return self.of(node.this, seen)
            case exp.Subquery() if node.selects:
                return self.of(node.selects[0], seen)
            case exp.Case():
                results = [branch.args["true"] for branch in node.args["ifs"]]
                results += filter(None, [node.args.get("default")])
                kinds = {self.of(r, seen) for r in results if not isinstance(r, _UNTYPED)}
                return kinds.pop() if len(kinds) == 1 else None
            case exp.Anonymous() if node.expressions and function_name(node) in _FIRST_ARGUMENT:
                return self.of(node.expressions[0], seen)
        return catalog_type(node) or looked_up(function_name(node))


def parameter_types(tree: exp.Expr) -> list[str]:
    """Take each parameter's type from its cast, or from what it is compared with; or else text."""
    kinds = Kinds(tree)
    found: dict[int, str | None] = {}
    for node in tree.find_all(exp.Parameter):
        if node.name.isdecimal() and 0 < int(node.name) < 2**16:
            found[int(node.name)] = found.get(int(node.name)) or _parameter_type(node, kinds)
    return [found.get(number) or "text" for number in range(1, max(found, default=0) + 1)]


def _parameter_type(node: exp.Expr, kinds: Kinds) -> str | None:
    match parent := node.parent:
        case exp.Paren():
            return _parameter_type(parent, kinds)
        case exp.Any():
            return f"_{_parameter_type(parent, kinds) or 'text'}"
        case exp.Cast():
            return catalog_type(parent) or re.sub(r"^INT\b", "INTEGER", parent.to.sql("duckdb"))
        case exp.Limit() | exp.Offset():
            return "int8"
        case exp.Predicate():
            return kinds.of(parent.expression if node is parent.this else parent.this)
    return None
