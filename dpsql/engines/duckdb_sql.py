"""A measurement as DuckDB SQL: its exact sums, for each group."""

from dataclasses import dataclass, field

from dpsql.dialects.duckdb import clip_sql, is_on_grid, key_sql, sql, steps_sql
from dpsql.engines.bounded import Bounds, unclipped
from dpsql.engines.duckdb_relations import Writer, one_spelling, select
from dpsql.plan.expr import Column, Expr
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


@dataclass(frozen=True)
class _Shape:
    """The parts of a measurement's SQL, from the inside out."""

    arguments: dict[str, Expr]  # those that take computing, which is done once
    values: list[str]  # of one row: keys, and clipped arguments
    groups: list[str]
    sums: dict[str, str]
    keys: list[str]  # as they leave the engine
    order: str


def plain_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the sums where no row needs a weight."""
    shape = _shape(measurement, known.bounds)
    sums = [_leaving(name, value, wide=False) for name, value in shape.sums.items()]
    values = _values(measurement, shape, rows, writer, with_person=False, all_owned=known.all_owned)
    return select([*shape.keys, *sums], f"({values})") + _grouping(shape.groups) + shape.order


def weighted_sql(measurement: Measurement, rows: Relation, writer: Writer) -> str:
    """Return the sums, with the weight min(1, cap / n) on each of a person's n rows."""
    shape = _shape(measurement, {})
    values = _values(measurement, shape, rows, writer, with_person=True)
    return _total(measurement, shape, values, f"coalesce(weight, {GRAIN})", "LEFT JOIN", "")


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
    shape = _shape(measurement, known.bounds)
    everyone = _values(
        measurement, shape, rows, writer, with_person=False, all_owned=known.all_owned
    )
    sums = [*shape.groups, f"{GRAIN} AS share", *(f"{v} AS {n}" for n, v in shape.sums.items())]
    plain = f"\nUNION ALL\n{select(sums, f'({everyone})')}{_grouping(shape.groups)}"
    values = _values(measurement, shape, *heavy, with_person=True)
    return _total(measurement, shape, values, f"weight - {GRAIN}", "JOIN", plain)


def _total(
    measurement: Measurement, shape: _Shape, values: str, share: str, join: str, more: str
) -> str:
    cap = measurement.cap
    weights = select(["person", f"{cap * GRAIN} // count(*) AS weight"], "owned")
    weights += f"\nGROUP BY person HAVING count(*) > {cap}"
    sums = [*shape.groups, f"{share} AS share", *(f"{v} AS {n}" for n, v in shape.sums.items())]
    by_weight = select(sums, f"owned {join} ({weights}) USING (person)")
    by_weight += _grouping([*shape.groups, "weight"]) + more
    totals = [_leaving(name, f"sum({name}::HUGEINT * share)", wide=True) for name in shape.sums]
    query = select([*shape.keys, *totals], f"({by_weight})") + _grouping(shape.groups)
    return f"WITH owned AS MATERIALIZED ({values})\n{query}{shape.order}"


def _values(
    measurement: Measurement,
    shape: _Shape,
    rows: Relation,
    writer: Writer,
    with_person: bool,
    all_owned: bool = False,
) -> str:
    """Return a row of keys and clipped values for each row that has an owner."""
    ownership = rows.ownership
    named = [anchor for anchor in (ownership.person, *ownership.anchors) if anchor]
    anchors = [] if all_owned else named[:1]
    source = writer.source(rows, [*measurement.expressions, *anchors])
    if shape.arguments:
        source = (
            f"({select(['*', *(f'{sql(e)} AS {n}' for n, e in shape.arguments.items())], source)})"
        )
    person = [f"{sql(anchors[0])} AS person"] if with_person else []
    query = select([*person, *shape.values], source)
    return query + "".join(f"\nWHERE {sql(anchor)} IS NOT NULL" for anchor in anchors)


def _shape(measurement: Measurement, bounds: Bounds) -> _Shape:
    arguments: dict[str, Expr] = {}
    values: dict[str, str] = {}
    keys, sums = [], {"n": "count(*)"}
    for i, key in enumerate(measurement.keys):
        # Under a collation, a group would be spelled as its first row is.
        values[f"key{i}"] = (one_spelling if key.expr.type.kind == "text" else sql)(key.expr)
        keys.append(f"{key_sql(f'key{i}', key.expr.type)} AS group{i}")
    groups = list(values)

    def clipped(statistic: Statistic) -> str:
        if bare := unclipped(statistic, bounds):
            return sql(bare if is_on_grid(bare.type, statistic.step) else cast(bare, DOUBLE))
        column = statistic.argument
        assert column is not None
        if not isinstance(column, Column):
            arguments[name := f"x{len(arguments)}"] = column
            column = Column(name, column.type)
        return clip_sql(column, statistic.step, *statistic.clip)

    def steps(statistic: Statistic) -> str:
        assert statistic.argument is not None
        most = max(map(abs, statistic.clip))
        return steps_sql(clipped(statistic), statistic.argument.type, statistic.step, most)

    for i, statistic in enumerate(measurement.statistics):
        cells, v = statistic.cells, f"v{i}"
        if statistic.argument is None:
            continue
        if cells.kind is Kind.TREE:
            values["bin"] = (
                f"({steps(statistic)} - {cells.low - cells.stride // 2}) // {cells.stride}"
            )
            groups.append("bin")
            keys.append("bin")
        elif cells.kind in (Kind.COUNT, Kind.DISTINCT):
            values[v] = sql(statistic.argument)
            sums[f"values{i}"] = f"count({'DISTINCT ' * (cells.kind is Kind.DISTINCT)}{v})"
        elif statistic.other:
            values[v], values[u := f"u{i}"] = steps(statistic), steps(statistic.other)
            sums[f"values{i}"], sums[f"squares{i}"] = f"count({u} * {v})", f"sum({u} * {v})"
            sums[f"total{i}"] = f"sum({v}) FILTER ({u} IS NOT NULL)"
            sums[f"other{i}"] = f"sum({u}) FILTER ({v} IS NOT NULL)"
        elif cells.kind is not Kind.VARIANCE and _is_plain_decimal(statistic):
            # Added up as it is, and counted in steps once for each group rather than each row.
            values[v], sums[f"values{i}"] = clipped(statistic), f"count({v})"
            sums[f"total{i}"] = f"CAST(sum({v}) * {1 / statistic.step} AS HUGEINT)"
        else:
            values[v] = steps(statistic)
            sums[f"values{i}"], sums[f"total{i}"] = f"count({v})", f"sum({v})"
            if cells.kind is Kind.VARIANCE:
                sums[f"squares{i}"] = f"sum({v} * {v})"
    # The order in which groups were found would tell of the order of the rows.
    order = f"\nORDER BY {', '.join(groups)}" if measurement.domains is None else ""
    return _Shape(arguments, [f"{v} AS {n}" for n, v in values.items()], groups, sums, keys, order)


def _is_plain_decimal(statistic: Statistic) -> bool:
    of = statistic.argument.type if statistic.argument else DOUBLE
    return is_on_grid(of, statistic.step) and 0 < of.scale <= 9


def _leaving(name: str, value: str, wide: bool) -> str:
    """Sums leave as text, since numpy would round a 128-bit integer to a float."""
    is_count = name == "n" or name.startswith("values")
    return f"{value}{'' if is_count and not wide else '::VARCHAR'} AS {name}"


def _grouping(names: list[str]) -> str:
    return f"\nGROUP BY {', '.join(names)}" if names else ""
