"""GROUP BY, windows and aggregates whose rows all belong to one person. They stay private."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.calls import written
from dpsql.frontend.context import Context
from dpsql.frontend.domains import one_spelling
from dpsql.frontend.facts import Facts
from dpsql.frontend.knowledge import column_for, known_of, lister, materialised, with_columns
from dpsql.frontend.rows import Rows
from dpsql.frontend.scalars import Scalars
from dpsql.plan.expr import Column, Constant, Expr, columns
from dpsql.plan.functions import call
from dpsql.plan.ownership import plain
from dpsql.plan.reductions import AGGREGATES, Frame, Ordering, Reduction
from dpsql.plan.relations import Group, Window
from dpsql.syntax import to_sql

Lower = Callable[[exp.Expr], Expr]

_AS_EXTREME = {"bool_and": "min", "bool_or": "max", "any_value": "min"}


def is_personal(rows: Rows, keys: Sequence[Expr]) -> bool:
    """Return whether rows that share these keys belong to one person."""
    return any(map(rows.relation.ownership.label, keys))


def comparable(expr: Expr) -> Expr:
    return one_spelling(expr, Facts({})) if expr.type.collation else expr


def orderings(terms: Sequence[exp.Expr], lower: Lower) -> tuple[Ordering, ...]:
    """Leave out constants, which order nothing, and which an engine refuses in ORDER BY."""
    return tuple(
        Ordering(comparable(value), bool(t.args.get("desc")), bool(t.args.get("nulls_first")))
        for t in terms
        if not isinstance(value := lower(t.this), Constant)
    )


def reduction(node: exp.Expr, scalars: Scalars) -> Reduction:
    """Return an aggregate over one person's rows."""
    found = written(node)
    name, argument = _AS_EXTREME.get(found.name, found.name), found.argument(scalars)
    picks = name in ("first", "last") or found.name == "any_value"
    order = orderings(found.order, scalars.lower) if picks else ()
    if name in ("arg_min", "arg_max") and argument:
        by = comparable(scalars.lower(found.args[1]))
        order = (Ordering(by, descending=name == "arg_max"),)
        argument = call("case", call("is null", by), Constant(None, argument.type), argument)
    if name == "last":
        order = tuple(Ordering(t.expr, not t.descending, not t.nulls_first) for t in order)
    if argument and (name.startswith("arg_") or (found.name == "any_value" and order)):
        name, order = "first", (Ordering(call("is null", argument)), *order)
    if name in ("first", "last") and found.conditions:  # the rows that pass come first
        passes = call("and", *map(scalars.condition, found.conditions))
        order = (Ordering(passes, descending=True), *order)
    order = tuple(term for term in order if columns(term.expr))
    name = "first" if name == "last" else name
    name += " distinct" * (found.distinct and name not in ("min", "max"))
    if name == "first" and isinstance(argument, Constant):
        name, order = "min", ()
    if name not in AGGREGATES:
        raise QueryRefused(
            f"{name.upper()} cannot be used within one person's rows.",
            hint="Use COUNT, SUM, AVG, MIN, MAX, MEDIAN, VAR, STDDEV, first, last, arg_min, "
            "arg_max, bool_and or bool_or.",
        )
    return Reduction(name, argument and comparable(argument), order)


def output_for(reduction: Reduction, *context: object) -> Column:
    return column_for(reduction.function, reduction.type, reduction, *context)


def grouped(
    context: Context, rows: Rows, keys: Sequence[Expr], reductions: Sequence[Reduction]
) -> tuple[Rows, list[Column], list[Column]]:
    """Return the groups, with their columns for the keys and for the aggregates."""
    rows, columns = materialised(context, rows, [comparable(key) for key in keys])
    rows, anchor = _anchored(context, rows, columns)
    every = tuple(dict.fromkeys([*columns, anchor]))
    outputs = [output_for(each, every) for each in reductions]
    added = dict(zip(outputs, reductions, strict=True))
    relation = Group(rows.relation, every, tuple(added.items()))
    facts = Facts({}, {key: known_of(context, rows, key) for key in every})
    listers = {key: lister(context, rows, key) for key in every}
    padded = rows.padded and rows.padded.intersection(every) | {anchor}
    result = Rows(relation, (), facts, listers=listers, padded=padded)
    return with_columns(context, result, relation, rows, added, False), columns, outputs


