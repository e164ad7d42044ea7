"""Exact answers about public relations, which stay in the engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np

from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb import key_sql, sql
from dpsql.engines.duckdb.relations import one_spelling
from dpsql.engines.relations import Writer, select
from dpsql.errors import DataError
from dpsql.plan.expr import Expr
from dpsql.plan.measurement import MAX_PUBLIC_GROUPS, KeyValue
from dpsql.plan.relations import Frozen, Relation


def send_frozen(cursor: duckdb.DuckDBPyConnection, relation: Relation) -> None:
    """Give a cursor the rows that a relation brings with it, as data and never as SQL."""
    for frozen in {node for node in relation.walk() if isinstance(node, Frozen)}:
        arrays = {f"c{i}": np.array(values, object) for i, values in enumerate(frozen.values)}
        cursor.register(frozen.name, arrays)


class DuckDBPublic:
    def __init__(self, connection: Connection, writer: Writer) -> None:
        self._connection, self._writer = connection, writer
        self._rows = lru_cache(maxsize=256)(self._run)

    def distinct(
        self, relation: Relation, exprs: Sequence[Expr]
    ) -> tuple[tuple[KeyValue, ...], ...] | None:
        values = [f"{one_spelling(expr)} AS v{i}" for i, expr in enumerate(exprs)]
        names = ", ".join(f"v{i}" for i in range(len(exprs)))
        keys = [key_sql(f"v{i}", expr.type) for i, expr in enumerate(exprs)]
        query = select(keys, f"({select(values, self._writer.source(relation, exprs))})")
        ordered = f"{query} GROUP BY {names} ORDER BY {names} LIMIT {MAX_PUBLIC_GROUPS}"
        rows = self._rows(relation, ordered)
        return rows if len(rows) < MAX_PUBLIC_GROUPS else None

    def extremes(self, relation: Relation, expr: Expr) -> tuple[str | None, ...]:
        ends = [f"{end}({sql(expr)})::VARCHAR" for end in ("min", "max")]
        finite = "" if expr.type.is_exact else f" WHERE isfinite({sql(expr)})"
        return self._rows(relation, select(ends, self._writer.source(relation, [expr])) + finite)[0]

    def multiplicity(self, relation: Relation, exprs: Sequence[Expr]) -> int:
        if relation.ownership.is_unique(exprs):
            return 1
        counts = select(["count(*) AS n"], self._writer.source(relation, exprs))
        if keys := [sql(expr) for expr in exprs]:
            counts += f" WHERE {' AND '.join(f'{key} IS NOT NULL' for key in keys)}"
            counts += f" GROUP BY {', '.join(keys)}"
        return int(self._rows(relation, f"SELECT max(n) FROM ({counts})")[0][0] or 1)

    @contextmanager
    def stream(self, relation: Relation) -> Iterator[object]:
        with self._cursor(relation) as cursor:
            source = self._writer.source(relation, relation.columns)
            yield cursor.sql(f"FROM {source}").__arrow_c_stream__()

    def _run(self, relation: Relation, query: str) -> tuple[tuple[Any, ...], ...]:
        with self._cursor(relation) as cursor:
            return tuple(cursor.execute(query).fetchall())

    @contextmanager
    def _cursor(self, relation: Relation) -> Iterator[duckdb.DuckDBPyConnection]:
        if any(node.ownership.private for node in relation.walk()):
            raise ValueError("Only public relations have exact answers.")
        try:
            with self._connection.cursor() as cursor:
                send_frozen(cursor, relation)
                yield cursor
        except duckdb.Error as error:
            raise DataError(
                f"A public table could not be read: {complaint(error)}",
                hint="The owner can check the file, and the memory and disk space left.",
            ) from None
