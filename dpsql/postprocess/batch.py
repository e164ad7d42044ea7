"""Price a batch of queries by rehearsing it on imagined releases. No row is read.

The rehearsal goes through `Reusing`, so it finds the replays and roll-ups that a real run would.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from dpsql.errors import QueryRefused
from dpsql.explanation import Batch, QueryCost
from dpsql.ledger import Balance
from dpsql.ledger.answers import MAX_RELATIVES
from dpsql.ledger.partition import Partition
from dpsql.ledger.spending import Spending
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.outer import Outer
from dpsql.postprocess.outputs import Released
from dpsql.postprocess.reuse import NotReleased, Reusing
from dpsql.postprocess.stages import Supplier, each_measure, measure
from dpsql.privacy.cost import Cost
from dpsql.privacy.zcdp import epsilon_for
from dpsql.release import Release, Ticket
from dpsql.schema import Schema, partition_values

_JOINED_BACK = (
    "A query joins a released result back. If that result names more partitions, they are "
    "charged too."
)


class Planned(Protocol):
    """What is read of the frontend's plan."""

    @property
    def sql(self) -> str: ...
    @property
    def cost(self) -> Cost: ...
    @property
    def cells(self) -> frozenset[int] | None: ...
    @property
    def outer(self) -> Outer: ...
    @property
    def independent(self) -> list[Released]: ...
    @property
    def lasting(self) -> bool: ...


def plan_each(
    queries: Iterable[str | tuple[str, Any]], plan: Callable[[str, Any], Planned], epsilon: object
) -> list[Planned]:
    """Plan each query at its own ε or else at `epsilon`, and say which one a refusal is about."""
    if isinstance(queries, str):
        raise QueryRefused("A batch is a list of queries, not one text.", hint="Pass [sql].")
    plans = []
    for number, query in enumerate(queries, 1):
        try:
            plans.append(plan(*query) if isinstance(query, tuple) else plan(query, epsilon))
        except QueryRefused as error:
            message = f"Query {number}: {error.message}"
            raise QueryRefused(message, hint=error.hint, place=error.place) from None
    return plans


def batch(
    plans: Sequence[Planned], sql_of: Callable[[Measurement], str], schema: Schema, left: Balance
) -> Batch:
    partition, rehearsal = Partition(partition_values(schema)), _Rehearsal(sql_of)
    spending, queries = Spending.level(Cost(), partition.size), []
    for plan in plans:
        cost = rehearsal.price(plan)
        cells = partition.choose(None if plan.cells is None else [*plan.cells])
        spending = spending.plus(cost, cells)
        where = partition.describe(cells if cost != Cost() else ())
        queries.append(QueryCost(plan.sql, cost.nominal_epsilon, float(cost.delta), where))
    most = spending.largest(range(partition.size))
    # Under zCDP, the δ that thresholds may not spend is what converts ρ.
    converted = epsilon_for(most.rho, schema.budget.delta - left.delta_total)
    uncertain = any(_joins_back(plan) and plan.cells is not None for plan in plans)
    return Batch(
        queries,
        epsilon=float(most.epsilon + converted),
        delta=float(most.delta),
        rho=float(most.rho),
        plain_sum=round(sum(plan.cost.nominal_epsilon for plan in plans), 12),
        fits=most.fits(Cost(left.remaining, left.delta_remaining, left.rho_remaining)),
        notes=[_JOINED_BACK] * uncertain,
    )


class _Rehearsal(Ticket):
    """Stands in for each query's ticket, and remembers what would have been released."""

    def __init__(self, sql_of: Callable[[Measurement], str]) -> None:
        self._sql_of = sql_of
        self._made: dict[bytes, Release] = {}
        self._families: dict[bytes, list[tuple[bytes, bytes]]] = {}
        self._texts: set[tuple[str, Cost]] = set()
        self._free: dict[Measurement, Cost] = {}
        self._derives = False
        self.entry = 0  # as in a ticket, 0 until the query has paid

    def price(self, plan: Planned) -> Cost:
        if plan.lasting and (plan.sql, plan.cost) in self._texts:
            return Cost()
        self._texts.add((plan.sql, plan.cost))
        self._free, self.entry = {}, 0
        # What is planned on a released result is left out, and so is paid for: two such
        # measurements could look alike on imagined results alone.
        supplier = Reusing(self, plan.cost.nominal_epsilon)
        for supplier.measuring in (False, True):
            for part, outputs, index in each_measure(plan.independent):
                # The same goes for a roll-up of imagined groups, or under an imagined cap.
                self._derives = not (part.selection or any(m.sizes for m in part.measures))
                with suppress(NotReleased):
                    measure(part, outputs, supplier, index)
        due = plan.cost - sum(self._free.values(), Cost())
        return due if self.entry or _joins_back(plan) else Cost()

    def replay(self, measurement: Measurement) -> Release | None:
        return self._recalled(self._name(measurement), measurement)

    def relatives(self, family: bytes) -> list[tuple[bytes, bytes]]:
        return self._families.get(family, [])[: -MAX_RELATIVES - 1 : -1] if self._derives else []

    def reuse(self, key: bytes, instead_of: Measurement) -> Release | None:
        return self._recalled(key, instead_of)

    def run(self, measurement: Measurement, family: bytes = b"", about: bytes = b"") -> Release:
        if release := self.replay(measurement):
            return release
        key, self.entry = self._name(measurement), 1
        if family and self._derives:
            self._families.setdefault(family, []).append((key, about))
        return self._made.setdefault(key, Supplier().release(measurement))

    def _name(self, measurement: Measurement) -> bytes:
        parts = self._sql_of(measurement), measurement.mechanism, measurement.domains
        return hashlib.sha256(repr(parts).encode()).digest()

    def _recalled(self, key: bytes, measurement: Measurement) -> Release | None:
        # A ticket's one charge covers all that its query has left.
        if key in self._made and not self.entry:
            self._free[measurement] = measurement.cost
        return self._made.get(key)


def _joins_back(plan: Planned) -> bool:
    return len(plan.independent) < len(plan.outer.released)
