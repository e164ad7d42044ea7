"""UNION of private rows, before any noise."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend import within
from dpsql.frontend.context import Context
from dpsql.frontend.facts import Facts, Known
from dpsql.frontend.knowledge import column_for, known_of, lister
from dpsql.frontend.rows import Field, Lister, Rows
from dpsql.plan import types
from dpsql.plan.expr import Call, Expr
from dpsql.plan.functions import cast
from dpsql.plan.measurement import KeyValue
from dpsql.plan.relations import Project, UnionAll


def union(context: Context, node: exp.SetOperation, found: Sequence[Rows | None]) -> Rows:
    sides = [replace(s, relation=context.catalog.with_person(s.relation)) for s in found if s]
    people = [person for side in sides if (person := side.relation.ownership.person)]
    if (
        not isinstance(node, exp.Union)
        or len(sides) < 2
        or len(people) == 1
        or any(s.padded for s in sides)
    ):
        raise QueryRefused(
            f"This {node.key.upper()} would combine private rows with other rows without noise.",
            hint="Aggregate each side first. Before that, only UNION can combine private tables, "
            "and only where they have the same kind of privacy_unit.",
        )
    pairs: list[Sequence[Expr]] = [*zip(*([f.expr for f in s.fields] for s in sides), strict=True)]
    pairs += [people] * bool(people)
    columns = [column_for("union", _shared(pair), i, pair) for i, pair in enumerate(pairs)]
    inputs, values = (
        [],
        [[_as(pair[i], c.type) for c, pair in zip(columns, pairs, strict=True)] for i in (0, 1)],
    )
    for side, own in zip(sides, values, strict=True):
        inputs.append(Project(side.relation, tuple(zip(columns, own, strict=True))))
    implied, listers = {}, {}
    for column, *exprs in zip(columns, *values, strict=True):
        a, b = (known_of(context, side, expr) for side, expr in zip(sides, exprs, strict=True))
        or_null, escapes = a.or_null or b.or_null, a.escapes or b.escapes
        implied[column] = Known(a.range.hull(b.range), None, or_null, escapes)
        listers[column] = _either(
            *(lister(context, s, e) for s, e in zip(sides, exprs, strict=True))
        )
    rows = Rows(UnionAll(*inputs), (), Facts({}, implied), listers=listers)
    shown = columns[: len(sides[0].fields)]
    if node.args.get("distinct"):
        if not within.is_personal(rows, shown):
            raise QueryRefused(
                "UNION would merge different people's rows without noise.",
                hint="Use UNION ALL, or select the person as well.",
            )
        rows, shown, _ = within.grouped(context, rows, shown, [])
    fields = (Field("", f.name, column) for f, column in zip(sides[0].fields, shown, strict=True))
    return replace(rows, fields=tuple(fields))


def _shared(pair: Sequence[Expr]) -> types.Type:
    kinds = {expr.type.kind for expr in pair}
    return (
        types.TEXT
        if "text" in kinds and len(kinds - {"null"}) > 1
        else types.common([e.type for e in pair])
    )


def _as(expr: Expr, to: types.Type) -> Expr:
    converted = cast(expr, to)
    return converted if converted.type == to else Call("cast", (converted,), to)


def _either(*listers: Lister) -> Lister:
    def values() -> tuple[KeyValue, ...] | None:
        each = [found for side in listers if (found := side()) is not None]
        return tuple(dict.fromkeys(v for found in each for v in found)) if len(each) == 2 else None

    return values
