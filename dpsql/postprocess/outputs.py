"""What the frontend asks for: released tables, as the outer SQL will read them."""

from dataclasses import dataclass
from typing import Literal

from dpsql.plan.measurement import Measurement

Function = Literal["count", "sum", "avg", "var_samp", "var_pop", "stddev_samp", "stddev_pop"]

GROUPING = "_dp_grouping"  # a bit for each key, set where the row totals over it


def key_column(index: int) -> str:
    return f"_dp_key{index}"


def output_column(index: int) -> str:
    return f"_dp_value{index}"


@dataclass(frozen=True)
class Output:
    label: str
    function: Function
    type: str  # in SQL
    statistic: int | None = None  # None counts rows
    offset: float = 0  # taken from the argument before it was measured


@dataclass(frozen=True)
class Part:
    """The grouping sets that one measurement serves. Keys are given by position in the table."""

    measurement: Measurement | None  # None where the declared row count is the whole answer
    keys: tuple[int, ...]
    sets: tuple[frozenset[int], ...]


@dataclass(frozen=True)
class Released:
    name: str
    key_types: tuple[str, ...]
    outputs: tuple[Output, ...]
    parts: tuple[Part, ...]
    most_rows: int | None  # the table's declared row count
    all_rows: bool  # whether no filter leaves any of those rows out

    def is_clamped(self, output: Output) -> bool:
        """Return whether an output adds up across groups, and is never shown below 0."""
        measurement = self.parts[0].measurement
        if output.function != "sum" or output.statistic is None or measurement is None:
            return output.function == "count"
        statistic = measurement.statistics[output.statistic]
        return output.offset + statistic.clip[0] * statistic.step >= 0
