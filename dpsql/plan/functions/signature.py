"""How a function's rule states what it takes and gives."""

from collections.abc import Callable, Sequence

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, Expr
from dpsql.plan.types import Type

Rule = Callable[[str, Sequence[Expr]], Call]
# Checks one argument, and returns it converted; None if it is of the wrong type.
Parameter = Callable[[Expr], Expr | None]

_ARITHMETIC = {"boolean", "integer", "decimal", "float"}


def cast(expr: Expr, to: Type) -> Expr:
    """Convert a value, to NULL where it does not convert."""
    source = expr.type
    if source.name == to.name and source.kind == to.kind:
        return expr
    if source.kind == "null":
        return Constant(None, to)
    kinds = {source.kind, to.kind}
    if "interval" in kinds or not (
        "text" in kinds
        or kinds <= _ARITHMETIC
        or kinds <= {"date", "timestamp"}
        or (source.kind, to.kind) == ("timestamp", "time")
    ):
        raise QueryRefused(
            f"A private {source.kind} value cannot be converted to {to.name}.",
            hint="Use a function such as epoch or date_diff to get a number from a time.",
        )
    if isinstance(expr, Constant) and _same_digits(source, to):
        return Constant(expr.text, to)
    return Call("cast", (expr,), to)


def _same_digits(source: Type, to: Type) -> bool:
    """Return whether a number converts just as its text does."""
    if source.kind == "decimal":
        widens = to.kind == "decimal" and to.scale >= source.scale
        return widens or (to == types.DOUBLE and source.limit < 2**53 and source.scale < 18)
    return source.kind == "integer" and to.is_number


def unify(args: Sequence[Expr]) -> tuple[tuple[Expr, ...], Type]:
    shared = types.common([arg.type for arg in args])
    return tuple(cast(arg, shared) for arg in args), shared


def mismatch(name: str, args: Sequence[Expr]) -> QueryRefused:
    return QueryRefused(
        f"{name}({', '.join(arg.type.kind for arg in args)}) is not allowed on private rows.",
        hint="The SQL reference lists the arguments that each function takes.",
    )


def accepts(to: Type, *kinds: str) -> Parameter:
    """Return a parameter that takes values of these kinds, converted to one type."""
    return lambda arg: cast(arg, to) if arg.type.kind in (to.kind, "null", *kinds) else None


def constant(parameter: Parameter) -> Parameter:
    """Return a parameter that must be the same for every row, so that it can be checked once."""

    def check(arg: Expr) -> Expr | None:
        if not isinstance(arg, Constant) or arg.text is None:
            raise QueryRefused(
                "Patterns, formats, units, widths and intervals must be constants on private rows.",
                hint="Write a literal value there, other than NULL.",
            )
        return parameter(arg)

    return check


def text_of(arg: Expr) -> str:
    """Return the text of an argument that `constant` has checked."""
    assert isinstance(arg, Constant)
    return arg.text or ""


def signature(
    *parameters: Parameter, returns: Type | Callable[..., Type], optional: int = 0
) -> Rule:
    """Return a rule. `returns` may be a function of the arguments, which may refuse them."""

    def rule(name: str, args: Sequence[Expr]) -> Call:
        converted = tuple(c for p, arg in zip(parameters, args, strict=False) if (c := p(arg)))
        if len(converted) != len(args) or len(args) < len(parameters) - optional:
            raise mismatch(name, args)
        types.text(0, [arg.type for arg in converted])  # refuses a mix of collations
        return Call(name, converted, returns if isinstance(returns, Type) else returns(*converted))

    return rule


boolean = accepts(types.BOOLEAN, "integer", "decimal", "float", "text")
double = accepts(types.DOUBLE, "integer", "decimal")
string = accepts(types.TEXT)
# Positions and counts of days: one beyond ±2³¹ becomes NULL.
small = accepts(types.INTEGERS["INTEGER"])
