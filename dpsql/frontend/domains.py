"""The public values of a group key, worked out from the schema and the query alone.

A key is cut into atoms whose values can be listed, and DuckDB evaluates it on every combination
of them that passes the filter. Any list is private; a poor one only sends rows to the NULL group.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dpsql.dialects.duckdb import key_sql, sql
from dpsql.frontend.casts import decimal_type
from dpsql.frontend.facts import Facts, Range, snapped, spacing
from dpsql.frontend.patterns import folded
from dpsql.frontend.ranges import branches, may_be_null, range_of, rounding_step
from dpsql.plan import types
from dpsql.plan.expr import FALSE, NULL, TRUE, Call, Column, Constant, Expr, columns, string
from dpsql.plan.functions import call, cast
from dpsql.plan.functions.dates import DAY, FINE_UNITS, UNIT_SECONDS, Span
from dpsql.plan.functions.signature import text_of
from dpsql.plan.measurement import MAX_PUBLIC_GROUPS, Key, KeyValue
from dpsql.plan.types import Type
from dpsql.sandbox import Sandbox

_FEW = 5000  # combinations that are quick to try, even where a shorter list exists
_NAMES = {
    "dayname": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "monthname": "January February March April May June July August September October November "
    "December",
}


@dataclass(frozen=True)
class _Values:
    count: int
    sql: str  # a query with one column
    every: int = 0  # for timestamps, which are too many: one stands for this many seconds


Atoms = Mapping[Expr, _Values]


def key_for(expr: Expr, facts: Facts, conditions: Sequence[Expr], sandbox: Sandbox) -> Key:
    if expr.type.kind == "decimal" and isinstance(expr, Call):
        expr = cast(expr, decimal_type(expr))
    if expr.type.collation:
        return key_for(one_spelling(expr, facts), facts, (), sandbox)
    read = set(columns(expr))
    conditions = [c for c in conditions if read.intersection(columns(c))]
    if not conditions and (plain := _plain_domain(expr, facts)) is not None:
        return Key(expr, plain)
    values = _Lister(conditions).values(expr, facts) if expr.type.kind != "interval" else None
    if values is None:
        return Key(expr)
    listing = f"SELECT {key_sql('v', expr.type)} FROM ({values.sql}) t(v) WHERE v IS NOT NULL"
    found = sandbox.run(f"{listing} GROUP BY v ORDER BY v").values
    return Key(expr, tuple(value for (value,) in found))


def one_spelling(expr: Expr, facts: Facts) -> Expr:
    """Return text that is equal under its collation as one spelling: declared, or else folded."""
    if listed := facts.values(expr):
        pairs = (part for value in listed for part in (call("=", expr, value), value))
        return call("case", *pairs, NULL)
    spelling = folded(expr)
    assert isinstance(spelling, Call)
    return replace(spelling, type=types.text(spelling.type.limit))


def _plain_domain(expr: Expr, facts: Facts) -> tuple[KeyValue, ...] | None:
    """Return the values of a declared list directly, which saves a query."""
    declared = facts.declaration(expr)
    if declared and declared.values and declared.type == expr.type.kind in ("text", "integer"):
        listed = sorted(v for v in declared.values if isinstance(v, int | str))
        return tuple(listed) if expr.type.name != "HUGEINT" else None
    return None


class _Lister:
    def __init__(self, conditions: Sequence[Expr]) -> None:
        self._conditions = conditions

    def values(self, expr: Expr, facts: Facts) -> _Values | None:
        atoms = self._atoms(expr, facts)
        if atoms is None:
            return None
        names = {atom: Column(f"atom{i}", atom.type) for i, atom in enumerate(atoms)}
        tables = [
            f"({found.sql}{' UNION ALL SELECT NULL' * may_be_null(atom, facts)}) t{i}(atom{i})"
            for i, (atom, found) in enumerate(atoms.items())
        ]
        tests = [sql(_with(c, names)) for c in self._conditions if _decided(c, atoms)]
        query = f"SELECT {sql(_with(expr, names))} FROM {', '.join(tables) or '(SELECT 1)'}"
        return _Values(_count(atoms), f"{query} WHERE {' AND '.join(tests) or 'true'}")

    def _atoms(self, expr: Expr, facts: Facts) -> Atoms | None:
        if isinstance(expr, Constant):
            return {}
        if (listed := facts.values(expr)) is not None:
            return {expr: _listed(listed, expr.type)}
        own = self._whole(expr, facts)
        # The results of a test are all listed, even those that the bounds seem to rule out.
        is_test = expr.type.kind == "boolean" or (isinstance(expr, Call) and expr.name == "case")
        parts = None
        if isinstance(expr, Call) and not (own and is_test and not self._conditions):
            parts = self._parts(expr, facts)
        if parts is not None and not (own and _count(parts) > max(own.count, _FEW)):
            return parts
        return {expr: own} if own else None

    def _parts(self, expr: Call, facts: Facts) -> Atoms | None:
        atoms: dict[Expr, _Values] = {}
        for arg in expr.args:
            found = self._atoms(arg, facts)
            if found is None and (every := _resolution(expr)) and arg.type.kind == "timestamp":
                low, high = range_of(arg, facts)
                start = Fraction(low // every * every) if isinstance(low, Fraction) else low
                samples = _steps(Range(start, high), Fraction(every), arg.type)
                found = {arg: replace(samples, every=every)} if samples else None
            if found is None:
                return None
            for atom, values in found.items():
                atoms[atom] = max(values, atoms.get(atom, values), key=lambda v: v.count)
        return atoms if _count(atoms) <= MAX_PUBLIC_GROUPS else None

    def _whole(self, expr: Expr, facts: Facts) -> _Values | None:
        """List an expression's values without going through those of its arguments."""
        name = expr.name if isinstance(expr, Call) else ""
        if expr.type.kind == "boolean":
            return _listed((FALSE, TRUE), expr.type)
        if name in _NAMES:
            return _listed([string(word) for word in _NAMES[name].split()], expr.type)
        if isinstance(expr, Call) and name == "case":
            each = [self.values(*branch) for branch in branches(expr, facts)]
            if len(known := [values for values in each if values]) == len(each):
                union = " UNION ALL ".join(f"({values.sql})" for values in known)
                return _Values(sum(values.count for values in known), union)
        if isinstance(expr, Call) and name in ("floor", "ceil", "trunc", "round"):
            # As floats, the ends lie near whole steps and not on them.
            (low, high), step = range_of(expr, facts), rounding_step(expr)
            return _steps(Range(low - step / 4, high + step / 4), step, expr.type)
        if expr.type.kind in ("integer", "date") or (expr.type.is_exact and not expr.type.scale):
            return _steps(snapped(range_of(expr, facts), expr.type), spacing(expr.type), expr.type)
        return None


