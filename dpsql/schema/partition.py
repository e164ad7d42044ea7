"""The attributes that divide people into cells, each with a budget of its own."""

import math
from collections.abc import Mapping

from dpsql.schema.model import Column, Schema, Table, Value
from dpsql.schema.node import Node
from dpsql.schema.tables import find_column

MAX_CELLS = 10_000


def partition_values(schema: Schema) -> list[tuple[str, tuple[Value, ...]]]:
    """Return each attribute of `partition_by` as table.column in lower case, with its values."""
    names = [name.lower() for name in schema.budget.partition_by]
    # Of two columns with one dotted name, the first is meant, as in `find_column`.
    columns = {
        f"{table_name}.{name}": column
        for table_name, table in reversed(list(schema.tables.items()))
        for name, column in table.columns.items()
    }
    return [(name, _values(columns[name])) for name in names]


def read_partition(node: Node, tables: Mapping[str, Table]) -> tuple[str, ...]:
    sizes: dict[str, int] = {}
    for item in node.items():
        table, column = find_column(item, tables)
        name = f"{table.name}.{column.name}"
        if table.privacy_unit is None:
            raise item.error(
                f"{name} is in a public table, so it cannot partition people.",
                "Name an attribute of a person, in a private table.",
            )
        if column.type == "float":
            raise item.error(
                f"{name} is a float, whose values cannot be told apart exactly.",
                "Partition by a column of another type, such as integer or decimal.",
            )
        if not (values := _values(column)):
            raise item.error(
                f"{name} has no public values to partition by.", f"List the values of {name}."
            )
        if name in sizes:
            raise item.error(f"{name} appears twice in partition_by.", "Remove one.")
        sizes[name] = len(values) + 1
        if math.prod(sizes.values()) > MAX_CELLS:
            raise item.error(
                f"With {name}, partition_by makes more than {MAX_CELLS:,} cells.",
                "Name fewer attributes, or ones with fewer values. Each has one more cell, for "
                "NULL and undeclared values.",
            )
    return tuple(sizes)


def _values(column: Column) -> tuple[Value, ...]:
    """Return a column's public values. A range stops once it is too long for any partition."""
    if column.values:
        return column.values
    if column.type == "boolean":
        return False, True
    if isinstance(column.lower, int) and isinstance(column.upper, int):
        return tuple(range(column.lower, column.upper + 1)[:MAX_CELLS])
    return ()
