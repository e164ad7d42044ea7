"""A measurement as DuckDB SQL: its exact sums, for each group."""

from dataclasses import dataclass, field
from typing import Literal

from dpsql.dialects.duckdb import clip_sql, is_on_grid, key_sql, sql, steps_sql
from dpsql.engines.duckdb.bounded import Bounds, unclipped
from dpsql.engines.relations import Writer, select
from dpsql.engines.sums import Count, Shape, Sum, grouping, largest
from dpsql.plan.expr import Expr
from dpsql.plan.functions import cast
from dpsql.plan.measurement import GRAIN, Measurement, Statistic
from dpsql.plan.relations import Filter, Join, Project, Relation, Scan, UnionAll
from dpsql.plan.types import DOUBLE
from dpsql.privacy.cells import Kind

# Whether the heavy people's rows come with the column `WEIGHT`, or else have to be counted.
Weights = Literal["stored", "one pass", "two passes"]
WEIGHT = "_weight"


@dataclass(frozen=True)
class Known:
    """What has been found of data that cannot change, and need not be enforced on each row."""

    bounds: Bounds = field(default_factory=dict)
    all_owned: bool = False


@dataclass
class _Steps(Shape):
    bounds: Bounds = field(default_factory=dict)

    def lost(self, name: str) -> str:
        """Return what a sum changes by when each row has its `weight` instead of the full one."""
        of, lost = self.sums[name], f"(weight - {GRAIN})"
        if isinstance(of, Sum):
            wide = "::HUGEINT" * (of.most * GRAIN >= 2**63)
            lost = f"({of.value}){wide} * {lost}"
        beside = of.beside
        return f"sum(CASE WHEN {beside} IS NOT NULL THEN {lost} END)" if beside else f"sum({lost})"

    def _steps(self, statistic: Statistic) -> str:
        assert statistic.argument is not None
        of = statistic.argument.type
        return steps_sql(self._clipped(statistic), of, statistic.step, largest(statistic))

    def _clipped(self, statistic: Statistic) -> str:
        if bare := unclipped(statistic, self.bounds):
            return sql(bare if is_on_grid(bare.type, statistic.step) else cast(bare, DOUBLE))
        return clip_sql(self._column(statistic), statistic.step, *statistic.clip)


@dataclass
class _Shape(_Steps):
    # Decimals are added up as they are, and counted in steps once for each group, not each row.
    unscaled: dict[str, str] = field(init=False, default_factory=dict)

    @property
    def totals(self) -> dict[str, str]:
        """DuckDB adds BIGINTs in 128 bits."""
        spelled = {n: s.sql if isinstance(s, Count) else _sum(s) for n, s in self.sums.items()}
        return spelled | self.unscaled

    def _add(self, i: int, statistic: Statistic, argument: Expr) -> None:
        linear, of, v = statistic.cells.kind in (Kind.MEAN, Kind.SIGNED_SUM), argument.type, f"v{i}"
        if not (linear and is_on_grid(of, statistic.step) and 0 < of.scale <= 9):
            return super()._add(i, statistic, argument)
        self.values[v], self.sums[f"values{i}"] = self._clipped(statistic), Count(v)
        self.sums[f"total{i}"] = Sum(v, largest(statistic))
        self.unscaled[f"total{i}"] = f"CAST(sum({v}) * {1 / statistic.step} AS HUGEINT)"


def general_sql(measurement: Measurement, rows: Relation, writer: Writer) -> str:
    """Return the sums, assuming nothing of the rows, which it reads once."""
    if measurement.weighted:
        return _weighted_sql(measurement, rows, writer)
    return plain_sql(measurement, rows, writer, Known())


def steady_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the same sums, for rows that are the same each time that one statement reads them."""
    if measurement.weighted and is_cheap(rows):
        return corrected_sql(measurement, rows, writer, known, (rows, writer), "two passes")
    return general_sql(measurement, rows, writer)


def plain_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the sums where no row needs a weight."""
    shape = _Shape(measurement, writer, known.bounds)
    # Sums leave as text, since numpy would round a 128-bit integer to a float.
    sums = [
        f"{value}{'::VARCHAR' * isinstance(shape.sums[name], Sum)} AS {name}"
        for name, value in shape.totals.items()
    ]
    values = shape.rows(rows, writer, with_person=False, all_owned=known.all_owned)
    query = select([*leaving_keys(shape), *sums], f"({values})")
    return query + grouping(shape.groups) + key_order(shape)


