"""Put a FROM clause's relations together, in an order in which each row keeps one owner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.context import Context
from dpsql.frontend.facts import Facts, Known
from dpsql.frontend.padding import rejects
from dpsql.frontend.rows import Rows, all_of
from dpsql.plan.expr import Call, Column, Expr, columns, conjuncts
from dpsql.plan.functions import call
from dpsql.plan.ownership import JoinKind, equalities, links, plain, unique_sides
from dpsql.plan.relations import Ceiling, Join, Relation
from dpsql.syntax import to_sql


@dataclass(frozen=True)
class Source:
    rows: Rows
    node: exp.Expr  # to point at, and to name in a refusal


def factored(condition: Expr) -> list[Expr]:
    """Return a condition's conjuncts, with any that all branches of an OR share drawn out."""
    found = []
    for part in conjuncts(condition):
        if not (isinstance(part, Call) and part.name == "or"):
            found.append(part)
            continue
        branches = [conjuncts(branch) for branch in part.args]
        shared = [each for each in branches[0] if all(each in branch for branch in branches)]
        rest = [[each for each in branch if each not in shared] for branch in branches]
        found += [*shared, *([call("or", *map(all_of, rest))] if all(rest) else [])]
    return list(dict.fromkeys(found))


def reads_only(expr: Expr, *rows: Rows) -> bool:
    return {column for each in rows for column in each.relation.columns}.issuperset(columns(expr))


def restricted(rows: Rows, conditions: Sequence[Expr]) -> Rows:
    rows = _after_padding(rows, conditions)
    if rows.padded.intersection(columns(*conditions)):
        raise would_show_absence()
    return rows.where(conditions)


def connect(context: Context, sources: Sequence[Source], conditions: list[Expr]) -> Rows:
    """Join relations by inner joins, taking from `conditions` each one as soon as it applies."""

    def take(*rows: Rows) -> list[Expr]:
        taken = [condition for condition in conditions if reads_only(condition, *rows)]
        conditions[:] = [condition for condition in conditions if condition not in taken]
        return taken

    def preference(source: Source) -> tuple[int, int]:
        condition = all_of([c for c in conditions if reads_only(c, rows, source.rows)])
        if source.rows.private:
            return (0, 0) if same_owner(rows, source.rows, condition) else (3, 0)
        tied = equalities(condition, rows.relation.columns, source.rows.relation.columns)
        return (1, matches(context, rows, source.rows, condition)) if tied else (2, 0)

    waiting = [replace(s, rows=restricted(s.rows, take(s.rows))) for s in sources]
    # By name as well, so that the order in which tables are written does not prevent a replay.
    waiting.sort(key=lambda s: (not s.rows.private, [c.name for c in s.rows.relation.columns[:1]]))
    rows = waiting.pop(0).rows
    while waiting:
        best = min(range(len(waiting)), key=lambda i: preference(waiting[i]) if waiting[1:] else 0)
        source = waiting.pop(best)
        if source.rows.private:  # a refusal names the private table that was written last so far
            joined = [s for s in sources if all(s.node is not w.node for w in waiting)]
            source = replace(source, node=[s for s in joined if s.rows.private][-1].node)
        rows = join(context, rows, source, take(rows, source.rows), "inner")
    return rows


def join(
    context: Context, left: Rows, source: Source, conditions: Sequence[Expr], kind: JoinKind
) -> Rows:
    right = source.rows
    if kind in ("left", "semi", "anti"):
        own = [c for c in conditions if reads_only(c, right)]
        right, conditions = restricted(right, own), [c for c in conditions if c not in own]
    with context.statement.at(source.node):
        if right.private and not left.private:
            return _keeping_public(context, left, replace(source, rows=right), conditions, kind)
        if kind == "full" and left.private and not right.private:
            return _keeping_public(context, right, replace(source, rows=left), conditions, kind)
        condition = all_of(conditions)
        if right.private:
            check_same_owner(left, replace(source, rows=right), condition)
        if right.private and kind == "full":
            left = _with_person(context, left, right)
            right = _with_person(context, right, left)
        count = matches(context, left, right, condition)
        sides = left.relation, right.relation
        if right.private and kind not in ("semi", "anti"):
            sides = _with_ceiling(*sides, condition)
        relation = Join(*sides, condition, count, kind)
        if kind in ("semi", "anti"):
            semi = replace(
                left, relation=relation, publics=left.publics if left.private else (relation,)
            )
            return _after_padding(semi, conditions if kind == "semi" else ())
        if kind == "inner":
            return _after_padding(_merged(relation, left, right), conditions).knowing(conditions)
        if left.padded and rejects(condition, left.padded):
            right = replace(right, padded=frozenset(right.relation.columns))
        return _merged(relation, _nullable(left) if kind == "full" else left, _nullable(right))


