"""Functions of text. None can be made slow, or long, by the choice of its arguments."""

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
    return types.text(math.ceil(value.type.limit * growth), [value.type])


def _padded(value: Expr, width: Expr, padding: Expr) -> Type:
    if not text_of(padding):
        raise QueryRefused("The padding is empty.", hint="Pad with at least one character.")
    return types.text(abs(int(text_of(width))), [value.type])


def _pattern(arg: Expr) -> Expr | None:
    """Check a regular expression. The engine's are RE2, which takes linear time."""
    pattern = text_of(arg)
    repeated = len(pattern) * max(map(int, re.findall(r"[{,](\d+)(?=[,}])", pattern)), default=1)
    nested = re.search(r"\}.*\)\{", pattern, re.DOTALL) and re.search(r"[{,]\d\d", pattern)
    if len(pattern) > MAX_PATTERN_LENGTH or repeated > MAX_PATTERN_LENGTH * 10 or nested:
        raise QueryRefused(
            f"The pattern is longer than {MAX_PATTERN_LENGTH:,} characters, or repeats too much.",
            hint="Shorten it, or use + and * instead of large counts.",
        )
    if "C" in re.findall(r"\\(.)", pattern):
        raise QueryRefused(r"\C can split a character.", hint="Use . instead.")
    return string(arg)


def _regexp_replaced(value: Expr, _: Expr, new: Expr, options: Expr | None = None) -> Type:
    copies = len(re.findall(r"\\\d", text_of(new))) + 1
    each = value.type.limit if options and "g" in text_of(options) else 1
    return types.text(value.type.limit * copies + each * len(text_of(new)), [value.type])


def _like(arg: Expr) -> Expr | None:
    """Accept only patterns that need no backtracking. The others go as regular expressions."""
    simple = "_" not in text_of(arg) and len(text_of(arg)) <= MAX_PATTERN_LENGTH
    return string(arg) if simple else None


def _needle(arg: Expr) -> Expr | None:
    long = isinstance(arg, Constant) and arg.type.limit > MAX_PATTERN_LENGTH
    return None if long else string(arg)


_text, _regexp, _number = constant(string), constant(_pattern), constant(small)

RULES: dict[str, Rule] = {
    **dict.fromkeys(("||", "concat"), _concat),
    **dict.fromkeys(
        ("lower", "upper", "reverse", "strip_accents"), signature(string, returns=_no_longer)
    ),
    **dict.fromkeys(
        ("trim", "ltrim", "rtrim"), signature(string, _needle, returns=_no_longer, optional=1)
    ),
    **dict.fromkeys(("left", "right"), signature(string, small, returns=_no_longer)),
    **dict.fromkeys(("lpad", "rpad"), signature(string, _number, _text, returns=_padded)),
    **dict.fromkeys(
        ("contains", "starts_with", "ends_with"), signature(string, _needle, returns=BOOLEAN)
    ),
    **dict.fromkeys(("length", "strlen", "ascii"), signature(string, returns=_POSITION)),
    **dict.fromkeys(
        ("regexp_matches", "regexp_full_match"),
        signature(string, _regexp, _text, returns=BOOLEAN, optional=1),
    ),
    "substring": signature(string, small, small, returns=_no_longer, optional=1),
    "strpos": signature(string, _needle, returns=_POSITION),
    "split_part": signature(string, _needle, small, returns=_no_longer),
    "replace": signature(string, _text, _text, returns=_replaced),
    "md5": signature(string, returns=types.text(32)),
    "like": signature(string, constant(_like), returns=BOOLEAN),
    "regexp_extract": signature(string, _regexp, _number, _text, returns=_no_longer, optional=2),
    "regexp_replace": signature(
        string, _regexp, _text, _text, returns=_regexp_replaced, optional=1
    ),
}
