"""Engines compute a measurement's exact sums. Only `release` may see what they return."""

from dataclasses import dataclass
from typing import Protocol

from dpsql.plan.measurement import KeyValue, Measurement, Scan
from dpsql.privacy.cells import Sums
from dpsql.schema import Table


@dataclass(frozen=True)
class ExactGroups:
    keys: list[list[KeyValue]]  # a list for each key; groups whose keys are not public come sorted
    sums: list[Sums]  # for each statistic


class Engine(Protocol):
    # Changes whenever the data may have. None where that cannot be known, which turns replay off.
    version: str | None

    def describe(self, table: Table) -> Scan:
        """Return the declared columns with their types, without reading a row."""

    def sql(self, measurement: Measurement) -> str:
        """Return the query that `run` would run."""

    def check(self, measurement: Measurement) -> None:
        """Refuse what could fail on some row, without reading any."""

    def run(self, measurement: Measurement) -> ExactGroups: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...
