"""LIKE and GLOB patterns. DuckDB backtracks on some, so those become regular expressions."""

import re

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Expr, string
from dpsql.plan.functions import call


def like(value: Expr, pattern: str, escape: str) -> Expr:
    if len(escape) > 1:
        raise QueryRefused("ESCAPE takes one character.", hint="Write, say, ESCAPE '!'.")
    if "_" not in pattern and not (escape and escape in pattern):
        return call("like", value, string(pattern))
    pieces, characters = [], iter(pattern)
    for character in characters:
        if character == escape:
            if (escaped := next(characters, None)) is None:
                raise QueryRefused(
                    "The pattern ends with its escape character.", hint="Write that twice."
                )
            pieces.append(_literal(escaped))
        else:
            pieces.append({"%": ".*", "_": "."}.get(character) or _literal(character))
    return _matches(value, "".join(pieces))


def glob(value: Expr, pattern: str) -> Expr:
    if not re.fullmatch(r"(?:[^\[\\]|\[!?(?:\w-\w|\w)+\])*", pattern, re.ASCII):
        raise QueryRefused(
            "A GLOB pattern may hold only *, ?, plain text and classes such as [a-z0-9].",
            hint="Use regexp_full_match for more.",
        )
    pieces = (
        {"*": ".*", "?": "."}.get(part) or (part.replace("!", "^") if part[1:] else _literal(part))
        for part in re.findall(r"\[.*?\]|.", pattern, re.DOTALL)
    )
    return _matches(value, "".join(pieces))


def _matches(value: Expr, regexp: str) -> Expr:
    """A regular expression ignores collations, so the value is folded as the pattern has been."""
    return call("regexp_full_match", folded(value), string(regexp), string("s"))


def folded(value: Expr) -> Expr:
    for function in foldings(value):
        value = call(function, value)
    return value


def foldings(value: Expr) -> list[str]:
    """Return the functions by which DuckDB compares text under its collation."""
    functions = (("nocase", "lower"), ("noaccent", "strip_accents"))
    return [function for collation, function in functions if collation in value.type.collation]


def _literal(character: str) -> str:
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", character)
