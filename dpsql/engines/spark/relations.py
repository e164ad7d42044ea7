"""What is particular to Spark in the SQL of a relation.

Spark's tables can change, so a key is checked on the very rows that a query reads from it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpsql.dialects.spark import grid_sql, partition_sql, sql
from dpsql.dialects.spark_literals import received, type_name
from dpsql.engines.relations import Writer, select, summand_scale
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column, Expr
from dpsql.plan.measurement import Statistic
from dpsql.plan.reductions import COUNTS, PICKS, SHARES, SUMMAND_DIGITS, Ordering, Reduction
from dpsql.plan.relations import Frozen, Match, Scan, Window

_WITHOUT_FRAME = ("lag", "lead", *COUNTS[2:], *SHARES)
# Spark takes this for a random value, and so moves no filter of the analyst's in front of it.
_FAIL = "raise_error(concat('A key of the schema does not hold, in part ', spark_partition_id()))"


def view_of(frozen: Frozen) -> str:
    types = " ".join(column.type.name for column in frozen.columns)
    return f"dpsql_{frozen.name}_{hashlib.sha256(types.encode()).hexdigest()[:16]}"


@dataclass(frozen=True, kw_only=True)
class SparkWriter(Writer):
    catalog: Catalog
    attributes: frozenset[Column] = frozenset()  # of which each person has one value

    def sql(self, expr: Expr) -> str:
        return sql(expr)

    def one_spelling(self, expr: Expr) -> str:
        """Adding 0 turns -0.0 into 0.0. Nothing in Spark tells one NaN from another."""
        zero = f"CAST(0 AS {expr.type.name})"
        return f"({sql(expr)} + {zero})" if expr.type.kind == "float" else sql(expr)

    def key(self, expr: Expr) -> str:
        return sql(expr)

    def steps(self, value: Column, statistic: Statistic) -> str:
        return grid_sql(value, statistic.step, *statistic.clip)

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"{dividend} div {divisor}"

    def _scan(self, scan: Scan, wanted: list[Column]) -> str:
        source = self.tables[scan.table]
        if not scan.ownership.private:  # a snapshot, whose keys were verified
            return source
        if self.attributes.intersection(wanted) and not scan.ownership.one_row_each:
            return self._with_one_value_each(scan, wanted)
        keys = [sql(column) for column in self.catalog.keys(scan) if column in wanted]
        repeats = [f"count({key}) OVER (PARTITION BY {key}) > 1" for key in keys]
        return _failing_on(repeats, wanted, source) if keys else source

    def _with_one_value_each(self, scan: Scan, wanted: list[Column]) -> str:
        """Rows whose link is broken drop out here. They have no owner, and count for nothing."""
        rows = self.catalog.with_person(self.catalog.relation(scan.table))
        person = rows.ownership.person
        assert person is not None
        source = replace(self, attributes=frozenset()).source(rows, [*wanted, person])
        values = f"struct({', '.join(sql(c) for c in wanted if c in self.attributes)})"
        over = f"OVER (PARTITION BY {sql(person)})"
        differ = f"{sql(person)} IS NOT NULL AND min({values}) {over} <> max({values}) {over}"
        return _failing_on([differ], wanted, source)

    def _right(self, match: Match, read: Sequence[Expr]) -> str:
        source = super()._right(match, read)
        if match.pairs or match.right.ownership.private:
            return source
        # With no equality, Spark broadcasts one side. It must not be the private one.
        return f"(SELECT /*+ BROADCAST(public_rows) */ * FROM (SELECT * FROM {source}) public_rows)"

    def _tie_breaker(self, column: Column) -> str:
        # As text, -0.0 differs from 0.0.
        spelled = f"CAST({sql(column)} AS STRING)" if column.type.kind == "float" else sql(column)
        return f"{spelled} NULLS LAST"

    def _aggregate(self, reduction: Reduction, over: str = "") -> str:
        name, argument = reduction.function, reduction.argument
        if argument is None:
            inside = {"count": "*", "ntile": str(reduction.offset)}.get(name, "")
            return f"CAST({name}({inside}){over} AS {reduction.type.name})"
        value = self.one_spelling(argument)
        if name in ("sum", "avg"):
            # Spark would let a sum of integers wrap around.
            scale = summand_scale(argument.type) or argument.type.scale
            value = f"TRY_CAST({sql(argument)} AS DECIMAL({SUMMAND_DIGITS},{scale}))"
            total = f"TRY_CAST(sum({value}){over} AS {type_name(reduction.type)})"
            return total if name == "sum" else f"({total} / count({value}){over})"
        if name == "first":
            return self._first(value, [*reduction.order, Ordering(argument)])
        if name == "count distinct":
            return f"count(DISTINCT {value})"
        if name in PICKS or name == "count":
            offset = f", {reduction.offset}" * (name in ("lag", "lead"))
            return f"{name}({value}{offset}){over}"
        value = f"CAST({value} AS DOUBLE)"
        return _spread(name, f"CASE WHEN abs({value}) < 1e100D THEN {value} END")

    def _first(self, value: str, order: list[Ordering]) -> str:
        fields = ", ".join(f"'t{i}', {sql(term.expr)}" for i, term in enumerate(order))
        tests = (
            f"WHEN NOT a.t{i} <=> b.t{i} THEN coalesce(a.t{i} {'>' if term.descending else '<'} "
            f"b.t{i}, {'a' if term.nulls_first else 'b'}.t{i} IS NULL)"
            for i, term in enumerate(order)
        )
        rows = f"collect_list(named_struct('value', {value}, {fields}))"
        earlier = f"if(CASE {' '.join(tests)} END, a, b)"
        return f"aggregate({rows}, get({rows}, 0), (a, b) -> {earlier}).value"

    def _among_peers(self, window: Window) -> str:
        reduction, (_, start, end) = window.reduction, window.frame
        assert reduction.argument is not None
        first, value = reduction.function == "first_value", self.one_spelling(reduction.argument)
        if (start if first else end) is None:  # it is the first or last of the whole partition
            within, order = window.partition, reduction.order
        else:
            within, order = (*window.partition, *(term.expr for term in reduction.order)), ()
        terms = ", ".join([*map(self._ordering, order), f"{value} NULLS LAST"])
        whole = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        over = f"PARTITION BY {', '.join(map(partition_sql, within))} ORDER BY {terms} {whole}"
        return f"{reduction.function}({value}) OVER ({over})"

    def _over(self, window: Window, order: list[str]) -> str:
        """Spark wants an order. By the partition, all rows are peers."""
        within = [*map(partition_sql, window.partition)]
        frame = "" if window.reduction.function in _WITHOUT_FRAME else self._frame(window)
        terms = ", ".join(order or within)
        return f" OVER (PARTITION BY {', '.join(within)} ORDER BY {terms}{frame})"

    def _frozen(self, frozen: Frozen, wanted: list[Column]) -> str:
        items = (f"{received(f'c{frozen.columns.index(c)}', c.type)} AS {sql(c)}" for c in wanted)
        return select(items, view_of(frozen))

    def _where(self, source: str, condition: str) -> str:
        return f"SELECT * FROM {source}\nWHERE {condition}"

    def _numbered(
        self, names: list[str], source: str, rank: str, limit: int, by: Column | None = None
    ) -> str:
        ranked = select(["*", f"{rank} AS dpsql_rank"], source)
        unless = f" OR {sql(by)} IS NULL" if by else ""
        return f"{select(names, f'({ranked})')}\nWHERE dpsql_rank <= {limit}{unless}"


def _failing_on(faults: list[str], wanted: list[Column], source: str) -> str:
    names = [sql(column) for column in wanted]
    marked = select([*names, f"{' OR '.join(faults)} AS dpsql_fault"], source)
    return f"({select(names, f'({marked})')}\nWHERE if(dpsql_fault, {_FAIL}, true))"


def _spread(name: str, value: str) -> str:
    """Return a median, variance or deviation, from the values in order: rounding depends on it."""
    if name == "median":
        return f"median({value})"
    start = "named_struct('n', 0D, 'mean', 0D, 'squares', 0D)"
    mean = "s.mean + (x - s.mean) / (s.n + 1)"  # as in Welford's method
    squares = f"s.squares + (x - s.mean) * (x - ({mean}))"
    step = f"named_struct('n', s.n + 1, 'mean', {mean}, 'squares', {squares})"
    count = "greatest(s.n - 1, 0D)" if name.endswith("samp") else "s.n"
    values = f"sort_array(collect_list({value}))"
    variance = f"aggregate({values}, {start}, (s, x) -> {step}, s -> s.squares / {count})"
    return f"sqrt({variance})" if name.startswith("stddev") else variance
