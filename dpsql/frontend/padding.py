"""What an expression gives on the rows that an outer join pads with NULLs."""

from collections.abc import Set

from dpsql.plan.expr import FALSE, NULL, TRUE, Call, Column, Constant, Expr


def on_padding(expr: Expr, padded: Set[Column]) -> Constant | None:
    """Return an expression's value where the `padded` columns are NULL, if that is plain to see."""
    if not isinstance(expr, Call):
        constant = expr if isinstance(expr, Constant) else None
        return NULL if expr in padded or (constant and constant.text is None) else constant
    args = [on_padding(arg, padded) for arg in expr.args]
    match expr.name:
        case "is null":
            return args[0] and (TRUE if args[0] == NULL else FALSE)
        case "not" if args[0] in (TRUE, FALSE):
            return FALSE if args[0] == TRUE else TRUE
        case "and" | "or":
            decisive, other = (FALSE, TRUE) if expr.name == "and" else (TRUE, FALSE)
            if decisive in args or None in args:
                return decisive if decisive in args else None
            return NULL if NULL in args else other
        case "coalesce":
            return next((arg for arg in args if arg != NULL), NULL)
        case "case":
            reached = [
                i + 1 for i in range(0, len(args) - 1, 2) if not rejects(expr.args[i], padded)
            ]
            sure = next((i for i in reached if args[i - 1] == TRUE), len(args) - 1)
            results = {args[i] for i in (*reached, sure) if i <= sure}
            return results.pop() if len(results) == 1 else None
        case "cast" if args[0] and expr.type.is_number and args[0].type.is_number:
            return args[0]
        case "least" | "greatest" | "concat" | "is not distinct from":
            return None
    return NULL if NULL in (args[:1] if expr.name == "in" else args) else None


def rejects(condition: Expr, padded: Set[Column]) -> bool:
    """Return whether a condition is never true of a padded row."""
    if isinstance(condition, Call) and condition.name in ("and", "or"):
        each = (rejects(arg, padded) for arg in condition.args)
        return any(each) if condition.name == "and" else all(each)
    return on_padding(condition, padded) in (NULL, FALSE)