def _count(atoms: Atoms) -> int:
    return math.prod(values.count for values in atoms.values())


def _listed(values: Sequence[Constant], of: Type) -> _Values:
    listed = ", ".join(sql(cast(value, of)) for value in values)
    return _Values(len(values), f"SELECT unnest([{listed}]){types.collate(of.collation)}")


def _steps(span: Range, step: Fraction, of: Type) -> _Values | None:
    most = (10**12 if of.is_time else 10**18) * min(step, Fraction(1))
    if not span.finite or span.low < -most or span.high > most:
        return None
    first, last = math.ceil(span.low / step), math.floor(span.high / step)
    if last - first >= MAX_PUBLIC_GROUPS:
        return None
    value = f"i * {step.numerator}" + (f" / {step.denominator}" if step.denominator > 1 else "")
    value = f"make_timestamp({value} * 1000000)" if of.is_time else value
    query = f"SELECT TRY_CAST({value} AS {of.name}) FROM generate_series({first}, {last}) s(i)"
    return _Values(max(last - first + 1, 1), query)


def _resolution(expr: Call) -> int:
    """Return for how many seconds a function of a timestamp stays the same; 0 if it does not."""
    if expr.name in ("date_trunc", "date_part"):
        unit = text_of(expr.args[0])
        return 0 if unit in ("epoch", *FINE_UNITS) else min(UNIT_SECONDS.get(unit, DAY), DAY)
    if expr.name == "strftime":
        codes = "".join(re.findall(r"%-?(.)", text_of(expr.args[1])))
        finest = (("fg", 0), ("S", 1), ("M", 60), ("HIp", 3600))
        return next((seconds for some, seconds in finest if set(some) & set(codes)), DAY)
    if expr.name == "time_bucket":
        seconds, rest = divmod(Span.of(expr.args[0]).microseconds, 10**6)
        start = range_of(expr.args[2], Facts({})) if expr.args[2:] else Range(0, 0)
        if rest or start.low != start.high or start.low % 1:
            return 0
        return math.gcd(seconds, DAY, int(start.low))
    return DAY if expr.name in _NAMES or expr.type.kind == "date" else 0


def _decided(condition: Expr, atoms: Atoms, resolution: int = 0) -> bool:
    """Return whether the atoms' listed values settle a condition."""
    if condition in atoms:
        every = atoms[condition].every
        return not every or (resolution > 0 and resolution % every == 0)
    if isinstance(condition, Call):
        return all(_decided(arg, atoms, _resolution(condition)) for arg in condition.args)
    return isinstance(condition, Constant)


def _with(expr: Expr, names: Mapping[Expr, Column]) -> Expr:
    if expr in names:
        return names[expr]
    if isinstance(expr, Call):
        return replace(expr, args=tuple(_with(arg, names) for arg in expr.args))
    return expr
