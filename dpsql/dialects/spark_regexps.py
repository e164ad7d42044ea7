"""The functions that take a regular expression, as Spark SQL."""

import re

from dpsql.dialects.spark_literals import Spelling, quote, unsupported
from dpsql.dialects.spark_patterns import Pattern
from dpsql.errors import QueryRefused
from dpsql.plan.expr import Call, Expr, walk
from dpsql.plan.functions.effort import MAX_STEPS
from dpsql.plan.functions.signature import text_of


def check_backtracking(*exprs: Expr) -> None:
    calls = (node for expr in exprs for node in walk(expr) if isinstance(node, Call))
    searches = (call for call in calls if call.name in SPELLINGS)
    if sum(_pattern(call).steps(call.args[0].type.limit) for call in searches) > MAX_STEPS:
        raise QueryRefused(
            "Spark's regular expressions backtrack, and this could take too long on a single "
            "private row.",
            hint="Anchor the pattern with ^, follow each * or + with a character that it cannot "
            "match, or use LIKE.",
        )


def _options(expr: Call) -> str:
    at = 3 if expr.name in ("regexp_extract", "regexp_replace") else 2
    return "".join(map(text_of, expr.args[at:]))


def _pattern(expr: Call) -> Pattern:
    return Pattern(text_of(expr.args[1]), _options(expr), expr.name == "regexp_full_match")


def _matches(expr: Call, x: str, *_: str) -> str:
    return f"({x} RLIKE {quote(_pattern(expr).java)})"


def _extracted(expr: Call, x: str, *_: str) -> str:
    pattern, group = _pattern(expr), int(text_of(expr.args[2])) if expr.args[2:] else 0
    if not 0 <= group <= pattern.groups:  # on which Spark would raise, once a row matched
        return f"left({x}, 0)"
    return f"regexp_extract({x}, {quote(pattern.java)}, {group})"


def _replaced(expr: Call, x: str, *_: str) -> str:
    pattern, new, everywhere = _pattern(expr), text_of(expr.args[2]), "g" in _options(expr)
    if everywhere and new and pattern.matches_empty:  # Java also finds one after each match
        raise unsupported("Replacing every match of a pattern that can be empty", "Use +, not *.")
    # Spark replaces every match. One that has to start at the start is the only one.
    java = f"({pattern.java})" if everywhere else rf"\A((?s:.*?))({pattern.java})"
    shift, pieces = 2 - everywhere, ["$1"] * (not everywhere)
    for group, plain in re.findall(r"\\([0-9])|\\?(.)", new, re.DOTALL):
        if group and int(group) > pattern.groups:
            raise unsupported(f"\\{group}, which names no group of the pattern,")
        pieces.append(f"${int(group) + shift}" if group else f"\\{plain}")
    return f"regexp_replace({x}, {quote(java)}, {quote(''.join(pieces))})"


SPELLINGS: dict[str, Spelling] = {
    **dict.fromkeys(("regexp_matches", "regexp_full_match"), _matches),
    "regexp_extract": _extracted,
    "regexp_replace": _replaced,
}
