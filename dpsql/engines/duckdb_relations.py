"""Relations as DuckDB SQL.

What one person's rows turn into must not depend on the order in which DuckDB meets them. So
floats are added as decimals, -0.0 and NaN get one spelling wherever one of equals is picked, and
ties in a window are broken by every column that is read afterwards.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dpsql.dialects.duckdb import sql
from dpsql.plan.expr import Column, Expr, columns
from dpsql.plan.ownership import reads_collated
from dpsql.plan.reductions import PICKS, SUMMAND_DIGITS, Ordering, Reduction
from dpsql.plan.relations import (
    Ceiling,
    Filter,
    Frozen,
    Group,
    Join,
    Lookup,
    Project,
    Relation,
    Sample,
    Scan,
    UnionAll,
    Window,
)

_FLOAT_SCALE = 12
_BY_POSITION = ("row_number", "ntile", "lag", "lead", "first_value", "last_value")


def select(items: Iterable[str], source: str) -> str:
    return f"SELECT {', '.join(items) or '1'}\nFROM {source}"


def bytewise(text: str) -> str:
    """Return text without its collation. COLLATE "binary" would conflict with another's."""
    return f"decode(encode({text}))"


def one_spelling(expr: Expr) -> str:
    """Return an expression so that values that compare equal are the same value."""
    value = sql(expr)
    if expr.type.kind == "text":
        return bytewise(value) if reads_collated(expr) else value
    if expr.type.kind != "float":
        return value
    zero, nan = f"0::{expr.type.name}", f"'nan'::{expr.type.name}"
    return f"CASE WHEN {value} = 0 THEN {zero} WHEN isnan({value}) THEN {nan} ELSE {value} END"


@dataclass(frozen=True)
class Writer:
    tables: Mapping[str, str]  # where to read each table, with its columns as the plan names them
    all_light: bool = False  # whether everyone is known to be below every ceiling

    def source(self, relation: Relation, read: Iterable[Expr]) -> str:
        """Return a FROM item that has at least the columns that the expressions `read` need."""
        needed = set(columns(*read))
        wanted = [column for column in relation.columns if column in needed]
        if isinstance(relation, Scan):
            return self.tables[relation.table]
        if isinstance(relation, Ceiling) and self.all_light:
            return self.source(relation.input, wanted)
        if not isinstance(relation, Join):
            return f"({self._query(relation, wanted)})"
        either = list(relation.sides) if len(relation.columns) > _width(relation) else []
        read = [*wanted, relation.condition, *either]
        left, right = self.source(relation.left, read), self.source(relation.right, read)
        join = f"{left}\n{relation.kind.upper()} JOIN {right} ON {sql(relation.condition)}"
        if not either:
            return f"({join})"
        owner = f"coalesce({', '.join(map(sql, either))}) AS {sql(relation.columns[-1])}"
        return f"({select([*(sql(c) for c in wanted if c != relation.columns[-1]), owner], join)})"

    def _query(self, relation: Relation, wanted: list[Column]) -> str:
        names = [sql(column) for column in wanted]
        match relation:
            case Frozen():
                items = (
                    f"TRY_CAST(c{relation.columns.index(c)}::VARCHAR AS {c.type.name}) AS {sql(c)}"
                    for c in wanted
                )
                return select(items, relation.name)
            case Filter():
                source = self.source(relation.input, [*wanted, relation.condition])
                return f"FROM {source}\nWHERE {sql(relation.condition)}"
            case Project():
                kept = {column: expr for column, expr in relation.outputs if column in wanted}
                items = (sql(e) if e == c else f"{_typed(e)} AS {sql(c)}" for c, e in kept.items())
                return select(items, self.source(relation.input, kept.values()))
            case UnionAll():
                sides = (select(names, self.source(side, wanted)) for side in relation.inputs)
                return "\nUNION ALL\n".join(sides)
            case Group():
                used = [(column, r) for column, r in relation.reductions if column in wanted]
                return self._grouped(relation.input, relation.keys, used)
            case Lookup():
                return self._lookup(relation, wanted)
            case Window():
                return self._window(relation, wanted)
            case Ceiling():
                ties, by = _ties(relation.input, wanted), sql(relation.by)
                order = ", ".join(map(_tie_breaker, ties))
                below = (
                    f"row_number() OVER (PARTITION BY {by} ORDER BY {order}) <= {relation.limit}"
                )
                source = self.source(relation.input, ties)
                return f"{select(names, source)}\nQUALIFY {by} IS NULL OR {below}"
            case Sample():
                return self._sample(relation)
        raise ValueError(f"{type(relation).__name__} is not a relation that can be run.")

    def _grouped(
        self, rows: Relation, keys: Sequence[Column], reductions: list[tuple[Column, Reduction]]
    ) -> str:
        items = [f"{one_spelling(key)} AS {sql(key)}" for key in keys]
        items += [f"{_aggregate(reduction)} AS {sql(column)}" for column, reduction in reductions]
        read = [*keys, *(expr for _, reduction in reductions for expr in reduction.expressions)]
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        return f"{select(items, self.source(rows, read))}\nGROUP BY {positions}"

    def _lookup(self, lookup: Lookup, wanted: list[Column]) -> str:
        items = [sql(column) for column in wanted if column in lookup.left.columns]
        for column, reduction in lookup.reductions:
            right = self.source(lookup.right, [lookup.condition, *reduction.expressions])
            rows = f"FROM {right} WHERE {sql(lookup.condition)}"
            if column in wanted and reduction.function == "exists":
                items.append(f"EXISTS (SELECT 1 {rows}) AS {sql(column)}")
            elif column in wanted:
                items.append(f"(SELECT {_aggregate(reduction)} {rows}) AS {sql(column)}")
        return select(items, self.source(lookup.left, [*wanted, lookup.condition]))

    def _window(self, window: Window, wanted: list[Column]) -> str:
        kept = [column for column in wanted if column != window.output]
        reduction, (unit, start, end) = window.reduction, window.frame
        order = [_ordering(term) for term in reduction.order]
        # Peers share one frame, and so one value, which is picked among them in a fixed order.
        among_peers = unit == "RANGE" and reduction.function in ("first_value", "last_value")
        if not among_peers and (reduction.function in _BY_POSITION or unit == "ROWS"):
            order += map(_tie_breaker, _ties(window.input, [*kept, *reduction.expressions]))
        over = f"PARTITION BY {', '.join(map(sql, window.partition))}"
        over += f" ORDER BY {', '.join(order)}" if order else ""
        over += f" {unit} BETWEEN {_end(start, 'PRECEDING')} AND {_end(end, 'FOLLOWING')}"
        value = _aggregate(reduction, f" OVER ({over})")
        if among_peers and reduction.argument:
            picked = one_spelling(reduction.argument)
            inner = ", ".join([*order, picked])
            value = f"{reduction.function}({picked} ORDER BY {inner}) OVER ({over})"
        value += f" AS {sql(window.output)}"
        source = self.source(window.input, [*kept, *window.expressions, *window.ownership.labels])
        return select([*map(sql, kept), value], source)

    def _sample(self, sample: Sample) -> str:
        person, *keys = names = [sql(column) for column in sample.columns]
        if sample.limit == 1:  # the same choice, without a sort
            picked = f"min(row(hash({', '.join(names)}), {', '.join(keys)})) AS picked"
            values = [person, *(f"{one_spelling(key)} AS {sql(key)}" for key in sample.keys)]
            rows = select(values, self.source(sample.input, sample.columns))
            items = (f"picked[{i}] AS {key}" for i, key in enumerate(keys, start=2))
            return select([person, *items], f"({select([person, picked], f'({rows})')} GROUP BY 1)")
        order = ", ".join([f"hash({', '.join(names)})", *keys])
        distinct = self._grouped(sample.input, sample.columns, [])
        rank = f"row_number() OVER (PARTITION BY {person} ORDER BY {order})"
        return f"{select(names, f'({distinct})')}\nQUALIFY {rank} <= {sample.limit}"


