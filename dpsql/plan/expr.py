"""Row expressions: each one's value depends on a single row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.types import Type

MAX_NODES = 100_000
MAX_DEPTH = 200
MAX_TEXT_LENGTH = 10_000


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: Type

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Constant:
    text: str | None  # as it would be cast from; None for NULL
    type: Type

    def __post_init__(self) -> None:
        if self.text and ("\0" in self.text or len(self.text) > MAX_TEXT_LENGTH):
            raise QueryRefused(
                f"A constant holds a NUL, or more than {MAX_TEXT_LENGTH:,} characters.",
                hint="Use shorter, plain text.",
            )

    def __hash__(self) -> int:
        return hash(self.text)


@dataclass(frozen=True, slots=True)
class Call:
    """An allow-listed function. `plan.functions` builds these."""

    name: str
    args: tuple["Expr", ...]
    type: Type
    # Counted with shared parts written out, as they will be in SQL.
    nodes: int = field(init=False, compare=False, repr=False)
    depth: int = field(init=False, compare=False, repr=False)
    digest: int = field(init=False, compare=False, repr=False)
    reads: tuple[Column, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        calls = [arg for arg in self.args if isinstance(arg, Call)]
        object.__setattr__(self, "nodes", len(self.args) + sum(call.nodes for call in calls))
        object.__setattr__(self, "depth", 1 + max((call.depth for call in calls), default=0))
        object.__setattr__(self, "digest", hash((self.name, self.args, self.type.name)))
        object.__setattr__(self, "reads", tuple(columns(*self.args)))
        if self.nodes > MAX_NODES or self.depth > MAX_DEPTH:
            raise QueryRefused(
                f"An expression on private rows has more than {MAX_NODES:,} parts or "
                f"{MAX_DEPTH} levels, with its aliases written out.",
                hint="Simplify it.",
            )
        # Otherwise one chosen row could be made slow enough to notice.
        if self.type.kind == "text" and self.type.limit > MAX_TEXT_LENGTH:
            raise QueryRefused(
                "This expression could build very long text from a private row.",
                hint="Use fewer or shorter replacements and concatenations.",
            )

    def __hash__(self) -> int:
        return self.digest


Expr = Column | Constant | Call

NULL = Constant(None, types.NULL)
TRUE = Constant("true", types.BOOLEAN)
FALSE = Constant("false", types.BOOLEAN)


def number(value: int | Decimal | float) -> Constant:
    if isinstance(value, int):
        if abs(value) <= types.MAX_EXACT:
            return Constant(str(value), types.integer(abs(value)))
    elif isinstance(value, Decimal):
        spelled = f"{value:f}"
        limit, scale = abs(int(spelled.replace(".", ""))), len(spelled.partition(".")[2])
        if limit <= types.MAX_EXACT and scale <= 37:
            return Constant(spelled, types.decimal(limit, scale))
    return Constant(repr(value) if isinstance(value, float) else str(value), types.DOUBLE)


def string(value: str) -> Constant:
    return Constant(value, types.text(len(value)))


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call):
            pending.extend(reversed(node.args))


def columns(*exprs: Expr) -> list[Column]:
    """Return the columns that the expressions read, each once."""
    found: dict[Column, None] = {}
    for expr in exprs:
        if not isinstance(expr, Constant):
            found.update(dict.fromkeys(expr.reads if isinstance(expr, Call) else (expr,)))
    return list(found)


def substituted(expr: Expr, new: Mapping[Any, Expr]) -> Expr:
    """Return an expression with some of its parts replaced by others of the same types."""
    if not new or expr in new:
        return new.get(expr, expr)
    if isinstance(expr, Call):
        return replace(expr, args=tuple(substituted(arg, new) for arg in expr.args))
    return expr


def conjuncts(predicate: Expr) -> list[Expr]:
    if isinstance(predicate, Call) and predicate.name == "and":
        return [part for arg in predicate.args for part in conjuncts(arg)]
    return [] if predicate == TRUE else [predicate]
