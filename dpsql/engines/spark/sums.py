"""A measurement as Spark SQL: its exact sums, for each group.

Spark's sum of BIGINTs wraps around, and its sum of decimals is slow. So each value is split into
limbs of 23 bits, whose sums fit for 2⁴⁰ rows, and those are joined once for each group.

A person's rows are counted and added in one pass. If the source were read twice, a table that
changed meanwhile, or a task that ran again, could give them more rows than their weight allows.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from dpsql.dialects.duckdb import is_native_key
from dpsql.dialects.spark_literals import quote, returned, type_name
from dpsql.engines.relations import select
from dpsql.engines.sums import Count, Shape, Sum, grouping
from dpsql.plan.measurement import GRAIN, Key
from dpsql.plan.relations import Relation

_LIMB_BITS = 23
_MOST_COLUMNS = 64  # of one person's row; wider ones are slower than a row for each group


class _Limb(NamedTuple):
    name: str
    aggregate: str
    unit: int = 1
    only: tuple[str, ...] = ()

    def sql(self, *only: str) -> str:
        tests = " AND ".join([*self.only, *only])
        return self.aggregate + f" FILTER (WHERE {tests})" * bool(tests)


def sums_sql(shape: Shape, rows: Relation) -> str:
    measurement, groups = shape.measurement, shape.groups
    split = {name: list(_limbs(name, each)) for name, each in shape.sums.items()}
    limbs = [limb for each in split.values() for limb in each]
    values = f"({shape.rows(rows, shape.writer, with_person=measurement.weighted)})"
    query = _weighted(shape, values, limbs) if measurement.weighted else _by(groups, values, limbs)
    totals = (
        name if isinstance(shape.sums[name], Count) else f"{_joined(each)} AS {name}"
        for name, each in split.items()
    )
    keys = {f"key{i}": returned(f"key{i}", k.expr.type) for i, k in enumerate(measurement.keys)}
    leaving = (f"{keys[name]} AS {name}" if name in keys else name for name in groups)
    query = select([*leaving, *totals], f"({query})")
    if measurement.domains is not None:
        return query
    # A key that DuckDB cannot hold is withheld. As NULL, it would be a second group of that name.
    held = (f"({name} IS NULL OR {value} IS NOT NULL)" for name, value in keys.items())
    return f"{query}\nWHERE {' AND '.join(held)}"


def _limbs(name: str, total: Count | Sum) -> Iterator[_Limb]:
    if isinstance(total, Count):
        yield _Limb(name, total.sql)
        return
    only = (f"{total.beside} IS NOT NULL",) if total.beside else ()
    shifts = range(0, max(total.most.bit_length(), 1), _LIMB_BITS)
    for shift in shifts:
        value = f"shiftright({total.value}, {shift})" if shift else total.value
        # The highest limb keeps the sign.
        value = value if shift == shifts[-1] else f"({value}) & {2**_LIMB_BITS - 1}"
        yield _Limb(f"{name}_{shift}", f"sum({value})", 2**shift, only)


def _joined(limbs: list[_Limb]) -> str:
    return " + ".join(f"{_wide(limb.name)} * {limb.unit}" for limb in limbs)


def _by(groups: list[str], values: str, limbs: list[_Limb]) -> str:
    added = (f"{limb.sql()} AS {limb.name}" for limb in limbs)
    return select([*groups, *added], values) + grouping(groups)


def _weighted(shape: Shape, values: str, limbs: list[_Limb]) -> str:
    """Add everyone at the full weight, and take off what those over the cap have `lost`."""
    if _has_few_groups(shape, len(limbs)):
        weighed = _side_by_side(shape, values, limbs)
    else:
        lost = _lost(shape, "sum(n) OVER (PARTITION BY person)")
        weighed = select(["*", lost], f"({_by(['person', *shape.groups], values, limbs)})")
    totals = (
        f"{_wide(f'sum({name})')} * {GRAIN} - coalesce(sum({_wide('lost')} * {name}), 0) AS {name}"
        for name, *_ in limbs
    )
    return select([*shape.groups, *totals], f"({weighed})") + grouping(shape.groups)


def _lost(shape: Shape, rows: str) -> str:
    cap = min(shape.measurement.cap, 2**62)
    return f"CASE WHEN {rows} > {cap} THEN {GRAIN} - {cap * GRAIN}BD div {rows} END AS lost"


def _has_few_groups(shape: Shape, limbs: int) -> bool:
    """Return whether the groups are few and public, with keys that Spark can tell by equality."""
    measurement, keys = shape.measurement, shape.measurement.keys
    return (
        measurement.shape is not None
        and math.prod(measurement.shape) * limbs <= _MOST_COLUMNS
        and not measurement.joint
        and len(shape.groups) == len(keys)
        and all(is_native_key(key.expr.type) for key in keys)
    )


def _side_by_side(shape: Shape, values: str, limbs: list[_Limb]) -> str:
    """Give each person one row, with columns for every group. That saves a shuffle and a sort."""
    listed, place = [_listed(key) for key in shape.measurement.keys], "0"
    for name, (*declared, _) in zip(shape.groups, listed, strict=True):
        whens = "".join(f"WHEN {name} = {value} THEN {i} " for i, value in enumerate(declared))
        own = f"CASE {whens}ELSE {len(declared)} END" if declared else "0"
        place = f"({place}) * {len(declared) + 1} + {own}"
    added: dict[str, str] = {}
    groups = []
    for i, keys in enumerate(product(*listed)):
        added |= {f"{limb.name}_in{i}": limb.sql(f"place = {i}") for limb in limbs}
        fields = enumerate([*keys, *(f"{limb.name}_in{i}" for limb in limbs)])
        groups.append(f"struct({', '.join(f'{value} AS f{n}' for n, value in fields)})")
    each = [_lost(shape, "count(*)"), *(f"{value} AS {name}" for name, value in added.items())]
    query = select(each, f"({select(['*', f'{place} AS place'], values)})") + grouping(["person"])
    query = select(["lost", *(f"sum({name}) AS {name}" for name in added)], f"({query})")
    names = ", ".join([*shape.groups, *(limb.name for limb in limbs)])
    rows = f"inline(array({', '.join(groups)})) AS ({names})"
    return select(["/*+ COALESCE(1) */ lost", rows], f"({query}{grouping(['lost'])})")


def _listed(key: Key) -> list[str]:
    """Return a key's public values, and NULL for all others."""
    texts = (quote(value) if isinstance(value, str) else str(value) for value in key.domain or ())
    return [f"TRY_CAST({text} AS {type_name(key.expr.type)})" for text in (*texts, "NULL")]


def _wide(value: str) -> str:
    return f"CAST({value} AS DECIMAL(38,0))"
