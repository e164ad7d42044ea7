"""Keeps a query to the catalog's own tables and functions, and away from DuckDB's."""

import json
from typing import Any

import duckdb

from dpsql.errors import QueryRefused
from dpsql.server.catalog.functions import BUILT_IN, MACROS

# What translation and DuckDB's parser write in place of syntax.
_SYNTAX = """unnest list_extract list_value list_contains list_has_any list_has_all row contains
    regexp_matches regexp_full_match like_escape not_like_escape ilike_escape not_ilike_escape
    array_agg len array_length timezone xor"""
_FUNCTIONS = frozenset({*BUILT_IN, *_SYNTAX.split(), *(f"_{name}" for name in MACROS)})


def check(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Go by DuckDB's own parse, in case it reads the text differently from ours."""
    ((serialised,),) = cursor.execute("SELECT json_serialize_sql($1::VARCHAR)", [sql]).fetchall()
    parsed = json.loads(serialised, object_hook=_checked)
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise QueryRefused("The catalog cannot answer this form of SELECT.")


def _checked(node: dict[str, Any]) -> dict[str, Any]:
    name, kind = node.get("function_name"), node.get("type")
    is_operator = name and not any(map(str.isalpha, name))
    if name and not is_operator and name.lower() not in _FUNCTIONS:
        raise QueryRefused(f"The function {name} does not exist in catalog queries.")
    foreign = kind == "BASE_TABLE" and (node["schema_name"] or node["table_name"][:1] != "_")
    if foreign or kind in ("TABLE_FUNCTION", "SHOW_REF", "PIVOT"):
        raise QueryRefused("A catalog query reads only pg_catalog and information_schema.")
    if str(kind).endswith("_QUERY_NODE"):  # INSERT, UPDATE and the like, inside WITH
        raise QueryRefused("The catalog answers only a single SELECT statement.")
    return node
