"""Propose bounds, values and `max_rows` for one table, from noisy counts alone."""

import math
from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction

from dpsql.owner.drafting import bins
from dpsql.owner.drafting.counting import Counter
from dpsql.owner.drafting.draft import MAX_VALUES, Column, Table
from dpsql.owner.drafting.writing import listed, scalar
from dpsql.postprocess.caps import LADDER
from dpsql.privacy.cost import Cost

ESTIMATED = "estimated"
# People times one column's ε: the least for a proposal, and for each further round of refinement.
ENOUGH = 40
_REFINED = (300, 750)
_PARTS = ([Fraction(1)], [Fraction(1, 2)] * 2, [Fraction(1, 2), Fraction(1, 4), Fraction(1, 4)])
# The share of people that proposed bounds, and proposed values, may leave out.
_CLIPPED, _UNLISTED = 0.05, 0.01
_LONGEST_VALUE = 100


class Proposer:
    """Spends `share` on the table's size, on its cap, and on each column."""

    def __init__(self, table: Table, counter: Counter, share: Cost) -> None:
        self._table, self._counter, self._share = table, counter, share
        size = counter.people(self._pure(1))
        self._people, self._doubt = float(size.people[0]), size.margin
        self.strength = self._people * share.nominal_epsilon
        self.too_small = self.strength < ENOUGH or self._people < 2 * bins.FEWEST

    @property
    def shortfall(self) -> float | None:
        """Return how many times more ε would do, if the table's size is known well enough."""
        known = self._people > max(self._doubt, 2 * bins.FEWEST)
        return 1.5 * ENOUGH / self.strength if known else None

    def cap(self) -> None:
        counts = self._counter.by_rows(self._pure(1))
        span = bins.coarse_span([*map(Decimal, (0, *LADDER))], counts.people[:-1], counts.margin)
        if span and not self.too_small:
            # Never 1, which would also promise that no id repeats.
            self._table.max_rows = max(LADDER[span[1]], 2)
            self._table.cap_note = ESTIMATED

    def column(self, column: Column) -> None:
        (self._values if column.type == "text" else self._bounds)(column)

    def _values(self, column: Column) -> None:
        counts = self._counter.by_value(column.name, self._share)
        common = {
            key: float(people)
            for key, people in zip(counts.keys, counts.people, strict=True)
            if people > bins.FEWEST - 0.5
            and len(str(key)) <= _LONGEST_VALUE
            and "\0" not in str(key)
        }
        values = tuple(sorted(key for key in common if isinstance(key, str)))
        if not values or len(values) > MAX_VALUES:
            column.note = (
                "too many values to list" if values else "no value is common enough to list"
            )
        elif self._covers(
            [common[v] for v in values], common.get(None, 0), counts.margin, _UNLISTED
        ):
            column.values, column.note = values, f"{ESTIMATED}; rare values are missing"
        else:
            # Declaring these would hide all the others, even from a query with more ε.
            column.note = f"add values; the common ones are {listed(values)}"

    def _bounds(self, column: Column) -> None:
        refinements = sum(self.strength >= least for least in _REFINED)
        edges, found, covered = bins.coarse(column.type), None, False
        for part in _PARTS[refinements]:
            counts = self._counter.by_bin(column.name, edges, self._pure(part))
            occupied = bins.fine_span if found else bins.coarse_span
            if not (span := occupied(edges, counts.people[:-2], counts.margin)):
                break
            first, last = bins.reaching_zero(column.type, edges, *span)
            holds = self._covers(
                counts.people[first : last + 1], counts.people[-1], counts.margin, _CLIPPED
            )
            if covered and not holds:
                break
            found, covered = bins.bounds(column.type, edges, first, last), holds
            edges = bins.fine(column.type, edges[first], edges[last + 1])
        if found and covered:
            (column.lower, column.upper), column.note = found, ESTIMATED
        elif found:
            low, high = map(scalar, found)
            column.note = f"add lower and upper; many values lie from {low} to {high}"

    def _covers(self, inside: Collection[float], nulls: float, margin: float, slack: float) -> bool:
        """Return whether some groups hold all but `slack` of the people, as far as noise tells."""
        present = self._people - nulls
        doubt = math.hypot(margin * math.sqrt(len(inside) + 1), self._doubt) * 2 / 3
        return not self.too_small and present - sum(inside) <= slack * present + doubt

    def _pure(self, part: Fraction | int) -> Cost:
        return self._share.part(Fraction(part), Fraction(0))
