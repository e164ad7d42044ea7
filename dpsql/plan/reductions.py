"""Aggregates and window functions within one person's rows.

Each depends only on which rows there are, never on their order. An engine's order can depend on
other people's rows, and one person could then move many people's results.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from dpsql.errors import QueryRefused
from dpsql.plan import types
from dpsql.plan.expr import Expr
from dpsql.plan.types import Type

MAX_OFFSET = 1_000_000
# A sum's operands have at most this many digits, which leaves room for 10¹⁰ of them.
SUMMAND_DIGITS = 28

PICKS = ("min", "max", "first", "first_value", "last_value", "lag", "lead")
COUNTS = ("count", "count distinct", "row_number", "rank", "dense_rank", "ntile")
REALS = ("avg", "median", "var_samp", "var_pop", "stddev_samp", "stddev_pop")
SHARES = ("percent_rank", "cume_dist")
AGGREGATES = ("exists", "count", "count distinct", "sum", "min", "max", "first", *REALS)
WINDOW_FUNCTIONS = ("count", "sum", "avg", "min", "max", *PICKS[3:], *COUNTS[2:], *SHARES)


class Ordering(NamedTuple):
    expr: Expr
    descending: bool = False
    nulls_first: bool = False


class Frame(NamedTuple):
    """Offsets from the current row, where None is unbounded."""

    unit: Literal["ROWS", "RANGE"] = "RANGE"
    start: int | None = None
    end: int | None = 0


@dataclass(frozen=True)
class Reduction:
    function: str
    argument: Expr | None = None
    order: tuple[Ordering, ...] = ()
    offset: int = 1  # of lag and lead, or the number of ntile's buckets

    def __post_init__(self) -> None:
        kind = self.argument.type.kind if self.argument else "null"
        numeric = self.function == "sum" or self.function in REALS
        if numeric and kind not in ("integer", "decimal", "float"):
            raise QueryRefused(f"{self.function} needs a number.", hint="Cast its argument.")
        if numeric and self.argument and self.argument.type.scale >= SUMMAND_DIGITS:
            raise QueryRefused(  # its sum could overflow, and the error would tell of one person
                f"{self.function} takes up to {SUMMAND_DIGITS - 1} digits after the point here.",
                hint="Cast its argument to DOUBLE.",
            )
        # Values that are equal but spelled differently would be told apart by their order.
        if any(e.type.collation or e.type.kind == "interval" for e in self.expressions):
            raise QueryRefused(
                f"{self.function} cannot take an interval within one person's rows.",
                hint="Use date_diff(unit, start, end).",
            )
        if not int(self.function == "ntile") <= self.offset <= MAX_OFFSET:
            raise QueryRefused(
                f"The offset of {self.function} must be from 1 to {MAX_OFFSET:,}.",
                hint="Use lead instead of a negative lag.",
            )

    @property
    def expressions(self) -> list[Expr]:
        return [*([self.argument] if self.argument else []), *(term.expr for term in self.order)]

    @cached_property
    def type(self) -> Type:
        of = self.argument.type if self.argument else types.NULL
        if self.function in PICKS:
            return of
        if self.function == "sum" and of.is_exact:
            return types.exact(max(of.limit * 10**10, 2**63), of.scale, [of])
        if self.function == "exists":
            return types.BOOLEAN
        return types.integer(2**48) if self.function in COUNTS else types.DOUBLE
