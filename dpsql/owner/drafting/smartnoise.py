"""Carry SmartNoise SQL's metadata over to a draft. The data's own names and types prevail.

The file nests a collection, its schemas, their tables, and each table's options and columns.
"""

import math
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from dpsql.errors import SchemaError, suggest
from dpsql.owner.drafting.draft import Column, Draft, Table, find
from dpsql.owner.drafting.people import set_person
from dpsql.schema import Value
from dpsql.schema.document import read_document
from dpsql.schema.node import Node
from dpsql.schema.scalars import (
    read_boolean,
    read_count,
    read_last_timestamp,
    read_number,
    read_timestamp,
)

_EXAMPLE = "Collection: {Schema: {Table: {row_privacy: true, age: {type: int}}}}"
_TYPES = {
    "int": ("integer",),
    "float": ("float", "decimal"),
    "string": ("text",),
    "boolean": ("boolean",),
    "datetime": ("date", "timestamp"),
}
_SIZE = "A public row_count would weaken the guarantee, so none is declared."
_NO_EQUIVALENT = {
    "engine": "Queries run in DuckDB.",
    "rows": _SIZE,
    "rows_exact": _SIZE,
    "sample_max_ids": "People over max_rows are always weighted down, never sampled.",
    "censor_dims": "Rare groups are always withheld, unless their values are declared.",
    "use_dpsu": "Groups are chosen by a noisy threshold.",
    "clamp_counts": "Counts are never negative.",
    "clamp_columns": "Values are always clipped to their bounds.",
    "sensitivity": "It follows from lower and upper.",
    "cardinality": "List the values instead.",
    "missing_value": "NULLs are skipped; use coalesce in the query.",
}


def convert(draft: Draft, path: str) -> None:
    """Keep only the tables and columns that the metadata exposes."""
    described = list(_tables(draft, read_document(path)))
    taken: set[Table] = set()
    for schema, name, node in described:
        table = _matching(draft, schema, name, node, alone=len(described) == 1)
        if table is None or table in taken:
            why = "the data has no such table" if table is None else f"{table.name} is taken"
            draft.notes.append(f"{schema}.{name} is left out: {why}.".lstrip("."))
            continue
        if table.name.lower() != name.lower():
            draft.notes.append(f"The table {name} is called {table.name}, as in the data.")
        taken.add(table)
        _convert_table(draft, table, node)
    if not taken:
        raise SchemaError(
            f"The data has none of the tables that {path} describes.",
            hint=f"Rename them there. The data has {', '.join(t.name for t in draft.tables)}.",
        )
    if others := [table.name for table in draft.tables if table not in taken]:
        draft.notes.append(f"Left out, as in the metadata: {', '.join(others)}.")
    draft.tables = [table for table in draft.tables if table in taken]
    kept = {key.column for key in draft.keys}
    for column in kept:
        if column.target and column.target.column not in kept:
            column.target = None


def _tables(draft: Draft, root: Node) -> Iterator[tuple[str, str, Node]]:
    root.label = "SmartNoise metadata"
    for collection, (_, schemas) in root.pairs(_EXAMPLE).items():
        if collection == "engine" and not schemas.is_mapping:
            _report(draft, collection, "")
            continue
        for schema, (_, tables) in schemas.pairs(_EXAMPLE).items():
            for name, (_, table) in tables.pairs(_EXAMPLE).items():
                yield schema, name, table


def _matching(draft: Draft, schema: str, name: str, node: Node, alone: bool) -> Table | None:
    schema, name = _unquoted(schema), _unquoted(name)
    for spelling in (f"{schema}.{name}", f"{schema}_{name}", name):
        if table := find(spelling, draft.tables):
            return table
    # A file's table has the file's name, which the metadata need not share.
    columns = [_unquoted(n) for n, (_, value) in node.pairs(_EXAMPLE).items() if value.is_mapping]
    alike = [t for t in draft.tables if all(find(column, t.columns) for column in columns)]
    alike = alike or draft.tables
    return alike[0] if alone and len(alike) == 1 else None


