"""The allow-list: every function that may run on private rows, with its types.

`call` checks the arguments and writes out each conversion, so the engine never picks a cast of
its own. An engine's dialect then spells each function so that no row can make it fail.
"""

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Call, Expr
from dpsql.plan.functions import dates, logic, numbers, text
from dpsql.plan.functions.signature import Rule, cast

__all__ = ["RULES", "call", "cast"]

RULES: dict[str, Rule] = logic.RULES | numbers.RULES | text.RULES | dates.RULES


def call(name: str, *args: Expr) -> Call:
    if name not in RULES:
        raise QueryRefused(
            f"The function {name} is not allowed on private rows.",
            hint="The SQL reference lists those that are. Any function may be applied to an "
            "aggregate's result.",
        )
    return RULES[name](name, args)
