"""A catalog query, rewritten to mean in DuckDB what it means in PostgreSQL."""

import csv
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from dpsql.errors import QueryRefused, suggest
from dpsql.server.catalog import functions
from dpsql.server.catalog.names import Names
from dpsql.server.catalog.outputs import Kinds, output_name
from dpsql.server.catalog.parsing import catalog_type, parse
from dpsql.server.catalog.routing import is_from_with, is_named, is_system
from dpsql.server.catalog.system import REFERENCES, RELATIONS, VECTORS, stored_type
from dpsql.syntax import function_name, to_sql, verbatim

# A macro copies its arguments, so nested calls grow exponentially, before a time limit can act.
MAX_NESTED_CALLS = 6


@dataclass(frozen=True)
class Translation:
    sql: str
    kinds: Kinds
    outputs: Sequence[str | None] | None  # each column's type, unless there is a star among them


def translate(
    sql: str, parameters: Sequence[object] | None, names: Names, declared: Container[str]
) -> Translation:
    """Translate `sql`, with NULL for each parameter if there are none yet."""
    tree = parse(sql)
    for parameter in [*tree.find_all(exp.Parameter)]:
        parameter.replace(_parameter(parameter, parameters))
    for select in [*tree.find_all(exp.Select)]:
        select.set("expressions", [_aliased(each) for each in select.expressions or [exp.true()]])
    kinds = Kinds(tree)
    selects = tree.selects if isinstance(tree, exp.Query) else []
    outputs = [kinds.of(s) for s in selects] if selects and not tree.is_star else None
    _resolve_tables(tree, declared)
    for node in tree.walk():
        node.meta["kind"] = kinds.of(node)
    rewriter = _Rewriter(names)
    for node in reversed([*tree.dfs()]):
        parent, place, index = node.parent, node.arg_key, node.index
        if parent and place and (new := rewriter.rewritten(node)) is not node:
            new.meta["kind"] = node.meta.get("kind")
            parent.set(place, new, index)
    _check_nesting(tree)
    return Translation(to_sql(tree), kinds, outputs)


def _parameter(node: exp.Parameter, values: Sequence[object] | None) -> exp.Expr:
    if values is None:
        return exp.Null()
    if not (node.name.isdecimal() and 1 <= int(node.name) <= len(values)):
        raise QueryRefused(f"There is no value for ${node.name}.")
    return _literal(values[int(node.name) - 1])


def _literal(value: object) -> exp.Expr:
    match value:
        case None | bool():
            return exp.convert(value)
        case int() | float() | Decimal() if Decimal(value).is_finite():
            number = exp.Literal.number(value)
            return exp.paren(number) if value < 0 else number
        case list() | tuple():
            return exp.Array(expressions=[_literal(item) for item in value])
        case bytes():
            return exp.Literal.string(value.decode(errors="replace"))
    return exp.Literal.string(str(value))


def _aliased(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Alias | exp.Column | exp.Star):
        return node
    return exp.Alias(this=node, alias=exp.to_identifier(output_name(node), quoted=True))


def _resolve_tables(tree: exp.Expr, declared: Container[str]) -> None:
    """Give each table a name that DuckDB has no relation of its own under."""
    tables = [(t, is_from_with(t)) for t in tree.find_all(exp.Table) if is_named(t)]
    for table, from_with in tables:
        relation = RELATIONS.get(table.name)
        if from_with:
            name = f"_with_{table.name}"
        elif not is_system(table, declared):
            raise QueryRefused(
                f"{table.name} is not in the catalog, and cannot be read in one query with it.",
                hint="Query the catalog and the tables separately.",
            )
        elif relation and table.db in ("", relation.schema):
            name = relation.stored_as
        else:
            raise QueryRefused(
                f"The relation {table.db}.{table.name} does not exist.",
                hint=suggest(table.name, RELATIONS),
            )
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.to_identifier(name, quoted=True))
        for part in ("db", "catalog", "only"):
            table.set(part, None)
    for cte in tree.find_all(exp.CTE):
        cte.args["alias"].set("this", exp.to_identifier(f"_with_{cte.alias}", quoted=True))


def _check_nesting(tree: exp.Expr) -> None:
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        depth += function_name(node).startswith("_")
        if depth > MAX_NESTED_CALLS:
            raise QueryRefused(f"Catalog functions nest at most {MAX_NESTED_CALLS} deep.")
        pending += [(child, depth) for child in node.iter_expressions()]


