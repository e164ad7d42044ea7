"""Which statements are the catalog's to answer."""

import re
from collections.abc import Container

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.server.catalog.functions import is_about_the_catalog
from dpsql.server.catalog.parsing import SYSTEM_SCHEMAS, catalog_type, parse
from dpsql.server.catalog.system import REFERENCES, RELATIONS
from dpsql.syntax import function_name

# Every catalog query holds one of these, so most others need not be parsed.
_SIGNS = (
    *("pg_", "information_schema", "current_s", "current_datab", "current_c", "current_r", "user"),
    *("version", "set_config", "_privilege", "_description", "format_type", "quote_", "inet_"),
    *("txid_", "getdatabaseencoding", *REFERENCES),
)
# Slower, but it passes over words such as user_id.
_WORDS = re.compile(
    "|".join([*(s for s in _SIGNS if s != "user"), r"\b(current_|session_)?user\b"])
)


def might_be_for_the_catalog(sql: str) -> bool:
    lowered = sql.lower()
    return any(sign in lowered for sign in _SIGNS) and bool(_WORDS.search(lowered))


def is_for_the_catalog(sql: str, declared: Container[str]) -> bool:
    """Return whether `sql` reads a system relation or, reading no table, asks about the server."""
    try:
        tree = parse(sql)
    except QueryRefused:
        return False
    tables = [t for t in tree.find_all(exp.Table) if is_named(t) and not is_from_with(t)]
    if tables:
        return any(is_system(table, declared) for table in tables)
    return any(
        is_about_the_catalog(function_name(node)) or catalog_type(node) in REFERENCES
        for node in tree.walk()
    )


def is_named(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier)


def is_system(table: exp.Table, declared: Container[str]) -> bool:
    if table.db:
        return table.db in SYSTEM_SCHEMAS
    relation = RELATIONS.get(table.name)
    return bool(relation and relation.schema == "pg_catalog" and table.name not in declared)


def is_from_with(table: exp.Table) -> bool:
    """Return whether a table's name is that of a WITH query which is in scope there."""
    node: exp.Expr = table
    while node.parent and not table.db:
        parent, visible = node.parent, []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            visible = parent.ctes
        if any(cte.alias == table.name for cte in visible):
            return True
        node = parent
    return False
