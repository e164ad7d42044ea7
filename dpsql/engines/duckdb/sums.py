"""A measurement as DuckDB SQL: its exact sums, for each group."""

from dataclasses import dataclass, field

from dpsql.dialects.duckdb import clip_sql, is_on_grid, key_sql, sql, steps_sql
from dpsql.engines.duckdb.bounded import Bounds, unclipped
from dpsql.engines.relations import Writer, select
from dpsql.engines.sums import Count, Shape, Sum, grouping, largest
from dpsql.plan.expr import Expr
from dpsql.plan.functions import cast
from dpsql.plan.measurement import GRAIN, Measurement, Statistic
from dpsql.plan.relations import Relation
from dpsql.plan.types import DOUBLE
from dpsql.privacy.cells import Kind


@dataclass(frozen=True)
class Known:
    """What has been found of data that cannot change, and need not be enforced on each row."""

    bounds: Bounds = field(default_factory=dict)
    all_owned: bool = False


@dataclass
class Steps(Shape):
    """Leaves out the clip of an argument that is known to keep its `bounds`."""

    bounds: Bounds = field(default_factory=dict)

    def _steps(self, statistic: Statistic) -> str:
        assert statistic.argument is not None
        of = statistic.argument.type
        return steps_sql(self._clipped(statistic), of, statistic.step, largest(statistic))

    def _clipped(self, statistic: Statistic) -> str:
        if bare := unclipped(statistic, self.bounds):
            return sql(bare if is_on_grid(bare.type, statistic.step) else cast(bare, DOUBLE))
        return clip_sql(self._column(statistic), statistic.step, *statistic.clip)


@dataclass
class Totals(Steps):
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


def plain_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the sums where no row needs a weight."""
    shape = Totals(measurement, writer, known.bounds)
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
    shape = Totals(measurement, writer)
    values = shape.rows(rows, writer, with_person=True)
    totals = (f"{value} AS {name}" for name, value in shape.totals.items())
    sums = [*shape.groups, f"coalesce(weight, {GRAIN}) AS share", *totals]
    by_weight = select(sums, f"owned LEFT JOIN ({weights_sql(measurement)}) USING (person)")
    by_weight += grouping([*shape.groups, "weight"])
    query = added_up(shape, by_weight, "sum({}::HUGEINT * share)")
    return f"WITH owned AS MATERIALIZED ({values})\n{query}"


def leaving_keys(shape: Shape) -> list[str]:
    """Return the groups as they leave the engine."""
    keys = enumerate(key.expr.type for key in shape.measurement.keys)
    spelled = [f"{key_sql(f'key{i}', of)} AS group{i}" for i, of in keys]
    return [*spelled, *shape.groups[len(spelled) :]]


def key_order(shape: Shape) -> str:
    """The order in which groups were found would tell of the order of the rows."""
    return f"\nORDER BY {', '.join(shape.groups)}" if shape.measurement.domains is None else ""


def weights_sql(measurement: Measurement) -> str:
    weights = select(["person", f"{measurement.cap * GRAIN} // count(*) AS weight"], "owned")
    return f"{weights}\nGROUP BY person HAVING count(*) > {measurement.cap}"


def added_up(shape: Shape, parts: str, total: str) -> str:
    totals = [f"{total.format(name)}::VARCHAR AS {name}" for name in shape.sums]
    query = select([*leaving_keys(shape), *totals], f"({parts})")
    return query + grouping(shape.groups) + key_order(shape)


def _sum(of: Sum) -> str:
    return f"sum({of.value})" + (f" FILTER ({of.beside} IS NOT NULL)" if of.beside else "")
