"""A bound on the work that one row can cause, so that no chosen row is slow enough to notice.

Work is counted in steps, about one for each character that a function reads, with each stored text
taken to be `NOMINAL_LENGTH` long. A regular expression reads each once for every part that it has.
"""

import re

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Call, Expr, walk
from dpsql.plan.functions.signature import text_of

MAX_STEPS = 500_000

_UNICODE_CLASS = 200  # parts; \pL is a large automaton
_STEPS_TO_COMPILE = 100  # for each part; some compiling waits until a row matches
_TOKEN = re.compile(
    r"\\[pPx]\{[^}]*\}|\\[pP]?.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*+\]|\{\d{1,4}(?:,\d{0,4})?\}|.",
    re.DOTALL,
)


def check_effort(*exprs: Expr) -> None:
    calls = (node for expr in exprs for node in walk(expr) if isinstance(node, Call))
    if sum(map(_steps, calls)) > MAX_STEPS:
        raise QueryRefused(
            "This expression could take too long on a single private row.",
            hint="Use fewer or simpler patterns, with + and * instead of large counts.",
        )


def _steps(call: Call) -> int:
    lengths = [arg.type.limit for arg in call.args if arg.type.kind == "text"]
    if not call.name.startswith("regexp"):
        return sum(lengths)
    length, parts = lengths[0], pattern_size(text_of(call.args[1]))
    # A search may start again after each match, though at a much lower cost for a character.
    passes = 1 + length // 20 if call.name == "regexp_replace" and call.args[3:] else 1
    return parts * (length * passes + _STEPS_TO_COMPILE)


def pattern_size(pattern: str) -> int:
    """Return how many parts a regular expression has, with its counts written out.

    >>> pattern_size("(ab{3}){10}c")
    51
    """
    groups, last = [0], 0
    for token in _TOKEN.findall(pattern):
        if token == "(":
            groups.append(1)
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[0] == "{" and len(token) > 1:
            times = max(1, *map(int, re.findall(r"\d+", token)))
            groups[-1] += last * (times - 1)
            last *= times
        else:
            last = 1 + len(token) // 8 + _UNICODE_CLASS * token.lower().count(r"\p")
            groups[-1] += last
    return sum(groups)
