"""An aggregate over many people that is asked for each row of an outer query.

It is released once for each value that the outer query matches it on. Where those values are
public, they list the groups.
"""

from contextlib import suppress

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend import joins
from dpsql.frontend.block import Block, and_parts
from dpsql.frontend.joins import Source
from dpsql.frontend.knowledge import keys_for
from dpsql.frontend.rows import Rows, all_of
from dpsql.plan.expr import Column, Expr
from dpsql.plan.functions import call
from dpsql.plan.ownership import equalities, plain
from dpsql.plan.relations import Frozen
from dpsql.sandbox import Rejected
from dpsql.syntax import is_grouped


def by_outer_rows(outer: Block, inner: Block, node: exp.Expr) -> tuple[list[Expr], list[Expr]]:
    """For a private outer query, return its side of each equality, and the keys to release by."""
    condition, around = all_of(inner.correlated), outer.rows.relation.columns
    pairs = equalities(condition, around, inner.rows.relation.columns)
    if len(pairs) < len(inner.correlated) or not pairs:
        raise _not_equalities()
    subjects, keys = [plain(a) for a, _ in pairs], [plain(b) for _, b in pairs]
    found, joint = keys_for(outer.context, outer.rows, subjects)
    if [len(domain.keys) for domain in joint] == [len(keys)]:
        header = tuple(Column(f"public {i}", key.expr.type) for i, key in enumerate(found))
        texts = [[None if v is None else str(v) for v in row] for row in joint[0].rows]
        _limit(
            inner, keys, Frozen(header, tuple(zip(*texts, strict=True)) or ((),) * len(keys)), node
        )
    return subjects, keys


def by_public_rows(inner: Block) -> tuple[list[exp.Expr], list[Expr]]:
    """For a public outer query, return its side of each equality, and the keys to release by."""
    subjects, keys, select = [], [], inner.select
    for condition in inner.foreign:
        sides = [condition.this, condition.expression] if isinstance(condition, exp.EQ) else []
        own = [[bool(inner.find(c)) for c in side.find_all(exp.Column)] for side in sides]
        at = next((i for i, flags in enumerate(own) if flags and all(flags)), None)
        if at is None or any(own[1 - at]) or not is_grouped(select):
            with inner.context.statement.at(condition):
                raise _not_equalities()
        keys.append(inner.lower(sides[at]))
        subjects.append(sides[1 - at])
    if around := select.parent_select:
        _limit_to_outer(inner, around, subjects, keys)
    return subjects, keys


def _limit_to_outer(
    inner: Block, around: exp.Select, subjects: list[exp.Expr], keys: list[Expr]
) -> None:
    tables = inner.context.catalog.tables

    def is_public(node: exp.Expr) -> bool:
        names = (table.name.lower() for table in node.find_all(exp.Table))
        named = (None if name in inner.scope else tables.get(name) for name in names)
        return all(table and table.privacy_unit is None for table in named)

    clauses = {key: around.args[key] for key in ("from_", "joins") if around.args.get(key)}
    sources = [clauses.get("from_"), *clauses.get("joins", ())]
    if not all(source and is_public(source) for source in sources):
        return
    query = exp.Select(expressions=[subject.copy() for subject in subjects])
    query.set("from_", clauses["from_"].copy())
    query.set("joins", [join.copy() for join in clauses.get("joins", ())])
    narrowing = [part.copy() for part in and_parts(around.args.get("where")) if is_public(part)]
    # The outer query's own filter narrows the list, unless it reads a query further out.
    for attempt in (query.where(*narrowing), query):
        with suppress(Rejected):
            _, frozen = inner.context.freeze(attempt, {}, distinct=True)
            return _limit(inner, keys, frozen, around)


def _limit(inner: Block, keys: list[Expr], wanted: Frozen, node: exp.Expr) -> None:
    rows = Rows.public(wanted, [""] * len(keys)).apart_from(inner.rows.relation.columns)
    equal = [call("=", a, b) for a, b in zip(keys, rows.relation.columns, strict=True)]
    inner.rows = joins.join(inner.context, inner.rows, Source(rows, node), equal, "inner")


def _not_equalities() -> QueryRefused:
    return QueryRefused(
        "This subquery would match private rows to other rows without noise.",
        hint="Match it on the person, or make it an aggregate that is matched by = alone.",
    )
