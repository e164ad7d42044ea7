"""PostgreSQL's SQL, rewritten as DuckDB's with the same meaning.

Nothing here is trusted for privacy: the result is planned like any other query.
"""

from collections.abc import Mapping
from typing import NamedTuple

from dpsql.errors import QueryRefused
from dpsql.frontend.statement import TOO_DEEP
from dpsql.postgres.parsing import parse
from dpsql.postgres.queries import Queries


class Translation(NamedTuple):
    sql: str
    names: list[str] | None  # of the output columns; None where a star makes them unknown


def translate(sql: str, tables: Mapping[str, Mapping[str, str]]) -> Translation:
    """Translate one SELECT. `tables` gives DuckDB's type name for each table's columns.

    >>> translate("SELECT SUM(n) / 2 AS Half FROM public.t", {"t": {"n": "INTEGER"}})
    Translation(sql='SELECT CAST(sum("n") AS BIGINT) // 2 AS "half" FROM "t"', names=['half'])
    """
    try:
        text, columns = Queries(parse(sql), tables).whole()
    except RecursionError:
        raise QueryRefused(
            TOO_DEEP, hint="Flatten it, or shorten its chains of operators."
        ) from None
    return Translation(text, None if columns is None else [name for name, _ in columns])
