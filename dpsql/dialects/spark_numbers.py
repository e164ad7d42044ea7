"""Arithmetic as Spark SQL. With ANSI mode off, a decimal that overflows is NULL, as is x % 0."""

from collections.abc import Callable

from dpsql.dialects.spark_literals import Spelling, between, double, template, type_name
from dpsql.plan import types
from dpsql.plan.expr import Call, Expr
from dpsql.plan.functions.signature import text_of
from dpsql.plan.types import Type

INFINITY, NAN = double(float("inf")), double(float("nan"))
_WIDE = "DECIMAL(38,0)"


def retyped(value: str, source: Type, to: Type) -> str:
    same = type_name(source) == type_name(to)
    return value if same else f"TRY_CAST({value} AS {type_name(to)})"


def _result(value: str, expr: Call) -> str:
    return f"TRY_CAST({value} AS {type_name(expr.type)})"


def _is_long(of: Type) -> bool:
    return of.kind == "integer" and not of.is_wide


def _decimal(value: str, arg: Expr) -> str:
    return f"CAST({value} AS DECIMAL(19,0))" if _is_long(arg.type) else value


def _arithmetic(expr: Call, a: str, b: str) -> str:
    left, right = expr.args
    if not expr.type.is_exact:
        return f"({a} {expr.name} {b})"
    if _is_long(expr.type):  # whose limit leaves room for any operands
        a, b = retyped(a, left.type, expr.type), retyped(b, right.type, expr.type)
        return f"({a} {expr.name} {b})"
    return _result(f"{_decimal(a, left)} {expr.name} {_decimal(b, right)}", expr)


def _divided(expr: Call, a: str, b: str) -> str:
    """A float over 0 is infinite or NaN, where Spark would give NULL."""
    value = f"CASE WHEN {b} = 0 THEN {a} * pow({b}, -1) ELSE {a} / {b} END"
    return f"CAST({value} AS {expr.type.name})"


def _remainder(expr: Call, a: str, b: str) -> str:
    left, right = (arg.type for arg in expr.args)
    if not expr.type.is_exact:
        return f"CAST(CASE WHEN {b} = 0 THEN {a} * {NAN} ELSE {a} % {b} END AS {expr.type.name})"
    # At one scale the quotient has at most 38 digits. With more, Java would raise.
    shared = types.common([left, right])
    return _result(f"{retyped(a, left, shared)} % {retyped(b, right, shared)}", expr)


def _quotient(expr: Call, a: str, b: str) -> str:
    if not expr.type.is_exact:
        return f"CAST({a} / {b} AS {expr.type.name})"
    if not expr.type.is_wide:
        return f"({a} div {b})"
    # Spark's div gives 64 bits, and its division of decimals 20 digits, so take the high ones off.
    a, b, unit = f"CAST({a} AS {_WIDE})", f"CAST({b} AS {_WIDE})", f"{10**20}BD"
    high = ""
    if expr.type.limit >= 10**20:
        high = f" + CAST(coalesce({a} div ({b} * {unit}), 0) AS {_WIDE}) * {unit}"
        a = f"coalesce({a} % ({b} * {unit}), {a})"
    return f"(CAST(({a} - {a} % {b}) / {b} AS {_WIDE}){high})"


def _floor(x: str) -> str:
    """Spark's own floor gives a BIGINT."""
    return f"CASE WHEN rint({x}) > {x} THEN rint({x}) - 1 ELSE rint({x}) END"


_WHOLE: dict[str, Callable[[str], str]] = {
    "floor": _floor,
    "ceil": lambda x: f"(-{_floor(f'(-{x})')})",
    "trunc": lambda x: f"(signum({x}) * {_floor(f'abs({x})')})",
    "round": lambda x: f"round({x})",
}


