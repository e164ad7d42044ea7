"""Subqueries in expressions on private rows. Each becomes a join, a look-up or a constant."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend import joins, within
from dpsql.frontend.aggregation import Aggregation
from dpsql.frontend.block import Block
from dpsql.frontend.calls import written
from dpsql.frontend.context import Context, Scope, unusable
from dpsql.frontend.correlation import by_outer_rows
from dpsql.frontend.grouping import grouping_sets
from dpsql.frontend.joins import Source
from dpsql.frontend.knowledge import column_for, with_columns
from dpsql.frontend.padding import on_padding
from dpsql.frontend.rows import Rows, all_of
from dpsql.plan.expr import FALSE, NULL, TRUE, Column, Constant, Expr, columns, substituted
from dpsql.plan.functions import call, cast
from dpsql.plan.reductions import Reduction
from dpsql.plan.relations import Lookup, extended
from dpsql.plan.types import TEXT
from dpsql.syntax import is_aggregate, is_grouped, to_sql


class Compiler(Protocol):
    def relation(self, node: exp.Expr, scope: Scope) -> Rows | None: ...
    def public(self, node: exp.Expr, scope: Scope) -> None: ...
    def correlated(self, select: exp.Select, outer: Block) -> Block: ...


class _Matching(NamedTuple):
    """The rows of an EXISTS or IN, and how the outer rows meet them."""

    source: Source
    equal: list[Expr]  # what makes the test true
    maybe: list[Expr]  # what makes it true or NULL
    unknown: Expr  # of an outer row: whether the test is NULL where nothing matches
    frozen: bool


class Subqueries:
    def __init__(self, context: Context, compiler: Compiler) -> None:
        self._context, self._compiler = context, compiler

    def restrict(self, block: Block, node: exp.Expr) -> bool:
        negated = isinstance(node, exp.Not)
        test = (
            node.this.unnest()
            if negated and isinstance(node.this, exp.Paren)
            else node.this
            if negated
            else node
        ).copy()
        parts = _membership(test)
        if not parts or (not parts[0] and not self._is_correlated(block, parts[1])):
            return False
        subjects = [block.lower(subject) for subject in parts[0]]
        source, equal, maybe, unknown, frozen = self._matching(block, subjects, parts[1])
        rows, context = block.rows, self._context
        if negated:
            known = [] if unknown == FALSE else [call("not", unknown)]
            block.rows = joins.restricted(joins.join(context, rows, source, maybe, "anti"), known)
        else:
            # Public rows that match once are joined outright, so that they can list the groups.
            once = frozen and joins.matches(context, rows, source.rows, all_of(equal)) == 1
            block.rows = joins.join(context, rows, source, equal, "inner" if once else "semi")
        return True

    def value(self, block: Block, node: exp.Expr) -> Expr:
        nodes, query = _membership(node) or (None, _unwrapped(node))
        if not nodes and not self._is_correlated(block, query):
            return self._constant(block, node, query, exists=nodes is not None)
        if nodes is None:
            return self._scalar(block, query)
        subjects = [block.lower(subject) for subject in nodes]
        source, equal, maybe, unknown, _ = self._matching(block, subjects, query)
        (found,) = self._look_up(block, source, equal, [Reduction("exists")])
        if not subjects:
            return found
        if maybe != equal:
            unknown = call(
                "or", unknown, *self._look_up(block, source, maybe, [Reduction("exists")])
            )
        return call("case", found, TRUE, unknown, NULL, FALSE)

    def _is_correlated(self, block: Block, query: exp.Expr) -> bool:
        return self._context.is_correlated(query, block.scope)

    def _constant(self, block: Block, node: exp.Expr, query: exp.Expr, exists: bool) -> Expr:
        self._compiler.public(query, block.scope)
        value = exp.Exists(this=query) if exists else exp.Subquery(this=query)
        _, frozen = self._context.freeze(exp.Select(expressions=[value]), block.scope)
        found = Constant(frozen.values[0][0], frozen.header[0].type)
        # Text that equals a collated constant need not be that constant, so it is no literal.
        return call("coalesce", found, found) if found.type.collation else found

    def _matching(self, block: Block, subjects: list[Expr], query: exp.Expr) -> _Matching:
        node, conditions, frozen = query.copy(), [], None
        if self._is_correlated(block, query):
            inner = self._inner(
                block, query, {"order", "distinct"} | (set() if subjects else {"limit"})
            )
            if is_grouped(inner.select):
                self._group(inner)
            values = [inner.lower(item) for item in inner.select.expressions] if subjects else []
            rows, conditions = inner.rows, inner.correlated
        else:
            found = self._compiler.relation(query, block.scope)
            if not found:
                names, frozen = self._context.freeze(query, block.scope, distinct=True)
                found = Rows.public(frozen, names)
            rows = found.apart_from(block.rows.relation.columns)
            values = [field.expr for field in rows.fields]
        if len(values) < len(subjects):
            raise unusable("A column of this subquery")
        equal = [call("=", a, b) for a, b in zip(subjects, values, strict=False)]
        strict = list(equal) if frozen and len(equal) == 1 else []
        if rows.private and not joins.same_owner(block.rows, rows, all_of(conditions)):
            # Whether anyone else has a NULL id is not to be known, so ids must really be equal.
            strict = [each for each in equal if joins.same_owner(block.rows, rows, each)]
        loose = [each if each in strict else call("coalesce", each, TRUE) for each in equal]
        nulls = [call("is null", s) for s, e in zip(subjects, equal, strict=True) if e in strict]
        unknown: Expr = nulls[0] if len(nulls) == 1 else FALSE
        if frozen and strict and (not frozen.values[0] or None in frozen.values[0]):
            unknown = TRUE if frozen.values[0] else FALSE
        return _Matching(
            Source(rows, node), [*equal, *conditions], [*loose, *conditions], unknown, bool(frozen)
        )

    def _inner(self, block: Block, query: exp.Expr, allowed: set[str]) -> Block:
        clauses = {clause for clause, value in query.args.items() if value}
        extra = clauses - allowed - {"expressions", "from_", "joins", "where", "group", "having"}
        limit = query.args.get("limit")
        if (
            extra
            or not isinstance(query, exp.Select)
            or query.find(exp.Window)
            or (limit and to_sql(limit).strip() != "LIMIT 1")
        ):
            raise QueryRefused(
                "A correlated subquery on private rows may be one SELECT with FROM, WHERE, "
                "aggregates, and ORDER BY with LIMIT 1.",
                hint="Move the rest into a CTE.",
            )
        return self._compiler.correlated(query, block)

    def _group(self, inner: Block) -> None:
        keys: dict[Expr, exp.Expr] = {}
        sets = grouping_sets(inner.select, inner.scalars, inner.aliases, keys)
        own = set(columns(*inner.correlated)) & set(inner.rows.relation.columns)
        if len(sets) > 1 or not within.is_personal(inner.rows, [*keys]) or not own <= keys.keys():
            raise QueryRefused(
                "This subquery must GROUP BY the person, and be matched on its keys alone.",
                hint="Compare a scalar subquery instead, as in (SELECT COUNT(*) …) > 3.",
            )
        inner.group([*keys])

    def _scalar(self, block: Block, query: exp.Expr) -> Expr:
        node = query.copy()
        inner = self._inner(block, query, {"order", "limit", "distinct"})
        select, aggregated = inner.select, is_grouped(inner.select)
        if aggregated and (select.args.get("group") or select.args.get("having")):
            self._group(inner)
            aggregated = False
        if not aggregated:
            # Where several rows match, DuckDB would fail. The first in order is taken instead.
            terms = select.args["order"].expressions if select.args.get("order") else []
            value = within.comparable(inner.lower(select.expressions[0]))
            order = () if isinstance(value, Constant) else within.orderings(terms, inner.term)
            pick = Reduction("first" if order else "min", value, order)
            return self._look_up(block, Source(inner.rows, node), inner.correlated, [pick])[0]
        if inner.rows.private and not joins.same_owner(
            block.rows, inner.rows, all_of(inner.correlated)
        ):
            return self._released(block, inner, node)
        found = inner.aggregates()
        outputs = self._look_up(
            block, Source(inner.rows, node), inner.correlated, [*found.values()]
        )
        inner.computed |= dict(zip(found, outputs, strict=True))
        return inner.lower(select.expressions[0])

    def _released(self, block: Block, inner: Block, node: exp.Expr) -> Expr:
        """Answer an aggregate over other people with noise, for each key, and join that back."""
        subjects, keys = by_outer_rows(block, inner, node)
        select = inner.select
        empty = select.expressions[0].unalias().transform(_on_no_rows)
        columns_ = Aggregation(
            inner, lambda query: self._compiler.public(query, inner.scope), keys
        ).rewrite()
        select.set("expressions", [*select.expressions, *columns_])
        names, frozen = self._context.freeze(select, block.scope)
        rows = Rows.public(frozen, names).apart_from(block.rows.relation.columns)
        value, *by = rows.relation.columns
        equal = [call("=", a, b) for a, b in zip(subjects, by, strict=True)]
        counted = block.rows.row_count
        joined = joins.join(self._context, block.rows, Source(rows, node), equal, "left")
        block.rows = replace(joined, row_count=counted)
        with suppress(QueryRefused):  # it may call what is allowed only on released values
            default = block.lower(empty)
            if on_padding(default, frozenset()) != NULL:
                return call("case", call("is null", by[0]), default, value)
        return value

    def _look_up(
        self, block: Block, source: Source, conditions: list[Expr], wanted: list[Reduction]
    ) -> list[Column]:
        left, condition = _floats_as_text(block.rows, all_of(conditions))
        right = source.rows
        if right.private:
            joins.check_same_owner(left, source, condition)
        steps = len(left.relation.columns)
        outputs = [within.output_for(each, condition, steps) for each in wanted]
        added = dict(zip(outputs, wanted, strict=True))
        count = joins.matches(self._context, left, right, condition)
        relation = Lookup(left.relation, right.relation, condition, count, tuple(added.items()))
        block.rows = with_columns(self._context, left, relation, right, added, may_be_empty=True)
        return outputs


def _on_no_rows(node: exp.Expr) -> exp.Expr:
    if not is_aggregate(node):
        return node
    return exp.Literal.number(0) if written(node).name == "count" else exp.Null()


def _floats_as_text(rows: Rows, condition: Expr) -> tuple[Rows, Expr]:
    """Have a condition read the rows' floats from text, in which -0.0 and 0.0 are not equal."""
    floats = [
        c for c in columns(condition) if c.type.kind == "float" and c in rows.relation.columns
    ]
    texts = [cast(column, TEXT) for column in floats]
    made = [column_for("text", text.type, text, rows.relation.nodes) for text in texts]
    back = {column: cast(text, column.type) for column, text in zip(floats, made, strict=True)}
    relation = extended(rows.relation, list(zip(made, texts, strict=True)))
    return replace(rows, relation=relation), substituted(condition, back)


def _membership(node: exp.Expr) -> tuple[list[exp.Expr], exp.Expr] | None:
    """Return what an IN looks for, which for EXISTS is nothing, and where."""
    if isinstance(node, exp.Exists):
        return [], _unwrapped(node.this)
    query = node.args.get("query")
    if isinstance(node, exp.EQ) and isinstance(node.expression, exp.Any):
        query = node.expression.this
    if not isinstance(query, exp.Query):
        return None
    subjects = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
    return subjects, _unwrapped(query)


def _unwrapped(query: exp.Expr) -> exp.Expr:
    while isinstance(query, exp.Subquery) and query.is_wrapper:
        query = query.this
    return query
