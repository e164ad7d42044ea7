"""Which cells of the partition a measurement can reach, and so must be charged to.

A person lies in one cell, by their values of the `partition_by` columns. If no one in a cell can
have a row in a measurement's source, then adding or removing them changes nothing, since no row
depends on anyone but its owner. Everything here errs towards reaching: a condition that is not
understood may be true of anyone.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dpsql.plan import types
from dpsql.plan.expr import Call, Column, Constant, Expr, columns, substituted
from dpsql.plan.functions import call
from dpsql.plan.measurement import KeyValue
from dpsql.plan.ownership import plain, reads_collated
from dpsql.plan.relations import Filter, Frozen, Join, Match, Project, Relation, Scan, UnionAll

# The combinations of values that expressions take on a public relation; None if too many.
Distinct = Callable[[Relation, Sequence[Expr]], Sequence[Sequence[KeyValue]] | None]
# What a column may be, in terms of its owner's partition columns.
Meanings = Mapping[Column, tuple[Expr, ...]]

_MOST_MEANINGS = 16
_MOST_POINTS = 200_000


@dataclass(frozen=True)
class _Test:
    """That an expression of the partition columns can have a truth value."""

    expr: Expr
    truth: bool


@dataclass(frozen=True)
class _All:
    parts: tuple["_Need", ...] = ()


@dataclass(frozen=True)
class _Any:
    parts: tuple["_Need", ...]


_Need = _Test | _All | _Any  # what must hold of a person who has a row


class Partition:
    def __init__(self, declared: Mapping[Column, Sequence[str]], distinct: Distinct) -> None:
        """Take each partition column with its public values, as text."""
        self._declared, self._distinct = declared, distinct
        self.cells = frozenset(range(math.prod(len(values) + 1 for values in declared.values())))

    def reach(self, source: Relation) -> frozenset[int] | None:
        """Return the cells that a source can reach, or None for all of them."""
        need = self._need(source)[0] if self._declared else _All()
        if not (tests := _tests(need)):
            return None
        points = {c: _points(c, values, tests) for c, values in self._declared.items()}
        if np.prod([len(each) for each in points.values()], dtype=float) > _MOST_POINTS:
            return None
        reached = np.broadcast_to(self._holds(need, points), [*map(len, points.values())])
        # NULL and the undeclared points are one cell, the last.
        for axis, values in enumerate(self._declared.values()):
            reached = np.logical_or.reduceat(reached, range(len(values) + 1), axis=axis)
        return frozenset(np.flatnonzero(reached).tolist())

    def _need(self, relation: Relation) -> tuple[_Need, Meanings]:
        if not relation.ownership.private:
            return _All(), {}
        if isinstance(relation, Scan):
            own = (c for c in relation.columns if c in self._declared and not c.type.collation)
            return _All(), {column: (column,) for column in own}
        need, meanings = self._need(relation.inputs[0])
        if isinstance(relation, Filter):
            need = _All((need, _may_be(relation.condition, True, meanings)))
        elif isinstance(relation, Project):
            # A float is left out, since grouping may respell it.
            found = {c: _meant(e, meanings) for c, e in relation.outputs if c.type.kind != "float"}
            meanings = {column: each for column, each in found.items() if each}
        elif isinstance(relation, UnionAll):
            other, theirs = self._need(relation.second)
            need = _Any((need, other))
            meanings = {c: (*each, *theirs[c]) for c, each in meanings.items() if c in theirs}
        elif isinstance(relation, Join):
            need, meanings = self._joined(relation, need, meanings)
        # Other steps keep some columns of their first input, and add no row for anyone new.
        kept = set(relation.columns) - {c for c, _ in getattr(relation, "reductions", ())}
        return need, {column: each for column, each in meanings.items() if column in kept}

    def _joined(self, join: Join, need: _Need, left: Meanings) -> tuple[_Need, Meanings]:
        other, right = self._need(join.right)
        if join.kind == "full":
            return _Any((need, other)), _or_null({**left, **right})
        if join.kind in ("left", "anti"):  # a row needs no match, so the condition excludes nobody
            return need, {**left, **_or_null(right)}
        both = {**left, **right}
        tests = (_may_be(each, True, both) for each in (join.condition, *self._among(join, left)))
        return _All((need, other, *tests)), both

    def _among(self, join: Match, meanings: Meanings) -> Iterable[Expr]:
        """Yield what an equality with a public column says: that a value is among its values."""
        for own, public in () if join.right.ownership.private else join.pairs:
            if plain(own) in meanings and (found := self._distinct(join.right, [public])):
                texts = (None if value is None else str(value) for (value,) in found)
                yield call("in", own, *(Constant(text, public.type) for text in texts))

    def _holds(self, need: _Need, points: Mapping[Column, list[str | None]]) -> NDArray[np.bool_]:
        """Return where a need may be met, on an axis for each column's points."""
        if not isinstance(need, _Test):
            each = (self._holds(part, points) for part in need.parts)
            either = isinstance(need, _Any)
            start = np.full([1] * len(points), not either)
            return reduce(np.logical_or if either else np.logical_and, each, start)
        read = columns(need.expr)
        axes = [values if column in read else [None] for column, values in points.items()]
        rows = [(str(i), *values) for i, values in enumerate(product(*axes))]
        index = Column("point", types.INTEGERS["BIGINT"])
        table = Frozen((index, *points), tuple(zip(*rows, strict=True)))
        found = self._distinct(table, [index, need.expr]) or [(0, need.truth)] * len(rows)
        holds = np.array([value is need.truth for _, value in found]).reshape([*map(len, axes)])
        # One undeclared point stands for many values only in a plain comparison.
        for axis, (column, values) in enumerate(self._declared.items()):
            if column in read and _compared(need.expr, column) is None:
                np.moveaxis(holds, axis, 0)[len(values) + 1 :] = True
        return holds