def _convert_table(draft: Draft, table: Table, node: Node) -> None:
    fields = {name: value for name, (_, value) in node.pairs(_EXAMPLE).items() if not value.is_null}
    kept, ids = [], []
    for name, value in fields.items():
        if not value.is_mapping:
            if name not in ("row_privacy", "max_ids"):
                _report(draft, name, table.name)
            continue
        settings = {
            key: each for key, (_, each) in value.pairs(_EXAMPLE).items() if not each.is_null
        }
        column = find(name, table.columns) or find(_unquoted(name), table.columns)
        if "private_id" in settings and read_boolean(settings["private_id"]):
            if not column or not column.can_identify or column.name == "row":
                raise value.error(
                    f"{name} is the private_id, but is not an integer or text column here.",
                    suggest(name, (c.name for c in table.columns if c is not column))
                    or "Add or convert the column in the data.",
                )
            ids.append(column)
        if column:
            kept.append(column)
            _convert_column(draft, f"{table.name}.{column.name}", column, settings)
        else:
            draft.notes.append(f"{table.name}.{name} is left out: it is missing or unsupported.")
    if not kept:
        raise node.error(
            f"{table.name} has none of the columns that the metadata describes.",
            "Check that the metadata is for this data.",
        )
    table.omitted += [
        f"{column.name} ({column.type}) is left out, as in the metadata."
        for column in table.columns
        if column not in kept
    ]
    table.columns = [column for column in table.columns if column in kept]
    _convert_unit(draft, table, ids, fields)


def _convert_unit(draft: Draft, table: Table, ids: list[Column], fields: dict[str, Node]) -> None:
    most = read_count(fields["max_ids"], 1) if "max_ids" in fields else 1
    by_row = "row_privacy" in fields and read_boolean(fields["row_privacy"])
    if not ids:
        if by_row and most == 1:
            table.unit = "row"
        else:
            has = f"max_ids: {most}" if by_row else "no row_privacy"
            draft.notes.append(f"{table.name} has {has} and no private_id, so it names no person.")
        return
    set_person(table, ids[0])
    if ids[1:] or by_row:
        draft.notes.append(f"{table.name} names its person in several ways; {table.unit} is used.")
    if most > 1 or ids[0].unique:
        table.max_rows = 1 if ids[0].unique else most
    else:
        draft.notes.append(
            f"max_ids: 1 ({table.name}) has no equivalent: max_rows: 1 promises that no "
            f"{table.unit} repeats. Write that if it is so. Until then each query chooses a cap."
        )


def _convert_column(draft: Draft, place: str, column: Column, settings: dict[str, Node]) -> None:
    # SmartNoise lists no values, so an enum's would be newly public.
    column.values, column.note = (), ""
    for name, node in settings.items():
        if name == "type":
            if column.type not in _TYPES.get(node.text().lower(), ()):
                draft.notes.append(f"{place} is {column.type}, as in the data, not {node.text()}.")
        elif name in ("lower", "upper"):
            try:
                setattr(column, name, _bound(column, node, upper=name == "upper"))
            except SchemaError:
                draft.notes.append(f"{name} of {place} is dropped: it does not suit {column.type}.")
        elif name == "nullable":
            # With a missing_value, SmartNoise's promise holds only after NULLs are replaced.
            column.nullable &= read_boolean(node) or "missing_value" in settings
        elif name != "private_id":
            _report(draft, name, place)


def _bound(column: Column, node: Node, upper: bool) -> Value:
    if column.type in ("date", "timestamp"):
        moment: datetime = read_last_timestamp(node) if upper else read_timestamp(node)
        return moment.date() if column.type == "date" else moment
    if column.type in ("text", "boolean"):
        raise SchemaError("It has no bounds.")
    number: Decimal = read_number(node)
    return (math.ceil if upper else math.floor)(number) if column.type == "integer" else number


def _report(draft: Draft, setting: str, place: str) -> None:
    instead = _NO_EQUIVALENT.get(setting, "It is not a setting that dpsql knows.")
    draft.notes.append(f"{setting}{f' ({place})' * bool(place)} has no equivalent. {instead}")


def _unquoted(name: str) -> str:
    return name[1:-1] if name[:1] + name[-1:] in ('""', "[]", "``") else name
