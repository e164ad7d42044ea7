"""The aggregates that can be released, and how each one that is written maps onto them."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.calls import Written, spellings, written
from dpsql.frontend.facts import point
from dpsql.frontend.grouping import key_type
from dpsql.frontend.scalars import Scalars
from dpsql.plan import types
from dpsql.plan.expr import NULL, Constant, Expr, string
from dpsql.plan.functions import call, cast
from dpsql.postprocess.outputs import Function
from dpsql.syntax import DIALECT, Parser

_DIRECT: dict[str, Function] = {
    "count": "count",
    "sum": "sum",
    "avg": "avg",
    "var_samp": "var_samp",
    "var_pop": "var_pop",
    "stddev_samp": "stddev_samp",
    "stddev_pop": "stddev_pop",
}
_ORDERED: dict[str, Function] = {
    "median": "quantile_cont",
    "quantile_cont": "quantile_cont",
    "quantile_disc": "quantile_disc",
    "min": "min",
    "max": "max",
}
# Aggregates of (y, x), over the rows that have both, in terms of those that are measured.
_SLOPE = "(covar_pop / nullif(var_x, 0))"
_CORRELATION = "(covar_pop / nullif(sqrt(var_x * var_y), 0))"
_OF_PAIRS = {
    "covar_pop": "covar_pop",
    "covar_samp": "covar_samp",
    "corr": f"CASE WHEN {_CORRELATION} IS NOT NULL THEN least(greatest({_CORRELATION}, -1), 1) END",
    "regr_r2": f"CASE WHEN {_CORRELATION} IS NOT NULL THEN least({_CORRELATION} ** 2, 1) END",
    "regr_slope": _SLOPE,
    "regr_intercept": f"(avg_y - {_SLOPE} * avg_x)",
    "regr_avgx": "avg_x",
    "regr_avgy": "avg_y",
}
NAMES = spellings(*_DIRECT, *_ORDERED, *_OF_PAIRS) | {"approx_count_distinct"}


@dataclass(frozen=True)
class Aggregate:
    function: Function
    argument: Expr | None  # None counts rows; a FILTER is part of it, as a CASE
    type: str  # of its result, in SQL
    other: Expr | None = None  # the second argument of a covariance
    fraction: Fraction = Fraction(0)  # of a quantile


Register = Callable[[Aggregate], exp.Expr]


def released_form(node: exp.Expr, scalars: Scalars, register: Register) -> exp.Expr:
    """Return SQL for an aggregate call, over the columns that `register` gives."""
    found = written(node)
    name = found.name
    if found.distinct and name == "count" and len(found.args) == 1:
        return register(Aggregate("count distinct", found.argument(scalars), "BIGINT"))
    if name not in NAMES or (found.distinct and name not in ("min", "max")):
        raise QueryRefused(
            f"{name.upper()}{'(DISTINCT …)' * found.distinct} over different people's rows cannot "
            "be answered privately.",
            hint="Use COUNT, SUM, AVG, VAR, STDDEV, a quantile, MIN, MAX, COVAR or CORR. Any "
            "aggregate may be applied to their results, in an outer query.",
        )
    if name in _OF_PAIRS:
        return _of_pairs(found, scalars, register)
    argument = found.argument(scalars)
    if name in _ORDERED and argument:
        return _ordered(found, argument, scalars, register)
    of = "BIGINT" if name == "count" else "DOUBLE"
    if name == "sum" and argument and argument.type.is_exact:
        of = "HUGEINT" if argument.type.kind == "integer" else f"DECIMAL(38,{argument.type.scale})"
    return register(Aggregate(_DIRECT[name], argument, found.type or of))


def _of_pairs(found: Written, scalars: Scalars, register: Register) -> exp.Expr:
    y, x = (found.argument(scalars, position) or NULL for position in (0, 1))
    paired = {
        name: call("case", call("is null", other), NULL, own)
        for name, own, other in (("x", x, y), ("y", y, x))
    }

    def measured(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        kind, which = node.name.split("_")
        if kind == "covar":
            return register(
                Aggregate("covar_pop" if which == "pop" else "covar_samp", y, "DOUBLE", x)
            )
        return register(Aggregate("avg" if kind == "avg" else "var_pop", paired[which], "DOUBLE"))

    return _parsed(_OF_PAIRS[found.name]).transform(measured)


def _ordered(found: Written, argument: Expr, scalars: Scalars, register: Register) -> exp.Expr:
    function, of = _ORDERED[found.name], argument.type
    result = (
        "DOUBLE" if function == "quantile_cont" and of.kind == "integer" else key_type(argument)
    )
    wrapper = "value"
    if of.is_time:
        to = "TIMESTAMP" if function == "quantile_cont" else of.name
        argument, result = call("date_part", string("epoch"), argument), "DOUBLE"
        wrapper = f"CAST(make_timestamp(CAST(value * 1000000 AS BIGINT)) AS {to})"
    elif of.kind == "boolean":
        argument, result = cast(argument, types.INTEGERS["INTEGER"]), "DOUBLE"
        wrapper = "(value >= 0.5)"
        function = "quantile_disc" if function == "quantile_cont" else function  # no midpoint

    def one(fraction: Fraction) -> exp.Expr:
        descending = fraction < 0 or bool(found.order and found.order[0].args.get("desc"))
        fraction = 1 - abs(fraction) if descending else fraction
        if descending and function == "quantile_disc":
            # Between two ranks it takes the first from the top, which is the later from below.
            fraction = min(fraction + Fraction(2, 10**9), Fraction(1))
        column = register(Aggregate(function, argument, result, fraction=fraction))
        return _parsed(wrapper).transform(lambda n: column if isinstance(n, exp.Column) else n)

    if not found.name.startswith("quantile"):
        if len(found.args) > 1:
            raise QueryRefused(f"{found.name} takes one argument here.", hint="Use a quantile.")
        return one(Fraction(found.name == "median", 2))
    given = found.args[1].unnest()
    if isinstance(given, exp.Array):
        listed = exp.Array(expressions=[one(_fraction(e, scalars)) for e in given.expressions])
        if not listed.expressions:
            raise QueryRefused("The list of fractions is empty.", hint="Write it as [0.1, 0.9].")
        return exp.case().when(exp.paren(listed.expressions[0]).is_(exp.null()).not_(), listed)
    return one(_fraction(given, scalars))


def _fraction(node: exp.Expr, scalars: Scalars) -> Fraction:
    value = scalars.lower(node)
    found = point(value) if isinstance(value, Constant) and value.type.is_number else None
    if found is None:
        raise QueryRefused("A quantile's fraction must be a number.", hint="Write it as in 0.9.")
    return found


def _parsed(sql: str) -> exp.Expr:
    (tree,) = Parser(dialect=DIALECT).parse(DIALECT.tokenize(sql), sql)
    assert tree is not None
    return tree
