"""Functions of text. Each result's type bounds its length, and `effort` bounds the work."""

import math
import re
from collections.abc import Sequence

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, Expr
from dpsql.plan.functions.signature import Rule, cast, constant, signature, small, string, text_of
from dpsql.plan.types import BOOLEAN, Type

MAX_PATTERN_LENGTH = 1000

_POSITION = types.integer(2**32)


def _no_longer(value: Expr, *_: Expr) -> Type:
    return value.type


def _concat(name: str, args: Sequence[Expr]) -> Call:
    parts = tuple(cast(arg, types.TEXT) for arg in args)
    of_parts = [part.type for part in parts]
    return Call(name, parts, types.text(sum(t.limit for t in of_parts), of_parts))


def _replaced(value: Expr, old: Expr, new: Expr) -> Type:
    growth = max(len(text_of(new)) / max(len(text_of(old)), 1), 1)
    # In a chain, growth compounds only where one replacement can match what another put in.
    start = value
    while isinstance(start, Call) and start.name == "replace":
        if set(text_of(start.args[2])) & set(text_of(old)):
            start = value
            break
        start = start.args[0]
    return types.text(max(math.ceil(start.type.limit * growth), value.type.limit), [value.type])


def _repeated(value: Expr, times: Expr) -> Type:
    return types.text(max(value.type.limit, 1) * abs(int(text_of(times))), [value.type])


def _padded(value: Expr, width: Expr, padding: Expr) -> Type:
    if not text_of(padding):
        raise QueryRefused("The padding is empty.", hint="Pad with at least one character.")
    return types.text(abs(int(text_of(width))), [value.type])


def _pattern(arg: Expr) -> Expr | None:
    """Check a regular expression. The engine's are RE2, which takes linear time."""
    pattern = text_of(arg)
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise _too_long()
    # \C can split a character, and \Q would hide the pattern's structure from `effort`.
    if odd := {"C", "Q"}.intersection(re.findall(r"\\(.)", pattern, re.DOTALL)):
        raise QueryRefused(
            f"\\{min(odd)} is not allowed in a pattern on private rows.",
            hint="Use . for any character, and a backslash before each special one.",
        )
    return string(arg)


def _regexp_replaced(value: Expr, _: Expr, new: Expr, options: Expr | None = None) -> Type:
    copies = len(re.findall(r"\\\d", text_of(new))) + 1
    each = value.type.limit if options and "g" in text_of(options) else 1
    return types.text(value.type.limit * copies + each * len(text_of(new)), [value.type])


def _like(arg: Expr) -> Expr | None:
    """Accept only patterns that need no backtracking. The others go as regular expressions."""
    return None if "_" in text_of(arg) else _needle(arg)


def _needle(arg: Expr) -> Expr | None:
    if isinstance(arg, Constant) and arg.type.limit > MAX_PATTERN_LENGTH:
        raise _too_long()
    return string(arg)


def _too_long() -> QueryRefused:
    return QueryRefused(
        f"The pattern is longer than {MAX_PATTERN_LENGTH:,} characters.", hint="Shorten it."
    )


_text, _regexp, _number = constant(string), constant(_pattern), constant(small)

RULES: dict[str, Rule] = {
    **dict.fromkeys(("||", "concat"), _concat),
    **dict.fromkeys(
        ("lower", "upper", "reverse", "strip_accents", "nfc_normalize"),
        signature(string, returns=_no_longer),
    ),
    **dict.fromkeys(
        ("trim", "ltrim", "rtrim"), signature(string, _needle, returns=_no_longer, optional=1)
    ),
    **dict.fromkeys(
        ("left", "right", "array_extract"), signature(string, small, returns=_no_longer)
    ),
    **dict.fromkeys(("lpad", "rpad"), signature(string, _number, _text, returns=_padded)),
    **dict.fromkeys(
        ("contains", "starts_with", "ends_with"), signature(string, _needle, returns=BOOLEAN)
    ),
    **dict.fromkeys(("length", "strlen"), signature(string, returns=_POSITION)),
    **dict.fromkeys(("ascii", "unicode"), signature(string, returns=types.INTEGERS["INTEGER"])),
    **dict.fromkeys(
        ("regexp_matches", "regexp_full_match"),
        signature(string, _regexp, _text, returns=BOOLEAN, optional=1),
    ),
    "substring": signature(string, small, small, returns=_no_longer, optional=1),
    "strpos": signature(string, _needle, returns=_POSITION),
    "split_part": signature(string, _needle, small, returns=_no_longer),
    "replace": signature(string, _text, _text, returns=_replaced),
    "array_slice": signature(string, small, small, returns=_no_longer),
    "nth part": signature(string, _needle, small, returns=_no_longer),
    "translate": signature(string, _text, _text, returns=_no_longer),
    "repeat": signature(string, _number, returns=_repeated),
    "sha256": signature(string, returns=lambda value: types.text(64, [value.type])),
    "md5": signature(string, returns=lambda value: types.text(32, [value.type])),
    "like": signature(string, constant(_like), returns=BOOLEAN),
    "regexp_extract": signature(string, _regexp, _number, _text, returns=_no_longer, optional=2),
    "regexp_replace": signature(
        string, _regexp, _text, _text, returns=_regexp_replaced, optional=1
    ),
}
