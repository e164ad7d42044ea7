"""Relations as SQL. Each engine's writer adds the spellings of its own dialect.

What one person's rows turn into must not depend on the order in which an engine meets them. So
floats are added as decimals, -0.0 and NaN get one spelling wherever one of equals is picked, and
ties in a window are broken by every column that is read afterwards.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dpsql.plan.expr import Column, Expr, columns
from dpsql.plan.measurement import Statistic
from dpsql.plan.reductions import SUMMAND_DIGITS, Ordering, Reduction
from dpsql.plan.relations import (
    Ceiling,
    Filter,
    Frozen,
    Group,
    Join,
    Lookup,
    Match,
    Project,
    Relation,
    Sample,
    Scan,
    UnionAll,
    Window,
)
from dpsql.plan.types import Type

_FLOAT_SCALE = 12
_BY_POSITION = ("row_number", "ntile", "lag", "lead", "first_value", "last_value")


def select(items: Iterable[str], source: str) -> str:
    return f"SELECT {', '.join(items) or '1'}\nFROM {source}"


@dataclass(frozen=True)
class Writer(ABC):
    tables: Mapping[str, str]  # where to read each table, with its columns as the plan names them
    all_light: bool = False  # whether everyone is known to be below every ceiling

    @abstractmethod
    def sql(self, expr: Expr) -> str:
        """Return a row expression that no row can make fail."""

    @abstractmethod
    def one_spelling(self, expr: Expr) -> str:
        """Return an expression so that values that compare equal are the same value."""

    @abstractmethod
    def key(self, expr: Expr) -> str:
        """Return an expression as a measurement groups by it."""

    @abstractmethod
    def steps(self, value: Column, statistic: Statistic) -> str:
        """Return a value, clipped, as a BIGINT number of the statistic's steps. NaN is NULL."""

    @abstractmethod
    def quotient(self, dividend: str, divisor: int) -> str:
        """Divide integers, rounding towards zero."""

    @abstractmethod
    def _tie_breaker(self, column: Column) -> str:
        """Return a term of ORDER BY under which only identical values are equal."""

    @abstractmethod
    def _aggregate(self, reduction: Reduction, over: str = "") -> str: ...

    @abstractmethod
    def _among_peers(self, window: Window) -> str:
        """Return first_value or last_value in a RANGE frame, with ties ordered by the value."""

    @abstractmethod
    def _frozen(self, frozen: Frozen, wanted: list[Column]) -> str: ...

    @abstractmethod
    def _where(self, source: str, condition: str) -> str: ...

    @abstractmethod
    def _numbered(
        self, names: list[str], source: str, rank: str, limit: int, by: Column | None = None
    ) -> str:
        """Select the rows whose window function `rank` is within a limit, or whose `by` is NULL."""

    def source(self, relation: Relation, read: Iterable[Expr]) -> str:
        """Return a FROM item that has at least the columns that the expressions `read` need."""
        sql, needed = self.sql, set(columns(*read))
        wanted = [column for column in relation.columns if column in needed]
        if isinstance(relation, Scan):
            return self._scan(relation, wanted)
        if isinstance(relation, Ceiling) and self.all_light:
            return self.source(relation.input, wanted)
        if not isinstance(relation, Join):
            return f"({self._query(relation, wanted)})"
        either = list(relation.sides) if len(relation.columns) > _width(relation) else []
        read = [*wanted, relation.condition, *either]
        left, right = self.source(relation.left, read), self._right(relation, read)
        join = f"{left}\n{relation.kind.upper()} JOIN {right} ON {sql(relation.condition)}"
        if not either:
            return f"({join})"
        owner = f"coalesce({', '.join(map(sql, either))}) AS {sql(relation.columns[-1])}"
        return f"({select([*(sql(c) for c in wanted if c != relation.columns[-1]), owner], join)})"

    def _scan(self, scan: Scan, wanted: list[Column]) -> str:
        return self.tables[scan.table]

    def _right(self, match: Match, read: Sequence[Expr]) -> str:
        return self.source(match.right, read)

    def _query(self, relation: Relation, wanted: list[Column]) -> str:
        sql = self.sql
        names = [sql(column) for column in wanted]
        match relation:
            case Frozen():
                return self._frozen(relation, wanted)
            case Filter():
                source = self.source(relation.input, [*wanted, relation.condition])
                return self._where(source, sql(relation.condition))
            case Project():
                kept = {column: expr for column, expr in relation.outputs if column in wanted}
                items = (
                    sql(e) if e == c else f"{self._typed(e)} AS {sql(c)}" for c, e in kept.items()
                )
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
                order = ", ".join(map(self._tie_breaker, ties))
                rank = f"row_number() OVER (PARTITION BY {by} ORDER BY {order})"
                source = self.source(relation.input, ties)
                return self._numbered(names, source, rank, relation.limit, relation.by)
            case Sample():
                return self._sample(relation)
        raise ValueError(f"{type(relation).__name__} is not a relation that can be run.")

    def _typed(self, expr: Expr) -> str:
        """An engine may pass a collation through more functions than the plan's types do."""
        plain_text = expr.type.kind == "text" and not expr.type.collation
        return self.one_spelling(expr) if plain_text else self.sql(expr)

    def _grouped(
        self, rows: Relation, keys: Sequence[Column], reductions: list[tuple[Column, Reduction]]
    ) -> str:
        items = [f"{self.one_spelling(key)} AS {self.sql(key)}" for key in keys]
        items += [f"{self._aggregate(r)} AS {self.sql(column)}" for column, r in reductions]
        read = [*keys, *(expr for _, reduction in reductions for expr in reduction.expressions)]
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        return f"{select(items, self.source(rows, read))}\nGROUP BY {positions}"

    def _lookup(self, lookup: Lookup, wanted: list[Column]) -> str:
        sql = self.sql
        items = [sql(column) for column in wanted if column in lookup.left.columns]
        for column, reduction in lookup.reductions:
            right = self._right(lookup, [lookup.condition, *reduction.expressions])
            rows = f"FROM {right} WHERE {sql(lookup.condition)}"
            if column in wanted and reduction.function == "exists":
                items.append(f"EXISTS (SELECT 1 {rows}) AS {sql(column)}")
            elif column in wanted:
                items.append(f"(SELECT {self._aggregate(reduction)} {rows}) AS {sql(column)}")
        return select(items, self.source(lookup.left, [*wanted, lookup.condition]))

    def _window(self, window: Window, wanted: list[Column]) -> str:
        kept = [column for column in wanted if column != window.output]
        reduction, unit = window.reduction, window.frame.unit
        order = [self._ordering(term) for term in reduction.order]
        # Peers share one frame, and so one value, which is picked among them in a fixed order.
        if unit == "RANGE" and reduction.function in ("first_value", "last_value"):
            value = self._among_peers(window)
        else:
            if reduction.function in _BY_POSITION or unit == "ROWS":
                ties = _ties(window.input, [*kept, *reduction.expressions])
                order += map(self._tie_breaker, ties)
            value = self._aggregate(reduction, self._over(window, order))
        value += f" AS {self.sql(window.output)}"
        source = self.source(window.input, [*kept, *window.expressions, *window.ownership.labels])
        return select([*map(self.sql, kept), value], source)

    def _over(self, window: Window, order: list[str]) -> str:
        over = f"PARTITION BY {', '.join(map(self.sql, window.partition))}"
        over += f" ORDER BY {', '.join(order)}" if order else ""
        return f" OVER ({over}{self._frame(window)})"

    def _frame(self, window: Window) -> str:
        unit, start, end = window.frame
        return f" {unit} BETWEEN {_end(start, 'PRECEDING')} AND {_end(end, 'FOLLOWING')}"

    def _ordering(self, term: Ordering) -> str:
        direction = "DESC" if term.descending else "ASC"
        return f"{self.sql(term.expr)} {direction} NULLS {'FIRST' if term.nulls_first else 'LAST'}"

    def _hash(self, names: list[str]) -> str:
        return f"hash({', '.join(names)})"

    def _sample(self, sample: Sample) -> str:
        person, *keys = names = [self.sql(column) for column in sample.columns]
        order = ", ".join([self._hash(names), *keys])
        distinct = self._grouped(sample.input, sample.columns, [])
        rank = f"row_number() OVER (PARTITION BY {person} ORDER BY {order})"
        return self._numbered(names, f"({distinct})", rank, sample.limit)


def summand_scale(of: Type) -> int | None:
    """Return the scale of the decimal in which values are added; None if their own type will do."""
    if not of.is_exact:
        return _FLOAT_SCALE
    return of.scale if of.limit >= 10**SUMMAND_DIGITS else None


def _width(join: Join) -> int:
    return len(join.left.columns) + len(join.right.columns)


def _ties(rows: Relation, read: Sequence[Expr]) -> list[Column]:
    """Labels always count, since which of them is read differs between query plans."""
    needed = {*columns(*read), *rows.ownership.labels}
    return [column for column in rows.columns if column in needed]


def _end(offset: int | None, unbounded: str) -> str:
    if offset is None:
        return f"UNBOUNDED {unbounded}"
    return (
        f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"
    )