def _rounding(expr: Call, x: str, *_: str) -> str:
    value, *given = expr.args
    digits = int(text_of(given[0])) if given else 0
    if value.type.is_exact:
        x, digits = _decimal(x, value), min(digits, value.type.scale)
        if expr.name == "trunc":
            down, up = (_result(f"{way}({x}, {digits})", expr) for way in ("floor", "ceil"))
            return f"CASE WHEN {x} < 0 THEN {up} ELSE {down} END"
        most = types.MAX_EXACT - 10**-digits // 2 if digits < 0 else types.MAX_EXACT
        if value.type.limit > most and not value.type.scale:  # Spark raises on a 39th digit
            x = between(x, f"-{most}BD", f"{most}BD")
        return _result(f"{expr.name}({x}, {digits})", expr)
    x, whole, unit = retyped(x, value.type, types.DOUBLE), _WHOLE[expr.name], 10 ** abs(digits)
    if digits > 0:
        scaled = f"({x} * {unit}D)"
        x = f"CASE WHEN abs({scaled}) < {INFINITY} THEN {whole(scaled)} / {unit}D ELSE {x} END"
    else:
        x = f"({whole(f'({x} / {unit}D)')} * {unit}D)" if digits else whole(x)
    return retyped(x, types.DOUBLE, expr.type)


def _even(_: Call, x: str) -> str:
    return f"(signum({x}) * -2 * {_floor(f'(-abs({x}) / 2)')})"


def _logarithm(expr: Call, x: str) -> str:
    """Spark's is NULL where IEEE's is not finite."""
    value = f"{expr.name}({x})"
    return f"CASE WHEN {x} = 0 THEN -{INFINITY} WHEN {x} < 0 THEN {NAN} ELSE {value} END"


def _power(_: Call, x: str, y: str) -> str:
    """Java makes 1 to an infinite or undefined power NaN."""
    one = f"{x} = 1 AND {y} IS NOT NULL OR {x} = -1 AND abs({y}) = {INFINITY}"
    return f"CASE WHEN {one} THEN 1D ELSE pow({x}, {y}) END"


def _bits(expr: Call, a: str, b: str) -> str:
    """Spark has no bit operations on decimals, so operands beyond 64 bits give NULL."""
    a, b = (f"TRY_CAST({each} AS BIGINT)" for each in (a, b))
    if expr.name == ">>":
        shifted = f"shiftright({a}, CAST(least({b}, 63) AS INTEGER))"
        width = 128 if expr.type.is_wide else expr.type.limit.bit_length()
        value = f"CASE WHEN {b} >= 0 AND {b} < {width} THEN {shifted} ELSE ({a} & {b}) * 0 END"
    else:
        value = f"{a} {expr.name.replace('xor', '^')} {b}"
    return _result(value, expr)


def _saturated(expr: Call, x: str, *_: str) -> str:
    most = f"{expr.type.limit}e-{expr.type.scale}BD"
    top, bottom = _result(most, expr), _result(f"-{most}", expr)
    x = _decimal(x, expr.args[0])
    fitted = _result(x, expr)
    return f"CASE WHEN {x} > {most} THEN {top} WHEN {x} < -{most} THEN {bottom} ELSE {fitted} END"


def _signed(expr: Call, x: str) -> str:
    x = retyped(x, expr.args[0].type, expr.type)
    if expr.type.is_wide:  # Spark negates a decimal in 34 digits
        negated = _result(f"0BD - {x}", expr)
        return f"greatest({x}, {negated})" if expr.name == "abs" else negated
    return f"abs({x})" if expr.name == "abs" else f"(-{x})"


_SAME = "sqrt cbrt exp sin cos tan asin acos atan degrees radians sinh cosh tanh"

SPELLINGS: dict[str, Spelling] = {
    **dict.fromkeys(("+", "-", "*"), _arithmetic),
    **dict.fromkeys(_WHOLE, _rounding),
    **dict.fromkeys(("negate", "abs"), _signed),
    **dict.fromkeys(("ln", "log10", "log2"), _logarithm),
    **dict.fromkeys(("&", "|", "xor", ">>"), _bits),
    **{name: template(name + "({})") for name in _SAME.split()},
    "/": _divided,
    "//": _quotient,
    "%": _remainder,
    "pow": _power,
    "even": _even,
    "cot": template("pow(tan({}), -1)"),
    "atan2": template("atan2({}, {})"),
    "isnan": template(f"({{}} = {NAN})"),  # which, unlike Spark's isnan, is NULL for NULL
    "isinf": template(f"(abs({{}}) = {INFINITY})"),
    "isfinite": template(f"(abs({{}}) < {INFINITY})"),
    "sign": template("CAST(nanvl(signum({}), 0D) AS TINYINT)"),
    "two to the": lambda _, x: f"shiftleft(1L, {between(x, 0, 62)})",
    "in 18 digits": _saturated,
}
