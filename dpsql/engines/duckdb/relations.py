"""What is particular to DuckDB in the SQL of a relation."""

from dataclasses import dataclass

from dpsql.dialects.duckdb import canonical_float, grid_sql, sql
from dpsql.engines.relations import Writer, select, summand_scale
from dpsql.plan.expr import Column, Expr
from dpsql.plan.measurement import Statistic
from dpsql.plan.ownership import reads_collated
from dpsql.plan.reductions import PICKS, SUMMAND_DIGITS, Reduction
from dpsql.plan.relations import Frozen, Sample, Window
from dpsql.plan.types import collate


def bytewise(text: str) -> str:
    """Return text without its collation. COLLATE "binary" would conflict with another's."""
    return f"decode(encode({text}))"


def one_spelling(expr: Expr) -> str:
    """Return an expression so that values that compare equal are the same value."""
    value = sql(expr)
    if expr.type.kind == "text":
        return bytewise(value) if reads_collated(expr) else value
    return canonical_float(value, expr.type) if expr.type.kind == "float" else value


@dataclass(frozen=True)
class DuckDBWriter(Writer):
    # DuckDB only XORs in a hash's last argument, so that some values would nearly always win.
    mixer: tuple[str, ...] = ("true",)

    def sql(self, expr: Expr) -> str:
        return sql(expr)

    def one_spelling(self, expr: Expr) -> str:
        return one_spelling(expr)

    def key(self, expr: Expr) -> str:
        # Under a collation, a group would be spelled as its first row is.
        return one_spelling(expr) if expr.type.kind == "text" else sql(expr)

    def steps(self, value: Column, statistic: Statistic) -> str:
        return grid_sql(value, statistic.step, *statistic.clip)

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"{dividend} // {divisor}"

    def _tie_breaker(self, column: Column) -> str:
        if column.type.kind in ("float", "interval", "text"):
            return f'CAST({sql(column)} AS VARCHAR) COLLATE "binary"'
        return sql(column)

    def _aggregate(self, reduction: Reduction, over: str = "") -> str:
        name, argument = reduction.function, reduction.argument
        if argument is None:
            inside = {"count": "*", "ntile": str(reduction.offset)}.get(name, "")
            return f"{name}({inside}){over}"
        of, value = argument.type, one_spelling(argument)
        if name in ("sum", "avg"):
            value = sql(argument)
            if (scale := summand_scale(of)) is not None:
                value = f"TRY_CAST({value} AS DECIMAL({SUMMAND_DIGITS},{scale}))"
            total = f"TRY_CAST(sum({value}){over} AS {reduction.type.name})"
            return total if name == "sum" else f"({total} / count({value}){over})"
        if name == "count distinct":
            return f"count(DISTINCT {value})"
        if name in ("lag", "lead"):
            return f"{name}({value}, {reduction.offset}){over}"
        if name == "first":
            order = [*map(self._ordering, reduction.order), value]
            return f"first({value} ORDER BY {', '.join(order)})"
        if name in PICKS or name == "count":
            return f"{name}({value}){over}"
        # A variance raises an error on overflow, and its rounding depends on the order.
        value = f"CASE WHEN abs({value}::DOUBLE) < 1e100 THEN {value}::DOUBLE END"
        return f"list_aggregate(list_sort(list({value})), '{name}')"

    def _among_peers(self, window: Window) -> str:
        reduction = window.reduction
        assert reduction.argument is not None
        order, picked = [*map(self._ordering, reduction.order)], one_spelling(reduction.argument)
        inner = ", ".join([*order, picked])
        return f"{reduction.function}({picked} ORDER BY {inner}){self._over(window, order)}"

    def _frozen(self, frozen: Frozen, wanted: list[Column]) -> str:
        items = (
            f"TRY_CAST(c{frozen.columns.index(c)}::VARCHAR AS {c.type.name})"
            f"{collate(c.type.collation)} AS {sql(c)}"
            for c in wanted
        )
        return select(items, frozen.name)

    def _where(self, source: str, condition: str) -> str:
        return f"FROM {source}\nWHERE {condition}"

    def _numbered(
        self, names: list[str], source: str, rank: str, limit: int, by: Column | None = None
    ) -> str:
        unless = f"{sql(by)} IS NULL OR " if by else ""
        return f"{select(names, source)}\nQUALIFY {unless}{rank} <= {limit}"

    def _hash(self, names: list[str]) -> str:
        return super()._hash([*names, *self.mixer])

    def _sample(self, sample: Sample) -> str:
        if sample.limit > 1:
            return super()._sample(sample)
        # The same choice, without a sort.
        person, *keys = names = [sql(column) for column in sample.columns]
        picked = f"min(row({self._hash(names)}, {', '.join(keys)})) AS picked"
        values = [person, *(f"{one_spelling(key)} AS {sql(key)}" for key in sample.keys)]
        rows = select(values, self.source(sample.input, sample.columns))
        items = (f"picked[{i}] AS {key}" for i, key in enumerate(keys, start=2))
        return select([person, *items], f"({select([person, picked], f'({rows})')} GROUP BY 1)")
