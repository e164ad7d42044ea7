"""Choose the engine, and the store under it, for each kind of data."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import duckdb

from dpsql.data import Data
from dpsql.engines import Engine
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.engines.duckdb.file import DatabaseFile, file_version
from dpsql.engines.duckdb.store import Store
from dpsql.errors import DataError
from dpsql.schema import Schema


def open_engine(data: Data, schema: Schema, memory_limit: str | None = None) -> Engine:
    if data.kind == "spark":
        from dpsql.engines.spark.engine import SparkEngine

        return SparkEngine(data.handle, schema, memory_limit)
    if data.kind == "connection":
        from dpsql.engines.duckdb.borrowed import Borrowed
        from dpsql.engines.duckdb.live import LiveEngine

        return LiveEngine(Borrowed(data.handle, schema, memory_limit), schema)
    return DuckDBEngine(open_store(data, schema, memory_limit), schema)


def version_of(data: Data, schema: Schema) -> str | None:
    """Return the version that an engine would have, without opening the data."""
    if data.path is None:
        return None
    if data.kind == "database":
        return file_version(data.path)
    from dpsql.engines.files.store import files_version

    return files_version(data.path, schema)


def open_store(data: Data, schema: Schema, memory_limit: str | None = None) -> Store:
    """Open the tables in DuckDB, with their keys not yet verified."""
    if data.path is None:
        raise _no_path()
    if data.kind == "database":
        return DatabaseFile(data.path, memory_limit)
    from dpsql.engines.files.store import Files  # a database need not wait for it

    return Files(data.path, schema, memory_limit)


@contextmanager
def survey(data: Data) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor that can DESCRIBE each table under `private.main`, with no schema."""
    from dpsql.engines.files.survey import survey_files

    if data.path is None:
        raise _no_path()
    if data.kind == "database":
        with closing(DatabaseFile(data.path, None)) as store, store.connection.cursor() as cursor:
            yield cursor
    else:
        with survey_files(data.path) as cursor:
            yield cursor


def _no_path() -> DataError:
    return DataError(
        "This needs data that has a path.",
        hint="Give a DuckDB, CSV, TSV or Parquet file, or a folder of tables.",
    )
