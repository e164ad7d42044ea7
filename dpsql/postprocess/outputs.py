"""What the frontend asks for: released tables, as the outer SQL will read them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlglot import exp

from dpsql.plan.measurement import Domain, Measurement

Function = Literal[
    "count",
    "count distinct",
    "sum",
    "avg",
    "var_samp",
    "var_pop",
    "stddev_samp",
    "stddev_pop",
    "covar_samp",
    "covar_pop",
    "quantile_cont",
    "quantile_disc",
    "min",
    "max",
]
QUANTILES = ("quantile_cont", "quantile_disc", "min", "max")

GROUPING = "_dp_grouping"  # a bit for each key, set where the row totals over it


def key_column(index: int) -> str:
    return f"_dp_key{index}"


def output_column(index: int) -> str:
    return f"_dp_value{index}"


@dataclass(frozen=True)
class Output:
    written: exp.Expr = field(compare=False)  # the aggregate, as the analyst wrote it
    function: Function
    type: str  # in SQL
    measure: int = 0
    statistic: int | None = None  # None counts rows
    # The argument is `offset` plus `unit` times what was measured.
    offset: float = 0
    unit: float = 1
    fraction: float = 0  # of a quantile
    never_negative: bool = False  # a count, or a sum of such values
    argument: str = ""  # the same for equal arguments, by which earlier releases are found


@dataclass(frozen=True)
class Measure:
    measurement: Measurement
    # Where no cap follows from the schema: how many people have how many rows, to choose one by.
    sizes: Measurement | None = None


@dataclass(frozen=True)
class Part:
    """Grouping sets that are served together. Keys are given by position in the table."""

    keys: tuple[int, ...]
    sets: tuple[frozenset[int], ...]
    measures: tuple[Measure, ...]  # none where the schema has the whole answer
    selection: Measurement | None = None  # chooses the groups, where they are not public
    listed: tuple[Domain, ...] | None = None  # the groups, where only their keys are asked for

    @property
    def measurements(self) -> list[Measurement]:
        steps = [step for m in self.measures for step in (m.sizes, m.measurement)]
        return [step for step in (self.selection, *steps) if step]

    @property
    def thresholded(self) -> Measurement | None:
        unlisted = (m.measurement for m in self.measures if m.measurement.domains is None)
        return self.selection or next(unlisted, None)

    def map(self, change: Callable[[Measurement], Measurement]) -> "Part":
        measures = (
            Measure(change(m.measurement), m.sizes and change(m.sizes)) for m in self.measures
        )
        return replace(
            self, measures=tuple(measures), selection=self.selection and change(self.selection)
        )


@dataclass(frozen=True)
class Released:
    name: str
    key_types: tuple[str, ...]
    outputs: tuple[Output, ...]
    parts: tuple[Part, ...]
    most_rows: int | None  # the table's declared row count
    all_rows: bool  # whether no filter leaves any of those rows out
    notes: tuple[str, ...] = ()
    collations: tuple[frozenset[str], ...] = ()  # of the keys, under which outer SQL compares them
