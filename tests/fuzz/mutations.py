"""Nearly valid SQL: one slip in a valid query."""

import re
from random import Random

_TOKEN = re.compile(r"'[^']*'|[\w.]+|::|[<>=!|/*~]+|\S")
_STRAY = """( ) , * . ; ' " - -- /* :: [ ] { } ? $1 NULL NOT DISTINCT ALL AS BY ON IN OVER () ANY
    SELECT FROM WHERE GROUP HAVING ORDER LIMIT JOIN UNION FILTER WITH CASE END INTERVAL LATERAL
    COLLATE who n t t.* rowid 0 -1 1e999 '' #1 x-> := é 1. ROLLUP COLUMNS(*) unnest DESC""".split()  # noqa: SIM905


def tokens(sql: str) -> list[str]:
    return _TOKEN.findall(sql)


def mutated(random: Random, sql: str) -> str:
    """Drop, repeat, swap, replace or add a token, or change its case."""
    parts = tokens(sql)
    i, stray = random.randrange(len(parts)), random.choice(_STRAY)
    own, alike = parts[i], [p for p in parts if p.isalpha() == parts[i].isalpha()]
    edits = [[], [own, own], [stray], [stray, own], [random.choice(alike)], [own.swapcase()]]
    edits += [[f'"{own}"'], ["(", own, ")"], [own, "/* a */"]]
    if random.random() < 0.1:
        parts[i : i + 2] = reversed(parts[i : i + 2])
    else:
        parts[i : i + 1] = random.choice(edits)
    return " ".join(parts)
