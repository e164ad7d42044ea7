"""Read one column: its type, bounds and public values."""

from typing import Any

from dpsql.errors import suggest
from dpsql.schema.model import Column, ColumnType, Value
from dpsql.schema.node import Node
from dpsql.schema.scalars import READERS, read_boolean, read_last_timestamp

EXAMPLE = "age: {type: integer, lower: 0, upper: 100}"

_KEYS = ("type", "lower", "upper", "values", "nullable", "unique", "description")
_UNORDERED = ("boolean", "text")
# Names from SQL and Python that are too far from ours for `suggest`.
_OTHER_NAMES = {
    "int": "integer",
    "bigint": "integer",
    "double": "float",
    "real": "float",
    "numeric": "decimal",
    "varchar": "text",
    "string": "text",
    "str": "text",
    "datetime": "timestamp",
}


def read_column(table: str, key: Node, node: Node) -> Column:
    name = f"{table}.{key.text()}"
    node.label = f"column {name}"
    fields = node.fields(_KEYS, EXAMPLE)
    for field, value in fields.items():
        value.label = f"{field} of {name}"
    if "type" not in fields:
        raise key.error(f"Column {name} has no type.", f"Add one of {', '.join(READERS)}.")
    kind = _read_type(fields["type"])
    lower, upper = _read_bounds(name, kind, fields)
    values = _read_values(name, kind, fields["values"], lower, upper) if "values" in fields else ()
    if values and kind not in _UNORDERED:
        lower = min(values) if lower is None else lower
        upper = max(values) if upper is None else upper
    return Column(
        name=key.text(),
        type=kind,
        lower=lower,
        upper=upper,
        values=values or None,
        nullable="nullable" not in fields or read_boolean(fields["nullable"]),
        unique="unique" in fields and read_boolean(fields["unique"]),
        description=fields["description"].text() if "description" in fields else None,
        place=key.place,
    )


def _read_type(node: Node) -> ColumnType:
    text = node.text()
    for kind in READERS:
        if kind == text.lower():
            return kind
    near = suggest(_OTHER_NAMES.get(text.lower(), text), READERS)
    raise node.error(f"Unknown type {text}.", near or f"The types are {', '.join(READERS)}.")


def _read_bounds(name: str, kind: ColumnType, fields: dict[str, Node]) -> tuple[Any, Any]:
    """Return two values of the column's type, or None where a side is open."""
    if kind in _UNORDERED and (bound := fields.get("lower") or fields.get("upper")):
        raise bound.error(
            f"{name} is {kind}, which has no bounds.", "Remove them, or list its values instead."
        )
    read_upper = read_last_timestamp if kind == "timestamp" else READERS[kind]
    lower: Any = READERS[kind](fields["lower"]) if "lower" in fields else None
    upper: Any = read_upper(fields["upper"]) if "upper" in fields else None
    if lower is not None and upper is not None and lower > upper:
        raise fields["lower"].error(
            f"The bounds of {name} are reversed: lower is {lower} and upper is {upper}.",
            "Swap them.",
        )
    return lower, upper


def _read_values(
    name: str, kind: ColumnType, node: Node, lower: Any, upper: Any
) -> tuple[Value, ...]:
    values: dict[Value, None] = {}
    for item in node.items():
        if item.is_null:
            raise item.error(
                f"NULL cannot be one of the values of {name}.",
                "NULL always has its own group. Remove it, or put it in quotes if it is text.",
            )
        value = READERS[kind](item)
        if value in values:
            # A group that is listed twice would be released twice for one charge.
            raise item.error(f"{value} appears twice in the values of {name}.", "Remove one.")
        if (lower is not None and value < lower) or (upper is not None and value > upper):
            raise item.error(
                f"The value {value} lies outside the bounds of {name}.",
                "Remove the value, or widen the bounds.",
            )
        values[value] = None
    if not values:
        raise node.error(f"The values of {name} are empty.", "List some, or leave values out.")
    return tuple(values)
