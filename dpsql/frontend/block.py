"""One SELECT over private rows: its names, its FROM and WHERE, and what it does within a person."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend import joins, within
from dpsql.frontend.context import Context, Scope, unusable
from dpsql.frontend.joins import Source
from dpsql.frontend.knowledge import materialised
from dpsql.frontend.rows import Field, Rows
from dpsql.frontend.scalars import Scalars
from dpsql.plan import types
from dpsql.plan.expr import Expr, columns, number, substituted
from dpsql.plan.functions import call, cast
from dpsql.plan.ownership import JoinKind
from dpsql.plan.reductions import Frame, Reduction
from dpsql.syntax import is_aggregate, own_nodes, to_sql

_KINDS: dict[str, JoinKind] = {"LEFT": "left", "RIGHT": "left", "FULL": "full"}
_KINDS |= {"SEMI": "semi", "ANTI": "anti"}


class Subqueries(Protocol):
    def value(self, block: "Block", node: exp.Expr) -> Expr:
        """Return a subquery's value for each of the block's rows."""

    def restrict(self, block: "Block", node: exp.Expr) -> bool:
        """Apply a condition as a semi or anti join, if it is one."""


class Block:
    def __init__(
        self,
        context: Context,
        select: exp.Select,
        scope: Scope,
        subqueries: Subqueries,
        outer: "Block | None",
    ) -> None:
        self.context, self.select, self.scope, self.outer = context, select, scope, outer
        self._subqueries = subqueries
        self.scalars = Scalars(context.statement, context.constants, self._resolve)
        self.fields: list[Field] = []
        self.aliases: dict[str, exp.Expr] = {}
        self.correlated: list[Expr] = []  # conditions that read the rows of `outer`
        self.foreign: list[exp.Expr] = []  # conditions that read a public query around this one
        self.computed: dict[str, Expr] = {}  # aggregates, windows and subqueries, by their SQL
        self._keys: dict[Expr, Expr] = {}  # once grouped, the column of each key
        self._sealed = True  # while no step can be added to the rows
        self.rows: Rows

    def read(self, items: Sequence[tuple[Source, exp.Join | None]]) -> None:
        """Join the FROM items and apply WHERE."""
        steps = self._named(items)
        self.select.set(
            "expressions", [e for i in self.select.expressions for e in self._starred(i)]
        )
        self.aliases = {
            i.alias.lower(): i.this for i in reversed(self.select.expressions) if i.alias
        }
        filters = and_parts(self.select.args.get("where"))
        later = [node for node in filters if node.find(exp.Query)]
        where = self._conditions([node for node in filters if not node.find(exp.Query)])
        pool, pending = [steps[0][0]], []
        for i, (source, join, using) in enumerate(steps[1:], start=1):
            assert join is not None
            kind = _KINDS.get(join.side or join.kind, "inner")
            on = and_parts(join.args.get("on"))
            # A condition may move between here and WHERE if no join from here on pads these rows.
            early = not any(j and j.side in ("RIGHT", "FULL") for _, j, _ in steps[i:])
            if kind == "inner":
                moved = [node for node in on if early and node.find(exp.Query)]
                later += moved
                pool.append(source)
                pending += [*using, *self._conditions([node for node in on if node not in moved])]
                continue
            available = [*pending, *(where if early else ())]
            left = Source(joins.connect(self.context, pool, available), pool[0].node)
            where = [c for c in where if not early or c in available]
            left, source = (source, left) if join.side == "RIGHT" else (left, source)
            conditions = [
                *using,
                *(c for n in on for c in joins.factored(self.scalars.condition(n))),
            ]
            rows = joins.join(self.context, left.rows, source, conditions, kind)
            pool, pending = [Source(rows, join.this)], []
        self.rows = joins.connect(self.context, pool, [*pending, *where])
        self._sealed = False
        self.restrict(later)

    def restrict(self, nodes: Sequence[exp.Expr]) -> None:
        for node in nodes:
            with self.context.statement.at(node):
                if self._keys or not self._subqueries.restrict(self, node):
                    conditions = self._conditions([node])
                    self.rows = joins.restricted(self.rows, conditions)

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """Refuse, meanwhile, any subquery or window that has not been lowered already."""
        self._sealed = True
        try:
            yield
        finally:
            self._sealed = False

    def lower(self, node: exp.Expr) -> Expr:
        return substituted(self.scalars.lower(node), self._keys)

    def find(self, column: exp.Column) -> Field | None:
        name, table = column.name.lower(), column.table.lower()
        named = sorted((f for f in self.fields if f.name.lower() == name), key=lambda f: f.filters)
        return next((f for f in named if (f.table == table if table else not f.merged)), None)

    def aggregates(self) -> dict[str, Reduction]:
        """Return the SELECT's aggregates as ones over one person's rows, by their SQL."""
        found = {}
        for node in filter(is_aggregate, own_nodes(self.select)):
            with self.context.statement.at(node):
                found[to_sql(node)] = within.reduction(node, self.scalars)
        return found

    def group(self, keys: Sequence[Expr]) -> None:
        """Group within each person, and apply HAVING."""
        found = self.aggregates()
        self.rows, by, outputs = within.grouped(self.context, self.rows, keys, [*found.values()])
        self.computed = dict(zip(found, outputs, strict=True))
        self._keys = dict(zip(keys, by, strict=True))
        self.restrict(and_parts(self.select.args.get("having")))

    def result(self) -> Rows:
        """Return the private rows that the SELECT gives, after QUALIFY and DISTINCT."""
        items = self.select.expressions
        values = [self.lower(item) for item in items]
        qualify = self.select.args.get("qualify")
        # Every window sees the rows as they are before any part of QUALIFY has been applied.
        for node in own_nodes(qualify) if qualify else ():
            if isinstance(node, exp.Window):
                self.lower(node)
        self.restrict(and_parts(qualify))
        distinct = self.select.args.get("distinct")
        if distinct and distinct.args.get("on"):
            self._keep_first([self.term(node) for node in distinct.args["on"].expressions])
        elif distinct:
            if not within.is_personal(self.rows, values):
                raise self.context.statement.refusal(
                    items[0],
                    "DISTINCT here would merge different people's rows without noise.",
                    "Put the DISTINCT in an outer query.",
                )
            self.rows, by, _ = within.grouped(self.context, self.rows, values, [])
            values = list(by)
        names = (item.alias_or_name or to_sql(item) for item in items)
        fields = tuple(Field("", name, value) for name, value in zip(names, values, strict=True))
        return replace(self.rows, fields=fields)

    def term(self, node: exp.Expr) -> Expr:
        """Lower a term of ORDER BY or DISTINCT ON, where names are outputs' first."""
        if (node := node.unnest() if isinstance(node, exp.Paren) else node).is_int:
            return self.lower(self.select.expressions[int(node.name) - 1])
        bare = isinstance(node, exp.Column) and not node.table
        return self.lower(self.aliases.get(node.name.lower(), node) if bare else node)

    def _keep_first(self, keys: list[Expr]) -> None:
        order = self.select.args.get("order")
        rank = Reduction(
            "row_number", None, within.orderings(order.expressions if order else [], self.term)
        )
        rows, position = within.windowed(self.context, self.rows, keys, rank, Frame())
        self.rows = rows.where([call("=", position, number(1))])

    def _named(
        self, items: Sequence[tuple[Source, exp.Join | None]]
    ) -> list[tuple[Source, exp.Join | None, list[Expr]]]:
        """Give each FROM item its own column names, and return it with its USING conditions."""
        taken, steps = list(self.outer.rows.relation.columns if self.outer else ()), []
        for i, (source, join) in enumerate(items):
            rows = source.rows
            padded = (join and join.side in ("LEFT", "FULL")) or any(
                later and later.side in ("RIGHT", "FULL") for _, later in items[i + 1 :]
            )
            if padded:  # its expressions, even constants, must be NULL where it has no row
                rows, made = materialised(self.context, rows, [f.expr for f in rows.fields])
                pairs = zip(rows.fields, made, strict=True)
                rows = replace(rows, fields=tuple(replace(f, expr=c) for f, c in pairs))
            rows = rows.apart_from(taken)
            taken += rows.relation.columns
            with self.context.statement.at(source.node):
                steps.append(
                    (replace(source, rows=rows), join, self._add_fields(rows.fields, join))
                )
        return steps

    def _add_fields(self, fields: Sequence[Field], join: exp.Join | None) -> list[Expr]:
        names = [name.name.lower() for name in (join and join.args.get("using")) or ()]
        if join and join.method == "NATURAL":
            known = {field.name.lower() for field in self.fields}
            names = [field.name.lower() for field in fields if field.name.lower() in known]
        conditions: list[Expr] = []
        for name in names:
            if not all(any(f.name.lower() == name for f in side) for side in (self.fields, fields)):
                raise unusable(name)
            at = next(
                i for i, f in enumerate(self.fields) if f.name.lower() == name and not f.merged
            )
            left, right = self.fields[at], next(f for f in fields if f.name.lower() == name)
            conditions.append(call("=", left.expr, right.expr))
            side = join.side if join else ""
            value = {"RIGHT": right.expr, "FULL": call("coalesce", left.expr, right.expr)}
            self.fields[at] = Field("", left.name, value.get(side, left.expr))
            self.fields.append(replace(left, merged=True))
        hidden = bool(join and join.kind in ("SEMI", "ANTI"))
        self.fields += [replace(f, merged=f.name.lower() in names, filters=hidden) for f in fields]
        return conditions

    def _starred(self, item: exp.Expr) -> list[exp.Expr]:
        """Return a select item, with a star written out as the columns that it stands for."""
        star = item.this if isinstance(item, exp.Column) else item
        if not isinstance(star, exp.Star):
            return [item]
        table = item.text("table").lower()
        excluded = [column.parts for column in star.args.get("except_") or ()]
        replaced = {alias.alias.lower(): alias.this for alias in star.args.get("replace") or ()}
        renamed = {alias.this.name.lower(): alias.alias for alias in star.args.get("rename") or ()}
        left_out = {tuple(part.name.lower() for part in parts) for parts in excluded}
        items: list[exp.Expr] = []
        for field in self.fields:
            name = field.name.lower()
            shown = field.table == table if table else not (field.merged or field.filters)
            if shown and not left_out & {(name,), (field.table, name)}:
                column = exp.column(field.name, field.table or None, quoted=True)
                column.meta["field"] = field.expr
                alias = exp.to_identifier(renamed.get(name, field.name), quoted=True)
                items.append(exp.Alias(this=replaced.get(name) or column, alias=alias))
        return items

    def _conditions(self, nodes: Sequence[exp.Expr]) -> list[Expr]:
        """Lower conjuncts, and set aside those that read a query around this one."""
        found: list[Expr] = []
        for node in nodes:
            names = (part for part in own_nodes(node) if isinstance(part, exp.Column))
            if not self.outer and not all(
                self.find(n) or n.name.lower() in self.aliases for n in names
            ):
                self.foreign.append(node)
                continue
            condition = substituted(self.scalars.condition(node), self._keys)
            for part in joins.factored(condition):
                around = self.outer.rows.relation.columns if self.outer else ()
                is_correlated = any(column in around for column in columns(part))
                (self.correlated if is_correlated else found).append(part)
        return found

    def _resolve(self, node: exp.Expr) -> Expr | None:
        if isinstance(node, exp.Column):
            return self._column(node)
        is_subquery = isinstance(node, exp.Subquery | exp.Exists) or node.args.get("query")
        is_subquery = is_subquery or (
            isinstance(node, exp.EQ)
            and isinstance(node.expression, exp.Any)
            and node.expression.find(exp.Query)
        )
        if not (is_subquery or isinstance(node, exp.Window) or is_aggregate(node)):
            return None
        text = to_sql(node)
        if text not in self.computed and self._sealed:
            raise QueryRefused(
                "A subquery or a window cannot be used at this point of a join on private rows.",
                hint="Compute it in a subquery of the FROM clause, or move it to WHERE.",
            )
        if text not in self.computed and is_subquery:
            self.computed[text] = self._subqueries.value(self, node.copy())
        elif text not in self.computed and isinstance(node, exp.Window):
            self.computed[text] = self._window(node)
        return self.computed.get(text)

    def _window(self, node: exp.Window) -> Expr:
        partition, function, frame = within.window(
            node, self.select, self.scalars, self.lower, lambda e: substituted(e, self._keys)
        )
        self.rows, value = within.windowed(self.context, self.rows, partition, function, frame)
        args = node.this.expressions
        if function.function not in ("lag", "lead") or len(args) < 3:
            return value
        # The default stands in for a missing row, and not for a NULL in a row that is there.
        marker = replace(function, argument=cast(number(1), types.INTEGERS["INTEGER"]))
        self.rows, there = within.windowed(self.context, self.rows, partition, marker, frame)
        return call("case", call("is null", there), self.lower(args[2]), value)

    def _column(self, node: exp.Column) -> Expr:
        if starred := node.meta.get("field"):
            assert isinstance(starred, Expr)
            return starred
        if field := self.find(node):
            return field.expr
        name = node.name.lower()
        if not node.table and (aliased := self.aliases.pop(name, None)):
            try:
                return self.scalars.lower(aliased)
            finally:
                self.aliases[name] = aliased
        if self.outer and self.outer.find(node):
            return self.outer.lower(node)
        raise QueryRefused(
            f"{to_sql(node)} cannot be read from these private rows.",
            hint="A subquery may read the query directly around it, in WHERE.",
        )


def and_parts(clause: exp.Expr | None) -> list[exp.Expr]:
    """Return the conjuncts of a condition, or of a clause that holds one."""
    if clause is None:
        return []
    if isinstance(clause, exp.Where | exp.Having | exp.Qualify | exp.Paren):
        return and_parts(clause.this)
    if isinstance(clause, exp.And):
        return [part for node in clause.flatten(unnest=False) for part in and_parts(node)]
    return [clause]