def windowed(
    context: Context, rows: Rows, partition: Sequence[Expr], function: Reduction, frame: Frame
) -> tuple[Rows, Column]:
    if not is_personal(rows, partition):
        raise QueryRefused(
            "This window would mix different people's rows without noise.",
            hint="PARTITION BY the person, or aggregate first and put the window on the result, "
            "as in SUM(COUNT(*)) OVER ().",
        )
    rows, anchor = _anchored(context, rows, partition)
    partition = tuple(dict.fromkeys([*partition, anchor]))
    # The same call further in saw other rows, so the name says where this one stands.
    output = output_for(function, partition, frame, rows.relation.nodes)
    relation = Window(rows.relation, output, function, partition, frame)
    return with_columns(context, rows, relation, rows, {output: function}, True), output


def window(
    node: exp.Window,
    select: exp.Select,
    scalars: Scalars,
    lower: Lower,
    adjust: Callable[[Expr], Expr],
) -> tuple[list[Expr], Reduction, Frame]:
    """Return a window call's partition, function and frame."""
    clauses, named = dict(node.args), {w.name.lower(): w for w in select.args.get("windows") or ()}
    while (base := clauses.pop("alias", None)) and (found := named.pop(base.name.lower(), None)):
        clauses = {**found.args, **{key: value for key, value in clauses.items() if value}}
    call_ = written(node.this)
    if call_.distinct or call_.order or node.this.find(exp.IgnoreNulls):
        raise QueryRefused(
            "A window on private rows cannot call with DISTINCT, ORDER BY or IGNORE NULLS.",
            hint="Filter or group in a subquery first.",
        )
    if call_.name == "any_value" and clauses.get("order"):
        raise QueryRefused(
            "any_value cannot take an ordered window on private rows.", hint="Use first_value."
        )
    name, args = _AS_EXTREME.get(call_.name, call_.name), call_.args
    name = {"first": "first_value", "last": "last_value", "rank_dense": "dense_rank"}.get(
        name, name
    )
    argument = call_.argument(scalars) if (args and name != "ntile") or name == "count" else None
    given = args[:1] if name == "ntile" else args[1:2] if name in ("lag", "lead") else []
    order = orderings(clauses["order"].expressions if clauses.get("order") else [], lower)
    offset = _whole(given[0], lower) if given else 1
    function = Reduction(name, argument and comparable(adjust(argument)), order, offset)
    frame = _frame(clauses.get("spec"), lower)
    if frame.unit == "RANGE" and not order:  # all are peers, however the engine breaks ties
        frame = Frame("RANGE", None, None)
    return [lower(key) for key in clauses.get("partition_by") or ()], function, frame


def _frame(spec: exp.Expr | None, lower: Lower) -> Frame:
    if not spec:
        return Frame()
    unit = spec.text("kind").upper()
    if unit not in ("ROWS", "RANGE") or spec.args.get("exclude"):
        raise QueryRefused("This frame is not allowed on private rows.", hint="Use ROWS BETWEEN.")

    def end(key: str) -> int | None:
        given = spec.args.get(key) or "CURRENT ROW"
        if isinstance(given, str):
            return None if given.upper() == "UNBOUNDED" else 0
        return _whole(given, lower) * (-1 if spec.text(f"{key}_side").upper() == "PRECEDING" else 1)

    return Frame("ROWS" if unit == "ROWS" else "RANGE", end("start"), end("end"))


def _whole(node: exp.Expr, lower: Lower) -> int:
    value = lower(node)
    if not isinstance(value, Constant) or value.type.kind != "integer" or value.text is None:
        raise QueryRefused(
            f"The offset {to_sql(node)[:40]} must be a whole number on private rows.",
            hint="Write it as a literal, and use ROWS rather than RANGE.",
        )
    return int(value.text)


def _anchored(context: Context, rows: Rows, keys: Sequence[Expr]) -> tuple[Rows, Column]:
    """Return a column that splits the keys' groups by person. A key that can be NULL in rows
    that have an owner would put different people in its NULL group."""
    anchors = rows.relation.ownership.anchors
    if own := next((key for key in map(plain, keys) if key in anchors), None):
        assert isinstance(own, Column)
        return rows, own
    relation = context.catalog.with_person(rows.relation)
    assert relation.ownership.person is not None
    return replace(rows, relation=relation), relation.ownership.person
