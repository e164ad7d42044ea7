"""The caller's own DuckDB connection, which is only ever asked to SELECT.

Beside it is a connection of ours, where the caller's settings and macros cannot reach. There each
public table is a copy, and each private one is empty until a measurement fills in for it.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import NamedTuple

import duckdb

from dpsql.cancellation import check_cancelled, interruptible
from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb_literals import identifier, quote
from dpsql.engines import might_read
from dpsql.engines.duckdb.defaults import Defaults, stored_rows
from dpsql.engines.duckdb.store import DATABASE
from dpsql.engines.duckdb.tables import collations, has_collation, stored_column, table_sql
from dpsql.engines.relations import select
from dpsql.errors import DataError, Error, SchemaError
from dpsql.schema import Schema, Table

# A connection runs one statement at a time, and a cursor of it would not see its temporary
# tables, its registered frames or its open transaction. So its sessions take turns.
_TURNS: weakref.WeakKeyDictionary[object, threading.RLock] = weakref.WeakKeyDictionary()

# From here on, copying takes longer than making sure that the caller's connection will do.
MANY_ROWS = 200_000


class InPlace(NamedTuple):
    connection: duckdb.DuckDBPyConnection
    rows: str  # a FROM item
    is_table: bool  # so that one statement sees the same rows each time that it reads them


class Borrowed:
    version: str | None = None
    steady_views: frozenset[str] = frozenset()

    def __init__(
        self, theirs: duckdb.DuckDBPyConnection, schema: Schema, memory_limit: str | None
    ) -> None:
        self._theirs, self._tables = theirs, schema.tables
        self._turn = _TURNS.setdefault(theirs, threading.RLock())
        self._spill = tempfile.TemporaryDirectory(prefix="dpsql-")
        self.connection = Connection(
            f"SET temp_directory = {quote(self._spill.name)}; ATTACH ':memory:' AS {DATABASE}",
            memory_limit,
        )
        self._shapes: dict[str, dict[str, tuple[str, str]]] = {}
        self._digests: dict[str, object] = {}
        self.sizes: dict[str, int] = {}  # when last copied; only speed depends on them
        try:
            with self._turn, self.connection.cursor() as cursor:
                self._transaction()
                for key in self._tables:
                    self._mirror(cursor, key)
        except BaseException:
            self.close()
            raise

    def _mirror(self, cursor: duckdb.DuckDBPyConnection, key: str) -> None:
        table = self._tables[key]
        shape = self._shapes[key] = self._shape(table)
        columns = (f"{identifier(n)} {of}{collated}" for n, (of, collated) in shape.items())
        cursor.execute(f"CREATE TABLE {table_sql(table)} ({', '.join(columns)})")
        if table.privacy_unit is None:
            try:
                self._digests[key] = self._digest(table)
                with self.rows(cursor, key, list(shape)) as rows:
                    cursor.execute(f"INSERT INTO {table_sql(table)} FROM {rows}")
            except duckdb.Error as error:
                raise _unread(table, error) from None

    @contextmanager
    def rows(
        self, cursor: duckdb.DuckDBPyConnection, key: str, names: Sequence[str]
    ) -> Iterator[str]:
        """Yield a FROM item, good for one scan, with these columns of a table's current rows."""
        table, shape = self._tables[key], self._shapes[key]
        with self._reading():
            self._confirm_shape(key)
            found = self._theirs.sql(select(map(identifier, names), identifier(table.name)))
            cursor.register("_dp_theirs", found.__arrow_c_stream__())
            try:
                check_cancelled()  # a view can take long over its first row
                typed = (
                    f"TRY_CAST(#{i + 1} AS {shape[name][0]}){shape[name][1]} AS {identifier(name)}"
                    for i, name in enumerate(names)
                )
                yield f"({select(typed, '_dp_theirs')})"
            finally:
                cursor.unregister("_dp_theirs")

    @contextmanager
    def in_place(self, key: str, names: Sequence[str], zoned: bool) -> Iterator[InPlace | None]:
        """Yield the way to query a table's columns where they are, if that pays and is exact."""
        name, shape = self._tables[key].name, self._shapes[key]
        with self._reading() as can_stop:
            stored = stored_rows(self._theirs, name)
            texts = [f"{identifier(n)}::VARCHAR" for n in names if shape[n][0] == "VARCHAR"]
            if (
                not can_stop
                or (self.sizes.get(key, 0) if stored is None else stored) < MANY_ROWS
                or not self._defaults.hold_on(self._theirs, zoned)
                or has_collation(self._theirs, identifier(name), texts)
                or any(shape[n][1] for n in names)
            ):
                yield None
                return
            self._confirm_shape(key)
            typed = (f"{identifier(n)}::{shape[n][0]} AS {identifier(n)}" for n in names)
            yield InPlace(self._theirs, f"({select(typed, identifier(name))})", stored is not None)

    @contextmanager
    def _reading(self) -> Iterator[bool]:
        """Take a turn, and yield whether cancelling stops the statements that run in it.

        It must not while the caller has a transaction open, since that would abort it.
        """
        with self._turn:
            can_stop = self._transaction() != self._transaction()
            with interruptible(self._theirs.interrupt) if can_stop else nullcontext():
                try:
                    yield can_stop
                finally:
                    check_cancelled()  # an interrupted stream fails with another kind of error

    def _transaction(self) -> object:
        """Run a statement, which a busy connection refuses, and return its transaction's id."""
        try:
            return self._theirs.sql("SELECT system.main.current_transaction_id()").fetchall()
        except duckdb.Error as error:
            raise DataError(
                f"The DuckDB connection cannot be used: {complaint(error)}",
                hint="Keep it open, roll back a transaction that failed, and finish its last "
                "result before a private query. fetchall() does that, and fetchone() does not.",
            ) from None

    @cached_property
    def _defaults(self) -> Defaults:
        with self.connection.cursor() as cursor:
            return Defaults(cursor)

    def _confirm_shape(self, key: str) -> None:
        if self._shape(table := self._tables[key]) != self._shapes[key]:  # a cast could round
            raise DataError(f"The columns of {table.name} changed.", hint="Try again.")

    def _shape(self, table: Table) -> dict[str, tuple[str, str]]:
        """Return each declared column's type and COLLATE clause. This reads no row."""
        source = identifier(table.name)
        try:
            found = self._theirs.sql(f"FROM {source}")
            spelled = dict(zip(found.columns, map(str, found.types), strict=True))
            stored = {c.name: stored_column(table, c, spelled) for c in table.columns.values()}
            texts = [name for name, each in stored.items() if each.spelled == "VARCHAR"]
            own: Mapping[str, frozenset[str]] = {}
            # Only a column's own collation counts, and never the connection's default.
            if has_collation(self._theirs, source, map(identifier, texts)):
                texts = [n for n in texts if has_collation(self._theirs, source, [identifier(n)])]
                probed = collations(self._theirs, source, [*map(identifier, texts)])
                own = dict(zip(texts, probed, strict=True))
        except duckdb.Error as error:
            raise _unread(table, error) from None
        return {
            name: (
                "VARCHAR" if each.spelled == "ENUM" else each.spelled,
                f" COLLATE {'.'.join(sorted(own[name]))}" if own.get(name) else "",
            )
            for name, each in stored.items()
        }

    def _digest(self, table: Table) -> object:
        """Return what changes with a public table's rows. The full names get past any macro."""
        values = (
            f"system.main.encode({identifier(name)}::VARCHAR)"
            if of == "VARCHAR"
            else identifier(name)
            for name, (of, _) in self._shapes[table.name.lower()].items()
        )
        total = f"system.main.sum(system.main.hash(system.main.hash({', '.join(values)})))"
        return self._theirs.sql(select([total], identifier(table.name))).fetchall()

    def stale(self, sql: str | None) -> bool:
        # Looking at every table for each query would cost more than most queries do.
        read = might_read(sql, self._tables)
        try:
            with self._turn:
                self._transaction()  # so that a busy connection fails before the charge
                return any(map(self._has_changed, read))
        except (Error, duckdb.Error):
            return True  # opening it again says what is wrong

    def _has_changed(self, key: str) -> bool:
        table = self._tables[key]
        return self._shape(table) != self._shapes[key] or (
            key in self._digests and self._digest(table) != self._digests[key]
        )

    def confirm(self) -> None:
        """Only copies are read, and those cannot change."""

    def close(self) -> None:
        self.connection.close()
        self._spill.cleanup()


def _unread(table: Table, error: duckdb.Error) -> Error:
    if isinstance(error, duckdb.CatalogException | duckdb.BinderException):
        return SchemaError(
            f"The connection cannot read {table.name}: {complaint(error)}",
            hint="Create it there, or call register(name, frame) for a data frame.",
            place=table.place,
        )
    # Binding a view of a file reads rows, which DuckDB's own text might quote.
    return DataError(
        f"The connection failed to read {table.name}.",
        hint=f"Run FROM {identifier(table.name)} on it to see why.",
    )
