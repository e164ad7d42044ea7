"""Who owns each row of a relation, and how many rows one person can own.

Each row of a private relation is either computed from one person's rows and public data alone,
or has no owner. Every rule here keeps three things true:

1. A labelled column names the row's owner, wherever its value leads to anyone.
2. An anchor is a labelled column that leads to someone in exactly the rows that have an owner.
   A measurement leaves the other rows out.
3. A person within `max_rows` in each table of `basis` owns at most `cap` rows. Where the cap is
   `strict`, everyone does.

Joins between private relations match equal values of one label, so both rows have one owner or
neither has any. Groups and windows are split by an anchor, so the same holds for them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dpsql.errors import QueryRefused
from dpsql.plan.expr import Call, Column, Constant, Expr, columns, conjuncts, walk

JoinKind = Literal["inner", "left", "full", "semi", "anti"]

# How many times joins may repeat one stored row. More would let a filter for one person turn
# their presence into a time-out.
MAX_FAN_OUT = 10_000


@dataclass(frozen=True)
class Label:
    """What a column's values identify: a person, or a row of `table` by its unique `key`."""

    table: str = ""
    key: str = ""
    cap: int | None = 1  # how many such values one person may have


PERSON = Label()


@dataclass(frozen=True)
class Ownership:
    private: bool = False
    labels: Mapping[Column, Label] = field(default_factory=dict)
    anchors: tuple[Column, ...] = ()  # none where each stored row is a person of its own
    cap: int | None = None
    strict: bool = False
    basis: frozenset[str] = frozenset()
    fan_out: int = 1
    unique: tuple[frozenset[Column], ...] = ()  # no two rows share these values, NULLs aside
    single: frozenset[Column] = frozenset()  # the same in all of one person's rows
    numbered: frozenset[Column] = frozenset()  # 1, 2, 3 and so on through one person's rows

    @property
    def person(self) -> Column | None:
        return next((a for a in self.anchors if self.labels[a] == PERSON), None)

    @property
    def one_row_each(self) -> bool:
        return self.strict and self.cap == 1

    def is_single(self, read: Iterable[Column]) -> bool:
        return self.one_row_each or all(
            c in self.single or (c in self.anchors and self.labels[c] == PERSON) for c in read
        )

    def is_unique(self, exprs: Iterable[Expr]) -> bool:
        keys = {plain(expr) for expr in exprs}
        by_owner = self.one_row_each and any(key in self.labels for key in keys)
        return by_owner or any(unique <= keys for unique in self.unique)

    def label(self, expr: Expr) -> Label | None:
        if isinstance(expr := plain(expr), Column):
            return self.labels.get(expr)
        if isinstance(expr, Call) and expr.name == "coalesce":
            found = {self.label(arg) for arg in expr.args}
            return found.pop() if len(found) == 1 else None
        return None


def plain(expr: Expr) -> Expr:
    """Look through casts to a wider integer, which keep different values different."""
    while isinstance(expr, Call) and expr.name == "cast":
        inner, to = expr.args[0].type, expr.type
        if not (inner.is_exact and to.is_exact and inner.scale == to.scale == 0):
            break
        if to.limit < inner.limit:
            break
        expr = expr.args[0]
    return expr


def reads_collated(expr: Expr) -> bool:
    return any(node.type.collation for node in walk(expr) if not isinstance(node, Call))


def equalities(
    condition: Expr, left: Iterable[Column], right: Iterable[Column]
) -> list[tuple[Expr, Expr]]:
    """Return the pairs, one from each side, that a join's condition makes bytewise equal."""
    left, right, pairs = set(left), set(right), []
    for part in conjuncts(condition):
        if isinstance(part, Call) and part.name == "=":
            for a, b in (part.args, reversed(part.args)):
                sides = left.issuperset(columns(a)) and right.issuperset(columns(b))
                if sides and columns(b) and not reads_collated(part):
                    pairs.append((a, b))
    return pairs


def links(
    left: Ownership, right: Ownership, pairs: Sequence[tuple[Expr, Expr]]
) -> list[tuple[Expr, Expr]]:
    """Return the pairs that prove that both rows have the same owner."""
    return [(a, b) for a, b in pairs if left.label(a) and left.label(a) == right.label(b)]


def filtered(rows: Ownership, condition: Expr) -> Ownership:
    for part in conjuncts(condition):
        if isinstance(part, Call) and part.name in ("=", "<", "<="):
            column, bound = plain(part.args[0]), part.args[1]
            is_whole = isinstance(bound, Constant) and (bound.text or "").isdecimal()
            if column in rows.numbered and isinstance(bound, Constant) and is_whole:
                most = 1 if part.name == "=" else int(bound.text or 0) - (part.name == "<")
                if most <= (rows.cap or most):
                    rows = replace(rows, cap=max(most, 1), strict=True, basis=frozenset())
    return rows


