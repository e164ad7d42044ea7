"""What the names in one SELECT mean: a column, or else an alias."""

from collections.abc import Mapping

from sqlglot import exp

from dpsql.errors import QueryRefused, suggest
from dpsql.frontend.constants import Constants
from dpsql.frontend.rows import PrivateRows
from dpsql.frontend.scalars import Scalars
from dpsql.frontend.statement import Statement
from dpsql.plan.expr import Expr
from dpsql.syntax import to_sql


def scalars_over(
    statement: Statement, constants: Constants, rows: PrivateRows, aliases: Mapping[str, exp.Expr]
) -> Scalars:
    unused = dict(aliases)

    def resolve(node: exp.Expr) -> Expr | None:
        if not isinstance(node, exp.Column):
            return None
        if field := rows.find(node):
            return field.expr
        name = node.name.lower()
        if not node.table and (aliased := unused.pop(name, None)):
            try:
                return scalars.lower(aliased)
            finally:
                unused[name] = aliased
        raise QueryRefused(
            f"The private table here has no column {to_sql(node)}.",
            hint=suggest(node.name, (field.name for field in rows.fields))
            or "Only its own declared columns can be read, and not those of an outer query.",
        )

    scalars = Scalars(statement, constants, resolve)
    return scalars