def same_owner(left: Rows, right: Rows, condition: Expr) -> bool:
    a, b = left.relation, right.relation
    return bool(links(a.ownership, b.ownership, equalities(condition, a.columns, b.columns)))


def check_same_owner(left: Rows, source: Source, condition: Expr) -> None:
    if same_owner(left, source.rows, condition):
        return
    sides = left.relation.ownership, source.rows.relation.ownership
    names = [next((c.name for c in side.anchors if "." in c.name), None) for side in sides]
    hint = "Aggregate each side in a subquery, and join the results."
    if all(side.anchors for side in sides):
        same = sides[0].labels[sides[0].anchors[0]] == sides[1].labels[sides[1].anchors[0]]
        example = f", such as {names[0]} = {names[1]}" if same and all(names) else ""
        hint = f"Match the person or a declared link with a plain ={example}. Or a{hint[1:]}"
    written = to_sql(source.node)
    raise QueryRefused(
        f"The join with {written[:50] + '…' * (len(written) > 50)} could mix different people's "
        "rows before any noise is added.",
        hint=hint,
    )


def matches(context: Context, left: Rows, right: Rows, condition: Expr) -> int:
    """Return the most rows of a public `right` that one private row can meet."""
    if right.private or not left.private:
        return 1
    pairs = equalities(condition, left.relation.columns, right.relation.columns)
    return context.public.multiplicity(right.relation, [expr for _, expr in pairs])


def would_show_absence() -> QueryRefused:
    return QueryRefused(
        "This would show which public rows have a private row to match, without noise.",
        hint="Count the matches for each public row instead: GROUP BY its key, with COUNT of a "
        "private column, and filter on that count.",
    )


def _with_ceiling(left: Relation, right: Relation, condition: Expr) -> tuple[Relation, Relation]:
    """Where many rows meet many, cut one side well above its cap."""
    a, b, pairs = (
        left.ownership,
        right.ownership,
        equalities(condition, left.columns, right.columns),
    )
    if any(unique_sides(a, b, pairs)) or a.strict or b.strict:
        return left, right
    own, other = map(plain, links(a, b, pairs)[0])
    if b.cap and isinstance(other, Column):
        return left, Ceiling(right, other, 2 * b.cap)
    return Ceiling(left, own, 2 * a.cap) if a.cap and isinstance(own, Column) else left, right


def _keeping_public(
    context: Context, public: Rows, source: Source, conditions: Sequence[Expr], kind: JoinKind
) -> Rows:
    """Join with the public side preserved. Its unmatched rows come back as empty public groups."""
    if kind in ("semi", "anti"):
        raise would_show_absence()
    swapped = replace(source, rows=public)
    rows = join(context, source.rows, swapped, conditions, "left" if kind == "full" else "inner")
    if kind == "inner":
        return rows
    # The ON clause does not narrow the list of groups.
    kept = tuple(c for c in rows.conditions if c not in conditions)
    return replace(rows, conditions=kept, padded=frozenset(source.rows.relation.columns))


def _after_padding(rows: Rows, conditions: Sequence[Expr]) -> Rows:
    """Once a condition drops the padded rows, leaving them out changes no answer."""
    touching = [c for c in conditions if rows.padded.intersection(columns(c))]
    if any(rejects(condition, rows.padded) for condition in touching):
        return replace(rows, padded=frozenset())
    return rows


def _merged(relation: Relation, left: Rows, right: Rows) -> Rows:
    a, b = left.facts, right.facts
    return Rows(
        relation,
        (),
        Facts({**a.declared, **b.declared}, {**a.implied, **b.implied}),
        (*left.conditions, *right.conditions),
        (*left.publics, *right.publics) if relation.ownership.private else (relation,),
        {**left.listers, **right.listers},
        left.padded | right.padded,
    )


def _nullable(rows: Rows) -> Rows:
    """Return what is still known of one side of a join, once it may be all NULL."""
    declared = {c: replace(d, nullable=True) for c, d in rows.facts.declared.items()}
    implied: dict[Expr, Known] = {
        expr: known._replace(or_null=True)
        for expr, known in rows.facts.implied.items()
        if isinstance(expr, Column)
    }
    # A lister marks a public column whose functions must be listed on NULL as well.
    unlisted = {column: lambda: None for public in rows.publics for column in public.columns}
    facts, listers = Facts(declared, implied), {**rows.listers, **unlisted}
    return replace(rows, facts=facts, conditions=(), listers=listers)


def _with_person(context: Context, rows: Rows, other: Rows) -> Rows:
    relation = context.catalog.with_person(rows.relation, other.relation.columns)
    return replace(rows, relation=relation)
