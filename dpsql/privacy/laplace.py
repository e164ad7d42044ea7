"""The discrete Laplace mechanism.

A person moves the whole table of cells by at most cap · k · unit in L1. Independent noise of that
over ε on each cell is then ε-differentially private, however many groups there are.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dpsql.privacy.mechanism import Mechanism, rounded_up
from dpsql.privacy.samplers import Integers, discrete_laplace
from dpsql.privacy.threshold import tail_bound


@dataclass(frozen=True)
class Laplace(Mechanism):
    @cached_property
    def sensitivity(self) -> int:
        return self.cap * len(self.statistics) * self.unit + self.rounded

    @cached_property
    def scale(self) -> Fraction:
        return rounded_up(self.sensitivity / self.cost.epsilon)

    @property
    def deviation(self) -> float:
        rate = float(1 / self.scale)
        return math.sqrt(2 * math.exp(-rate)) / -math.expm1(-rate) / self.unit

    @cached_property
    def margin(self) -> float:
        scale = float(self.scale)
        whole = math.ceil(scale * math.log(40 / (1 + math.exp(-1 / scale)))) - 1
        return max(scale * math.log(20), whole) / self.unit

    def _noise(self, size: int) -> Integers:
        return discrete_laplace(self.scale, size)

    def _tail_bound(self, draws: int, delta: Fraction) -> int:
        return tail_bound(self.scale, draws, delta)
