"""Queries that tools send to learn a table's shape. None of them needs a private row."""

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.block import and_parts
from dpsql.frontend.constants import Constants, is_constant
from dpsql.frontend.statement import Statement
from dpsql.plan.catalog import Catalog
from dpsql.syntax import is_grouped


def is_probe(query: exp.Expr, constants: Constants) -> bool:
    """Return whether a query gives on empty tables what it would on any."""
    if _is_empty(query, constants):
        return True
    if not isinstance(query, exp.Select) or not _reads_nothing(query, constants):
        return False
    rest = (
        value
        for key, value in query.args.items()
        if key not in ("from_", "joins", "where", "with_")
    )
    nodes = (node for value in rest for node in (value if isinstance(value, list) else [value]))
    return not any(isinstance(node, exp.Expr) and node.find(exp.Table) for node in nodes)


def _is_empty(query: exp.Expr, constants: Constants) -> bool:
    limit = query.args.get("limit")
    count = limit and (limit.args.get("expression") or limit.args.get("count"))
    if count and count.unnest().is_int and not count.unnest().to_py():
        return True
    if isinstance(query, exp.Subquery):
        return _is_empty(query.this, constants)
    if isinstance(query, exp.Union):
        return _is_empty(query.left, constants) and _is_empty(query.right, constants)
    return (
        isinstance(query, exp.Select) and _reads_nothing(query, constants) and not is_grouped(query)
    )


def _reads_nothing(select: exp.Select, constants: Constants) -> bool:
    tests = (part for part in and_parts(select.args.get("where")) if is_constant(part))
    if any(constants.of(test).text in (None, "false", "0") for test in tests):
        return True
    source = select.args["from_"].this if select.args.get("from_") else None
    alone = isinstance(source, exp.Subquery) and not (
        select.args.get("joins") or source.args.get("pivots")
    )
    return bool(source and alone and _is_empty(source, constants))


def is_preview(query: exp.Expr, catalog: Catalog) -> bool:
    """Return whether a query asks for a private table's rows, with nothing to merge them."""
    selects = list(query.find_all(exp.Select))
    if any(is_grouped(select) or select.args.get("distinct") for select in selects):
        return False
    ctes = {cte.alias.lower(): cte.this for cte in query.find_all(exp.CTE)}
    while isinstance(query, exp.Query):
        source = query.args["from_"].this if query.args.get("from_") else query.args.get("this")
        named = isinstance(source, exp.Table) and source.name.lower() in ctes
        query = ctes.pop(source.name.lower()) if source and named else source or exp.Null()
    table = catalog.tables.get(query.name.lower())
    return isinstance(query, exp.Table) and table is not None and table.privacy_unit is not None


def shows_rows(statement: Statement, query: exp.Expr) -> QueryRefused:
    return statement.refusal(
        query,
        "This would show individual rows, or combine them with other rows without noise.",
        "Aggregate them first, with COUNT, SUM or AVG, and GROUP BY for detail. LIMIT 0 shows "
        "the columns, free.",
    )
