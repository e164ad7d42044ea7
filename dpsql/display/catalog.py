"""The schema as text. Nothing here comes from the data."""

from dpsql.display.figures import plain
from dpsql.display.text import GridColumn, grid, printable
from dpsql.schema.model import Column, Link, Schema, Table

_LISTED_VALUES = 12


def describe_tables(schema: Schema) -> str:
    tables = schema.tables.values()
    return _grid(
        {
            "table": [table.name for table in tables],
            "privacy": [_privacy(table) for table in tables],
            "description": [table.description or "" for table in tables],
        }
    )


def describe_table(table: Table) -> str:
    title = f"Table {table.name}: {_privacy(table)}"
    if table.row_count is not None:
        title += f", {table.row_count:,} rows (public)"
    columns = table.columns.values()
    body = _grid(
        {
            "column": [column.name for column in columns],
            "type": [column.type + ("" if column.nullable else " not null") for column in columns],
            "declared values": [_domain(column) for column in columns],
            "description": [column.description or "" for column in columns],
        }
    )
    return f"{printable(title)}\n{body}"


def _grid(columns: dict[str, list[str]]) -> str:
    return grid([GridColumn(heading, cells) for heading, cells in columns.items() if any(cells)])


def _privacy(table: Table) -> str:
    match table.privacy_unit:
        case None:
            return "public"
        case "row":
            return "each row is one person"
        case Link(via=via, table=parent):
            return f"{via} leads to the person, through {parent}"
        case column:
            return f"{column} names the person"


def _domain(column: Column) -> str:
    if column.values is not None:
        listed = ", ".join(map(plain, column.values[:_LISTED_VALUES]))
        more = len(column.values) - _LISTED_VALUES
        return f"{listed} and {more:,} more" if more > 0 else listed
    if column.lower is None:
        return "" if column.upper is None else f"up to {plain(column.upper)}"
    if column.upper is None:
        return f"from {plain(column.lower)}"
    return f"{plain(column.lower)} to {plain(column.upper)}"
