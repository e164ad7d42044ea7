"""The types of aggregates and window functions."""

from collections.abc import Sequence

from dpsql.postgres.values import INTEGERS, OTHER, UNTYPED, Value

SYNONYMS = {"every": "bool_and"}

_FIXED = {
    name: of
    for of, names in {
        "bigint": "count row_number rank dense_rank ntile regr_count grouping",
        "double": "percent_rank cume_dist corr covar_pop covar_samp regr_slope regr_intercept "
        "regr_r2 regr_avgx regr_avgy regr_sxx regr_sxy regr_syy percentile_cont",
        "boolean": "bool_and bool_or",
        "text": "string_agg",
    }.items()
    for name in names.split()
}
_MEANS = ("avg", "stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp")
_PICKS = ("min", "max", "mode", "percentile_disc", "any_value", "bit_and", "bit_or", "bit_xor")
_PICKS_IN_FRAME = ("lag", "lead", "first_value", "last_value", "nth_value")
NAMES = frozenset((*_FIXED, *_MEANS, *_PICKS, *_PICKS_IN_FRAME, *SYNONYMS, "sum", "array_agg"))


def result(name: str, args: Sequence[Value], sql: str) -> Value:
    """Return the call `sql`, with its clauses, of a function of `args`."""
    if name in _FIXED:
        return Value(sql, _FIXED[name])
    of = OTHER if not args else "text" if args[0].type == UNTYPED else args[0].type
    whole = bool(args) and all(arg.is_whole for arg in args)
    if name == "sum" and of in ("smallint", "integer"):
        return Value(f"CAST({sql} AS BIGINT)", "bigint")
    if name == "sum":
        return Value(sql, "numeric" if of == "bigint" else of, whole=whole)
    if name in _MEANS:
        exact = of in (*INTEGERS, "numeric", "ratio")
        return Value(sql, "ratio" if exact else of if of == "interval" else "double")
    if name == "array_agg":
        return Value(sql, f"{of}[]")
    return Value(sql, of, whole=whole) if name in NAMES else Value(sql)
