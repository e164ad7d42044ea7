"""The types of a statement's parameters, from what stands beside them, for clients that ask."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from sqlglot import ParseError, exp
from sqlglot.tokenizer_core import Token

from dpsql.frontend.likely_types import Types, argument_of
from dpsql.frontend.statement import tokenize
from dpsql.syntax import DIALECT, Parser

MAX_PARAMETERS = 65_535


_EXAMPLES: dict[tuple[str, int], object] = {
    ("date_trunc", 0): "day",
    ("date_trunc", 2): "UTC",
    ("date_part", 0): "day",
    ("timezone", 0): "UTC",
    ("to_char", 1): None,  # no one format suits both numbers and times
    ("to_date", 1): "YYYY-MM-DD",
    ("to_date", 0): "2000-01-01",
    ("to_timestamp", 1): "YYYY-MM-DD",
    ("regexp_like", 2): "i",
    ("regexp_replace", 3): "g",
    ("percentile_cont", 0): 0.5,
    ("percentile_disc", 0): 0.5,
    ("quantile_cont", 1): 0.5,
    ("quantile_disc", 1): 0.5,
}


def parameter_types(sql: str, columns: Mapping[str, str]) -> list[str]:
    """Return the type of $1, $2 and so on, given each column's. Text stands for the unknown."""
    tokens = tokenize(sql)
    numbers = [b.text for a, b in pairwise(tokens) if a.text == "$" and b.text.isdecimal()]
    count = min(max(map(int, numbers), default=0), MAX_PARAMETERS)
    types, found = Types(columns), dict[int, str]()
    places = _places(sql, tokens) if count else []
    # A cast says more than any other place where the same parameter stands.
    for node in sorted(places, key=lambda p: not isinstance(p.parent, exp.Cast)):
        with suppress(RecursionError):
            if int(node.name) not in found and (wanted := types.wanted(node)):
                found[int(node.name)] = wanted
    return [found.get(number, "VARCHAR") for number in range(1, count + 1)]


def examples(sql: str) -> dict[int, object]:
    """Return a valid value for each parameter that not any of its type would do for.

    >>> examples("SELECT date_trunc($2, placed), $1")
    {2: 'day'}
    """
    found = {}
    for place in _places(sql, tokenize(sql)):
        node: exp.Expr = place
        while isinstance(node.parent, exp.Paren | exp.Cast):
            node = node.parent
        if node.parent and (key := argument_of(node, node.parent)) in _EXAMPLES:
            found[int(place.name)] = _EXAMPLES[key]
    return found


def _places(sql: str, tokens: list[Token]) -> list[exp.Placeholder]:
    try:
        trees = Parser(dialect=DIALECT).parse(tokens, sql)
    except (ParseError, RecursionError):
        return []  # running it will say what is wrong
    nodes = (node for tree in trees if tree for node in tree.find_all(exp.Placeholder, bfs=False))
    return [node for node in nodes if node.name.isdecimal()]
