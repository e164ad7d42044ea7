"""Public tables in Spark, and exact answers about them.

Each is read once, when a query first needs it, into a snapshot on the executors. Its values,
bounds and multiplicities are the snapshot's, and so are the rows that are joined. A snapshot that
is lost fails the query, and is never computed again from the table.
"""

import threading
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import duckdb

from dpsql.dialects import duckdb as in_duckdb
from dpsql.dialects.connection import Connection
from dpsql.dialects.spark import sql
from dpsql.dialects.spark_literals import restored, returned, sent
from dpsql.dialects.spark_numbers import INFINITY
from dpsql.dialects.spark_regexps import check_backtracking
from dpsql.engines.duckdb.public import send_frozen
from dpsql.engines.duckdb.relations import DuckDBWriter
from dpsql.engines.relations import select
from dpsql.engines.spark.keys import verify_keys
from dpsql.engines.spark.relations import SparkWriter, view_of
from dpsql.engines.spark.session import Spark, frame
from dpsql.errors import DataError, Error
from dpsql.plan.expr import Expr
from dpsql.plan.measurement import MAX_PUBLIC_GROUPS, KeyValue
from dpsql.plan.relations import Frozen, Relation, Scan

_MOST_BROADCAST_ROWS = 250_000


class _Snapshot(NamedTuple):
    view: str  # global, since each query has a session of its own
    digest: tuple[int, ...]


