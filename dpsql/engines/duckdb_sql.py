"""A measurement as DuckDB SQL: its exact sums, for each group."""

from dataclasses import dataclass, field

from dpsql.dialects.duckdb import clip_sql, is_on_grid, key_sql, sql, steps_sql
from dpsql.engines.bounded import Bounds, unclipped
from dpsql.engines.relations import Writer, select
from dpsql.engines.sums import Shape, Sum, grouping, largest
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
class _Shape(Shape):
    bounds: Bounds = field(default_factory=dict)

    @property
    def totals(self) -> dict[str, str]:
        """DuckDB adds BIGINTs in 128 bits."""
        return {name: s if isinstance(s, str) else _sum(s) for name, s in self.sums.items()}

    def _add(self, i: int, statistic: Statistic, argument: Expr) -> None:
        linear, of, v = statistic.cells.kind in (Kind.MEAN, Kind.SIGNED_SUM), argument.type, f"v{i}"
        if not (linear and is_on_grid(of, statistic.step) and 0 < of.scale <= 9):
            return super()._add(i, statistic, argument)
        # Added up as it is, and counted in steps once for each group rather than each row.
        self.values[v], self.sums[f"values{i}"] = self._clipped(statistic), f"count({v})"
        self.sums[f"total{i}"] = f"CAST(sum({v}) * {1 / statistic.step} AS HUGEINT)"

    def _steps(self, statistic: Statistic) -> str:
        assert statistic.argument is not None
        of = statistic.argument.type
        return steps_sql(self._clipped(statistic), of, statistic.step, largest(statistic))

    def _clipped(self, statistic: Statistic) -> str:
        if bare := unclipped(statistic, self.bounds):
            return sql(bare if is_on_grid(bare.type, statistic.step) else cast(bare, DOUBLE))
        return clip_sql(self._column(statistic), statistic.step, *statistic.clip)


def plain_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the sums where no row needs a weight."""
    shape = _Shape(measurement, writer, known.bounds)
    sums = [_leaving(name, value, wide=False) for name, value in shape.totals.items()]
    values = shape.rows(rows, writer, with_person=False, all_owned=known.all_owned)
    query = select([*leaving_keys(shape), *sums], f"({values})")
    return query + grouping(shape.groups) + key_order(shape)


def weighted_sql(measurement: Measurement, rows: Relation, writer: Writer) -> str:
    """Return the sums, with the weight min(1, cap / n) on each of a person's n rows."""
    shape = _Shape(measurement, writer)
    values = shape.rows(rows, writer, with_person=True)
    return _total(shape, values, f"coalesce(weight, {GRAIN})", "LEFT JOIN", "")


def corrected_sql(
    measurement: Measurement,
    rows: Relation,
    writer: Writer,
    known: Known,
    heavy: tuple[Relation, Writer],
) -> str:
    """Return the same sums as `weighted_sql`, from the plain sums and the heavy people's rows.

    Every row is first added at full weight. The rows of those over the cap are then added again
    with their weight less the full one, which is negative.
    """
    shape = _Shape(measurement, writer, known.bounds)
    everyone = shape.rows(rows, writer, with_person=False, all_owned=known.all_owned)
    sums = [*shape.groups, f"{GRAIN} AS share", *(f"{v} AS {n}" for n, v in shape.totals.items())]
    plain = f"\nUNION ALL\n{select(sums, f'({everyone})')}{grouping(shape.groups)}"
    return _total(shape, shape.rows(*heavy, with_person=True), f"weight - {GRAIN}", "JOIN", plain)


def leaving_keys(shape: Shape) -> list[str]:
    """Return the groups as they leave the engine."""
    keys = enumerate(key.expr.type for key in shape.measurement.keys)
    spelled = [f"{key_sql(f'key{i}', of)} AS group{i}" for i, of in keys]
    return [*spelled, *shape.groups[len(spelled) :]]


def key_order(shape: Shape) -> str:
    """The order in which groups were found would tell of the order of the rows."""
    return f"\nORDER BY {', '.join(shape.groups)}" if shape.measurement.domains is None else ""


def _total(shape: _Shape, values: str, share: str, join: str, more: str) -> str:
    cap = shape.measurement.cap
    weights = select(["person", f"{cap * GRAIN} // count(*) AS weight"], "owned")
    weights += f"\nGROUP BY person HAVING count(*) > {cap}"
    sums = [*shape.groups, f"{share} AS share", *(f"{v} AS {n}" for n, v in shape.totals.items())]
    by_weight = select(sums, f"owned {join} ({weights}) USING (person)")
    by_weight += grouping([*shape.groups, "weight"]) + more
    totals = [_leaving(name, f"sum({name}::HUGEINT * share)", wide=True) for name in shape.sums]
    query = select([*leaving_keys(shape), *totals], f"({by_weight})") + grouping(shape.groups)
    return f"WITH owned AS MATERIALIZED ({values})\n{query}{key_order(shape)}"


def _sum(of: Sum) -> str:
    return f"sum({of.value})" + (f" FILTER ({of.beside} IS NOT NULL)" if of.beside else "")


def _leaving(name: str, value: str, wide: bool) -> str:
    """Sums leave as text, since numpy would round a 128-bit integer to a float."""
    is_count = name == "n" or name.startswith("values")
    return f"{value}{'' if is_count and not wide else '::VARCHAR'} AS {name}"
