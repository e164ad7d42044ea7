"""The names and types that PostgreSQL would give a query's columns, where DuckDB's differ."""

from sqlglot import exp

from dpsql.server.catalog.functions import looked_up
from dpsql.server.catalog.parsing import catalog_type
from dpsql.server.catalog.system import RELATIONS
from dpsql.syntax import function_name

_NAMES = {exp.Case: "case", exp.Array: "array", exp.Exists: "exists", exp.Trim: "btrim"}
_FIRST_ARGUMENT = ("coalesce", "nullif", "min", "max")


def output_name(node: exp.Expr) -> str:
    match node:
        case exp.Alias() | exp.Column() | exp.Dot():
            return node.alias_or_name
        case exp.Anonymous():
            return function_name(node)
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
                    if not (isinstance(value := each.unalias(), exp.Column) and value.name == name):
                        # A copy, because translation rewrites the tree.
                        self._aliases.setdefault(name, value.copy() if node.alias else exp.Null())
        self._aliases = {n: v for n, v in self._aliases.items() if not isinstance(v, exp.Null)}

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


_UNTYPED = (exp.Null, exp.Literal)
