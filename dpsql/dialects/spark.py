"""Row expressions as Spark SQL that is total, and has the values that DuckDB's SQL would.

The SQL is for a session with `SETTINGS`. A function that has no spelling here is refused.
"""

from fractions import Fraction

from dpsql.dialects import (
    spark_casts,
    spark_dates,
    spark_formats,
    spark_numbers,
    spark_regexps,
    spark_text,
)
from dpsql.dialects.spark_literals import (
    Spelling,
    double,
    identifier,
    literal,
    template,
    unsupported,
)
from dpsql.errors import QueryRefused
from dpsql.plan.expr import Call, Column, Constant, Expr
from dpsql.plan.functions.logic import COMPARISONS
from dpsql.plan.types import BOOLEAN

MAX_SQL_LENGTH = 300_000

# Every setting that the meaning of this SQL is known to rest on, without spark.sql. before it.
SETTINGS = {
    "ansi.enabled": "false",  # so that overflow and a division by 0 give NULL
    "session.timeZone": "UTC",
    "timestampType": "TIMESTAMP_LTZ",
    "decimalOperations.allowPrecisionLoss": "false",
    "variable.substitute": "false",  # ${env:HOME} in a literal is text
    "parser.quotedRegexColumnNames": "false",
    "groupByOrdinal": "true",
    "icu.caseMappings.enabled": "true",
    "functionResolution.sessionOrder": "second",  # a temporary function hides no built-in one
    "path.enabled": "false",
    "legacy.allowNegativeScaleOfDecimal": "false",
    "legacy.interval.enabled": "false",
    "legacy.scalarSubqueryCountBugBehavior": "false",
    "legacy.truncateForEmptyRegexSplit": "false",
    "optimizer.decorrelateSubqueryLegacyIncorrectCountHandling.enabled": "false",
    "optimizer.decorrelateExistsSubqueryLegacyIncorrectCountHandling.enabled": "false",
}
# This must be off too, but Spark warns whenever it is set.
RAW_LITERALS = "spark.sql.parser.escapedStringLiterals"


def sql(expr: Expr) -> str:
    if "noaccent" in expr.type.collation:
        raise unsupported("Text under the collation NOACCENT", "Leave that COLLATE out.")
    if isinstance(expr, Column):
        return identifier(expr.name)
    if isinstance(expr, Constant):
        return literal(expr)
    if expr.name not in _SPELLINGS:
        raise unsupported(f"The function {expr.name}", "The owner can apply it in a view.")
    text = _SPELLINGS[expr.name](expr, *(_operand(expr, arg) for arg in expr.args))
    if len(text) > MAX_SQL_LENGTH:
        raise QueryRefused(
            "An expression on private rows is too large once it is made safe for Spark.",
            hint="Nest fewer functions, or compute some of them in a subquery.",
        )
    return text


def partition_sql(expr: Expr) -> str:
    """Return an expression so that Spark finds equal the values that DuckDB does."""
    (value,) = _compared(test := Call("=", (expr,), BOOLEAN), _operand(test, expr))
    return value


def grid_sql(value: Column, step: Fraction, low: int, high: int) -> str:
    """Return `value` in whole steps, as a BIGINT from `low` to `high`. NaN becomes NULL.

    A decimal goes through a float, which is several times faster. The three roundings on the way
    move a value of up to 2⁴⁴ steps by far less than half of one.
    """
    x = sql(value)
    if value.type.kind != "integer" or value.type.is_wide or step != 1:
        x = f"rint(CAST({x} AS DOUBLE) * {double(float(1 / step))})"
    # NaN compares above everything.
    top = f"CASE WHEN NOT isnan({x}) THEN {high}L END" if value.type.kind == "float" else f"{high}L"
    ends = f"WHEN {x} > {high}L THEN {top} WHEN {x} < {low}L THEN {low}L"
    return f"CASE {ends} ELSE CAST({x} AS BIGINT) END"


def _operand(call: Call, arg: Expr) -> str:
    """Spark's text can hold any bytes, and its functions raise on some that are no UTF-8."""
    stored = isinstance(arg, Column) or (isinstance(arg, Call) and arg.name in _LOGIC)
    as_bytes = call.name in _LOGIC and not any(each.type.collation for each in call.args)
    if arg.type.kind == "text" and stored and not as_bytes:
        return f"make_valid_utf8({sql(arg)})"
    return sql(arg)


def _compared(expr: Call, *args: str) -> list[str]:
    if expr.args[0].type.kind == "interval":
        return [f"({x}).total" for x in args]
    return spark_text.folded(expr, *args)


def _comparison(expr: Call, *args: str) -> str:
    operator = "<=>" if expr.name == "is not distinct from" else expr.name
    return "({1} {0} {2})".format(operator, *_compared(expr, *args))


def _in(expr: Call, *args: str) -> str:
    value, *listed = _compared(expr, *args)
    if expr.args[0].type.kind == "float":  # a long list becomes a set, where -0.0 is not 0.0
        value, *listed = (f"({x} + 0D)" for x in (value, *listed))
    return f"({value} IN ({', '.join(listed)}))"


def _choice(expr: Call, *args: str) -> str:
    return f"{expr.name}({', '.join(args)})" if len(args) > 1 else args[0]


def _case(_: Call, *args: str) -> str:
    *pairs, otherwise = args
    whens = (f"WHEN {a} THEN {b}" for a, b in zip(pairs[::2], pairs[1::2], strict=True))
    return f"CASE {' '.join(whens)} ELSE {otherwise} END"


def _connective(expr: Call, *args: str) -> str:
    return "(" + f" {expr.name.upper()} ".join(args) + ")"


_LOGIC: dict[str, Spelling] = {
    **dict.fromkeys((*COMPARISONS, "is not distinct from"), _comparison),
    **dict.fromkeys(("and", "or"), _connective),
    **dict.fromkeys(("coalesce", "least", "greatest"), _choice),
    "not": template("(NOT {})"),
    "is null": template("({} IS NULL)"),
    "in": _in,
    "case": _case,
}
_SPELLINGS = (
    _LOGIC
    | spark_casts.SPELLINGS
    | spark_numbers.SPELLINGS
    | spark_text.SPELLINGS
    | spark_regexps.SPELLINGS
    | spark_dates.SPELLINGS
    | spark_formats.SPELLINGS
)
