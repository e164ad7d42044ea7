"""Cut a query down for as long as it shows the same fault."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlglot import exp

from dpsql.frontend.statement import parse
from dpsql.syntax import to_sql
from fuzz.mutations import tokens

_MOST_TRIES = 120
# Without these a correct answer may differ from DuckDB's, and the fault would become a false one.
_KEPT = exp.Having | exp.Order | exp.Identifier


def shrunk(sql: str, fails: Callable[[str], bool]) -> str:
    tried: set[str] = set()
    while True:
        for each in sorted(set(_smaller(sql)) - tried, key=lambda text: (len(text), text)):
            if len(each) < len(sql) and len(tried) < _MOST_TRIES:
                tried.add(each)
                if fails(each):
                    sql = each
                    break
        else:
            return sql


def _smaller(sql: str) -> Iterator[str]:
    try:
        tree = parse(sql).tree
    except Exception:
        parts = tokens(sql)
        for size in (1, 2, 4, 8, 16):
            yield from (" ".join(parts[:i] + parts[i + size :]) for i in range(len(parts)))
        return
    for i, node in enumerate(tree.walk()):
        if isinstance(node, _KEPT) or node.find_ancestor(exp.Having, exp.Order):
            continue
        kind = exp.Query if isinstance(node, exp.Query) else exp.Condition
        inner = [each for each in node.find_all(kind) if each is not node]
        for replacement in [None, *inner[:6] * (not isinstance(node, exp.Alias))]:
            # A broken tree may raise anything when it is written.
            with suppress(Exception):
                copy = tree.copy()
                list(copy.walk())[i].replace(replacement and replacement.copy())
                yield to_sql(copy if i else replacement)
