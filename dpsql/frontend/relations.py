"""Sort a query's relations into private and public, and cut it where aggregates cross over."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from dpsql.frontend.aggregation import Aggregation, Context
from dpsql.frontend.names import scalars_over
from dpsql.frontend.rows import Field, PrivateRows
from dpsql.plan.expr import conjuncts
from dpsql.plan.measurement import Scan
from dpsql.postprocess.outputs import Released
from dpsql.schema import Schema
from dpsql.syntax import is_grouped, to_sql

_PLAIN_CLAUSES = {"expressions", "from_", "where", "with_", "order"}
_GROUPED_CLAUSES = _PLAIN_CLAUSES | {"group", "having", "distinct", "qualify", "windows"}
_GROUPED_CLAUSES |= {"limit", "offset"}


@dataclass
class _Named:
    """A CTE. It is compiled when first read, so that an unused one costs nothing."""

    node: exp.CTE
    scope: "Scope"
    compiled: bool = False
    rows: PrivateRows | None = None


Scope = Mapping[str, _Named]


class Splitter:
    """Rewrites a query in place, until it reads only the tables in `released`."""

    def __init__(self, context: Context, schema: Schema, scans: Mapping[str, Scan]) -> None:
        self._context, self._schema, self._scans = context, schema, scans
        self._refusal = context.statement.refusal
        self._numbers = count()
        self.released: list[Released] = []

    def public(self, node: exp.Expr, scope: Scope) -> None:
        """Compile a relation whose rows the analyst will see."""
        if self._relation(node, scope):
            raise self._refusal(
                node,
                "This would show individual rows, or combine them with other rows without noise.",
                "Aggregate them first, with COUNT, SUM or AVG, and GROUP BY for detail.",
            )

    def _relation(self, node: exp.Expr, scope: Scope) -> PrivateRows | None:
        """Return a relation's private rows, or None if it is public or released."""
        ctes = node.args.get("with_")
        defined = []
        for cte in ctes.expressions if ctes else ():
            defined.append(named := _Named(cte, scope))
            scope = {**scope, cte.alias.lower(): named}
            if ctes and ctes.args.get("recursive"):
                named.scope = scope
        rows = self._body(node, scope)
        if ctes:
            ctes.set("expressions", [n.node for n in defined if n.compiled and not n.rows])
            node.set("with_", ctes if ctes.expressions else None)
        if rows and (alias := node.args.get("alias")):
            return rows.renamed(alias.name, [column.name for column in alias.columns])
        return rows

    def _body(self, node: exp.Expr, scope: Scope) -> PrivateRows | None:
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        inner, rows = None, None
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            rows = self._table(node, scope)
        elif isinstance(node, exp.Subquery):
            rows = self._relation(inner := node.this, scope)
        elif isinstance(node, exp.SetOperation):
            _order_by_position(node)
        if rows:
            self._allow(node, {"this", "db", "catalog", "alias", "with_", "order"})
        else:
            self._nested(node, scope, inner)
        return rows

    def _nested(self, node: exp.Expr, scope: Scope, done: exp.Expr | None) -> None:
        """Compile every relation inside a public one, but for its CTEs and the one `done`."""

        def stops(inner: exp.Expr) -> bool:
            return inner is not node and isinstance(inner, exp.Query | exp.Table | exp.With)

        for inner in list(node.dfs(prune=stops)):
            if stops(inner) and inner is not done and not isinstance(inner, exp.With):
                self.public(inner, scope)

    def _table(self, node: exp.Table, scope: Scope) -> PrivateRows | None:
        name = node.name.lower()
        if name in scope and not node.db:
            named = scope[name]
            if not named.compiled:
                named.compiled = True
                named.rows = self._relation(named.node.this, named.scope)
            return named.rows and named.rows.renamed(name, named.node.alias_column_names)
        table = self._schema.tables.get(name)
        if table is None or table.privacy_unit != "row":
            raise self._refusal(
                node,
                f"The table {node.name} does not have one row for each person.",
                "Only tables declared with privacy_unit: row can be queried.",
            )
        return PrivateRows.of(self._scans[name], table)

    def _select(self, select: exp.Select, scope: Scope) -> PrivateRows | None:
        source = select.args["from_"].this if select.args.get("from_") else None
        rows = source and self._relation(source, scope)
        if not rows:
            self._nested(select, scope, source)
            return None
        aggregates = is_grouped(select) or select.args.get("distinct")
        self._allow(select, _GROUPED_CLAUSES if aggregates else _PLAIN_CLAUSES)
        select.set("expressions", [each for i in select.expressions for each in _expanded(i, rows)])
        items, context = select.expressions, self._context
        aliases = {item.alias.lower(): item.this for item in reversed(items) if item.alias}
        scalars = scalars_over(context.statement, context.constants, rows, aliases)
        if where := select.args.get("where"):
            rows = rows.where(conjuncts(scalars.condition(where.this)))
        if not aggregates:
            fields = (Field("", i.alias_or_name or to_sql(i), scalars.lower(i)) for i in items)
            return replace(rows, fields=tuple(fields))
        select.set("where", None)
        aggregation = Aggregation(context, select, rows, scalars, lambda q: self.public(q, scope))
        self.released.append(aggregation.rewrite(f"_dp_released{next(self._numbers)}"))
        return None

    def _allow(self, node: exp.Expr, clauses: set[str]) -> None:
        for clause, value in node.args.items():
            if value and clause not in clauses:
                culprit = value[0] if isinstance(value, list) else value
                culprit = culprit if isinstance(culprit, exp.Expr) else node
                raise self._refusal(culprit, *_objection(clause))


def _objection(clause: str) -> tuple[str, str]:
    if clause in ("joins", "laterals"):
        return (
            "This join could mix one person's row with other rows before any noise is added.",
            "Aggregate each private table in a subquery, and join the results.",
        )
    keyword = {"windows": "WINDOW", "pivots": "PIVOT"}.get(clause, clause.upper())
    return (
        f"{keyword} on private rows would let one person's row decide which others are seen.",
        f"Aggregate first, with COUNT, SUM or AVG, and apply {keyword} to the result.",
    )


def _expanded(item: exp.Expr, rows: PrivateRows) -> list[exp.Expr]:
    """Return a select item, with a star written out as the columns that it stands for."""
    star = item.this if isinstance(item, exp.Column) else item
    if not isinstance(star, exp.Star):
        return [item]
    excluded = {column.name.lower() for column in star.args.get("except_") or ()}
    replaced = {alias.alias.lower(): alias.this for alias in star.args.get("replace") or ()}
    renamed = {alias.this.name.lower(): alias.alias for alias in star.args.get("rename") or ()}
    return [
        exp.Alias(
            this=replaced.get(name) or exp.column(field.name, quoted=True),
            alias=exp.to_identifier(renamed.get(name, field.name), quoted=True),
        )
        for field in rows.fields
        if (name := field.name.lower()) not in excluded
    ]


def _order_by_position(union: exp.SetOperation) -> None:
    """ORDER BY may repeat an item of the first SELECT, which is about to be rewritten."""
    items = [item.unalias() for item in union.selects]
    for term in union.args["order"].expressions if union.args.get("order") else ():
        if term.this in items and not isinstance(term.this, exp.Column | exp.Literal):
            term.set("this", exp.Literal.number(items.index(term.this) + 1))
