"""An aggregate or window call, taken apart."""

from dataclasses import dataclass

from sqlglot import exp

from dpsql.frontend.canonical import canonical_condition
from dpsql.frontend.scalars import Scalars
from dpsql.plan import types
from dpsql.plan.expr import NULL, TRUE, Constant, Expr
from dpsql.plan.functions import call, cast
from dpsql.syntax import function_name

_SYNONYMS = {
    **dict.fromkeys(("count_star", "count_if", "countif"), "count"),
    **dict.fromkeys(("mean", "favg"), "avg"),
    **dict.fromkeys(("var", "variance"), "var_samp"),
    **dict.fromkeys(("quantile", "percentile_disc", "approx_quantile"), "quantile_disc"),
    **dict.fromkeys(("argmax", "max_by"), "arg_max"),
    **dict.fromkeys(("argmin", "min_by"), "arg_min"),
    "fsum": "sum",
    "stddev": "stddev_samp",
    "percentile_cont": "quantile_cont",
    "arbitrary": "any_value",
}
_TYPES = {"count_if": "HUGEINT", "countif": "HUGEINT", "fsum": "DOUBLE"}


@dataclass(frozen=True)
class Written:
    name: str  # of the function, under its usual name
    args: list[exp.Expr]
    distinct: bool
    order: list[exp.Expr]
    conditions: list[exp.Expr]  # of FILTER, and of count_if
    type: str | None = None  # in SQL, where this spelling has its own

    def argument(self, scalars: Scalars, position: int = 0) -> Expr | None:
        """Return an argument that is NULL where the filter fails; None where rows are counted."""
        value = scalars.lower(self.args[position]) if self.args else TRUE
        conditions = [scalars.condition(node) for node in self.conditions]
        is_count = self.name == "count" and not self.distinct
        if is_count and isinstance(value, Constant) and value.text is not None:
            if not conditions:
                return None
            value = TRUE
        if self.name in ("sum", "avg") and value.type.kind in ("boolean", "null"):
            value = cast(value, types.INTEGERS["INTEGER"])
        return (
            call("case", canonical_condition(call("and", *conditions)), value, NULL)
            if conditions
            else value
        )


def written(node: exp.Expr) -> Written:
    conditions, order, within = [], [], False
    while isinstance(node, exp.Filter | exp.WithinGroup):
        if isinstance(node, exp.Filter):
            conditions.append(node.expression.this)
        else:
            order, within = node.expression.expressions, True
        node = node.this
    name, args, distinct = function_name(node), list(node.expressions), False
    if args and isinstance(args[-1], exp.Order):
        order, args[-1] = args[-1].expressions, args[-1].this
    if args and isinstance(args[0], exp.Distinct):
        args, distinct = [*args[0].expressions, *args[1:]], True
    args = [arg for arg in args if not (arg.is_star and not isinstance(arg, exp.Query))]
    if name in ("count_if", "countif"):
        conditions, args = [*conditions, *args], []
    if name == "approx_count_distinct":
        name, distinct = "count", True
    args = [order[0].this, *args] if within else args
    return Written(_SYNONYMS.get(name, name), args, distinct, order, conditions, _TYPES.get(name))


def spellings(*names: str) -> set[str]:
    return {*names, *(synonym for synonym, name in _SYNONYMS.items() if name in names)}