class _Rewriter:
    """Rewrites one node, whose children are done and still know their PostgreSQL types."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def rewritten(self, node: exp.Expr) -> exp.Expr:
        match node:
            case exp.Identifier():
                node.set("quoted", True)
            case exp.Column() if node.name in ("xmin", "tableoid"):
                value = verbatim(f"{_table_oid(node) if node.name == 'tableoid' else 0}::UINTEGER")
                return exp.alias_(value, node.name) if _is_selected(node) else value
            case exp.Column():
                node.set("db", None)
                node.set("catalog", None)
            case exp.ByteString() | exp.RawString():
                return exp.Literal.string(node.this)
            case exp.Cast():
                return self._cast(node)
            case exp.Anonymous() if not _is_source(node):
                return self._call(node)
            case exp.Table() | exp.Lateral() if isinstance(node.this, exp.Anonymous):
                return self._source(node)
            case exp.DPipe():
                return exp.DPipe(this=_as_text(node.this), expression=_as_text(node.expression))
            case exp.Any() | exp.All() if not isinstance(node.this.unnest(), exp.Query):
                node.set("this", exp.paren(_as_array(node.this.unnest())))
            case exp.Like() | exp.ILike() | exp.EQ() if items := _any_of(node.expression):
                # DuckDB has no LIKE ANY, and would take '{1,2}' for a list of text.
                each = [
                    type(node)(**{**node.args, "this": node.this.copy(), "expression": i})
                    for i in items
                ]
                return exp.paren(exp.or_(*map(self.rewritten, each), copy=False))
            case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):
                return exp.Escape(this=node, expression=exp.Literal.string("\\"))
            case exp.SimilarTo():
                return _call("_similar_to", node.this, node.expression)
            case exp.Substring() if (pattern := node.args.get("start")) and pattern.is_string:
                return _call("_substring_by_pattern", node.this, pattern)
            case exp.In() if _kind(node.this) in REFERENCES:
                node.set(
                    "expressions", [self._reference(_kind(node.this), e) for e in node.expressions]
                )
            case exp.Bracket() if not isinstance(index := node.expressions[0], exp.Slice):
                if _kind(node.this) in VECTORS:  # these count from 0
                    index = exp.Add(this=exp.paren(index), expression=exp.Literal.number(1))
                return _call("list_extract", node.this, index)
            case exp.EQ() | exp.NEQ() if _kind(node.this) in REFERENCES:
                if node.expression.is_string:
                    node.set("expression", self._reference(_kind(node.this), node.expression))
        return node

    def _cast(self, node: exp.Cast) -> exp.Expr:
        value, name = node.this, catalog_type(node)
        if name in REFERENCES:
            return self._reference(name, value)
        if name:
            node.set("to", exp.DataType.build(str(stored_type(name)), dialect="duckdb"))
        if node.to.is_type("array"):
            node.set("this", _as_array(value))
        elif node.to.this in exp.DataType.TEXT_TYPES:
            return exp.Cast(this=_as_text(value), to=exp.DataType.build("text"))
        return node

    def _reference(self, kind: str, value: exp.Expr) -> exp.Expr:
        if isinstance(value, exp.Literal):
            return verbatim(f"{self._names.oid(kind, value.name)}::UINTEGER")
        if stored_type(_kind(value)) == "UINTEGER":
            return value
        return _call("_oid_of", exp.Literal.string(kind), value)

    def _call(self, node: exp.Anonymous, listed: bool = False) -> exp.Expr:
        """Translate a call. With `listed`, a function that returns a set gives it as a list."""
        name = function_name(node)
        name = functions.SYNONYMS.get(name, name)
        arguments = [exp.column(a.args["table"]) if _is_row(a) else a for a in node.expressions]
        if sql := functions.constant(name):
            return verbatim(sql)
        if functions.asks_privilege(name) and arguments:
            return _call("_may", arguments[-1])
        if kind := functions.looked_up(name):
            return _call("_oid_of", exp.Literal.string(kind), *arguments)
        if name == "format" and arguments and arguments[0].is_string:
            return _format(arguments[0].name, arguments[1:])
        if name in ("all", "some") and len(arguments) == 1:
            return verbatim(f"{name} ({to_sql(_as_array(arguments[0]))})")
        if name in ("concat", "concat_ws", "quote_ident", "quote_literal"):
            arguments = [_as_text(argument) for argument in arguments]
        call = _call(f"_{name}" if name in functions.MACROS else name, *arguments)
        if name not in functions.SETS or listed:
            if name in ("array_lower", "array_upper") and _is_vector(arguments):
                return exp.paren(exp.Sub(this=call, expression=exp.Literal.number(1)))
            return call
        element = _call("unnest", call)
        if name == "generate_subscripts" and _is_vector(arguments):
            return exp.paren(exp.Sub(this=element, expression=exp.Literal.number(1)))
        return element

    def _source(self, node: exp.Table | exp.Lateral) -> exp.Expr:
        """Turn a function in FROM, where PostgreSQL allows any, into a subquery."""
        name = function_name(node.this)
        alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(name, quoted=True))
        if name == "unnest":
            lists = node.this.expressions
        else:
            value = self._call(node.this, listed=True)
            lists = [value if name in functions.SETS else exp.Array(expressions=[value])]
        if name in functions.RECORD_SETS:
            columns = [_call("unnest", lists[0], verbatim("max_depth := 2"))]
        else:
            column = "relid" if name == "pg_partition_ancestors" else alias.name
            columns = [exp.alias_(_call("unnest", each), column, quoted=True) for each in lists]
        if node.args.get("ordinality") and lists:
            numbers = _call("unnest", _call("_generate_subscripts", lists[0].copy(), verbatim("1")))
            columns.append(exp.alias_(exp.cast(numbers, "bigint"), "ordinality"))
        joins = node.args.get("joins")
        return exp.Subquery(this=exp.Select(expressions=columns), alias=alias, joins=joins)


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=[*arguments])


def _kind(node: exp.Expr) -> str:
    return node.meta.get("kind") or ""


def _is_vector(arguments: Sequence[exp.Expr]) -> bool:
    return bool(arguments) and _kind(arguments[0]) in VECTORS


def _is_source(node: exp.Expr) -> bool:
    return node.arg_key == "this" and isinstance(node.parent, exp.Table | exp.Lateral)


def _is_selected(node: exp.Expr) -> bool:
    return node.arg_key == "expressions" and isinstance(node.parent, exp.Select)


def _table_oid(column: exp.Column) -> int:
    tables = (column.parent_select or column).find_all(exp.Table)
    names = [t.name.removeprefix("_") for t in tables if column.table in ("", t.alias)]
    return next((RELATIONS[name].oid for name in names if name in RELATIONS), 0)


def _is_row(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and node.is_star


def _any_of(node: exp.Expr) -> list[exp.Expr]:
    """Return the items of ANY (ARRAY[...]), where they are written out and few."""
    array = node.this.unnest() if isinstance(node, exp.Any) else None
    items = array.expressions if isinstance(array, exp.Array) else []
    return items if len(items) <= 100 and all(item.is_string for item in items) else []


def _as_text(node: exp.Expr) -> exp.Expr:
    if _kind(node) in REFERENCES:
        return _call("_name_of", exp.Literal.string(_kind(node)), node)
    if _kind(node) in VECTORS:
        return _call("_array_to_string", node, exp.Literal.string(" "))
    return node


def _as_array(node: exp.Expr) -> exp.Expr:
    """Return a list in place of text such as '{a,"b c"}'."""
    if not (node.is_string and (written := re.fullmatch(r"\s*\{(.*)\}\s*", node.name))):
        return node
    items = next(csv.reader([written[1]], escapechar="\\", skipinitialspace=True))
    return exp.Array(expressions=[_literal(None if i == "NULL" else i) for i in items])


def _format(template: str, arguments: Sequence[exp.Expr]) -> exp.Expr:
    remaining = [_as_text(argument) for argument in reversed(arguments)]
    pieces: list[exp.Expr] = []
    for piece in re.split(r"(%[sIL%])", template):
        if piece not in ("%s", "%I", "%L"):
            pieces.append(exp.Literal.string(piece.replace("%%", "%")))
        elif not remaining:
            raise QueryRefused("format() has too few arguments.")
        elif piece == "%s":
            pieces.append(remaining.pop())
        else:
            text = exp.cast(remaining.pop(), "text")
            pieces.append(_call("_quote_ident" if piece == "%I" else "_quote_literal", text))
    return _call("concat", *pieces)