def _weighted_sql(measurement: Measurement, rows: Relation, writer: Writer) -> str:
    """Return the sums, with the weight min(1, cap / n) on each of a person's n rows."""
    shape = _Shape(measurement, writer)
    values = shape.rows(rows, writer, with_person=True)
    totals = (f"{value} AS {name}" for name, value in shape.totals.items())
    sums = [*shape.groups, f"coalesce(weight, {GRAIN}) AS share", *totals]
    by_weight = select(sums, f"owned LEFT JOIN ({_weights(measurement)}) USING (person)")
    by_weight += grouping([*shape.groups, "weight"])
    query = _added_up(shape, by_weight, "sum({}::HUGEINT * share)")
    return f"WITH owned AS MATERIALIZED ({values})\n{query}"


def corrected_sql(
    measurement: Measurement,
    rows: Relation,
    writer: Writer,
    known: Known,
    heavy: tuple[Relation, Writer],
    weights: Weights,
) -> str:
    """Return the same sums as `general_sql`, from the plain sums and the heavy people's rows.

    Every row is first added at full weight. The rows of those over the cap are then added again
    with their weight less the full one, which is negative.
    """
    shape = _Shape(measurement, writer, known.bounds)
    theirs = _Steps(measurement, writer, known.bounds)
    everyone = shape.rows(rows, writer, with_person=False, all_owned=known.all_owned)
    full = (f"{value}::HUGEINT * {GRAIN} AS {name}" for name, value in shape.totals.items())
    plain = select([*shape.groups, *full], f"({everyone})") + grouping(shape.groups)
    if stored := weights == "stored":
        theirs.values["weight"] = WEIGHT
    owned = theirs.rows(*heavy, with_person=not stored, all_owned=stored)
    over = "owned" if stored else f"owned JOIN ({_weights(measurement)}) USING (person)"
    less = select([*shape.groups, *map(theirs.lost, shape.sums)], over) + grouping(shape.groups)
    # Around the whole query, this name would hide a table of the same name from `plain`.
    less = f"WITH owned AS {'NOT ' * (weights != 'one pass')}MATERIALIZED ({owned})\n{less}"
    return _added_up(shape, f"{plain}\nUNION ALL\n({less})", "sum({})")


def count_sql(
    measurement: Measurement, rows: Relation, writer: Writer, known: Known, excess: int
) -> str:
    """Return a lone count of rows, where it is known what weight they lose in all."""
    everyone = _Shape(measurement, writer).rows(rows, writer, False, known.all_owned)
    return select([f"(count(*)::HUGEINT * {GRAIN} - {excess})::VARCHAR AS n"], f"({everyone})")


def reweighted_sql(rows: Relation, writer: Writer, cap: int) -> str:
    """Return a query for a row that has no owner, or whose `WEIGHT` its owner's count belies."""
    person = rows.ownership.person
    assert person is not None
    weight = f"least({cap * GRAIN} // count(*), {GRAIN})"
    each = select([f"{sql(person)} AS person", WEIGHT], writer.source(rows, [person]))
    wrong = f"person IS NULL OR {WEIGHT} IS DISTINCT FROM {weight}"
    return f"SELECT 1 FROM ({each}) GROUP BY person, {WEIGHT} HAVING {wrong} LIMIT 1"


def is_cheap(source: Relation) -> bool:
    """Return whether reading the rows again takes less time than storing them would."""
    return all(
        isinstance(step, Scan | Filter | Project | UnionAll)
        or (isinstance(step, Join) and not step.right.ownership.private)
        for step in source.walk()
    )


def leaving_keys(shape: Shape) -> list[str]:
    """Return the groups as they leave the engine."""
    keys = enumerate(key.expr.type for key in shape.measurement.keys)
    spelled = [f"{key_sql(f'key{i}', of)} AS group{i}" for i, of in keys]
    return [*spelled, *shape.groups[len(spelled) :]]


def key_order(shape: Shape) -> str:
    """The order in which groups were found would tell of the order of the rows."""
    return f"\nORDER BY {', '.join(shape.groups)}" if shape.measurement.domains is None else ""


def _weights(measurement: Measurement) -> str:
    weights = select(["person", f"{measurement.cap * GRAIN} // count(*) AS weight"], "owned")
    return f"{weights}\nGROUP BY person HAVING count(*) > {measurement.cap}"


def _added_up(shape: Shape, parts: str, total: str) -> str:
    totals = [f"{total.format(name)}::VARCHAR AS {name}" for name in shape.sums]
    query = select([*leaving_keys(shape), *totals], f"({parts})")
    return query + grouping(shape.groups) + key_order(shape)


def _sum(of: Sum) -> str:
    return f"sum({of.value})" + (f" FILTER ({of.beside} IS NOT NULL)" if of.beside else "")
