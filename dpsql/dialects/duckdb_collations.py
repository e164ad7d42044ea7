"""Find how texts compare, from a row of NULLs, so that it works on views and subqueries too."""

from collections.abc import Sequence
from itertools import compress


def collation_probe(source: str, texts: Sequence[str]) -> str:
    """Return a query for one row. By position, the source's columns start at #2."""
    probes = ", ".join(f"coalesce({text}, 'a') = '{other}'" for text in texts for other in "Aá")
    return f"SELECT {probes} FROM (SELECT 1) LEFT JOIN (FROM {source} LIMIT 0) ON true"


def collations_in(row: Sequence[bool]) -> list[frozenset[str]]:
    pairs = zip(row[::2], row[1::2], strict=True)
    return [frozenset(compress(("nocase", "noaccent"), pair)) for pair in pairs]
