"""Read the tables, and check that every private row leads to one person."""

from collections.abc import Mapping
from dataclasses import replace

from dpsql.errors import suggest
from dpsql.schema import columns
from dpsql.schema.files import read_csv_options, read_file
from dpsql.schema.model import Column, CsvOptions, Link, Table
from dpsql.schema.node import Node
from dpsql.schema.scalars import read_boolean, read_count

_KEYS = ("privacy_unit", "public", "max_rows", "row_count", "description", "columns", "file", "csv")
_EXAMPLE = "survey: {privacy_unit: row, columns: {age: {type: integer}}}"
_LINK_EXAMPLE = "privacy_unit: {via: order_id, references: orders.id}"


def read_tables(node: Node) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    units: dict[str, Node] = {}
    for key, value in node.named(_EXAMPLE):
        name = key.text().lower()
        tables[name], unit = _read_table(key, value)
        if unit:
            units[name] = unit
    # A link may point further down the file, so units wait until every table is known.
    for name, unit in units.items():
        table = tables[name]
        owner = _read_link(unit, table, tables) if unit.is_mapping else _read_person(unit, table)
        tables[name] = replace(table, privacy_unit=owner)
    _check_links(tables, units)
    _check_person_types(tables, units)
    return _mark_keys(tables)


def find_column(node: Node, tables: Mapping[str, Table]) -> tuple[Table, Column]:
    """Resolve `table.column`. Either name may itself hold dots."""
    text = node.text().lower()
    for name, table in tables.items():
        if text.startswith(f"{name}.") and (column := table.columns.get(text[len(name) + 1 :])):
            return table, column
    known = (f"{t.name}.{c.name}" for t in tables.values() for c in t.columns.values())
    raise node.error(
        f"{node.label} names {node.text()}, which is not a declared table.column.",
        suggest(text, known) or "Write a table's name, a dot, and one of its declared columns.",
    )


def _read_table(key: Node, node: Node) -> tuple[Table, Node | None]:
    """Return the table without its privacy unit, and the node that gives the unit."""
    name = key.text()
    node.label = f"table {name}"
    fields = node.fields(_KEYS, _EXAMPLE)
    public = "public" in fields and read_boolean(fields["public"])
    if public and (private := fields.get("privacy_unit") or fields.get("max_rows")):
        raise private.error(
            f"Table {name} is public, so it cannot have {private.label}.",
            f"Remove public if the table is about people, and {private.label} otherwise.",
        )
    if not public and "privacy_unit" not in fields:
        raise key.error(
            f"Table {name} does not say whom it protects.",
            "Add `privacy_unit: row` if each row is one person, or `public: true` if it holds "
            "nothing private.",
        )
    if "columns" not in fields:
        raise key.error(f"Table {name} has no columns.", f"Add columns, like {columns.EXAMPLE}")
    declared = [columns.read_column(name, *p) for p in fields["columns"].named(columns.EXAMPLE)]
    table = Table(
        name=name,
        columns={column.name.lower(): column for column in declared},
        privacy_unit=None,
        max_rows=read_count(fields["max_rows"], 1) if "max_rows" in fields else None,
        row_count=read_count(fields["row_count"], 0) if "row_count" in fields else None,
        description=fields["description"].text() if "description" in fields else None,
        place=key.place,
        file=read_file(fields["file"]) if "file" in fields else None,
        csv=read_csv_options(fields["csv"]) if "csv" in fields else CsvOptions(),
    )
    return table, fields.get("privacy_unit")


def _read_person(node: Node, table: Table) -> str:
    if node.text() == "row" or (node.text().lower() == "row" and "row" not in table.columns):
        if table.max_rows not in (None, 1):
            raise node.error(
                f"Each row of {table.name} is one person, yet max_rows is {table.max_rows}.",
                "Name the column that identifies the person, or remove max_rows.",
            )
        return "row"
    name = _own_column(node, table, "row").name
    if name == "row":
        raise node.error(
            "A column called row cannot name the person.",
            "Rename it, or write row in lower case if each row is one person.",
        )
    return name


def _read_link(node: Node, table: Table, tables: Mapping[str, Table]) -> Link:
    fields = node.fields(("via", "references"), _LINK_EXAMPLE)
    if len(fields) < 2:
        raise node.error("A link needs both via and references.", f"For example: {_LINK_EXAMPLE}")
    via = _own_column(fields["via"], table)
    parent, target = find_column(fields["references"], tables)
    if via.type != target.type:
        raise node.error(
            f"{table.name}.{via.name} is {via.type}, but {parent.name}.{target.name} is "
            f"{target.type}.",
            "Give both ends of the link the same type.",
        )
    return Link(via.name, parent.name, target.name)


def _own_column(node: Node, table: Table, *keywords: str) -> Column:
    if column := table.columns.get(node.text().lower()):
        return column
    known = [*keywords, *(column.name for column in table.columns.values())]
    raise node.error(
        f"{node.label} names {node.text()}, which is not a column of {table.name}.",
        suggest(node.text(), known) or "Declare it under columns.",
    )


def _check_links(tables: Mapping[str, Table], units: Mapping[str, Node]) -> None:
    sound: set[str] = set()
    for name in units:
        path = {name: None}
        while name not in sound and isinstance(link := tables[name].privacy_unit, Link):
            parent = link.table.lower()
            if parent in path:
                route = " -> ".join(tables[step].name for step in [*path, parent])
                raise units[name].error(
                    f"The links go round in a circle: {route}.",
                    "End them at a table whose privacy_unit is a column.",
                )
            if tables[parent].privacy_unit in (None, "row"):
                raise units[name].error(
                    f"{tables[name].name} links to {link.table}, where no column names a person.",
                    f"Set the privacy_unit of {link.table} to the column that does.",
                )
            name = parent
            path[name] = None
        sound.update(path)


def _check_person_types(tables: Mapping[str, Table], units: Mapping[str, Node]) -> None:
    people = [(name, column) for name in units if (column := _person_column(tables[name]))]
    for name, column in people[1:]:
        first_name, first = people[0]
        if column.type != first.type:
            raise units[name].error(
                f"{tables[name].name}.{column.name} is {column.type}, but "
                f"{tables[first_name].name}.{first.name} is {first.type}.",
                "All columns that name a person share one set of ids, so give them one type.",
            )


def _person_column(table: Table) -> Column | None:
    unit = table.privacy_unit
    return table.columns[unit.lower()] if isinstance(unit, str) and unit != "row" else None


def _mark_keys(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Set `unique` on the columns that a link or `max_rows: 1` implies to be keys."""
    keys: dict[str, dict[str, Column]] = {name: {} for name in tables}
    for name, table in tables.items():
        if isinstance(link := table.privacy_unit, Link):
            parent, target = link.table.lower(), link.column.lower()
            keys[parent][target] = replace(tables[parent].columns[target], unique=True)
        elif table.max_rows == 1 and (person := _person_column(table)):
            keys[name][person.name.lower()] = replace(person, unique=True)
    return {name: replace(t, columns={**t.columns, **keys[name]}) for name, t in tables.items()}
