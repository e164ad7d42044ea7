"""Comparisons, boolean logic, and choices among values."""

from collections.abc import Sequence

from dpsql.plan.expr import Call, Expr
from dpsql.plan.functions.signature import Rule, boolean, mismatch, signature, unify
from dpsql.plan.types import BOOLEAN

COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


def _connective(name: str, args: Sequence[Expr]) -> Call:
    return signature(*[boolean] * max(len(args), 1), returns=BOOLEAN)(name, args)


def _comparison(name: str, args: Sequence[Expr]) -> Call:
    if len(args) < 2 or (len(args) > 2 and name != "in"):
        raise mismatch(name, args)
    return Call(name, unify(args)[0], BOOLEAN)


def _choice(name: str, args: Sequence[Expr]) -> Call:
    return Call(name, *unify(args))


def _case(name: str, args: Sequence[Expr]) -> Call:
    """Take a condition and a result for each WHEN, and then the result of ELSE."""
    conditions = _connective("and", args[:-1:2]).args
    results, shared = unify([*args[1::2], args[-1]])
    pairs = zip(conditions, results[:-1], strict=True)
    return Call(name, (*(part for pair in pairs for part in pair), results[-1]), shared)


RULES: dict[str, Rule] = {
    "and": _connective,
    "or": _connective,
    "not": signature(boolean, returns=BOOLEAN),
    "is null": signature(lambda arg: arg, returns=BOOLEAN),
    **dict.fromkeys((*COMPARISONS, "is not distinct from", "in"), _comparison),
    **dict.fromkeys(("coalesce", "least", "greatest"), _choice),
    "case": _case,
}
