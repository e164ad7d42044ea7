"""The owner's own view of the data: each declared column as it is read, and who owns each row."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import duckdb

from dpsql.data import Data
from dpsql.dialects.connection import complaint
from dpsql.engines.duckdb.store import Store
from dpsql.engines.duckdb.tables import Stored, table_sql
from dpsql.engines.opening import open_store
from dpsql.errors import DataError, QueryFailed
from dpsql.schema import Link, Schema

Cursor = duckdb.DuckDBPyConnection
# How each column is stored, by the schema's keys for the table and the column.
Columns = Mapping[str, Mapping[str, Stored]]

FOR_THE_OWNER = "For the owner alone: these figures are exact, with no noise. Do not share them."


@contextmanager
def opened(data: Data, schema: Schema) -> Iterator[Store]:
    """Open the tables. DuckDB's errors may quote rows, which the owner is free to see."""
    if data.kind == "spark":
        raise DataError(
            "check and audit do not read Spark.",
            hint="Save the tables as Parquet in a folder, and give that with the same schema.",
        )
    with closing(open_store(data, schema)) as store:
        try:
            yield store
        except duckdb.Error as error:
            raise DataError(f"The data could not be read: {complaint(error)}") from None
        except QueryFailed:  # whose text is for an analyst, and speaks of a charge
            raise DataError(
                "The data could not be read. Nothing was charged.",
                hint="Run dpsql check to see why, and look at the memory and disk space left.",
            ) from None
        store.confirm()


def with_person(schema: Schema, columns: Columns, key: str, items: list[str]) -> str:
    """Return SQL for `items` of each of a table's rows, and its `person`, NULL if there is none.

    A key that repeats leads to the least of its people, so that no row is counted twice. A column
    on the way that is not in `columns` raises KeyError.
    """
    table = schema.tables[key]
    own = f"{columns[key][table.anchor or ''].reader} AS anchor"
    rows = f"SELECT {', '.join([own, *items])} FROM {table_sql(table)}"
    if not isinstance(link := table.privacy_unit, Link):
        return f"SELECT *, anchor AS person FROM ({rows})"
    target = columns[link.table.lower()][link.column.lower()].reader
    parents = with_person(schema, columns, link.table.lower(), [f"{target} AS target"])
    owners = f"SELECT target, min(person) AS person FROM ({parents}) GROUP BY 1"
    joined = f"({rows}) AS child LEFT JOIN ({owners}) AS parent ON child.anchor = parent.target"
    return f"SELECT child.*, parent.person FROM {joined}"
