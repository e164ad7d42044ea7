"""The types of a statement's parameters, from what stands beside them, for clients that ask."""

from collections.abc import Mapping
from itertools import pairwise

from sqlglot import ParseError, exp

from dpsql.frontend.statement import tokenize
from dpsql.syntax import DIALECT, Parser, function_name, to_sql

MAX_PARAMETERS = 65_535

_RESULTS = dict.fromkeys(("count", "length", "year", "month", "day"), "BIGINT")
_RESULTS |= dict.fromkeys(("avg", "date_part", "stddev", "variance"), "DOUBLE")
_RESULTS |= dict.fromkeys(("date_trunc", "now"), "TIMESTAMP") | {"to_char": "VARCHAR"}


def parameter_types(sql: str, columns: Mapping[str, str]) -> list[str]:
    """Return the type of $1, $2 and so on, given each column's. Text stands for the unknown."""
    tokens = tokenize(sql)
    numbers = [b.text for a, b in pairwise(tokens) if a.text == "$" and b.text.isdecimal()]
    found = ["VARCHAR"] * min(max(map(int, numbers), default=0), MAX_PARAMETERS)
    try:
        trees = Parser(dialect=DIALECT).parse(tokens, sql) if found else []
    except (ParseError, RecursionError):
        return found  # running it will say what is wrong
    for node in (each for tree in trees if tree for each in tree.find_all(exp.Placeholder)):
        if node.name.isdecimal() and 0 < int(node.name) <= len(found):
            found[int(node.name) - 1] = _beside(node, columns) or found[int(node.name) - 1]
    return found


def _beside(node: exp.Expr, columns: Mapping[str, str]) -> str | None:
    parent = node.parent
    if isinstance(parent, exp.Cast):
        return to_sql(parent.to)
    if isinstance(parent, exp.Limit | exp.Offset | exp.Fetch):
        return "BIGINT"
    if isinstance(parent, exp.Paren | exp.Any | exp.Neg):
        found = _beside(parent, columns)
        return f"{found}[]" if found and isinstance(parent, exp.Any) else found
    if not isinstance(parent, exp.Binary | exp.In | exp.Between) or isinstance(parent, exp.DPipe):
        return None
    if isinstance(parent, exp.Connector):
        return "BOOLEAN"
    others = (_type(other, columns) for other in parent.iter_expressions() if other is not node)
    return next(filter(None, others), None) or _beside(parent, columns)


def _type(node: exp.Expr, columns: Mapping[str, str]) -> str | None:
    for part in node.dfs():
        if isinstance(part, exp.Column):
            return columns.get(part.name.lower())
        if isinstance(part, exp.Cast):
            return to_sql(part.to)
        if isinstance(part, exp.Extract) or function_name(part) in _RESULTS:
            return _RESULTS.get(function_name(part), "DOUBLE")
    return ("BIGINT" if node.is_int else "DOUBLE") if node.is_number else None
