"""The relations that a measurement may read. Each works out its ownership when it is built.

Column names are unique within a relation, and across the two sides of a join.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from dpsql.errors import QueryRefused
from dpsql.plan import ownership as rules
from dpsql.plan.expr import Column, Expr, columns, conjuncts
from dpsql.plan.ownership import PERSON, JoinKind, Ownership, equalities
from dpsql.plan.reductions import AGGREGATES, MAX_OFFSET, WINDOW_FUNCTIONS, Frame, Reduction

MAX_NODES = 1000

Outputs = tuple[tuple[Column, Expr], ...]
Reductions = tuple[tuple[Column, Reduction], ...]


@dataclass(frozen=True, eq=False)
class Relation:
    columns: tuple[Column, ...] = field(init=False, repr=False)
    ownership: Ownership = field(init=False, repr=False)

    def __post_init__(self) -> None:
        found, ownership = self._derive()
        if len({column.name.lower() for column in found}) < len(found):
            raise ValueError("The columns of a relation have different names.")
        object.__setattr__(self, "columns", found)
        object.__setattr__(self, "ownership", ownership)
        if self.nodes > MAX_NODES:
            raise QueryRefused(
                f"The query has more than {MAX_NODES:,} steps on private rows.", hint="Simplify it."
            )

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        raise NotImplementedError

    @cached_property
    def _parts(self) -> tuple[object, ...]:
        return type(self), *(getattr(self, f.name) for f in fields(self) if f.init and f.compare)

    @cached_property
    def _hash(self) -> int:
        return hash(self._parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Relation) and self._parts == other._parts)

    @property
    def inputs(self) -> list["Relation"]:
        return [part for part in self._parts if isinstance(part, Relation)]

    @cached_property
    def nodes(self) -> int:
        return 1 + sum(relation.nodes for relation in self.inputs)

    @property
    def expressions(self) -> list[Expr]:
        """Return the row expressions that this step evaluates."""
        return []

    def walk(self) -> Iterator["Relation"]:
        yield self
        for relation in self.inputs:
            yield from relation.walk()

    def _check_reads(self, *relations: "Relation") -> None:
        available = {column for relation in relations for column in relation.columns}
        if not available.issuperset(columns(*self.expressions)):
            raise ValueError("A step reads only the columns of its inputs.")


@dataclass(frozen=True, eq=False)
class Scan(Relation):
    """A table, as far as the schema declares it. Only the catalog's own scans are ever run."""

    table: str
    declared: tuple[Column, ...] = field(compare=False, repr=False)
    owned: Ownership = field(compare=False, repr=False)

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        return self.declared, self.owned


@dataclass(frozen=True, eq=False)
class Frozen(Relation):
    """Public or released rows, sent down as data. Each value is text, to be cast."""

    header: tuple[Column, ...]
    values: tuple[tuple[str | None, ...], ...] = field(repr=False)  # for each column

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        return self.header, Ownership()

    @cached_property
    def name(self) -> str:
        return f"frozen_{hashlib.sha256(repr(self.values).encode()).hexdigest()[:32]}"


@dataclass(frozen=True, eq=False)
class Filter(Relation):
    input: Relation
    condition: Expr

    @property
    def expressions(self) -> list[Expr]:
        return [self.condition]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        self._check_reads(self.input)
        if self.condition.type.kind != "boolean":
            raise ValueError("A condition is boolean.")
        return self.input.columns, rules.filtered(self.input.ownership, self.condition)


@dataclass(frozen=True, eq=False)
class Project(Relation):
    input: Relation
    outputs: Outputs

    @property
    def expressions(self) -> list[Expr]:
        return [expr for _, expr in self.outputs]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        self._check_reads(self.input)
        if any(column.type != expr.type for column, expr in self.outputs):
            raise ValueError("A column has the type of its expression.")
        found = tuple(column for column, _ in self.outputs)
        return found, rules.projected(self.input.ownership, self.outputs)


@dataclass(frozen=True, eq=False)
class Ceiling(Relation):
    """At most `limit` of the rows that share a value of `by`, so that a join on it is bounded
    even for people far over their cap. Those within it keep every row."""

    input: Relation
    by: Column
    limit: int

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        ownership = self.input.ownership
        if self.by not in ownership.labels or not ownership.cap or self.limit < ownership.cap:
            raise ValueError("A ceiling is on one person's rows, and above their cap.")
        return self.input.columns, ownership


