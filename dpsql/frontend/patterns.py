"""LIKE patterns. DuckDB backtracks on some, so those become regular expressions."""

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
    options = "si" if "nocase" in value.type.collation else "s"
    return call("regexp_full_match", value, string("".join(pieces)), string(options))


def _literal(character: str) -> str:
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", character)