def _typed(expr: Expr) -> str:
    """DuckDB passes a collation through more functions than the plan's types do."""
    return one_spelling(expr) if expr.type.kind == "text" and not expr.type.collation else sql(expr)


def _width(join: Join) -> int:
    return len(join.left.columns) + len(join.right.columns)


def _aggregate(reduction: Reduction, over: str = "") -> str:
    name, argument = reduction.function, reduction.argument
    if argument is None:
        inside = {"count": "*", "ntile": str(reduction.offset)}.get(name, "")
        return f"{name}({inside}){over}"
    of, value = argument.type, one_spelling(argument)
    if name in ("sum", "avg"):
        value = sql(argument)
        if not of.is_exact or of.limit >= 10**SUMMAND_DIGITS:
            scale = of.scale if of.is_exact else _FLOAT_SCALE
            value = f"TRY_CAST({value} AS DECIMAL({SUMMAND_DIGITS},{scale}))"
        total = f"TRY_CAST(sum({value}){over} AS {reduction.type.name})"
        return total if name == "sum" else f"({total} / count({value}){over})"
    if name == "count distinct":
        return f"count(DISTINCT {value})"
    if name in ("lag", "lead"):
        return f"{name}({value}, {reduction.offset}){over}"
    if name == "first":
        return f"first({value} ORDER BY {', '.join([*map(_ordering, reduction.order), value])})"
    if name in PICKS or name == "count":
        return f"{name}({value}){over}"
    # A variance raises an error on overflow, and its rounding depends on the order.
    value = f"CASE WHEN abs({value}::DOUBLE) < 1e100 THEN {value}::DOUBLE END"
    return f"list_aggregate(list_sort(list({value})), '{name}')"


def _ordering(term: Ordering) -> str:
    direction = "DESC" if term.descending else "ASC"
    return f"{sql(term.expr)} {direction} NULLS {'FIRST' if term.nulls_first else 'LAST'}"


def _ties(rows: Relation, read: Sequence[Expr]) -> list[Column]:
    """Labels always count, since which of them is read differs between query plans."""
    needed = {*columns(*read), *rows.ownership.labels}
    return [column for column in rows.columns if column in needed]


def _tie_breaker(column: Column) -> str:
    if column.type.kind in ("float", "interval", "text"):
        return f'CAST({sql(column)} AS VARCHAR) COLLATE "binary"'
    return sql(column)


def _end(offset: int | None, unbounded: str) -> str:
    if offset is None:
        return f"UNBOUNDED {unbounded}"
    return (
        f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"
    )