@dataclass(frozen=True, eq=False)
class Match(Relation):
    """A step that pairs each row of `left` with the rows of `right` that meet a condition."""

    left: Relation
    right: Relation
    condition: Expr
    # The most rows of a public `right` that share their values of `pairs`. The curator checks it.
    matches: int

    @property
    def expressions(self) -> list[Expr]:
        return [self.condition]

    @cached_property
    def pairs(self) -> list[tuple[Expr, Expr]]:
        return equalities(self.condition, self.left.columns, self.right.columns)

    def _matched(self, kind: JoinKind) -> Ownership:
        self._check_reads(self.left, self.right)
        left, right = self.left.ownership, self.right.ownership
        names = [column.name.lower() for column in (*self.left.columns, *self.right.columns)]
        if len(set(names)) < len(names) or self.condition.type.kind != "boolean":
            raise ValueError("A join has a boolean condition, and different names on each side.")
        if right.private:
            ceilings = (
                _ceiling(self.left, [a for a, _ in self.pairs]),
                _ceiling(self.right, [b for _, b in self.pairs]),
            )
            return rules.joined(kind, left, right, self.pairs, ceilings)
        if not left.private:
            return Ownership()
        # A test of equality alone takes one look-up, however many rows match.
        looked_up = kind in ("semi", "anti") and len(self.pairs) == len(conjuncts(self.condition))
        read = set(self.left.columns).intersection(columns(self.condition))
        matches = 1 if looked_up and isinstance(self, Join) else self.matches
        return rules.joined_to_public(kind, left, matches, read, self.right.columns)


@dataclass(frozen=True, eq=False)
class Join(Match):
    kind: JoinKind

    @cached_property
    def sides(self) -> tuple[Column, Column]:
        """Return the person on each side of a full join. The row's owner is whichever is there."""
        left, right = self.left.ownership.person, self.right.ownership.person
        if not left or not right:
            raise ValueError("Both sides of a full join name their person.")
        return left, right

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        ownership = self._matched(self.kind)
        if self.kind in ("semi", "anti"):
            return self.left.columns, ownership
        found = (*self.left.columns, *self.right.columns)
        if self.kind != "full" or not ownership.private:
            return found, ownership
        left, right = self.sides
        owner = Column(f"{left.name} or {right.name}", max(left, right, key=_width).type)
        labels = {**ownership.labels, owner: PERSON}
        return (*found, owner), replace(ownership, labels=labels, anchors=(owner,))


@dataclass(frozen=True, eq=False)
class Lookup(Match):
    """A correlated subquery: each row of `left`, with aggregates of the rows that match it."""

    reductions: Reductions

    @property
    def expressions(self) -> list[Expr]:
        return [self.condition, *_read_by(self.reductions)]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        if not set(self.right.columns).issuperset(columns(*_read_by(self.reductions))):
            raise QueryRefused(
                "An aggregate in this subquery reads a column of the outer query.",
                hint="Join the tables and GROUP BY instead.",
            )
        # An engine runs the subquery once for all the rows that have equal values, on the first
        # one's. One person's -0.0, or 30 days, would then stand for everyone's 0.0, or 1 month.
        outer = set(self.left.columns).intersection(columns(self.condition))
        if any(column.type.kind in ("float", "interval") for column in outer):
            raise ValueError("A subquery reads no outer value that has several spellings.")
        added = _checked(self.reductions, AGGREGATES)
        return (*self.left.columns, *added), self._matched("semi")


@dataclass(frozen=True, eq=False)
class Group(Relation):
    input: Relation
    keys: tuple[Column, ...]
    reductions: Reductions = ()

    @property
    def expressions(self) -> list[Expr]:
        return [*self.keys, *_read_by(self.reductions)]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        self._check_reads(self.input)
        check_keys(self.keys)
        added = _checked(self.reductions, AGGREGATES[1:])
        return (*self.keys, *added), rules.grouped(self.input.ownership, self.keys)


