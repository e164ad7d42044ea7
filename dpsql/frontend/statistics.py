"""Choose the statistics that answer a SELECT's aggregates with the least noise."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from dpsql.dialects.duckdb import sql
from dpsql.errors import QueryRefused
from dpsql.frontend.facts import EMPTY, Facts, spacing
from dpsql.frontend.ranges import for_grid, may_be_null, range_of
from dpsql.plan import types
from dpsql.plan.expr import Expr, columns, number
from dpsql.plan.functions import call, cast
from dpsql.plan.measurement import GRID_LIMIT, Statistic
from dpsql.postprocess.outputs import Function, Output
from dpsql.privacy.cells import Cells, Kind

MAX_BOUND = 10**100


@dataclass(frozen=True)
class Aggregate:
    function: Function
    argument: Expr | None  # None counts rows; a FILTER is part of it, as a CASE


def bounds(argument: Expr, facts: Facts, table: str) -> tuple[Fraction, Fraction]:
    """Return the range that an aggregate's argument is clipped to, or refuse it."""
    if not argument.type.is_number:
        raise QueryRefused(
            f"This aggregate needs a number, and its argument is a {argument.type.kind}.",
            hint="Cast it, or take a number from it, as with year, epoch or date_diff.",
        )
    found = range_of(argument, facts)
    low, high = (Fraction(0), Fraction(0)) if found == EMPTY else found
    if isinstance(low, Fraction) and isinstance(high, Fraction) and max(-low, high) < MAX_BOUND:
        return low, high
    for column in columns(argument):
        if column.type.kind != "text" and not range_of(column, facts).finite:
            raise QueryRefused(
                f"This aggregate needs bounds for {column.name}, and the schema gives none.",
                hint=f"Set lower and upper for {table}.{column.name} in the schema file, or "
                f"filter it, as in WHERE {column.name} BETWEEN a AND b.",
            )
    names = ", ".join(column.name for column in columns(argument))
    raise QueryRefused(
        f"This aggregate's argument has no finite range, given what is declared of {names}.",
        hint="Bound it yourself, as in least(greatest(x, 0), 100), or filter on it with BETWEEN.",
    )


def choose(
    aggregates: dict[Aggregate, str], facts: Facts, table: str, *, counted: bool, known_rows: bool
) -> tuple[tuple[Statistic, ...], tuple[Output, ...]]:
    """Return one statistic for each distinct argument, and how to read each aggregate from them.

    `aggregates` maps each to its label. `counted` asks for a count of rows whatever they are.
    """
    wanted: dict[Expr, set[Function]] = {}
    for aggregate in aggregates:
        if aggregate.argument is not None:
            wanted.setdefault(aggregate.argument, set()).add(aggregate.function)
    counted = counted or any(aggregate.argument is None for aggregate in aggregates)
    # Sorted, so that the order in which aggregates are written does not prevent a replay.
    arguments = sorted(wanted, key=sql)
    planned = [_statistic(a, wanted[a], facts, table, counted, known_rows) for a in arguments]
    statistics = tuple(statistic for statistic, _ in planned) or (Statistic(Cells(Kind.ROWS)),)
    outputs = []
    for aggregate, label in aggregates.items():
        if aggregate.argument is None:
            outputs.append(Output(label, "count", "BIGINT"))
            continue
        index = arguments.index(aggregate.argument)
        of = _result_type(aggregate.function, aggregate.argument.type)
        outputs.append(Output(label, aggregate.function, of, index, float(planned[index][1])))
    return statistics, tuple(outputs)


def _result_type(function: Function, argument: types.Type) -> str:
    if function == "sum" and argument.is_exact:
        return "HUGEINT" if argument.kind == "integer" else f"DECIMAL(38,{argument.scale})"
    return "BIGINT" if function == "count" else "DOUBLE"


def _statistic(
    argument: Expr, wanted: set[Function], facts: Facts, table: str, counted: bool, known_rows: bool
) -> tuple[Statistic, Fraction]:
    """Return a statistic, and the offset that was taken from its argument."""
    nullable = may_be_null(argument, facts)
    if wanted == {"count"}:
        return Statistic(Cells(Kind.COUNT, nullable=nullable), argument), Fraction(0)
    low, high = bounds(argument, facts, table)
    kind = Kind.MEAN if wanted <= {"count", "sum", "avg"} else Kind.VARIANCE
    # With cells that start from 0, a sum is as accurate as if noised directly, and its count is
    # free. A sum of both signs has no such cells, so it goes alone where it can.
    from_zero = wanted <= {"count", "sum"} and not (known_rows and not nullable)
    if from_zero and wanted == {"sum"} and low < 0 < high and not counted:
        kind = Kind.SIGNED_SUM
    step, offset, limit = spacing(argument.type), Fraction(0), GRID_LIMIT[kind]
    on_grid = bool(step) and max(-low, high) <= limit * step
    if not (on_grid or from_zero) and max(-low, high) > 4 * (high - low):
        # Far from 0, the grid's steps would be spent on what all the values share.
        offset = math.floor(low / (step or 1)) * (step or Fraction(1))
        shift = Decimal(f"{offset / step}e-{argument.type.scale}") if step else float(offset)
        argument, low, high = call("-", argument, number(shift)), low - offset, high - offset
        on_grid = bool(step) and high <= limit * step
    if on_grid:
        argument = for_grid(argument, facts)
    else:
        argument = cast(argument, types.DOUBLE)
        step = Fraction(2) ** max(math.frexp(max(-low, high))[1], -300) / limit
    clip = first, last = math.floor(low / step), math.ceil(high / step)
    if from_zero:
        first, last = min(first, 0), max(last, 0)
    return Statistic(
        Cells(kind, first, max(last, first + 1), nullable), argument, step, clip
    ), offset