def projected(rows: Ownership, outputs: Sequence[tuple[Column, Expr]]) -> Ownership:
    new = {expr: column for column, expr in reversed(outputs)}
    anchors = tuple(column for column, expr in outputs if plain(expr) in rows.anchors)
    if rows.anchors and not anchors:
        raise ValueError("A projection keeps what names each row's owner.")
    return replace(
        rows,
        labels={column: label for column, expr in outputs if (label := rows.label(expr))},
        anchors=anchors,
        unique=tuple(frozenset(new[c] for c in key) for key in rows.unique if key <= new.keys()),
        single=frozenset(column for column, expr in outputs if rows.is_single(columns(expr))),
        numbered=frozenset(column for column, expr in outputs if expr in rows.numbered),
    )


def joined_to_public(
    kind: JoinKind, left: Ownership, matches: int, read: Iterable[Column], added: Iterable[Column]
) -> Ownership:
    """Join each row to at most `matches` public rows, on a condition that reads `read` of it."""
    if kind == "full" or matches < 1:
        raise ValueError("A public row that matches nobody would show who is absent.")
    check_fan_out(left.fan_out * matches)
    if kind in ("semi", "anti"):
        return left
    if matches == 1:
        return replace(left, single=left.single.union(added if left.is_single(read) else ()))
    cap, fan_out = left.cap and left.cap * matches, left.fan_out * matches
    return replace(left, cap=cap, fan_out=fan_out, unique=(), numbered=frozenset())


def unique_sides(
    left: Ownership, right: Ownership, pairs: Sequence[tuple[Expr, Expr]]
) -> tuple[bool, bool]:
    """Return whether a left row matches at most one right row, and whether the reverse holds."""
    return (
        right.one_row_each or right.is_unique(b for _, b in pairs),
        left.one_row_each or left.is_unique(a for a, _ in pairs),
    )


def joined(
    kind: JoinKind,
    left: Ownership,
    right: Ownership,
    pairs: Sequence[tuple[Expr, Expr]],
    ceilings: tuple[int | None, int | None],
) -> Ownership:
    """Join two private relations. `ceilings` say how many rows of each side, at most, can match
    one of the other. A cap that is not strict does not, since it is enforced afterwards."""
    if not (proofs := links(left, right, pairs)):
        raise ValueError("A join between private relations stays within one person.")
    if kind in ("semi", "anti"):
        check_fan_out(left.fan_out * right.fan_out)  # each pair may still be compared
        return left
    to_one, from_one = unique_sides(left, right, pairs)
    sides, cap = [left, right], left.cap and right.cap and left.cap * right.cap
    if kind == "full":
        added = left.cap and right.cap and left.cap + right.cap
        cap = added if to_one or from_one else cap and max(cap, added or 0)
    elif kind == "inner" and (to_one or from_one):
        kept = [side for side, holds in ((left, to_one), (right, from_one)) if holds]
        sides = [min(kept, key=lambda side: (side.cap is None, side.cap, not side.strict))]
        cap = sides[0].cap
    elif to_one:
        sides, cap = [left], left.cap
    elif from_one:  # each right row once, and the left rows that match none
        cap = left.cap and right.cap and left.cap + right.cap - 1
    fan_out = left.fan_out * right.fan_out
    if not (to_one or from_one):
        repeats = [
            a.fan_out * most for a, most in zip((right, left), ceilings, strict=True) if most
        ]
        fan_out = min(repeats, default=MAX_FAN_OUT + 1)
    check_fan_out(fan_out)
    anchors, single = left.anchors, left.single
    if kind == "inner":  # an equality is never true of NULL
        equal = (plain(expr) for pair in proofs for expr in pair)
        anchors = (*anchors, *right.anchors, *(c for c in equal if isinstance(c, Column)))
        single |= right.single
    return Ownership(
        private=True,
        labels={**left.labels, **right.labels},
        anchors=() if kind == "full" else tuple(dict.fromkeys(anchors)),
        cap=cap,
        strict=all(side.strict for side in sides),
        basis=frozenset[str]().union(*(side.basis for side in sides)),
        fan_out=fan_out,
        unique=(*(left.unique if to_one else ()), *(right.unique if from_one else ())),
        single=frozenset() if kind == "full" else single,
    )


def grouped(rows: Ownership, keys: Sequence[Column]) -> Ownership:
    """Group within one person: each group has a row of the input, so the cap cannot grow."""
    if not any(key in rows.anchors for key in keys):
        raise ValueError("A group of private rows stays within one person.")
    result = projected(rows, [(key, key) for key in keys])
    varying = [key for key in keys if not rows.is_single([key])]
    result = replace(result, unique=(frozenset(keys),), numbered=frozenset(), fan_out=rows.fan_out)
    if not varying:
        return replace(result, cap=1, strict=True, basis=frozenset(), fan_out=1)
    if len(varying) == 1 and varying[0] in rows.anchors:
        label = rows.labels[varying[0]]
        result = replace(result, unique=(frozenset(varying),), fan_out=1)
        if label.cap and label.cap < (rows.cap or label.cap + 1):
            return replace(result, cap=label.cap, strict=False, basis=frozenset([label.table]))
    return result


def check_fan_out(times: int) -> None:
    if times > MAX_FAN_OUT:
        raise QueryRefused(
            f"This join could repeat one row more than {MAX_FAN_OUT:,} times.",
            hint="Join on a unique key, aggregate one side first, or have the owner declare "
            "max_rows for the private tables.",
        )