@dataclass(frozen=True, eq=False)
class Window(Relation):
    input: Relation
    output: Column
    reduction: Reduction
    partition: tuple[Expr, ...]
    frame: Frame

    @property
    def expressions(self) -> list[Expr]:
        return [*self.partition, *self.reduction.expressions]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        self._check_reads(self.input)
        added = _checked([(self.output, self.reduction)], WINDOW_FUNCTIONS)
        ownership, (unit, *ends) = self.input.ownership, self.frame
        if not any(expr in ownership.anchors for expr in self.partition):
            raise ValueError("A window over private rows stays within one person.")
        start, end = (-MAX_OFFSET if ends[0] is None else ends[0]), ends[1]
        if any(abs(e or 0) > (unit == "ROWS") * MAX_OFFSET for e in ends) or (
            end is not None and start > end
        ):
            raise QueryRefused(
                "This frame is not allowed on private rows.",
                hint=f"Use ROWS with offsets up to {MAX_OFFSET:,}, or RANGE with none.",
            )
        whole_person = ownership.is_single(columns(*self.partition))
        if self.reduction.function == "row_number" and whole_person:
            ownership = replace(ownership, numbered=ownership.numbered | {self.output})
        return (*self.input.columns, *added), ownership


@dataclass(frozen=True, eq=False)
class Sample(Relation):
    """For each person, up to `limit` of their distinct values of `keys`, chosen by a hash."""

    input: Relation
    keys: tuple[Column, ...]
    limit: int

    @property
    def expressions(self) -> list[Expr]:
        return [*self.keys]

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        self._check_reads(self.input)
        check_keys(self.keys)
        person = self.input.ownership.person
        if not person or self.limit < 1:
            raise ValueError("A sample is of a named person's rows.")
        ownership = Ownership(True, {person: PERSON}, (person,), self.limit, strict=True)
        return (person, *self.keys), ownership


@dataclass(frozen=True, eq=False)
class UnionAll(Relation):
    first: Relation
    second: Relation

    def _derive(self) -> tuple[tuple[Column, ...], Ownership]:
        a, b = self.first.ownership, self.second.ownership
        labels = {c: label for c, label in a.labels.items() if b.labels.get(c) == label}
        anchors = tuple(c for c in a.anchors if c in b.anchors and c in labels)
        named = bool(anchors) or not (a.anchors or b.anchors)
        if self.first.columns != self.second.columns or not (a.private and b.private and named):
            raise ValueError("A union is of private rows that name their owners alike.")
        cap, fan_out = a.cap and b.cap and a.cap + b.cap, a.fan_out + b.fan_out
        rules.check_fan_out(fan_out)
        strict, basis = a.strict and b.strict, a.basis | b.basis
        return self.first.columns, Ownership(True, labels, anchors, cap, strict, basis, fan_out)


def extended(relation: Relation, added: Sequence[tuple[Column, Expr]]) -> Relation:
    """Return a relation with more columns."""
    new = {column: expr for column, expr in added if column not in relation.columns}
    return (
        Project(relation, (*((c, c) for c in relation.columns), *new.items())) if new else relation
    )


def renaming(
    found: Iterable[Column], taken: Iterable[Column], mark: str = ""
) -> dict[Column, Column]:
    """Return new names for columns, where some of their own are taken."""
    found, names = list(found), {column.name.lower() for column in taken}
    for number in range(1, len(names) + 2):
        suffix = f" {mark}{number}" if number > 1 else ""
        if not any((column.name + suffix).lower() in names for column in found):
            break
    return {column: Column(column.name + suffix, column.type) for column in found if suffix}


def renamed(relation: Relation, names: dict[Column, Column]) -> Relation:
    outputs = tuple((names.get(column, column), column) for column in relation.columns)
    return Project(relation, outputs) if names else relation


def check_keys(keys: Iterable[Expr]) -> None:
    # Equal intervals have several spellings, and the one shown would be some row's.
    if any(key.type.kind == "interval" or key.type.collation for key in keys):
        raise QueryRefused(
            "An interval cannot be a group key.", hint="Group by date_diff(unit, start, end)."
        )


def _ceiling(side: Relation, keys: Sequence[Expr]) -> int | None:
    if isinstance(side, Ceiling) and side.by in map(rules.plain, keys):
        return side.limit
    return side.ownership.cap if side.ownership.strict else None


def _width(column: Column) -> int:
    return column.type.limit


def _read_by(reductions: Reductions) -> list[Expr]:
    return [expr for _, reduction in reductions for expr in reduction.expressions]


def _checked(
    reductions: Sequence[tuple[Column, Reduction]], allowed: Sequence[str]
) -> list[Column]:
    for column, reduction in reductions:
        if reduction.function not in allowed:
            raise QueryRefused(
                f"{reduction.function} cannot be used this way on private rows.",
                hint=f"Use one of: {', '.join(name for name in allowed if name != 'exists')}.",
            )
        if column.type != reduction.type:
            raise ValueError("A column has the type of its aggregate.")
    return [column for column, _ in reductions]
