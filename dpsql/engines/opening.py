"""Choose the engine, and the store under it, for each kind of data."""

from dpsql.data import Data
from dpsql.engines import Engine
from dpsql.engines.duckdb import DuckDBEngine
from dpsql.engines.duckdb_file import DatabaseFile
from dpsql.engines.duckdb_store import Store
from dpsql.errors import DataError
from dpsql.schema import Schema


def open_engine(data: Data, schema: Schema, memory_limit: str | None = None) -> Engine:
    return DuckDBEngine(open_store(data, schema, memory_limit), schema)


def open_store(data: Data, schema: Schema, memory_limit: str | None = None) -> Store:
    """Open the tables in DuckDB, with their keys not yet verified."""
    if data.kind != "database" or data.path is None:
        raise DataError("The data is not a DuckDB file.", hint="Give the path of one.")
    return DatabaseFile(data.path, memory_limit)
