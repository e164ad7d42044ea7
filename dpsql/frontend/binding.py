"""Check a query as DuckDB would, against the declared tables, and learn its columns' names."""

import re
from collections.abc import Iterable

from sqlglot import exp

from dpsql.errors import QueryRefused, point_at, suggest
from dpsql.frontend.functions import NAMES
from dpsql.frontend.statement import Statement
from dpsql.plan.catalog import Catalog
from dpsql.sandbox import VIEWS, Rejected, Rows, Sandbox
from dpsql.syntax import AGGREGATES, function_name

# These would show how DuckDB is set up on the owner's machine.
_HIDDEN = ("current_setting", "getvariable", "getenv", "sleep_ms")
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest")


def bind(statement: Statement, catalog: Catalog, sandbox: Sandbox) -> Rows:
    ctes = {cte.alias.lower() for cte in statement.tree.find_all(exp.CTE)}
    for table in statement.tree.find_all(exp.Table, exp.Lateral):
        _check_table(statement, table, catalog, ctes)
    for node in statement.tree.find_all(exp.Anonymous):
        if function_name(node) in _HIDDEN:
            raise statement.refusal(node, f"{node.name} is not available.", "Leave it out.")
    # DuckDB has no VAR, so it is checked under a name that the query does not otherwise use.
    text, stand_in = (
        statement.text,
        "var_samp" if "variance" in statement.text.lower() else "variance",
    )
    calls = [
        node for node in statement.tree.find_all(exp.Anonymous) if function_name(node) == "var"
    ]
    for node in sorted(calls, key=lambda node: -node.meta["start"]):
        text = text[: node.meta["start"]] + stand_in + text[node.meta["end"] + 1 :]
        node.set("this", stand_in)
    try:
        found = sandbox.describe(text, locate=True)
    except Rejected as error:
        raise _refusal(statement, text, error, catalog) from None
    names = [name.replace(f"{stand_in}(", "var(") if calls else name for name in found.names]
    return Rows(names, found.types, [])


def _check_table(
    statement: Statement, node: exp.Expr, catalog: Catalog, ctes: Iterable[str]
) -> None:
    if isinstance(node.this, exp.Anonymous):
        if function_name(node.this) not in _TABLE_FUNCTIONS:
            raise statement.refusal(
                node,
                f"The table function {node.this.name} is not available.",
                f"Read a declared table: {_listed(catalog)}.",
            )
    elif isinstance(node, exp.Table):
        if node.db.lower() == "dpsql" and node.name.lower() in VIEWS and not node.catalog:
            return
        known = node.name.lower() in catalog.tables or node.name.lower() in ctes
        if not known or node.db.lower() not in ("", "main") or node.catalog:
            raise statement.refusal(
                node,
                f"There is no table {'.'.join(part.name for part in node.parts)} in the schema.",
                suggest(node.name, [*(table.name for table in catalog.tables.values()), *ctes])
                or f"The tables are: {_listed(catalog)}.",
            )


def _listed(catalog: Catalog) -> str:
    return ", ".join(table.name for table in catalog.tables.values())


def _refusal(statement: Statement, text: str, error: Rejected, catalog: Catalog) -> QueryRefused:
    message, hint = str(error), "Correct the SQL. The message is DuckDB's, which runs it."
    tree, place = statement.tree, None if error.offset is None else point_at(text, error.offset)
    read = {table.name.lower() for table in tree.find_all(exp.Table)} & catalog.tables.keys()
    known = [
        column.name for table in sorted(read) for column in catalog.tables[table].columns.values()
    ]
    known += [alias.alias for alias in tree.find_all(exp.Alias)]
    if found := re.search(
        r'(?:[Cc]olumn|column named) "?([^"]+?)"? (?:not found|must appear)|column named "(.+)"',
        message,
    ):
        name = found[1] or found[2]
        uses = [c for c in tree.find_all(exp.Column) if c.name.lower() == name.lower()]
        named = [use for use in uses if use.this.meta.get("start") == error.offset] or uses
        place = statement.place(named[0].this) if named else place
        if name.lower() not in map(str.lower, known):
            message = f"There is no column {name} in the schema."
            hint = suggest(name, known) or f"The columns are: {', '.join(known[:40]) or 'none'}."
            if uses and uses[0].this.args.get("quoted"):
                hint += " Text is written in single quotes."
        elif "must appear" in message:
            message = f"{name} would show the value of a single row."
            hint = "Put it in GROUP BY, or inside an aggregate."
    elif found := re.search(r"Function with name (\S+) does not exist", message):
        message = f"There is no function {found[1]}."
        hint = suggest(found[1], [*AGGREGATES, *NAMES]) or "The SQL reference lists the functions."
    return QueryRefused(message, hint=hint, place=place)
