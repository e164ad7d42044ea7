"""What a measurement adds up, on any engine: one row's keys and clipped values, and their sums."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dpsql.engines import ExactGroups
from dpsql.engines.relations import Writer, select
from dpsql.plan.expr import Column, Expr
from dpsql.plan.measurement import Measurement, Statistic
from dpsql.plan.relations import Relation
from dpsql.privacy.cells import Kind, Sums
from dpsql.privacy.samplers import INT64_SAFE, Integers


class Count(NamedTuple):
    """The number of rows, or of those where `beside` is not NULL, or of its distinct values."""

    beside: str | None = None
    distinct: bool = False

    @property
    def sql(self) -> str:
        return f"count({'DISTINCT ' * self.distinct}{self.beside or '*'})"


class Sum(NamedTuple):
    """The sum of integers no larger than `most`, over the rows where `beside` is not NULL."""

    value: str
    most: int
    beside: str | None = None


@dataclass
class Shape:
    """The parts of a measurement's SQL, from the inside out."""

    measurement: Measurement
    writer: Writer
    # Those that take computing, which is done once.
    arguments: dict[str, Expr] = field(init=False, default_factory=dict)
    # Of one row: keys, and clipped arguments.
    values: dict[str, str] = field(init=False, default_factory=dict)
    groups: list[str] = field(init=False, default_factory=list)
    # How to spell a sum is left to the engine, which must keep it exact.
    sums: dict[str, Count | Sum] = field(init=False, default_factory=lambda: {"n": Count()})

    def __post_init__(self) -> None:
        for i, key in enumerate(self.measurement.keys):
            self.values[f"key{i}"] = self.writer.key(key.expr)
            self.groups.append(f"key{i}")
        for i, statistic in enumerate(self.measurement.statistics):
            if statistic.argument is not None:
                self._add(i, statistic, statistic.argument)

    def rows(
        self, relation: Relation, writer: Writer, with_person: bool, all_owned: bool = False
    ) -> str:
        """Return a row of keys and clipped values for each row that has an owner."""
        ownership, sql = relation.ownership, writer.sql
        named = [anchor for anchor in (ownership.person, *ownership.anchors) if anchor]
        anchors = [] if all_owned else named[:1]
        source = writer.source(relation, [*self.measurement.expressions, *anchors])
        if self.arguments:
            computed = (f"{sql(expr)} AS {name}" for name, expr in self.arguments.items())
            source = f"({select(['*', *computed], source)})"
        person = [f"{sql(anchors[0])} AS person"] if with_person else []
        query = select([*person, *(f"{v} AS {name}" for name, v in self.values.items())], source)
        return query + "".join(f"\nWHERE {sql(anchor)} IS NOT NULL" for anchor in anchors)

    def _add(self, i: int, statistic: Statistic, argument: Expr) -> None:
        cells, values, sums, v = statistic.cells, self.values, self.sums, f"v{i}"
        most = largest(statistic)
        if cells.kind is Kind.TREE:
            above = f"({self._steps(statistic)} - {cells.low - cells.stride // 2})"
            values["bin"] = self.writer.quotient(above, cells.stride)
            self.groups.append("bin")
        elif cells.kind in (Kind.COUNT, Kind.DISTINCT):
            values[v] = self.writer.sql(argument)
            sums[f"values{i}"] = Count(v, cells.kind is Kind.DISTINCT)
        elif other := statistic.other:
            values[v], values[u := f"u{i}"] = self._steps(statistic), self._steps(other)
            sums[f"values{i}"] = Count(f"{u} * {v}")
            sums[f"squares{i}"] = Sum(f"{u} * {v}", largest(other) * most)
            sums[f"total{i}"], sums[f"other{i}"] = Sum(v, most, u), Sum(u, largest(other), v)
        else:
            values[v] = self._steps(statistic)
            sums[f"values{i}"], sums[f"total{i}"] = Count(v), Sum(v, most)
            if cells.kind is Kind.VARIANCE:
                sums[f"squares{i}"] = Sum(f"{v} * {v}", most * most)

    def _steps(self, statistic: Statistic) -> str:
        return self.writer.steps(self._column(statistic), statistic)

    def _column(self, statistic: Statistic) -> Column:
        argument = statistic.argument
        assert argument is not None
        if isinstance(argument, Column):
            return argument
        self.arguments[name := f"x{len(self.arguments)}"] = argument
        return Column(name, argument.type)


def largest(statistic: Statistic) -> int:
    return max(map(abs, statistic.clip))


def grouping(names: list[str]) -> str:
    return f"\nGROUP BY {', '.join(names)}" if names else ""


def exact_groups(
    measurement: Measurement, found: Mapping[str, Any], factor: int = 1
) -> ExactGroups:
    """Read an engine's arrays, named as `Shape.sums` are, with the keys as group0 and so on."""
    rows = _integers(found["n"], factor)
    absent = np.zeros(len(rows), dtype=np.int64)

    def sums(i: int) -> Sums:
        names = (f"{name}{i}" for name in Sums._fields[1:])
        return Sums(rows, *(_integers(found[n], factor) if n in found else absent for n in names))

    return ExactGroups(
        keys=[found[f"group{i}"].tolist() for i in range(len(measurement.keys))],
        sums=[sums(i) for i in range(len(measurement.statistics))],
        bins=found["bin"].tolist() if "bin" in found else None,
    )


def _integers(column: Any, factor: int) -> Integers:
    """Return counts, or sums that came as text, times `factor`. The sum of no rows is 0."""
    if column.dtype != object and int(column.sum()) * factor < INT64_SAFE:
        return np.asarray(column * factor)
    return np.array([int(value or 0) * factor for value in column.tolist()], dtype=object)
