"""Choose the statistics that answer a SELECT's aggregates with the least noise."""

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from sqlglot import exp

from dpsql.dialects.duckdb import sql
from dpsql.errors import QueryRefused
from dpsql.frontend.aggregates import Aggregate
from dpsql.frontend.facts import EMPTY, Facts, spacing
from dpsql.frontend.ranges import for_grid, may_be_null, may_be_skipped, range_of
from dpsql.plan import types
from dpsql.plan.expr import NULL, Call, Expr, columns, number
from dpsql.plan.functions import call, cast
from dpsql.plan.measurement import GRID_LIMIT, Statistic
from dpsql.postprocess.outputs import Function, Output
from dpsql.privacy.cells import Cells, Kind

MAX_BOUND = 10**100
_BINS, _FINE_BINS = 8000, 160_000
_ONE_VALUE = Fraction(10**12)  # how finely a range of a single value is placed


def bounds(argument: Expr, facts: Facts) -> tuple[Fraction, Fraction]:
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
        if column.type.kind == "text" or range_of(column, facts).finite:
            continue
        if declared := facts.declaration(column):
            raise QueryRefused(
                f"This aggregate needs bounds for {declared.name}, and the schema gives none.",
                hint=f"Set lower and upper for {column.name.partition('.')[0]}.{declared.name} in "
                "the schema file, or "
                f"filter it, as in WHERE {declared.name} BETWEEN a AND b.",
            )
        raise QueryRefused(
            "This aggregate is over a value of each person's that has no bound.",
            hint="Bound it yourself, as in least(n, 100), or have the owner declare max_rows and "
            "the bounds of what it is computed from.",
        )
    names = ", ".join(column.name for column in columns(argument))
    raise QueryRefused(
        f"This aggregate's argument has no finite range, given what is declared of {names}.",
        hint="Bound it yourself, as in least(greatest(x, 0), 100), or filter on it with BETWEEN.",
    )


def moments(
    aggregates: Mapping[Aggregate, exp.Expr], facts: Facts, *, counted: bool, known_rows: bool
) -> tuple[tuple[Statistic, ...], list[Output]]:
    """Return one statistic for each distinct argument, and how to read each aggregate from them.

    `counted` asks for a count of rows whatever the aggregates are.
    """
    wanted: dict[tuple[Expr, ...], set[Function]] = {}
    for aggregate in aggregates:
        if arguments := _arguments(aggregate):
            wanted.setdefault(arguments, set()).add(aggregate.function)
    counted = counted or any(aggregate.argument is None for aggregate in aggregates)
    # Sorted, so that the order in which aggregates are written does not prevent a replay.
    order = sorted(wanted, key=lambda each: [*map(sql, each)]) if len(wanted) > 1 else [*wanted]
    planned = []
    for arguments in order:
        each = [_statistic(a, wanted[arguments], facts, counted, known_rows) for a in arguments]
        (statistic, offset), other = each[0], each[-1][0]
        if len(each) > 1:
            nullable = statistic.cells.nullable or other.cells.nullable
            cells = replace(
                statistic.cells, kind=Kind.COVARIANCE, other=other.cells, nullable=nullable
            )
            statistic = replace(statistic, cells=cells, other=other)
        planned.append((statistic, offset))
    outputs = []
    for aggregate, node in aggregates.items():
        output = Output(node, aggregate.function, aggregate.type, never_negative=True)
        if arguments := _arguments(aggregate):
            statistic, offset = planned[index := order.index(arguments)]
            positive = (
                aggregate.function == "sum" and offset + statistic.clip[0] * statistic.step >= 0
            )
            positive = positive or aggregate.function == "count"
            output = replace(output, statistic=index, offset=float(offset), never_negative=positive)
        outputs.append(replace(output, argument=identity(aggregate)))
    return tuple(each for each, _ in planned) or (Statistic(Cells(Kind.ROWS)),), outputs


def ranks(
    aggregates: Mapping[Aggregate, exp.Expr], facts: Facts, fine: bool
) -> tuple[Statistic, list[Output]]:
    """Return the one tree of histograms from which all the quantiles of an argument are read."""
    argument = next(iter(aggregates)).argument or NULL
    low, high = bounds(argument, facts)
    spaced = (
        argument.args[-1]
        if isinstance(argument, Call) and argument.name == "date_part"
        else argument
    )
    finest = (
        spacing(spaced.type)
        if spaced.type.kind == "date" and not argument.type.is_exact
        else spacing(argument.type)
    )
    needed = (high - low) / ((_FINE_BINS if fine else _BINS) - 2) or (abs(low) or 1) / _ONE_VALUE
    # A round step, so that values tied at round numbers come out as they are.
    base = finest or Fraction(10) ** math.floor(math.log10(needed))
    steps = (base * digit * 10**power for power in range(200) for digit in (1, 2, 5))
    step = next(each for each in steps if each >= needed)
    first, last = math.floor(low / step), math.ceil(high / step)
    if argument.type.is_exact and step == finest and max(-first, last) <= GRID_LIMIT[Kind.TREE]:
        grid, offset, unit = step, 0.0, 1.0
    else:
        grid, offset, unit = Fraction(1), float(first * step), float(step)
        shifted = call("-", cast(argument, types.DOUBLE), number(offset))
        argument, first, last = call("/", shifted, number(unit)), 0, last - first
    tree = Statistic(Cells(Kind.TREE, first, max(last, first + 1)), argument, grid, (first, last))
    return tree, [
        Output(
            node,
            each.function,
            each.type,
            0,
            0,
            offset,
            unit,
            float(each.fraction),
            argument=identity(each),
        )
        for each, node in aggregates.items()
    ]


def identity(aggregate: Aggregate) -> str:
    return ", ".join(map(sql, _arguments(aggregate)))


def _arguments(aggregate: Aggregate) -> tuple[Expr, ...]:
    return tuple(each for each in (aggregate.argument, aggregate.other) if each)


def _statistic(
    argument: Expr, wanted: set[Function], facts: Facts, counted: bool, known_rows: bool
) -> tuple[Statistic, Fraction]:
    """Return a statistic, and the offset that was taken from its argument."""
    if wanted == {"count"}:
        counts = Cells(Kind.COUNT, nullable=may_be_null(argument, facts))
        return Statistic(counts, argument), Fraction(0)
    nullable = may_be_skipped(argument, facts)
    low, high = bounds(argument, facts)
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
