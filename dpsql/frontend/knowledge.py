"""Ranges and public values of columns that the schema does not describe: those of public
relations, which are read from them, and those computed within one person."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from dpsql.frontend.context import Context
from dpsql.frontend.domains import key_for
from dpsql.frontend.facts import Facts, Known, Range, point
from dpsql.frontend.ranges import escapes, may_be_null, range_of
from dpsql.frontend.rows import Lister, Rows, all_of
from dpsql.plan.expr import TRUE, Column, Constant, Expr, columns
from dpsql.plan.functions import call
from dpsql.plan.measurement import Domain, Key, KeyValue
from dpsql.plan.ownership import equalities, plain
from dpsql.plan.reductions import COUNTS, PICKS, SHARES, Reduction
from dpsql.plan.relations import Filter, Join, Relation, extended
from dpsql.plan.types import Type


def column_for(kind: str, of: Type, *definition: object) -> Column:
    """Return a column named for what it is, so that equal queries get equal plans."""
    return Column(f"{kind} {hashlib.sha256(repr(definition).encode()).hexdigest()[:10]}", of)


def facts_for(context: Context, rows: Rows, exprs: Sequence[Expr], listing: bool = False) -> Facts:
    """Return the facts, with the ranges of the public columns in `exprs`, and their values too
    if they are wanted for `listing` keys."""
    implied = dict(rows.facts.implied)
    for column in columns(*exprs):
        known, declared = implied.get(column, Known(or_null=True)), rows.facts.declaration(column)
        source = _component(rows, column)
        bounded = declared and declared.lower is not None and declared.upper is not None
        if source and not bounded and (column.type.is_number or column.type.is_time):
            ends = [
                point(Constant(e, column.type)) for e in context.public.extremes(source, column)
            ]
            # With no rows, any finite range will do.
            known = known._replace(range=Range(ends[0] or Fraction(0), ends[1] or Fraction(0)))
        if source and column.type.kind == "float":
            finite = context.public.distinct(source, [call("isfinite", column)])
            known = known._replace(escapes=(False,) in (finite or ()))
        if listing and known.values is None:
            found = rows.listers[column]() if column in rows.listers else None
            if source and (listed := context.public.distinct(source, [column])) is not None:
                found = tuple(value for (value,) in listed if value is not None)
            if found is not None:
                values = tuple(Constant(_text(value), column.type) for value in found or [None])
                known = known._replace(values=values)
        if source or column in rows.listers:
            implied[column] = known
    return replace(rows.facts, implied=implied)


def keys_for(context: Context, rows: Rows, exprs: Sequence[Expr]) -> tuple[list[Key], list[Domain]]:
    """Return group keys with their public values. Keys from the same public rows are listed
    together, so that no group pairs, say, a nation with another region."""
    keys: dict[int, Key] = {}
    together: dict[Relation, list[int]] = {}
    twins = [_public_twin(rows, expr) for expr in exprs]
    for i, expr in enumerate(twins):
        sources = {_component(rows, column) for column in columns(expr)}
        nullable = not isinstance(expr, Column) and any(c in rows.listers for c in columns(expr))
        if (
            len(sources) == 1
            and (source := sources.pop())
            and not (expr.type.collation or nullable)
        ):
            together.setdefault(source, []).append(i)
    joint = []
    for source, positions in together.items():
        listed = context.public.distinct(source, [twins[i] for i in positions])
        if listed is not None:
            listed = tuple(row for row in listed if any(value is not None for value in row))
            joint.append(Domain(tuple(positions), listed))
            keys |= {i: Key(twins[i]) for i in positions}
    for i, expr in enumerate(exprs):
        if i not in keys:
            keys[i] = _key(context, rows, expr)
    return [keys[i] for i in range(len(exprs))], joint


def _key(context: Context, rows: Rows, expr: Expr) -> Key:
    narrowed = any(expr in columns(condition) for condition in rows.conditions)
    listed = (
        isinstance(expr, Column)
        and not (narrowed or expr.type.collation)
        and rows.listers.get(expr)
    )
    if listed and (values := listed()) is not None:
        return Key(expr, values)
    facts = facts_for(context, rows, [expr], listing=True)
    return key_for(expr, facts, rows.conditions, context.sandbox)


def lister(context: Context, rows: Rows, expr: Expr) -> Lister:
    @cache
    def values() -> tuple[KeyValue, ...] | None:
        if expr.type.kind == "interval":
            return None
        (key,), joint = keys_for(context, rows, [expr])
        return tuple(value for (value,) in joint[0].rows) if joint else key.domain

    return values


def known_of(context: Context, rows: Rows, expr: Expr) -> Known:
    facts = facts_for(context, rows, [expr])
    span = Range() if expr.type.kind == "text" else range_of(expr, facts)
    return Known(span, or_null=may_be_null(expr, facts), escapes=escapes(expr, facts))


def known_after(context: Context, rows: Rows, reduction: Reduction, may_be_empty: bool) -> Known:
    """Return what is known of an aggregate over some of one person's `rows`."""
    name, argument, ownership = reduction.function, reduction.argument, rows.relation.ownership
    most = Fraction(ownership.cap) if ownership.cap else math.inf
    if name == "exists":
        return Known()
    if name in SHARES:
        return Known(Range(Fraction(0), Fraction(1)))
    if name in COUNTS:
        least = Fraction(argument is None and not (may_be_empty and name == "count"))
        return Known(Range(least, Fraction(reduction.offset) if name == "ntile" else most))
    assert argument is not None
    known = known_of(context, rows, argument)
    (low, high), or_null = known.range, known.or_null or may_be_empty
    if name == "sum" and low <= high:
        low, high = low * most if low < 0 else low, high * most if high > 0 else high
    elif name.startswith(("var", "stddev")) and low <= high:
        low, high, or_null = Fraction(0), (high - low) ** (2 if "var" in name else 1), True
    or_null = or_null or name in ("lag", "lead")
    return Known(Range(low, high), or_null=or_null, escapes=known.escapes)


