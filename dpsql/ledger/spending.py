"""What each cell of the partition has spent.

The invariant: a cell's amount is at least the sum of the charges that reached any one person
who is in it now. Every person is in one cell, so the largest cell bounds everyone's loss.
"""

import struct
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from dpsql.errors import QueryRefused
from dpsql.ledger.partition import Partition
from dpsql.privacy.cost import Cost

# Sums of unrelated fractions grow without end, and Python prints integers of 4,300 digits at most.
_MAX_DENOMINATOR = 10**2000


@dataclass(frozen=True)
class Spending:
    """Amounts stay in text, so that a charge does arithmetic once for each amount it meets."""

    cells: list[str]

    @staticmethod
    def level(amount: Cost, size: int) -> "Spending":
        return Spending([write_cost(amount)] * size)

    def largest(self, among: Collection[int]) -> Cost:
        return most(map(read_cost, {self.cells[cell] for cell in among}))

    def plus(self, cost: Cost, among: Collection[int]) -> "Spending":
        cells = self.cells.copy()
        sums = {text: write_cost(read_cost(text) + cost) for text in {cells[c] for c in among}}
        for cell in among:
            cells[cell] = sums[cells[cell]]
        return Spending(cells)

    def after_gains(self, partition: Partition) -> "Spending":
        """Keep the invariant when people who lacked a value may have gained one.

        They bring what their old cell had spent. Each attribute's pass builds on the one before,
        which covers those who gained several values.
        """
        cells = self.cells.copy()
        for lacking, having in partition.gains():
            for cell in having:
                if cells[cell] != cells[lacking]:
                    cells[cell] = _larger(cells[cell], cells[lacking])
        return Spending(cells)

    def encode(self) -> tuple[str, bytes]:
        """Return the distinct amounts, and each cell's position among them."""
        positions = {text: at for at, text in enumerate(dict.fromkeys(self.cells))}
        packed = struct.pack(f"<{len(self.cells)}H", *map(positions.__getitem__, self.cells))
        return ",".join(positions), packed

    @staticmethod
    def decode(amounts: str, packed: bytes) -> "Spending":
        positions = struct.unpack(f"<{len(packed) // 2}H", packed)
        return Spending(list(map(amounts.split(",").__getitem__, positions)))


def most(costs: Iterable[Cost]) -> Cost:
    """Return the largest ε, δ and ρ, which may each come from another cost."""
    every = list(costs) or [Cost()]
    if len(every) == 1:
        return every[0]
    return Cost(
        max(cost.epsilon for cost in every),
        max(cost.delta for cost in every),
        max(cost.rho for cost in every),
    )


def write_cost(cost: Cost) -> str:
    if max(x.denominator for x in (cost.epsilon, cost.delta, cost.rho)) > _MAX_DENOMINATOR:
        raise QueryRefused(
            "The cost has too many digits to be recorded exactly.",
            hint="Give epsilon and delta as short decimals, such as 0.1.",
        )
    return f"{cost.epsilon} {cost.delta} {cost.rho}"


@lru_cache(maxsize=16384)
def read_cost(text: str) -> Cost:
    return Cost(*(Fraction(*map(int, part.split("/"))) for part in text.split()))


@lru_cache(maxsize=1024)
def _larger(first: str, second: str) -> str:
    return write_cost(most([read_cost(first), read_cost(second)]))
