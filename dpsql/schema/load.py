"""Turn a schema file into a `Schema`."""

import os

from dpsql.schema.budget import read_budget
from dpsql.schema.document import read_document
from dpsql.schema.model import Schema
from dpsql.schema.node import Node
from dpsql.schema.scalars import read_integer
from dpsql.schema.tables import read_tables

VERSION = 1

_SECTIONS = {
    "version": f"version: {VERSION}",
    "budget": "budget: {epsilon: 10}",
    "tables": "tables: {survey: {privacy_unit: row, columns: {age: {type: integer}}}}",
}


def load_schema(path: str | os.PathLike[str]) -> Schema:
    """Read and validate a schema file, or raise a `SchemaError` that points at the mistake."""
    root = read_document(path)
    outline = "version: 1, then budget: and tables:, each on a line of its own."
    # The version comes first: a newer file's new keys are not the owner's mistake.
    if version := root.pairs(outline).get("version"):
        _check_version(version[1])
    sections = root.fields(_SECTIONS, outline)
    for name, example in _SECTIONS.items():
        if name not in sections:
            raise root.error(f"The schema file has no {name}.", f"Add a line like `{example}`.")
    tables = read_tables(sections["tables"])
    return Schema(read_budget(sections["budget"], tables), tables)


def _check_version(node: Node) -> None:
    version = read_integer(node)
    if version > VERSION:
        raise node.error(
            f"The schema file has version {version}, and this dpsql reads only version {VERSION}.",
            "Upgrade dpsql.",
        )
    if version < VERSION:
        raise node.error(f"There is no schema version {version}.", f"Write `version: {VERSION}`.")