def with_columns(
    context: Context,
    rows: Rows,
    relation: Relation,
    source: Rows,
    added: Mapping[Column, Reduction],
    may_be_empty: bool,
) -> Rows:
    """Return `rows` on a new relation, which has `added` aggregates over `source`."""
    implied: dict[Expr, Known] = {
        c: known_after(context, source, r, may_be_empty) for c, r in added.items()
    }
    picks = {c: r.argument for c, r in added.items() if r.function in PICKS and r.argument}
    return replace(
        rows,
        relation=relation,
        facts=replace(rows.facts, implied={**rows.facts.implied, **implied}),
        listers={**rows.listers, **{c: lister(context, source, e) for c, e in picks.items()}},
    )


def materialised(context: Context, rows: Rows, exprs: Sequence[Expr]) -> tuple[Rows, list[Column]]:
    """Return the rows with a column for each expression, and those columns."""
    # A column made further in may since have been padded with NULLs, and cannot be used again.
    step = rows.relation.nodes
    made = [e if isinstance(e, Column) else column_for("value", e.type, e, step) for e in exprs]
    new = {c: e for c, e in zip(made, exprs, strict=True) if c not in rows.relation.columns}
    if not new:
        return rows, made
    relation = extended(rows.relation, list(new.items()))
    if not rows.private:
        return replace(rows, relation=relation, publics=(relation,)), made
    implied: dict[Expr, Known] = {
        column: known_of(context, rows, expr) for column, expr in new.items()
    }
    return replace(
        rows,
        relation=relation,
        facts=replace(rows.facts, implied={**rows.facts.implied, **implied}),
        listers={**rows.listers, **{c: lister(context, rows, e) for c, e in new.items()}},
    ), made


def _component(rows: Rows, column: Column) -> Relation | None:
    """Return the public relation that has `column`, joined to those that conditions tie to it."""
    own = next((each for each in rows.publics if column in each.columns), None)
    if own is None:
        return None
    public = {c for each in rows.publics for c in each.columns}
    ties = [c for c in rows.conditions if public.issuperset(read := columns(c)) and read]
    members: list[Relation] = []
    reached = set(own.columns)
    while len(members) < len(grown := [p for p in rows.publics if reached & set(p.columns)]):
        members = grown
        reached |= {c for member in members for c in member.columns}
        reached |= {c for tie in ties if reached.intersection(columns(tie)) for c in columns(tie)}
    relation = members[0]
    for member in members[1:]:
        relation = Join(relation, member, TRUE, 1, "inner")
    ties = [tie for tie in ties if set(relation.columns).issuperset(columns(tie))]
    return Filter(relation, all_of(ties)) if ties else relation


def _public_twin(rows: Rows, expr: Expr) -> Expr:
    """Return the public column that a join has made equal to a key, or else the key."""
    if isinstance(expr, Column) and rows.publics and not _component(rows, expr):
        public = [column for each in rows.publics for column in each.columns]
        for own, other in equalities(all_of(rows.conditions), [expr], public):
            twin = plain(other)
            if plain(own) == expr and isinstance(twin, Column) and twin.type.kind == expr.type.kind:
                return twin if twin.type.scale == expr.type.scale else expr
    return expr


def _text(value: KeyValue) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