def _may_be(condition: Expr, truth: bool, meanings: Meanings) -> _Need:
    if isinstance(condition, Call) and condition.name == "not":
        return _may_be(condition.args[0], not truth, meanings)
    if isinstance(condition, Call) and condition.name in ("and", "or"):
        parts = tuple(_may_be(arg, truth, meanings) for arg in condition.args)
        return _All(parts) if (condition.name == "and") == truth else _Any(parts)
    meant = _meant(condition, meanings) if columns(condition) else ()
    return _Any(tuple(_Test(each, truth) for each in meant)) if meant else _All()


def _meant(expr: Expr, meanings: Meanings) -> tuple[Expr, ...]:
    """Return what an expression may be, in terms of the partition columns; none if unknown."""
    read = columns(expr)
    choices = [meanings.get(column, ()) for column in read]
    # Under a collation, a constant equals values that no point stands for.
    if reads_collated(expr) or np.prod([*map(len, choices)], dtype=float) > _MOST_MEANINGS:
        return ()
    meant = (substituted(expr, dict(zip(read, each, strict=True))) for each in product(*choices))
    return tuple(meant)


def _or_null(meanings: Meanings) -> Meanings:
    return {column: (*each, Constant(None, column.type)) for column, each in meanings.items()}


def _tests(need: _Need) -> list[Expr]:
    return [need.expr] if isinstance(need, _Test) else [t for p in need.parts for t in _tests(p)]


def _compared(test: Expr, column: Column) -> list[str] | None:
    """Return the constants that a test compares a column with, if that is all that it does."""
    names = ["=", "<>", "in", "is not distinct from", "is null"]
    names += ["<", "<=", ">", ">="] * column.type.is_exact
    if not isinstance(test, Call) or test.name not in names or column.type.kind == "float":
        return None
    others = [arg for arg in test.args if plain(arg) != column]
    constants = [c for c in others if isinstance(c, Constant) and c.type.kind == column.type.kind]
    return [c.text for c in constants if c.text is not None] if constants == others else None


def _points(column: Column, declared: Sequence[str], tests: Sequence[Expr]) -> list[str | None]:
    """Return the declared values, NULL, and enough others that every undeclared value compares
    with the tests' constants as one of them does."""
    constants = {text for test in tests for text in _compared(test, column) or ()}
    if column.type.is_exact:
        # A run of undeclared values ends beside one of these, or is all that the type holds.
        scale = column.type.scale
        listed, compared = ({Fraction(t) * 10**scale for t in ts} for ts in (declared, constants))
        ends = {0, *listed, *compared}
        near = {n for end in ends for n in range(math.floor(end) - 1, math.ceil(end) + 2)}
        others = {f"{Decimal(f'{n}e-{scale}'):f}" for n in near if n not in listed}
    elif column.type.kind == "text":
        others = {*constants, max([*constants, *declared], key=len) + "?"}
    else:
        # Among these, one is neither a constant nor declared, however those are spelled.
        spare = range(len(constants) + len(declared) + 1)
        days = (str(date.min + timedelta(i)) for i in spare)
        others = {*constants, *days}
    if column.type.kind == "boolean":
        others = {"true", "false"}
    return [*declared, None, *sorted(others - set(declared))]
