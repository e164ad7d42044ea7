"""Conversions as Spark SQL, by DuckDB's rules of rounding and spelling."""

from dpsql.dialects.spark_dates import DAYS, bounded, micros
from dpsql.dialects.spark_literals import (
    DAY,
    Spelling,
    between,
    double,
    quote,
    type_name,
    unsupported,
)
from dpsql.dialects.spark_numbers import INFINITY, NAN, retyped
from dpsql.plan import types
from dpsql.plan.expr import Call
from dpsql.plan.types import Type

# Spark reads more than DuckDB does, such as 1d and a bare year, so text must fit these first.
# Their quantifiers are possessive, and a decimal's exponent short, to keep the time linear.
_DIGITS = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)"
_EXACT = rf"({_DIGITS}(?:[eE][+-]?+\d{{1,3}})?)"
_FLOAT = rf"(?i)({_DIGITS}(?:e[+-]?+\d++)?|[+-]?+(?:nan|inf(?:inity)?))"
_DATE = r"\d{4,6}(?:-\d\d?-|/\d\d?/)\d\d?"
_CLOCK = r"\d\d?:\d\d?(?::\d\d?(?:\.\d++)?)?"
_ZONE = r"(?<=:\d\d|:\d\d\.\d{1,9})(?:Z|[+-]\d\d(?::?\d\d)?| [A-Za-z/_]{3,40})"
_TRUE, _FALSE = "'true', 't', 'yes', 'y', '1'", "'false', 'f', 'no', 'n', '0'"
_FLOAT_MAX = double(3.4028235677973362e38)  # the largest that rounds to a finite FLOAT
_FIRST_DAY = -719_162  # of the year 1


def _matched(text: str, pattern: str) -> str:
    """Return the pattern's group, or '' unless it is all of the text but for spaces."""
    whole = quote(rf"\A\s*+{pattern}\s*+\z")
    return f"regexp_extract({text}, {whole}, 1)"


def _from_text(x: str, to: Type) -> str:
    if to.kind == "boolean":
        true, false = f"lower({x}) IN ({_TRUE})", f"lower({x}) IN ({_FALSE})"
        return f"CASE WHEN {true} THEN true WHEN {false} THEN false END"
    if to.kind == "time":
        clock = _matched(x, f"(?:{_DATE}[ T])?({_CLOCK})(?:{_ZONE})?")
        return f"unix_micros(TRY_CAST('1970-01-01 ' || nullif({clock}, '') AS TIMESTAMP))"
    if to.is_time:
        found = _matched(x, f"({_DATE}(?:[ T]{_CLOCK})?)(?:{_ZONE})?")
        return f"TRY_CAST(translate({found}, '/', '-') AS {to.name})"
    plain = f"regexp_replace({x}, '(?<=[0-9])_(?=[0-9])', '')"
    if to.kind == "float":
        return f"TRY_CAST(replace(lower({_matched(plain, _FLOAT)}), '-nan', 'nan') AS {to.name})"
    wide = f"TRY_CAST({_matched(plain, _EXACT)} AS DECIMAL(38,{to.scale}))"
    if to.kind == "integer" and not to.is_wide:
        for pattern, base in (("0[xX]([0-9a-fA-F]{1,16})", 16), ("0[bB]([01]{1,64})", 2)):
            digits = f"conv({_matched(plain, pattern)}, {base}, 10)"
            wide = f"coalesce({wide}, TRY_CAST({digits} AS DECIMAL(38,0)))"
    return f"TRY_CAST({wide} AS {type_name(to)})"


def _zoned(_: Call, x: str) -> str:
    found = _matched(x, f"({_DATE}(?:[ T]{_CLOCK})?(?:{_ZONE})?)")
    dashed = f"regexp_replace({found}, '/(?=[0-9])', '-')"
    return f"TRY_CAST({dashed} AS TIMESTAMP)"


def _float_text(x: str) -> str:
    """Java writes 1.0E10 and 1.0E-5, where DuckDB writes 10000000000.0 and 1e-05."""
    java = f"CAST({x} AS STRING)"
    plain = f"TRY_CAST(TRY_CAST({java} AS DECIMAL(38,21)) AS STRING)"
    plain = f"regexp_replace({plain}, '(?<![.])0+$', '')"
    short = f"regexp_replace(replace({java}, '.0E', 'E'), 'E-(.)$', 'E-0$1')"
    short = f"lower(replace(replace(replace({short}, 'E', 'E+'), '+-', '-'), 'inity', ''))"
    size = f"abs(CAST({java} AS DOUBLE))"
    return f"CASE WHEN {size} >= 1e-4D AND {size} < 1e16D THEN {plain} ELSE {short} END"


def _to_text(x: str, source: Type) -> str:
    if source.kind == "float":
        return _float_text(x)
    if source.kind == "time":
        return f"substring(CAST(timestamp_micros({x}) AS STRING), 12)"
    if source.is_time:  # Spark writes +10000-01-01, and has no (BC)
        first = f"date_from_unix_date({_FIRST_DAY})"
        shown = f"replace(CAST({bounded(x, source)} AS STRING), '+', '')"
        return f"CASE WHEN {x} >= CAST({first} AS {source.name}) THEN {shown} END"
    shown = f"TRY_CAST({x} AS STRING)"  # which, unlike CAST, writes a decimal with no exponent
    no_units = source.name == f"DECIMAL({source.scale},{source.scale})"
    return f"replace({shown}, '0.', '.')" if no_units else shown


def _from_float(x: str, source: Type, to: Type) -> str:
    x = retyped(x, source, types.DOUBLE)
    if to.name == "FLOAT":
        fits = f"abs({x}) <= {_FLOAT_MAX} OR abs({x}) IN ({INFINITY}, {NAN})"
        return f"CASE WHEN {fits} THEN CAST({x} AS FLOAT) END"
    if to.kind == "decimal":
        steps = f"TRY_CAST(round({x} * 1e{to.scale}D) AS DECIMAL(38,0))"
        return f"TRY_CAST({steps} * 1e-{to.scale}BD AS {to.name})"
    if to.name == "BIGINT":  # Spark would take 2⁶³ for the largest
        x = f"CASE WHEN {x} < {double(2.0**63)} THEN {x} END"
    return f"TRY_CAST(rint({x}) AS {type_name(to)})" if to.is_exact else x


def _cast(expr: Call, x: str) -> str:
    source, to = expr.args[0].type, expr.type
    if source.name == to.name:
        return x
    if source.kind == "text":
        return _from_text(x, to)
    if to.kind == "text":
        return _to_text(x, source)
    if to.kind == "boolean":
        return f"({x} <> 0)"
    if source.kind == "float":
        return _from_float(x, source, to)
    if to.kind == "time":
        return f"pmod({micros(x, source)}, {DAY}L)"
    if to.kind == "timestamp":  # from a date, which can lie beyond any timestamp
        return f"timestamp_micros({between(f'unix_date({x})', -5 * DAYS, 5 * DAYS)} * {DAY}L)"
    if source.kind == "time":
        raise unsupported(f"A cast from TIME to {to.name}")
    if source.kind == "boolean":
        x = f"CAST({x} AS TINYINT)"
    # Spark would cut the fraction off.
    rounded = f"round({x})" if source.scale and to.kind == "integer" else x
    return f"TRY_CAST({rounded} AS {type_name(to)})"


SPELLINGS: dict[str, Spelling] = {"cast": _cast, "zoned text": _zoned}
