"""Split a SELECT that aggregates private rows into measurements and SQL on their results."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import duckdb
from sqlglot import exp

from dpsql.dialects.duckdb import sql
from dpsql.errors import QueryRefused
from dpsql.frontend.aggregates import Aggregate, released_form
from dpsql.frontend.block import Block
from dpsql.frontend.casts import is_zoned
from dpsql.frontend.constants import is_constant
from dpsql.frontend.facts import Facts, point
from dpsql.frontend.grouping import grouping_sets, key_type, parts_for
from dpsql.frontend.joins import would_show_absence
from dpsql.frontend.knowledge import facts_for, keys_for
from dpsql.frontend.measures import Measures
from dpsql.frontend.padding import on_padding
from dpsql.frontend.ranges import range_of
from dpsql.frontend.statement import Statement
from dpsql.frontend.statistics import bounds
from dpsql.frontend.within import is_personal
from dpsql.plan.expr import NULL, Expr
from dpsql.plan.measurement import Domain, Key, public_domains
from dpsql.plan.relations import Scan
from dpsql.postprocess.outputs import GROUPING, Output, Part, Released, key_column, output_column
from dpsql.postprocess.widths import holding
from dpsql.syntax import function_name, is_aggregate, is_grouped, own_nodes, to_sql, verbatim


class Aggregation:
    def __init__(
        self,
        block: Block,
        compile_subquery: Callable[[exp.Expr], None],
        matched_on: Sequence[Expr] = (),
    ) -> None:
        """`matched_on` are more keys, by which a query around this one picks its rows."""
        self._block, self._context, self._select = block, block.context, block.select
        self._scalars, self._aliases = block.scalars, block.aliases
        self._compile_subquery, self._matched_on = compile_subquery, matched_on
        self._items = list(self._select.expressions)
        self._aggregates: dict[Aggregate, exp.Expr] = {}
        self._notes: list[str] = []
        self._key_nodes: dict[Expr, exp.Expr] = {}
        self._has_totals = False
        self._read_within: list[exp.Column] = []  # our keys, where subqueries read them
        # With no GROUP BY, an outer row that matches no group still gets aggregates of no rows.
        self.keeps_a_row = bool(block.foreign) and not self._select.args.get("group")

    def rewrite(self) -> list[exp.Expr]:
        """Change the SELECT to read a released table, and return its columns for `matched_on`."""
        select = self._select
        sets = grouping_sets(select, self._scalars, self._aliases, self._key_nodes)
        self._key_nodes |= {e: select for e in self._matched_on if e not in self._key_nodes}
        matched = [list(self._key_nodes).index(expr) for expr in self._matched_on]
        self._has_totals = len(set(sets)) > 1
        items = [self._item(item) for item in self._items]
        for clause in ("order", "distinct"):
            self._positions_for_names(select.args.get(clause))
        for clause in ("having", "qualify", "windows", "order", "distinct", "limit", "offset"):
            value = select.args.get(clause)
            for node in value if isinstance(value, list) else [value] if value else []:
                self._replace_within(node)
        sets = [kept.union(matched) for kept in sets]
        name = self._context.release(lambda name: self._released(name, sets))
        for column in self._read_within:  # a subquery's own released table has the same names
            column.set("table", exp.to_identifier(name))
        having = select.args.get("having")
        select.set("expressions", items)
        select.set("from_", exp.From(this=exp.Table(this=exp.to_identifier(name))))
        select.set("where", having and exp.Where(this=having.this))
        if self._context.released[-1].outputs and not self._aggregates:
            select.where(verbatim(f"{output_column(0)}_low > 0"), copy=False)
        for clause in ("joins", "having", "group"):
            select.set(clause, None)
        return [exp.column(key_column(i)) for i in matched]

    def _released(self, name: str, sets: list[frozenset[int]]) -> Released:
        context, rows, nodes = self._context, self._block.rows, list(self._key_nodes.values())
        for expr, node in self._key_nodes.items():
            if is_personal(rows, [expr]):
                raise lists_people(context.statement, node)
        with context.statement.at(nodes[0] if nodes else self._select):
            keys, joint = keys_for(context, rows, list(self._key_nodes))
        additive = all(aggregate.function != "count distinct" for aggregate in self._aggregates)
        layout = parts_for(sets, lambda at: additive and _is_listed(keys, joint, at))
        unlisted = [at for at, _ in layout if not _is_listed(keys, joint, at)]
        if unlisted and not context.cost.delta:
            culprit = min(unlisted[0], key=lambda i: _is_listed(keys, joint, (i,)))
            raise _needs_delta(context.statement, nodes[culprit])
        all_rows = rows.row_count is not None and isinstance(rows.relation, Scan)
        known_rows = all_rows and not keys
        # Keys alone are listed from the schema, unless it matters to the query which are present.
        is_listing = _is_listing(context.statement.tree, self._select)
        counted = bool(unlisted) if self._aggregates else not (unlisted or is_listing)
        parts, outputs = [], tuple[Output, ...]()
        for written, served in layout:
            # In one order however they were written, so that the query is replayed.
            at = tuple(sorted(written, key=lambda i: sql(keys[i].expr))) if written[1:] else written
            measures = Measures(context, rows, *_among(keys, joint, at))
            selection, found, outputs = measures.plan(self._aggregates, counted, known_rows)
            free = (
                known_rows
                and bool(self._aggregates)
                and all(aggregate.argument is None for aggregate in self._aggregates)
            )
            parts.append(Part(at, served, () if free else found, selection))
        key_types = tuple(
            holding(key_type(expr), key.domain or ())
            for expr, key in zip(self._key_nodes, keys, strict=True)
        )
        notes, collations = tuple(self._notes), tuple(e.type.collation for e in self._key_nodes)
        return Released(
            name, key_types, outputs, tuple(parts), rows.row_count, all_rows, notes, collations
        )

    def _item(self, item: exp.Expr) -> exp.Expr:
        rewritten = self._whole(item.unalias())
        name = item.args.get("alias") or (item.this if isinstance(item, exp.Column) else None)
        if not name and self._select.find_ancestor(exp.From, exp.Join, exp.CTE, exp.SetOperation):
            name = _default_name(item)  # by which the query around this one may know it
        return exp.Alias(this=rewritten, alias=name.copy()) if name else rewritten

    def _whole(self, node: exp.Expr) -> exp.Expr:
        """Rewrite an item. A constant that is a key is NULL in the totals over it, as any key."""
        rewritten = self._released_form(node)
        if not is_constant(node):
            return rewritten
        with self._context.statement.at(node):
            self._context.constants.check(node)
        if self._has_totals:
            with suppress(QueryRefused, ValueError):
                key = list(self._key_nodes).index(self._scalars.lower(node))
                return exp.case().when(verbatim(f"{_total_bit(key)} = 0"), rewritten)
        return rewritten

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
            with self._context.statement.at(node):
                return released_form(node, self._scalars, lambda a: self._register(a, node))
        if (key := self._key(node)) is not None:
            column, around = exp.column(key_column(key)), node.parent
            converted = around and (
                isinstance(around, exp.AtTimeZone) or function_name(around) == "timezone"
            )
            # A released key is a TIMESTAMP, which would be converted the other way.
            return exp.cast(column, "TIMESTAMPTZ") if converted and is_zoned(node) else column
        if function_name(node) in ("grouping", "grouping_id"):
            known = list(self._key_nodes)
            keys = [known.index(self._scalars.lower(arg)) for arg in node.expressions]
            keys = keys or [*range(len(known))]
            bits = (f"{_total_bit(key)} * {1 << i}" for i, key in enumerate(reversed(keys)))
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
            with self._block.sealed():
                lowered = self._scalars.lower(node)
        except QueryRefused:
            return None  # Not a key, but above the noise any function of keys is allowed.
        return list(self._key_nodes).index(lowered) if lowered in self._key_nodes else None

    def _aliased(self, column: exp.Column) -> exp.Expr:
        name = column.name.lower()
        if column.table or name not in self._aliases:
            if self._block.find(column):
                raise self._context.statement.refusal(
                    column,
                    f"{column.name} would show the value of a single row.",
                    "Put it in GROUP BY, or inside an aggregate.",
                )
            return column.copy()  # a column of an outer query, which is public
        aliased = self._aliases.pop(name)
        try:
            return exp.Paren(this=self._whole(aliased))
        finally:
            self._aliases[name] = aliased

    def _subquery(self, query: exp.Expr) -> exp.Expr:
        self._compile_subquery(query)
        own = {source.alias_or_name.lower() for source in query.find_all(exp.Table, exp.Subquery)}
        for column in list(query.find_all(exp.Column)):
            if column.table and column.table.lower() not in own and self._block.find(column):
                column.replace(key := self._released_form(column))
                self._read_within += key.find_all(exp.Column)
        return query

    def _register(self, aggregate: Aggregate, node: exp.Expr) -> exp.Expr:
        rows = self._block.rows
        arguments = [each for each in (aggregate.argument, aggregate.other) if each]
        if aggregate not in self._aggregates and not aggregate.function.startswith("count"):
            facts = facts_for(self._context, rows, arguments)
            for argument in arguments:
                low, high = bounds(argument, facts)
                declared = range_of(argument, Facts(facts.declared))
                if low == high and low in declared and declared.low < declared.high:
                    self._notes.append(
                        f"Within its declared bounds, the filter leaves {to_sql(node)} only the "
                        f"value {float(low):g}. Values beyond them are clipped to that."
                    )
        padding = [on_padding(argument, rows.padded) for argument in arguments if rows.padded]
        zero = aggregate.function == "sum" and any(p and point(p) == 0 for p in padding)
        if rows.padded and NULL not in padding and not zero:
            raise would_show_absence()
        self._aggregates.setdefault(aggregate, node)
        zero = zero or (self.keeps_a_row and aggregate.function.startswith("count"))
        column = exp.column(output_column(list(self._aggregates).index(aggregate)))
        return (
            exp.Anonymous(this="coalesce", expressions=[column, exp.Literal.number(0)])
            if zero
            else column
        )


def _default_name(item: exp.Expr) -> exp.Expr | None:
    """Return the name that DuckDB gives an unnamed column."""
    with suppress(duckdb.Error):
        return exp.to_identifier(duckdb.SQLExpression(to_sql(item)).get_name(), quoted=True)
    return None


def _total_bit(key: int) -> str:
    return f"(({GROUPING} >> {key}) & 1)"


def _is_listing(query: exp.Expr, select: exp.Select) -> bool:
    """Return whether a query only passes on the rows of `select`, as a drop-down does."""
    while query is not select:
        clauses = query.args
        if (
            isinstance(query, exp.Select)
            and clauses.get("from_")
            and not (is_grouped(query) or clauses.get("joins"))
        ):
            query = clauses["from_"].this
        elif isinstance(query, exp.Subquery):
            query = query.this
        else:
            return False
    return True


def _among(
    keys: Sequence[Key], joint: Sequence[Domain], at: tuple[int, ...]
) -> tuple[tuple[Key, ...], tuple[Domain, ...]]:
    """Return some of the keys, with their joint domains cut down to them."""
    domains = []
    for domain in joint:
        if own := [i for i, key in enumerate(domain.keys) if key in at]:
            rows = domain.rows
            if len(own) < len(domain.keys):
                cut = dict.fromkeys(tuple(row[i] for i in own) for row in rows)
                rows = tuple(row for row in cut if row != (None,) * len(own))
            domains.append(Domain(tuple(at.index(domain.keys[i]) for i in own), rows))
    return tuple(keys[i] for i in at), tuple(domains)


def _is_listed(keys: Sequence[Key], joint: Sequence[Domain], at: tuple[int, ...]) -> bool:
    return public_domains(*_among(keys, joint, at)) is not None


def lists_people(statement: Statement, key: exp.Expr) -> QueryRefused:
    return statement.refusal(
        key,
        f"Each value of {to_sql(key)[:60]} belongs to one person, so this would list individuals.",
        "Group by something that many people share, or aggregate this result again in an outer "
        "query.",
    )


def _needs_delta(statement: Statement, key: exp.Expr) -> QueryRefused:
    return statement.refusal(
        key,
        f"The values of {to_sql(key)[:60]} are not public, or are too many to list. Showing them "
        "costs δ, and this query has none.",
        "Declare its values in the schema file, list them with IN (…), group by bins of it, or "
        "give the budget a delta.",
    )
