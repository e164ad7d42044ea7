"""A DuckDB file, held read-only. No text of the analyst's reaches this connection."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import duckdb
import numpy as np

from dpsql.dialects.connection import Connection, complaint
from dpsql.dialects.duckdb import identifier, quote, sql
from dpsql.engines import ExactGroups
from dpsql.engines.duckdb_sql import DATABASE, measurement_sql, table_sql
from dpsql.errors import DataError, QueryRefused, SchemaError, suggest
from dpsql.plan import types
from dpsql.plan.expr import Call, Column, string, walk
from dpsql.plan.measurement import Measurement, Scan
from dpsql.plan.types import Type
from dpsql.privacy.cells import Sums
from dpsql.privacy.samplers import Integers
from dpsql.schema import Table

# Stored types that are read as another: the type, and the SQL that converts without failing.
_CONVERTED = {
    "UTINYINT": ("SMALLINT", "{}::SMALLINT"),
    "USMALLINT": ("INTEGER", "{}::INTEGER"),
    "UINTEGER": ("BIGINT", "{}::BIGINT"),
    "UBIGINT": ("HUGEINT", "{}::HUGEINT"),
    "HUGEINT": ("HUGEINT", "TRY_CAST({} AS DECIMAL(38,0))::HUGEINT"),
    # An enum's list of values may have been built from the data.
    "ENUM": ("VARCHAR", "{}::VARCHAR"),
    "UUID": ("VARCHAR", "{}::VARCHAR"),
    "TIMESTAMP WITH TIME ZONE": ("TIMESTAMP", "make_timestamp(epoch_us({}))"),
    **dict.fromkeys(
        ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), ("TIMESTAMP", "TRY_CAST({} AS TIMESTAMP)")
    ),
}
_NUMBERS = ("integer", "decimal", "float")
_STORED_KINDS = {"float": _NUMBERS, "decimal": _NUMBERS, "timestamp": ("date", "timestamp")}


class DuckDBFile:
    def __init__(self, path: Path) -> None:
        before = _version(path)
        try:
            self._connection = Connection(
                f"SET temp_directory = {quote(f'{path.absolute()}.tmp')};"
                f"ATTACH {quote(str(path.absolute()))} AS {DATABASE} (TYPE duckdb, READ_ONLY)"
            )
        except duckdb.Error as error:
            raise _unopened(path, error) from None
        self.version = before if before == _version(path) else None
        self._readers: dict[str, dict[str, str]] = {}

    def describe(self, table: Table) -> Scan:
        with self._connection.cursor() as cursor:
            try:
                found = cursor.sql(f"FROM {table_sql(table.name)}")
            except duckdb.Error as error:
                listed = cursor.execute(f"SHOW TABLES FROM {DATABASE}.main").fetchall()
                raise _unread(table, [name for (name,) in listed], error) from None
            stored = dict(zip(map(str.lower, found.columns), map(str, found.types), strict=True))
            readers = self._readers[table.name] = {}
            columns = []
            for key, column in table.columns.items():
                if key not in stored:
                    raise SchemaError(
                        f"The table {table.name} has no column {column.name} in the database.",
                        hint=suggest(column.name, found.columns) or "Remove it from the schema.",
                        place=column.place,
                    )
                spelled = "ENUM" if stored[key].startswith("ENUM") else stored[key]
                name, reader = _CONVERTED.get(spelled, (spelled, "{}"))
                read = types.named(name)
                if not read or not _agrees(column.type, read):
                    usable = read and read.kind != "interval"
                    raise SchemaError(
                        f"{table.name}.{column.name} is declared {column.type}, but the database "
                        f"stores it as {spelled}.",
                        hint=f"Declare it with type: {read.kind}."
                        if read and usable
                        else "Remove it from the schema, or convert it in the database.",
                        place=column.place,
                    )
                readers[column.name] = reader.format(identifier(column.name))
                columns.append(Column(column.name, read))
            return Scan(table.name, _with_collations(cursor, table, columns, readers))

    def sql(self, measurement: Measurement) -> str:
        return measurement_sql(measurement, self._readers[measurement.source.table])

    def check(self, measurement: Measurement) -> None:
        # A bad pattern or replacement fails only once a row reaches it, so try each on a constant.
        trials = {
            sql(replace(node, args=(string("a"), *node.args[1:])))
            for expr in measurement.expressions
            for node in walk(expr)
            if isinstance(node, Call) and node.name.startswith(("regexp", "strptime"))
        }
        if not trials:
            return
        with self._connection.cursor() as cursor:
            try:
                cursor.execute(f"SELECT {', '.join(sorted(trials))}").fetchall()
            except duckdb.Error as error:
                raise QueryRefused(complaint(error), hint="Correct the pattern.") from None

    def run(self, measurement: Measurement) -> ExactGroups:
        found = None
        # Raised outside the handler, so that no engine text hangs on the error as its context.
        with suppress(duckdb.Error), self._connection.cursor() as cursor:
            found = cursor.execute(self.sql(measurement)).fetchnumpy()
        if found is None:
            raise DataError(
                "The database could not finish the query. Its charge stands.",
                hint="The owner can check the file, its views, and the memory and disk space left.",
            )
        rows = np.asarray(found["n"])

        def integers(name: str) -> Integers:
            if name not in found:
                return np.zeros_like(rows)
            return np.array([int(text) for text in found[name]], dtype=object)

        return ExactGroups(
            keys=[found[f"group{i}"].tolist() for i in range(len(measurement.keys))],
            sums=[
                Sums(
                    rows,
                    np.asarray(found.get(f"values{i}", rows)),
                    integers(f"total{i}"),
                    integers(f"squares{i}"),
                )
                for i in range(len(measurement.statistics))
            ],
        )

    def cancel(self) -> None:
        self._connection.cancel()

    def close(self) -> None:
        self._connection.close()


def _agrees(declared: str, read: Type) -> bool:
    if declared == "integer":
        return read.is_exact and read.scale == 0
    return read.kind in _STORED_KINDS.get(declared, (declared,))


def _with_collations(
    cursor: duckdb.DuckDBPyConnection, table: Table, columns: list[Column], readers: dict[str, str]
) -> tuple[Column, ...]:
    """Find how each text column compares, from a row of NULLs, so that it works on views too."""
    texts = [column for column in columns if column.type.kind == "text"]
    if not texts:
        return tuple(columns)
    samples = [f"coalesce({readers[column.name]}, 'a')" for column in texts]
    probes = ", ".join(f"[{sample} = 'A', {sample} = 'á']" for sample in samples)
    nulls = f"(SELECT 1) LEFT JOIN (FROM {table_sql(table.name)} LIMIT 0) ON true"
    (answers,) = cursor.execute(f"SELECT {probes} FROM {nulls}").fetchall()
    collated = {
        column: replace(column.type, collation=frozenset(compress(("nocase", "noaccent"), answer)))
        for column, answer in zip(texts, answers, strict=True)
    }
    return tuple(Column(column.name, collated.get(column, column.type)) for column in columns)


def _version(path: Path) -> str:
    """Return the identity and modification time of the file and of its write-ahead log."""
    log = Path(f"{path.resolve()}.wal")
    stats = [file.stat() for file in (path, log) if file.exists()]
    return repr([(stat.st_dev, stat.st_ino, stat.st_mtime_ns) for stat in stats])


def _unopened(path: Path, error: duckdb.Error) -> DataError:
    if holder := re.search(r"(?:held|open) in\s+(.*?\(PID \d+\))", str(error)):
        return DataError(
            f"{path} is open for writing in {holder[1]}.",
            hint="Close it there, or open it read-only there.",
        )
    if isinstance(error, duckdb.ResourceInUseException):
        return DataError(
            f"{path} is open for writing in this process.",
            hint="Close that connection first, or open it with read_only=True.",
        )
    return DataError(
        f"{path} cannot be opened: {complaint(error)}",
        hint="Give a DuckDB database file. DuckDB's CREATE TABLE t AS FROM 'file.csv' makes one.",
    )


def _unread(table: Table, stored: list[str], error: duckdb.Error) -> SchemaError:
    if table.name.lower() in map(str.lower, stored):
        return SchemaError(
            f"The view {table.name} cannot be read: {complaint(error)}",
            hint="A view may read only tables in the same file.",
            place=table.place,
        )
    return SchemaError(
        f"The database has no table {table.name}.",
        hint=suggest(table.name, stored) or f"Its tables are: {', '.join(stored) or 'none'}.",
        place=table.place,
    )
