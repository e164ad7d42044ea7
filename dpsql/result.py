"""A private answer, and its conversions to data frames."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Interval = tuple[float, float]


@dataclass(frozen=True)
class Result:
    columns: list[str]
    types: list[str]  # DuckDB's names
    rows: list[tuple[Any, ...]]
    intervals: list[tuple[Interval | None, ...]]  # shaped like `rows`; 95%, for noise alone
    epsilon: float  # what this call cost
    delta: float
    replayed: bool
    notes: list[str]  # what a reader should know, such as that rare groups are withheld
    # The ledger entries, with their times, of the earlier answers that this one was read from.
    origins: list[tuple[int, datetime]] = field(default_factory=list)

    def to_arrow(self) -> "pyarrow.Table":
        import pyarrow

        nulls = ", ".join(f"NULL::{name}" for name in self.types)
        with duckdb.connect() as connection:
            fields = connection.sql(f"SELECT {nulls}").to_arrow_table().schema
        arrays = [
            pyarrow.array([row[i] for row in self.rows], field.type)
            for i, field in enumerate(fields)
        ]
        return pyarrow.table(arrays, names=self.columns)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self.to_arrow())

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a data frame that holds decimals as floats and dates as datetimes, as DuckDB's."""
        import pandas

        frame = pandas.DataFrame(self.rows, columns=range(len(self.columns)))
        for i, name in enumerate(self.types):
            if name in ("DOUBLE", "FLOAT", "HUGEINT") or name.startswith("DECIMAL"):
                frame[i] = frame[i].astype("float64")
            elif name in ("BIGINT", "INTEGER") and not self.rows:
                frame[i] = frame[i].astype("int64")
            elif name in ("DATE", "TIMESTAMP"):
                frame[i] = frame[i].astype("datetime64[us]")
        return frame.set_axis(self.columns, axis="columns")
