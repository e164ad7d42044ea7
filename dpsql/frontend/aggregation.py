"""Split a SELECT that aggregates private rows into measurements and SQL on their results."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.constants import Constants, is_constant
from dpsql.frontend.domains import key_for
from dpsql.frontend.facts import Facts
from dpsql.frontend.grouping import grouping_sets, key_type, parts_for
from dpsql.frontend.rows import PrivateRows
from dpsql.frontend.scalars import Scalars
from dpsql.frontend.statement import Statement
from dpsql.frontend.statistics import Aggregate, bounds, choose
from dpsql.plan import types
from dpsql.plan.expr import NULL, TRUE, Constant, Expr
from dpsql.plan.functions import call, cast
from dpsql.plan.measurement import Measurement, public_shape
from dpsql.postprocess.outputs import GROUPING, Function, Part, Released, key_column, output_column
from dpsql.privacy.cost import Cost
from dpsql.sandbox import Sandbox
from dpsql.syntax import function_name, is_aggregate, own_nodes, to_sql, verbatim

FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("count", "count_star", "count_if", "countif"), "count"),
    **dict.fromkeys(("sum", "fsum"), "sum"),
    **dict.fromkeys(("avg", "mean", "favg"), "avg"),
    **dict.fromkeys(("var", "variance", "var_samp"), "var_samp"),
    **dict.fromkeys(("stddev", "stddev_samp"), "stddev_samp"),
    "var_pop": "var_pop",
    "stddev_pop": "stddev_pop",
}
# From here on the noise is negligible, so every sum gets a count, by which it is NULL when empty.
_NEGLIGIBLE_NOISE = 100


@dataclass(frozen=True)
class Context:
    """What the whole query shares."""

    statement: Statement
    sandbox: Sandbox
    constants: Constants
    cost: Cost


class Aggregation:
    def __init__(
        self,
        context: Context,
        select: exp.Select,
        rows: PrivateRows,
        scalars: Scalars,
        compile_subquery: Callable[[exp.Expr], None],
    ) -> None:
        self._context, self._select, self._rows, self._scalars = context, select, rows, scalars
        self._compile_subquery = compile_subquery
        self._facts = Facts(rows.declared).given(rows.filter)
        self._items = list(select.expressions)
        self._aliases = {i.alias.lower(): i.this for i in reversed(self._items) if i.alias}
        self._aggregates: dict[Aggregate, str] = {}
        self._key_nodes: dict[Expr, exp.Expr] = {}

    def rewrite(self, name: str) -> Released:
        """Change the SELECT to read the released table `name`, and return what that holds."""
        select = self._select
        sets = grouping_sets(select, self._scalars, self._aliases, self._key_nodes)
        items = [self._item(item) for item in self._items]
        for clause in ("order", "distinct"):
            self._positions_for_names(select.args.get(clause))
        for clause in ("having", "qualify", "windows", "order", "distinct", "limit", "offset"):
            value = select.args.get(clause)
            for node in value if isinstance(value, list) else [value] * bool(value):
                self._replace_within(node)
        having = select.args.get("having")
        select.set("expressions", items)
        select.set("from_", exp.From(this=exp.Table(this=exp.to_identifier(name))))
        select.set("where", having and exp.Where(this=having.this))
        select.set("having", None)
        select.set("group", None)
        return self._released(name, sets)

    def _released(self, name: str, sets: list[frozenset[int]]) -> Released:
        context, rows = self._context, self._rows
        keys = []
        for expr, node in self._key_nodes.items():
            with context.statement.at(node):
                keys.append(key_for(expr, self._facts, rows.conditions, context.sandbox))
        layout = parts_for(keys, sets)
        thresholded = [at for at, _ in layout if public_shape(tuple(keys[i] for i in at)) is None]
        if thresholded and not context.cost.delta:
            unlisted = max(thresholded[0], key=lambda i: len(keys[i].domain or "") or 10**9)
            raise _needs_delta(context.statement, list(self._key_nodes.values())[unlisted])
        all_rows = rows.row_count is not None and not rows.conditions
        statistics, outputs = choose(
            self._aggregates,
            self._facts,
            rows.source.table,
            counted=bool(thresholded) or context.cost.epsilon >= _NEGLIGIBLE_NOISE,
            known_rows=all_rows and not keys,
        )
        whole = Measurement(rows.source, rows.filter, (), statistics, context.cost)
        free = all_rows and not keys and all(output.statistic is None for output in outputs)
        parts = tuple(
            Part(None if free else replace(whole, keys=tuple(keys[i] for i in at)), at, served)
            for at, served in layout
        )
        key_types = tuple(key_type(key.expr) for key in keys)
        return Released(name, key_types, outputs, parts, rows.row_count, all_rows)

    def _item(self, item: exp.Expr) -> exp.Expr:
        rewritten = self._released_form(item.unalias())
        name = item.args.get("alias") or (item.this if isinstance(item, exp.Column) else None)
        return exp.Alias(this=rewritten, alias=name.copy()) if name else rewritten

    def _positions_for_names(self, clause: exp.Expr | None) -> None:
        """In ORDER BY and DISTINCT ON, a bare name is an output's before it is a column's."""
        terms = clause and (clause.args.get("on") or clause).expressions
        names = [item.alias.lower() for item in self._items]
        for term in terms or ():
            column = term.this if isinstance(term, exp.Ordered) else term
            if isinstance(column, exp.Column) and not column.table and column.name.lower() in names:
                column.replace(exp.Literal.number(names.index(column.name.lower()) + 1))

    def _replace_within(self, node: exp.Expr) -> None:
        for child in list(node.iter_expressions()):
            child.replace(self._released_form(child))

    def _released_form(self, node: exp.Expr) -> exp.Expr:
        """Return a new expression that reads released keys and aggregates in place of rows."""
        if is_aggregate(node):
            return exp.column(output_column(self._aggregate(node)))
        if (key := self._key(node)) is not None:
            return exp.column(key_column(key))
        if function_name(node) in ("grouping", "grouping_id"):
            keys = [self._key(arg) for arg in reversed(node.expressions)]
            bits = (f"(({GROUPING} >> {key}) & 1) * {1 << i}" for i, key in enumerate(keys))
            return verbatim(f"({' + '.join(bits)})")
        if isinstance(node, exp.Column):
            return self._aliased(node)
        if isinstance(node, exp.Query):
            return self._subquery(node.copy())
        if is_constant(node):
            return node.copy()
        args = {
            name: [self._copied(each) for each in arg]
            if isinstance(arg, list)
            else self._copied(arg)
            for name, arg in node.args.items()
        }
        return type(node)(**args)

    def _copied(self, arg: object) -> object:
        return self._released_form(arg) if isinstance(arg, exp.Expr) else arg

    def _key(self, node: exp.Expr) -> int | None:
        """Return which key an expression is, however it is spelled."""
        if not self._key_nodes or is_constant(node) or any(map(is_aggregate, own_nodes(node))):
            return None
        try:
            lowered = self._scalars.lower(node)
        except QueryRefused:
            return None  # Not a key, but above the noise any function of keys is allowed.
        return list(self._key_nodes).index(lowered) if lowered in self._key_nodes else None

    def _aliased(self, column: exp.Column) -> exp.Expr:
        name = column.name.lower()
        if column.table or name not in self._aliases:
            if self._rows.find(column):
                raise self._context.statement.refusal(
                    column,
                    f"{column.name} would show the value of a single row.",
                    "Put it in GROUP BY, or inside an aggregate.",
                )
            return column.copy()  # a column of an outer query, which is public
        aliased = self._aliases.pop(name)
        try:
            return exp.Paren(this=self._released_form(aliased))
        finally:
            self._aliases[name] = aliased

    def _subquery(self, query: exp.Expr) -> exp.Expr:
        self._compile_subquery(query)
        own = {source.alias_or_name.lower() for source in query.find_all(exp.Table, exp.Subquery)}
        for column in list(query.find_all(exp.Column)):
            if column.table and column.table.lower() not in own and self._rows.find(column):
                column.replace(self._released_form(column))
        return query

    def _aggregate(self, node: exp.Expr) -> int:
        with self._context.statement.at(node):
            aggregate = self._lowered_aggregate(node)
        self._aggregates.setdefault(aggregate, to_sql(node))
        return list(self._aggregates).index(aggregate)

    def _lowered_aggregate(self, node: exp.Expr) -> Aggregate:
        conditions = []
        if isinstance(node, exp.Filter):
            node, conditions = node.this, [self._scalars.condition(node.expression.this)]
        name = function_name(node.this if isinstance(node, exp.WithinGroup) else node)
        given = node.expressions[0] if node.expressions else exp.Star()
        if name not in FUNCTIONS or isinstance(given, exp.Distinct):
            raise QueryRefused(
                f"{name.upper()}{'(DISTINCT …)' * (name in FUNCTIONS)} cannot be answered "
                "privately.",
                hint="On private rows use COUNT, count_if, SUM, AVG, VAR or STDDEV. Any aggregate "
                "may be applied to their results, in an outer query.",
            )
        function = FUNCTIONS[name]
        given = given.this if isinstance(given, exp.Order) else given
        argument = TRUE if given.is_star else self._scalars.lower(given)
        if name in ("count_if", "countif"):
            argument, conditions = TRUE, [*conditions, self._scalars.condition(given)]
        if function == "count" and isinstance(argument, Constant) and argument.text is not None:
            if not conditions:
                return Aggregate(function, None)
            argument = TRUE
        elif argument.type.kind in ("boolean", "null") and function != "count":
            argument = cast(argument, types.INTEGERS["INTEGER"])
        if conditions:
            argument = call("case", call("and", *conditions), argument, NULL)
        if function != "count":
            bounds(argument, self._facts, self._rows.source.table)
        return Aggregate(function, argument)


def _needs_delta(statement: Statement, key: exp.Expr) -> QueryRefused:
    return statement.refusal(
        key,
        f"The values of {to_sql(key)[:60]} are not public, or are too many to list. Showing them "
        "costs δ, and this query has none.",
        "Declare its values in the schema file, list them with IN (…), group by bins of it, or "
        "give the budget a delta.",
    )
