"""The locked-down DuckDB in which the analyst's SQL runs. It holds no private row.

Each private table is there as an empty twin with only its declared columns, so DuckDB itself
checks a query and names its outputs, and can say nothing that the schema does not. Public
tables are copied in.
"""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
from numpy.typing import NDArray

from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb_literals import identifier
from dpsql.plan.catalog import Catalog
from dpsql.plan.types import Type, collate
from dpsql.recent import Recent
from dpsql.release import PublicData

MEMORY_LIMIT = "2GB"
MAX_RESULT_ROWS = 5_000_000

_MOST_REMEMBERED = 5000  # characters and rows
_AMOUNTS = ("total", "spent", "remaining")
VIEWS = {
    "budget": {"analyst": "VARCHAR"}
    | dict.fromkeys((*_AMOUNTS, *(f"delta_{name}" for name in _AMOUNTS), "query_epsilon"), "DOUBLE")
    | {f"rho_{name}": "DOUBLE" for name in _AMOUNTS},
    "history": {"id": "BIGINT", "time": "TIMESTAMP", "analyst": "VARCHAR", "sql": "VARCHAR"}
    | {"epsilon": "DOUBLE", "delta": "DOUBLE", "notes": "VARCHAR"},
}
# Where a value has an interval, these are replaced by its ends.
_INTERVAL_ENDS = """
    CREATE MACRO dp_low(x) AS CASE WHEN false THEN x::DOUBLE END;
    CREATE MACRO dp_high(x) AS dp_low(x)
"""

Tables = Mapping[str, Mapping[str, NDArray[Any]]]


@dataclass(frozen=True)
class Rows:
    names: list[str]
    types: list[str]
    values: list[tuple[Any, ...]]


class Rejected(Exception):
    """DuckDB's objection to some SQL, and the offset that it points at."""

    def __init__(self, message: str, offset: int | None = None) -> None:
        super().__init__(message)
        self.offset = offset


class Sandbox:
    def __init__(self, catalog: Catalog, public: PublicData, memory_limit: str | None) -> None:
        # One thread keeps ties in the same order each time that an answer is replayed.
        setup = ["SET threads = 1; SET temp_directory = ''; CREATE SCHEMA dpsql", _INTERVAL_ENDS]
        for name, view in VIEWS.items():
            columns = ", ".join(f"{identifier(column)} {of}" for column, of in view.items())
            setup.append(f"CREATE TABLE dpsql.{name} ({columns})")
        for key, table in catalog.tables.items():
            pairs = zip(table.columns.values(), catalog.scans[key].columns, strict=True)
            columns = ", ".join(f"{identifier(d.name)} {_declared(c.type)}" for d, c in pairs)
            setup.append(f"CREATE TABLE {identifier(table.name)} ({columns or '_ BOOLEAN'})")
        self._connection = Connection(";".join(setup), memory_limit or MEMORY_LIMIT)
        self._public = public
        self._unfilled = {k: s for k, s in catalog.scans.items() if not s.ownership.private}
        self._lock = threading.Lock()
        self._constants: Recent[Rows] = Recent()

    def fill(self, tables: Iterable[str]) -> None:
        """Copy in those of `tables` that are public, when they are first read."""
        for name in tables:
            with self._lock:
                if scan := self._unfilled.get(name.lower()):
                    with self._public.stream(scan) as rows, self._cursor() as cursor:
                        cursor.register("_dp_rows", rows)
                        cursor.execute(f"INSERT INTO {identifier(scan.table)} FROM _dp_rows")
                    del self._unfilled[scan.table]

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._connection.cursor() as cursor:
                yield cursor
        except duckdb.Error as error:
            raise Rejected(complaint(error)) from None
        except OverflowError:
            raise Rejected("A value is too large for Python to hold.") from None

    def describe(self, sql: str, locate: bool = False) -> Rows:
        """Return the names and types of a query's columns, without running it."""
        try:
            with self._connection.cursor() as cursor:
                relation = cursor.sql(_only_select(cursor, sql))
                return Rows(relation.columns, [str(t) for t in relation.types], [])
        except duckdb.Error as error:
            raise Rejected(complaint(error), self._offset(sql) if locate else None) from None

    def run(self, sql: str, tables: Tables | None = None) -> Rows:
        """Run a query on released `tables`. Without any it is a constant, and may be remembered."""
        if tables is None and (known := self._constants.get(sql)):
            return known
        with self._cursor() as cursor:
            for name, columns in (tables or {}).items():
                cursor.register(name, columns)
            cursor.execute(_only_select(cursor, sql))
            names, kinds, *_ = zip(*cursor.description, strict=True)
            values = cursor.fetchmany(MAX_RESULT_ROWS + 1)
        if len(values) > MAX_RESULT_ROWS:
            raise Rejected(f"The result has more than {MAX_RESULT_ROWS:,} rows.")
        rows = Rows(list(names), [str(kind) for kind in kinds], values)
        if tables is None and len(sql) + len(values) < _MOST_REMEMBERED and "current_" not in sql:
            self._constants.put(sql, rows)
        return rows

    def _offset(self, sql: str) -> int | None:
        """Return where a query fails to bind. DuckDB shows that only as an excerpt with a caret."""
        try:
            with self._connection.cursor() as cursor:
                _only_select(cursor, sql)
                cursor.execute(f"DESCRIBE\n{sql}")
        except duckdb.Error as error:
            if shown := re.search(r"^(LINE \d+: .*)\n( *)\^", str(error), re.MULTILINE):
                line, column = shown[1], len(shown[2])
                start = line.index(": ") + 2
                start += 3 * line.startswith("...", start)
                found = sql.find(line[start:].removesuffix("..."))
                return found + column - start if found >= 0 else None
        return None

    def close(self) -> None:
        self._connection.close()


def _declared(of: Type) -> str:
    return of.name + collate(of.collation)


def _only_select(cursor: duckdb.DuckDBPyConnection, sql: str) -> Any:
    """Check by DuckDB's own parser, in case it reads the text differently from ours."""
    statements = cursor.extract_statements(sql)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise Rejected("Only a single SELECT statement can be answered.")
    return statements[0]
