"""Sort a query's relations into private and public, and cut it where aggregates cross over."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.aggregation import Aggregation, lists_people
from dpsql.frontend.block import Block
from dpsql.frontend.constants import is_constant
from dpsql.frontend.context import Context, Named, Scope
from dpsql.frontend.correlation import by_public_rows
from dpsql.frontend.grouping import grouping_sets
from dpsql.frontend.joins import Source, would_show_absence
from dpsql.frontend.rows import Rows
from dpsql.frontend.subqueries import Subqueries
from dpsql.frontend.unions import union
from dpsql.frontend.within import is_personal
from dpsql.plan.expr import Expr
from dpsql.syntax import is_grouped, own_nodes

_CLAUSES = {"expressions", "from_", "joins", "where", "with_", "order", "group", "having"}
_CLAUSES |= {"distinct", "qualify", "windows"}
_SOURCE_CLAUSES = {"this", "db", "catalog", "alias", "with_", "order", "joins"}

Item = tuple[exp.Expr, exp.Join | None, Rows | None]  # of a FROM clause, with its private rows


class Splitter:
    """Rewrites a query in place, until it reads only public and released tables."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._refusal = context.statement.refusal
        self._subqueries = Subqueries(context, self)
        self._numbers = count()
        self._person_keys: dict[int, exp.Expr] = {}  # by SELECT, for a refusal to point at

    def public(self, node: exp.Expr, scope: Scope) -> None:
        """Compile a relation whose rows the analyst will see."""
        if not self.relation(node, scope):
            return
        for select in node.find_all(exp.Select):
            if key := self._person_keys.get(id(select)):
                raise lists_people(self._context.statement, key)
        if node.find_ancestor(exp.Exists, exp.In, exp.Any):
            with self._context.statement.at(node):
                raise would_show_absence()
        raise self._refusal(
            node,
            "This would show individual rows, or combine them with other rows without noise.",
            "Aggregate them first, with COUNT, SUM or AVG, and GROUP BY for detail.",
        )

    def relation(self, node: exp.Expr, scope: Scope) -> Rows | None:
        """Return a relation's private rows, or None if it is public or released."""
        ctes = node.args.get("with_")
        defined = []
        for cte in ctes.expressions if ctes else ():
            defined.append(named := Named(next(self._numbers), cte, cte.copy(), scope))
            scope = {**scope, cte.alias.lower(): named}
            if ctes and ctes.args.get("recursive"):
                named.scope = scope
        rows = self._body(node, scope)
        if ctes:
            ctes.set("expressions", [n.node for n in defined if n.compiled and not n.rows])
            node.set("with_", ctes if ctes.expressions else None)
        return rows

    def correlated(self, select: exp.Select, outer: Block) -> Block:
        """Read the FROM and WHERE of a subquery that reads the rows of `outer`."""
        items = self._items(select, outer.scope)
        if not items:
            raise QueryRefused("This subquery has no FROM.", hint="Write its expression alone.")
        return self._block(select, outer.scope, items, outer)

    def _body(self, node: exp.Expr, scope: Scope) -> Rows | None:
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        done, rows = [], None
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            rows = self._table(node, scope)
        elif isinstance(node, exp.Subquery):
            done = [node.this]
            rows = self.relation(node.this, scope)
        elif isinstance(node, exp.SetOperation):
            _order_by_position(node)
            done = [node.this, node.expression]
            if any(sides := [self.relation(side, scope) for side in done]):
                self._allow(node, {"this", "expression", "distinct", "with_", "order"})
                with self._context.statement.at(node.expression):
                    return union(self._context, node, sides)
        if rows:
            self._allow(node, _SOURCE_CLAUSES)
            rows = _aliased(rows, node)
        if node.args.get("joins"):
            items = self._with_joins(node, rows, node, scope)
            if any(found for *_, found in items):
                return self._parenthesised(items, scope)
            done += [item for item, *_ in items]
        if not rows:
            self._nested(node, scope, done)
        return rows

    def _nested(self, node: exp.Expr, scope: Scope, done: Sequence[exp.Expr]) -> None:
        """Compile every relation inside a public one, but for its CTEs and those `done`."""

        def stops(inner: exp.Expr) -> bool:
            kinds = exp.Query | exp.Table | exp.With
            return inner is not node and (isinstance(inner, kinds) or any(inner is d for d in done))

        for inner in list(node.dfs(prune=stops)):
            if (
                stops(inner)
                and not isinstance(inner, exp.With)
                and all(inner is not d for d in done)
            ):
                self.public(inner, scope)

    def _table(self, node: exp.Table, scope: Scope) -> Rows | None:
        name, catalog = node.name.lower(), self._context.catalog
        if name in scope and not node.db:
            named = scope[name]
            if not named.compiled:
                named.compiled = True
                named.rows = self.relation(named.node.this, named.scope)
            return named.rows and named.rows.named(name, named.node.alias_column_names)
        if name not in catalog.tables:
            raise self._refusal(node, f"{node.name} is not defined here.", "Define it earlier.")
        if catalog.tables[name].privacy_unit is None:
            return None
        return Rows.of(catalog.relation(name), catalog.tables[name])

    def _items(self, select: exp.Select, scope: Scope) -> list[Item]:
        """Compile each FROM item, and return it with its join and its private rows."""
        first = select.args["from_"].this if select.args.get("from_") else None
        return self._with_joins(first, first and self.relation(first, scope), select, scope)

    def _with_joins(
        self, first: exp.Expr | None, rows: Rows | None, owner: exp.Expr, scope: Scope
    ) -> list[Item]:
        items: list[Item] = [(first, None, rows)] if first else []
        for join in owner.args.get("joins") or ():
            if isinstance(join.this, exp.Lateral) and any(rows for *_, rows in items):
                raise self._unsupported_join(join.this)
            items.append((join.this, join, self.relation(join.this, scope)))
        return items

    def _parenthesised(self, items: Sequence[Item], scope: Scope) -> Rows:
        """Return joins that stand in parentheses, whose tables keep their own names."""
        block = self._block(exp.Select(expressions=[]), scope, items, None)
        if block.foreign:
            raise self._unsupported_join(block.foreign[0])
        return replace(block.rows, fields=tuple(block.fields))

    def _unsupported_join(self, node: exp.Expr) -> QueryRefused:
        return self._refusal(
            node,
            "This form of join is not allowed on private rows.",
            "Use JOIN … ON, as an inner, outer, semi or anti join.",
        )

    def _select(self, select: exp.Select, scope: Scope) -> Rows | None:
        items = self._items(select, scope)
        if not any(rows for *_, rows in items):
            self._nested(select, scope, [node for node, *_ in items])
            return None
        block = self._block(select, scope, items, None)
        group, distinct = select.args.get("group"), select.args.get("distinct")
        if group and group.args.get("all") and all(map(is_constant, select.expressions)):
            select.set("group", None)  # DuckDB then finds nothing to group by, and keeps every row
        keys: dict[Expr, exp.Expr] = {}
        if is_grouped(select) or (
            distinct and not any(isinstance(n, exp.Window) for n in own_nodes(select))
        ):
            on = distinct and not is_grouped(select) and distinct.args.get("on")
            if on:
                keys = {block.term(node): node for node in on.expressions}
            sets = (
                [frozenset()] if on else grouping_sets(select, block.scalars, block.aliases, keys)
            )
            if block.foreign or len(sets) > 1 or not is_personal(block.rows, [*keys]):
                self._measure(block)
                return None
            self._person_keys[id(select)] = next(
                n for e, n in keys.items() if is_personal(block.rows, [e])
            )
            if is_grouped(select):
                block.group([*keys])
        if block.foreign:
            with self._context.statement.at(block.foreign[0]):
                raise would_show_absence()
        self._allow(select, _CLAUSES)
        return block.result()

    def _measure(self, block: Block) -> None:
        select = block.select
        self._allow(select, _CLAUSES | {"limit", "offset"})
        subjects, keys = by_public_rows(block) if block.foreign else ([], [])
        aggregation = Aggregation(block, lambda query: self.public(query, block.scope), keys)
        pairs = zip(aggregation.rewrite(), subjects, strict=True)
        equal = [exp.EQ(this=column, expression=exp.paren(subject)) for column, subject in pairs]
        if aggregation.keeps_a_row:
            released = select.args["from_"].this
            select.set("joins", [exp.Join(this=released, side="LEFT", on=exp.and_(*equal))])
            select.set("from_", exp.From(this=exp.select("NULL AS _dp_row").subquery()))
        elif equal:
            select.where(*equal, copy=False)

    def _block(
        self,
        select: exp.Select,
        scope: Scope,
        items: Sequence[Item],
        outer: Block | None,
    ) -> Block:
        sources = []
        for i, (node, join, rows) in enumerate(items):
            # A comma binds more loosely than JOIN, which matters once the right side is preserved.
            after_comma = any(
                j and list(filter(j.args.get, j.args)) == ["this"] for _, j, _ in items[:i]
            )
            if join and (
                join.method not in ("", "NATURAL")
                or (after_comma and join.side in ("RIGHT", "FULL"))
            ):
                raise self._unsupported_join(node)
            with self._context.statement.at(node):
                if join and not rows and node.args.get("joins"):  # as in a JOIN b JOIN c ON … ON …
                    rows = self._public_joins(node, scope)
                sources.append((Source(rows or self._public_rows(node, scope), node), join))
        block = Block(self._context, select, scope, self._subqueries, outer)
        block.read(sources)
        return block

    def _public_rows(self, node: exp.Expr, scope: Scope) -> Rows:
        """Return a public table, which stays in the engine, or else rows that are sent down."""
        catalog, name = self._context.catalog, node.name.lower()
        clauses = {clause for clause, value in node.args.items() if value}
        declared = isinstance(node, exp.Table) and name in catalog.tables
        if declared and (name not in scope or "db" in clauses) and clauses <= _SOURCE_CLAUSES:
            return _aliased(Rows.of(catalog.relation(name), catalog.tables[name]), node)
        if isinstance(node, exp.Subquery) and not node.alias and isinstance(node.this, exp.Table):
            return self._public_joins(node.this, scope)
        (alone := node.copy()).set("joins", None)
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=alone))
        names, frozen = self._context.freeze(query, scope)
        return Rows.public(frozen, names).named(node.alias_or_name)

    def _public_joins(self, first: exp.Expr, scope: Scope) -> Rows:
        joins = [(join.this, join, None) for join in first.args.get("joins") or ()]
        return self._parenthesised([(first, None, None), *joins], scope)

    def _allow(self, node: exp.Expr, clauses: set[str]) -> None:
        for clause, value in node.args.items():
            if value and clause not in clauses:
                culprit = value[0] if isinstance(value, list) else value
                if key := self._person_keys.get(id(node)):
                    raise lists_people(self._context.statement, key)
                keyword = {"pivots": "PIVOT", "by_name": "BY NAME"}.get(clause, clause.upper())
                raise self._refusal(
                    culprit if isinstance(culprit, exp.Expr) else node,
                    f"{keyword} on private rows would let one person's rows decide which others "
                    "are seen.",
                    f"Aggregate first, with COUNT, SUM or AVG, and apply {keyword} to the result.",
                )


def _aliased(rows: Rows, node: exp.Expr) -> Rows:
    alias = node.args.get("alias")
    return rows.named(alias.name, [column.name for column in alias.columns]) if alias else rows


def _order_by_position(union: exp.SetOperation) -> None:
    """ORDER BY may repeat an item of the first SELECT, which is about to be rewritten."""
    items = [item.unalias() for item in union.selects]
    for term in union.args["order"].expressions if union.args.get("order") else ():
        if term.this in items and not isinstance(term.this, exp.Column | exp.Literal):
            term.set("this", exp.Literal.number(items.index(term.this) + 1))