class SparkPublic:
    def __init__(self, spark: Spark, writer: SparkWriter, local: Connection) -> None:
        self._spark, self._writer, self._local = spark, writer, local
        self._snapshots: dict[str, _Snapshot] = {}
        self._lock = threading.Lock()
        self._remembered = lru_cache(maxsize=256)(self._answer)

    def distinct(
        self, relation: Relation, exprs: Sequence[Expr]
    ) -> tuple[tuple[KeyValue, ...], ...] | None:
        names = [f"v{i}" for i in range(len(exprs))]
        values = (f"{returned(sql(e), e.type)} AS {n}" for e, n in zip(exprs, names, strict=True))
        query = f"SELECT DISTINCT {', '.join(values)} FROM {{source}} LIMIT {MAX_PUBLIC_GROUPS}"
        typed = [restored(name, expr.type) for name, expr in zip(names, exprs, strict=True)]
        keys = (in_duckdb.key_sql(v, expr.type) for v, expr in zip(typed, exprs, strict=True))
        local = f"{select(keys, 'found')} ORDER BY {', '.join(typed)}"
        rows = self._remembered(relation, tuple(exprs), tuple(query.rsplit("{source}", 1)), local)
        return rows if len(rows) < MAX_PUBLIC_GROUPS else None

    def extremes(self, relation: Relation, expr: Expr) -> tuple[str | None, ...]:
        value, ends = returned(sql(expr), expr.type), {"min": "least", "max": "most"}
        finite = f" WHERE abs({value}) < {INFINITY}" if expr.type.kind == "float" else ""
        found = select((f"{end}({value}) AS {name}" for end, name in ends.items()), "")
        local = select((f"{restored(n, expr.type)}::VARCHAR" for n in ends.values()), "found")
        return self._remembered(relation, (expr,), (found, finite), local)[0]

    def multiplicity(self, relation: Relation, exprs: Sequence[Expr]) -> int:
        if relation.ownership.is_unique(exprs):
            return 1
        keys = [f"{sql(expr)} AS v{i}" for i, expr in enumerate(exprs)]
        names = [f"v{i}" for i in range(len(exprs))]
        start, end = f"SELECT max(n) FROM (SELECT count(*) AS n FROM ({select(keys, '')}", ")"
        if names:
            end += f" WHERE {' AND '.join(f'{name} IS NOT NULL' for name in names)}"
            end += f" GROUP BY {', '.join(names)}"
        found = self._remembered(relation, tuple(exprs), (start, f"{end})"), "FROM found")
        return int(found[0][0] or 1)

    @contextmanager
    def stream(self, relation: Relation) -> Iterator[object]:
        columns = list(enumerate(relation.columns))
        values = select((f"{returned(sql(c), c.type)} AS v{i}" for i, c in columns), "")
        with self._found(relation, relation.columns, (values, "")) as cursor:
            typed = (restored(f"v{i}", column.type) for i, column in columns)
            yield cursor.sql(select(typed, "found")).__arrow_c_stream__()

    def prepare(self, session: Any, relation: Relation, writer: SparkWriter) -> SparkWriter:
        """Give a session the public rows that a relation reads, and return a writer for them."""
        tables = dict(writer.tables)
        for node in set(relation.walk()):
            if isinstance(node, Frozen):
                self._send(session, node)
            elif isinstance(node, Scan) and not node.ownership.private:
                tables[node.table] = f"global_temp.{self._snapshot(session, node).view}"
        return replace(writer, tables=tables)

    def changed(self, session: Any, named: Container[str]) -> bool:
        """Return whether any of these tables differs from its snapshot."""
        if not (taken := {key: s for key, s in dict(self._snapshots).items() if key in named}):
            return False
        scans, tables = self._writer.catalog.scans, self._writer.tables
        now = _digests(session, [(scans[key], tables[key]) for key in taken])
        return now != [snapshot.digest for snapshot in taken.values()]

    def close(self) -> None:
        def drop(session: Any) -> None:
            while self._snapshots:
                session.catalog.dropGlobalTempView(self._snapshots.popitem()[1].view)

        if self._snapshots:
            with suppress(Error):  # Spark was stopped first
                self._spark.work(drop, _unread())

    def _snapshot(self, session: Any, scan: Scan) -> _Snapshot:
        with self._lock:
            if scan.table not in self._snapshots:
                view = f"dpsql_{uuid.uuid4().hex}"
                rows = session.sql(f"SELECT * FROM {self._writer.tables[scan.table]}")
                rows = rows.localCheckpoint()
                rows.createTempView(view)
                verify_keys(session, self._writer.catalog, {scan.table: view})
                (digest,) = _digests(session, [(scan, view)])
                _small(rows, digest[0]).createGlobalTempView(view)
                self._snapshots[scan.table] = _Snapshot(view, digest)
            return self._snapshots[scan.table]

    def _send(self, session: Any, frozen: Frozen) -> None:
        """Send rows as data and never as SQL. DuckDB reads them, since they are its text."""
        values = (
            f"{sent(in_duckdb.sql(column), column.type)} AS c{i}"
            for i, column in enumerate(frozen.columns)
        )
        with self._local.cursor() as cursor:
            send_frozen(cursor, frozen)
            source = DuckDBWriter({}).source(frozen, frozen.columns)
            rows = cursor.sql(select(values, source)).to_arrow_table()
        _small(frame(session, rows), len(rows)).createOrReplaceTempView(view_of(frozen))

    def _answer(
        self, relation: Relation, exprs: tuple[Expr, ...], around: tuple[str, ...], local: str
    ) -> tuple[tuple[Any, ...], ...]:
        with self._found(relation, exprs, around) as cursor:
            return tuple(cursor.execute(local).fetchall())

    @contextmanager
    def _found(
        self, relation: Relation, exprs: Sequence[Expr], around: Sequence[str]
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """Run the SQL that goes `around` a relation, and yield a cursor that has it as `found`."""
        if any(node.ownership.private for node in relation.walk()):
            raise ValueError("Only public relations have exact answers.")
        check_backtracking(*exprs, *(e for node in relation.walk() for e in node.expressions))

        def fetch(session: Any) -> Any:
            source = self.prepare(session, relation, self._writer).source(relation, exprs)
            return session.sql(source.join(around)).toArrow()

        found = self._spark.work(fetch, _unread())
        with self._local.cursor() as cursor:
            cursor.register("found", found)
            yield cursor


def _small(rows: Any, count: int) -> Any:
    return rows.hint("broadcast") if count <= _MOST_BROADCAST_ROWS else rows


def _digests(session: Any, tables: Sequence[tuple[Scan, str]]) -> list[tuple[int, ...]]:
    """Return each table's number of rows, and the sum of their hashes."""

    def digest(place: int, scan: Scan, source: str) -> str:
        # Spark's hash skips a NULL, and so would not see one move to another column.
        values = "".join(f", {sql(column)}, {sql(column)} IS NULL" for column in scan.columns)
        return select([str(place), "count(*)", f"sum(xxhash64(0{values}))"], source)

    query = "\nUNION ALL\n".join(digest(place, *table) for place, table in enumerate(tables))
    return [tuple(row[1:]) for row in sorted(session.sql(query).collect())]


def _unread() -> DataError:
    return DataError(
        "Spark could not read a public table.", hint="The owner can find the cause in Spark's log."
    )
