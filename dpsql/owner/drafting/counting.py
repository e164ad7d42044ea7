"""The measurements behind an estimate. Each is a count of people, with everyone in one group.

They go through a ticket like any query's, so the curator checks them, charges first and adds the
noise, and the ticket refuses to run more than was reserved. There is no mechanism of their own.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from dpsql.frontend.within import comparable
from dpsql.owner.drafting.bins import Edges, first_day
from dpsql.plan import types
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import NULL, TRUE, Column, Constant, Expr, number
from dpsql.plan.functions import call, cast
from dpsql.plan.measurement import Key, KeyValue, Measurement, Statistic
from dpsql.plan.reductions import Reduction
from dpsql.plan.relations import Group, Relation, Sample, extended
from dpsql.postprocess.caps import LADDER
from dpsql.postprocess.estimates import Floats
from dpsql.privacy.cells import Cells, Kind
from dpsql.privacy.cost import Cost
from dpsql.release import Release

_COUNT = (Statistic(Cells(Kind.ROWS)),)


class Counts(NamedTuple):
    people: Floats  # in each group; public groups end with one for NULL
    margin: float
    keys: list[KeyValue]  # those that passed the threshold


class Counter:
    """Counts the people of one table."""

    def __init__(self, catalog: Catalog, table: str, run: Callable[[Measurement], Release]) -> None:
        self._rows, self._run = catalog.with_person(catalog.relation(table)), run
        names = catalog.tables[table].columns
        self._columns = dict(zip(names, catalog.scans[table].columns, strict=True))

    def people(self, cost: Cost) -> Counts:
        return self._count(self._rows, Key(TRUE, (True,)), cost)

    def by_rows(self, cost: Cost) -> Counts:
        """Count people by how many rows they have, on the ladder that caps are chosen from."""
        person, count = self._rows.ownership.person, Reduction("count")
        assert person is not None
        rows = Column("rows of the person", count.type)
        step = _bin([call("<=", rows, number(top)) for top in (0, *LADDER)])
        people = Group(self._rows, (person,), ((rows, count),))
        return self._count(people, Key(step, tuple(range(len(LADDER)))), cost)

    def by_value(self, name: str, cost: Cost) -> Counts:
        return self._count(self._rows, Key(comparable(self._columns[name.lower()])), cost)

    def by_bin(self, name: str, edges: Edges, cost: Cost) -> Counts:
        """Count people in each bin, then those outside all bins, and then those with NULL."""
        column = self._columns[name.lower()]
        below = [_below(column, edge, edge in edges[:i]) for i, edge in enumerate(edges)]
        inside = call("coalesce", _bin(below), number(len(edges) - 1))
        key = call("case", call("is null", column), NULL, inside)
        return self._count(self._rows, Key(key, tuple(range(len(edges)))), cost)

    def _count(self, rows: Relation, key: Key, cost: Cost) -> Counts:
        if rows.ownership.person and not rows.ownership.one_row_each:
            made = Column("key of the estimate", key.expr.type)
            rows = Sample(extended(rows, [(made, key.expr)]), (made,), 1)
            key = Key(made, key.domain)
        measurement = Measurement(rows, (key,), _COUNT, 1, cost)
        release = self._run(measurement)
        keys = release.keys[0] if release.keys else []
        return Counts(release.cells[:, 0], measurement.mechanism.margin, keys)


def _below(column: Column, edge: Decimal, repeated: bool) -> Expr:
    """A number on an edge goes to the bin nearer 0, so that 100 needs no bound above 100."""
    if column.type.is_time:
        return call("<", column, Constant(str(first_day(edge)), types.DATE))
    # Comparing in the column's own type would overflow a narrow decimal, or misplace FLOAT's 0.1.
    of = types.FLOAT if column.type == types.FLOAT else types.DOUBLE
    return call("<=" if edge > 0 or repeated else "<", cast(column, of), Constant(f"{edge:f}", of))


def _bin(below: list[Expr]) -> Expr:
    """Return the bin by bisection, from a test for each edge. It is NULL outside the edges."""

    def between(low: int, high: int) -> Expr:
        if low == high:
            return number(low) if 0 <= low < len(below) - 1 else NULL
        middle = (low + high + 1) // 2
        return call("case", below[middle], between(low, middle - 1), between(middle, high))

    return between(-1, len(below) - 1)
