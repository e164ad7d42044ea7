"""The schema file: the budget, the tables, and what is public about each column."""

from dpsql.schema.load import load_schema
from dpsql.schema.model import (
    MAX_QUERY_EPSILON,
    MIN_QUERY_EPSILON,
    Budget,
    Column,
    ColumnType,
    CsvOptions,
    Link,
    Schema,
    Table,
    Value,
)
from dpsql.schema.partition import partition_values

__all__ = [
    "MAX_QUERY_EPSILON",
    "MIN_QUERY_EPSILON",
    "Budget",
    "Column",
    "ColumnType",
    "CsvOptions",
    "Link",
    "Schema",
    "Table",
    "Value",
    "load_schema",
    "partition_values",
]
