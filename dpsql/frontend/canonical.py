"""One spelling for each measurement, so that replay sees through the order and form of its SQL."""

from dataclasses import fields, replace
from decimal import Decimal
from typing import Any

from dpsql.dialects.duckdb import sql
from dpsql.frontend.rows import all_of
from dpsql.plan.expr import Call, Constant, Expr, conjuncts, number
from dpsql.plan.functions import call
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Filter, Match, Relation
from dpsql.postprocess.outputs import Released

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}


def canonical(table: Released) -> Released:
    def respelled(measurement: Measurement) -> Measurement:
        return replace(measurement, source=_relation(measurement.source))

    return replace(table, parts=tuple(part.map(respelled) for part in table.parts))


def _relation(relation: Relation) -> Relation:
    changes: dict[str, Any] = {
        field.name: _relation(value)
        for field in fields(relation)
        if isinstance(value := getattr(relation, field.name), Relation)
    }
    if isinstance(relation, Filter | Match):
        changes["condition"] = all_of(_sorted(conjuncts(canonical_condition(relation.condition))))
    return replace(relation, **changes) if changes else relation


def canonical_condition(expr: Expr) -> Expr:
    if not isinstance(expr, Call):
        return expr
    name, args = expr.name, expr.args
    if name == "not":
        return call(name, canonical_condition(args[0]))
    if name in ("and", "or"):
        each = [canonical_condition(arg) for arg in args]
        flat = _sorted(
            [a for e in each for a in (e.args if isinstance(e, Call) and e.name == name else [e])]
        )
        return call(name, *flat) if flat[1:] else flat[0]
    if name in _MIRRORED and sorted(args, key=_rank) != list(args):
        name, args = _MIRRORED[name], args[::-1]
    if name not in (*_MIRRORED, "in") or not all(isinstance(arg, Constant) for arg in args[1:]):
        return replace(expr, name=name, args=args)
    subject, *values = args
    # x > 5.0 on an integer is x > 5, and x > 5.50 is x > 5.5.
    inner = subject.args[0] if isinstance(subject, Call) and subject.name == "cast" else subject
    widens = (
        inner.type.is_exact and subject.type.is_exact and inner.type.scale <= subject.type.scale
    )
    if widens and inner.type.limit_at(subject.type.scale) <= subject.type.limit:
        subject, values = inner, [_shortest(value) for value in values]
    values = _sorted(values)
    return call("=" if name == "in" and len(values) == 1 else name, subject, *values)


def _shortest(value: Expr) -> Expr:
    if not isinstance(value, Constant) or value.text is None:
        return value
    digits = f"{Decimal(value.text):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return number(Decimal(digits) if "." in digits else int(digits))


def _rank(expr: Expr) -> tuple[bool, str]:
    return isinstance(expr, Constant), sql(expr)


def _sorted(exprs: list[Expr]) -> list[Expr]:
    return sorted(set(exprs), key=sql) if exprs[1:] else exprs
