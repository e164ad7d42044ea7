"""Functions of text as Spark SQL. Every text is bytewise there, so NOCASE is written out."""

from dpsql.dialects.spark_literals import Spelling, quote, template, unsupported
from dpsql.dialects.spark_patterns import escaped, wildcards
from dpsql.plan.expr import Call, Constant
from dpsql.plan.functions.signature import text_of

_SPACES = quote(" \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))))
_SIDES = {"trim": "BOTH", "ltrim": "LEADING", "rtrim": "TRAILING"}
_MAX_POSITION = 2**31 - 2
# Letters whose upper case is one letter in DuckDB, and several in Java.
_SMALL = "ßᾳῃῳ" + "".join(chr(row + i) for row in (0x1F80, 0x1F90, 0x1FA0) for i in range(8))
_CAPITAL = "ẞᾼῌῼ" + "".join(chr(ord(letter) + 8) for letter in _SMALL[4:])


def lower(x: str) -> str:
    """DuckDB maps each character to one, wherever it stands."""
    return f"lower(replace(replace({x}, 'İ', 'i'), 'Σ', 'σ'))"


def folded(expr: Call, *args: str) -> list[str]:
    """Return the arguments as their collation compares them."""
    nocase = any(arg.type.collation for arg in expr.args)
    return [lower(x) if nocase else x for x in args]


def _characters(x: str) -> str:
    return f"regexp_extract_all({x}, '(?s).', 0)"


def _upper(_: Call, x: str) -> str:
    letters = _characters(f"translate({x}, '{_SMALL}', '{_CAPITAL}')")
    each = f"array_join(transform({letters}, c -> if(length(upper(c)) = 1, upper(c), c)), '')"
    return f"if(octet_length({x}) = length({x}), upper({x}), {each})"


def _slice(x: str, start: str, end: str) -> str:
    """Return the characters between two offsets from 0, which may lie anywhere."""
    start, end = (f"int(least(greatest({at}, 0), {_MAX_POSITION}))" for at in (start, end))
    return f"substring({x}, {start} + 1, {end} - {start})"


def _long(x: str) -> str:
    return f"CAST({x} AS BIGINT)"


def _unless_null(value: str, *args: str) -> str:
    return f"CASE WHEN {' AND '.join(f'{x} IS NOT NULL' for x in args)} THEN {value} END"


def _positive(expr: Call) -> bool:
    return all(isinstance(a, Constant) and 0 < int(a.text or 0) < 2**30 for a in expr.args[1:])


def _offset(x: str, position: str) -> str:
    """Positions count from 1 at the start, or from -1 at the end."""
    return f"({_long(position)} + if({position} < 0, length({x}), -1))"


def _substring(expr: Call, x: str, position: str, *count: str) -> str:
    if _positive(expr):
        return f"substring({', '.join([x, position, *count])})"
    start = _offset(x, position)
    end = f"{start} + {count[0] if count else 2**32}"
    value = _slice(x, f"least({start}, {end})", f"greatest({start}, {end})")
    return _unless_null(value, position, *count)


def _left(expr: Call, x: str, count: str) -> str:
    return f"left({x}, if({count} < 0, length({x}) + {count}, {count}))"


def _right(expr: Call, x: str, count: str) -> str:
    return f"right({x}, if({count} < 0, length({x}) + {count}, {count}))"


def _character(expr: Call, x: str, position: str) -> str:
    start = _offset(x, position)
    return _unless_null(_slice(x, start, f"{start} + 1"), position)


def _sliced(expr: Call, x: str, first: str, last: str) -> str:
    return _unless_null(_slice(x, _offset(x, first), f"{_offset(x, last)} + 1"), first, last)


def _nth_part(expr: Call, x: str, _: str, position: str) -> str:
    separator = expr.args[1]
    if not isinstance(separator, Constant) or separator.text is None:
        raise unsupported("A separator that is no constant", "Write a literal separator.")
    parts = f"split({x}, {quote(escaped(separator.text))})" if separator.text else _characters(x)
    # Spark raises on the position 0.
    return f"try_element_at({parts}, CASE WHEN {position} <> 0 THEN {position} END)"


def _split_part(expr: Call, x: str, separator: str, position: str) -> str:
    return _unless_null(f"coalesce({_nth_part(expr, x, separator, position)}, '')", x, position)


def _position(expr: Call, *args: str) -> str:
    x, needle = folded(expr, *args)
    return _long(f"locate({needle}, {x})")


def _like(expr: Call, x: str, _: str) -> str:
    """Spark runs LIKE as a pattern that backtracks. The first place that fits a piece will do."""
    pattern = text_of(expr.args[1])
    if expr.args[0].type.collation:
        x, pattern = lower(x), "".join(c.lower()[0] for c in pattern)
    match pattern.split("%"):
        case [whole]:
            return f"({x} = {quote(whole)})"
        case [start, ""]:
            return f"startswith({x}, {quote(start)})"
        case ["", end]:
            return f"endswith({x}, {quote(end)})"
        case ["", middle, ""]:
            return f"contains({x}, {quote(middle)})"
    return f"({x} RLIKE {quote(wildcards([*map(escaped, pattern.split('%'))]))})"


def _trimmed(expr: Call, x: str, characters: str = _SPACES) -> str:
    return f"trim({_SIDES[expr.name]} {characters} FROM {x})"


def _search(name: str) -> Spelling:
    return lambda expr, *args: "{}({}, {})".format(name, *folded(expr, *args))


SPELLINGS: dict[str, Spelling] = {
    **dict.fromkeys(_SIDES, _trimmed),
    **{name: template(name + "({}, {}, {})") for name in ("lpad", "rpad", "replace", "translate")},
    "||": lambda _, *args: f"concat({', '.join(args)})",
    "concat": lambda _, *args: f"concat_ws('', {', '.join(args)})",
    "lower": lambda _, x: lower(x),
    "upper": _upper,
    "reverse": template(r"array_join(reverse(regexp_extract_all({}, '\\X', 0)), '')"),
    "left": _left,
    "right": _right,
    "array_extract": _character,
    "array_slice": _sliced,
    "substring": _substring,
    "contains": _search("contains"),
    "starts_with": _search("startswith"),
    "ends_with": template("endswith({}, {})"),  # on which DuckDB ignores a collation
    "length": template(_long("length({})")),
    "strlen": template(_long("octet_length({})")),
    "ascii": template("ascii({})"),
    "unicode": template("if({0} = '', -1, ascii({0}))"),
    "strpos": _position,
    "split_part": _split_part,
    "nth part": _nth_part,
    "repeat": template("repeat({}, {})"),
    "sha256": template("sha2({}, 256)"),
    "md5": template("md5({})"),
    "like": _like,
}
