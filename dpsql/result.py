"""A private answer, and its conversions to data frames and to a notebook's table."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Interval = tuple[float, float]

_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 50, 30, 200
_FAINT = 'style="opacity: 0.65"'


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

    def _repr_html_(self) -> str:
        names = self.columns[:_SHOWN_COLUMNS]
        head = "".join(f"<th>{_escaped(name, _SHOWN_CHARACTERS)}</th>" for name in names)
        body = "".join(
            f"<tr>{''.join(map(_cell, row[:_SHOWN_COLUMNS], intervals))}</tr>"
            for row, intervals in zip(self.rows[:_SHOWN_ROWS], self.intervals, strict=False)
        )
        lines = [self._summary(), *self.notes]
        # Jupyter would typeset whatever stands between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"{''.join(f'<p {_FAINT}>{_escaped(line)}</p>' for line in lines)}</div>"
        )

    def _summary(self) -> str:
        count, width = len(self.rows), len(self.columns)
        parts = [f"{count:,} row{'s' * (count != 1)}"]
        if count > _SHOWN_ROWS:
            parts = [f"The first {_SHOWN_ROWS} of {count:,} rows"]
        if width > _SHOWN_COLUMNS:
            parts.append(f"The first {_SHOWN_COLUMNS} of {width:,} columns")
        if any(map(any, self.intervals[:_SHOWN_ROWS])):
            parts.append("Brackets hold 95% intervals for the noise")
        cost = f"Cost: ε = {self.epsilon:g}" + (f", δ = {self.delta:g}" if self.delta else "")
        return ". ".join([*parts, "Replayed at no cost" if self.replayed else cost]) + "."


def _cell(value: object, interval: Interval | None) -> str:
    if value is None:
        return f"<td {_FAINT}>NULL</td>"
    if interval is None or not isinstance(value, int | float | Decimal):
        return f"<td>{_escaped(str(value), _SHOWN_CHARACTERS)}</td>"
    # Digits past the second of the interval's width are only noise.
    width = float(interval[1] - interval[0])
    places = min(max(1 - math.floor(math.log10(width)), 0), 15) if 0 < width < math.inf else 6
    if not isinstance(value, float):
        places = min(places, max(-int(Decimal(value).as_tuple().exponent), 0))
    centre, low, high = (f"{Decimal(number):z,.{places}f}" for number in (value, *interval))
    return f"<td>{centre} <small {_FAINT}>[{low} to {high}]</small></td>"


def _escaped(text: str, most: int | None = None) -> str:
    from html import escape

    return escape(f"{text[:most]}…" if most and len(text) > most else text)
