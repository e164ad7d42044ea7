"""A result as horizontal bars with error bars."""

import math
from dataclasses import dataclass

from rich.cells import cell_len

from dpsql.display.figures import figure, is_number, plain
from dpsql.display.table import number_cells
from dpsql.display.text import pad, printable, shorten
from dpsql.errors import Error, suggest
from dpsql.result import Interval, Result

_MIN_BAR_WIDTH = 10


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    width: int

    def place(self, number: float) -> int:
        # Halved, since the distance between two finite floats can overflow.
        share = (number / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1)
        return round(min(1, max(0, share)) * (self.width - 1))


def as_plot(result: Result, name: str | None, width: int, limit: int | None = None) -> str:
    """Draw one bar a row for the column `name`, by default the first that has noise."""
    noisy = [i for i in range(len(result.columns)) if any(row[i] for row in result.intervals)]
    column = _choose_column(result, name, noisy)
    rows = result.rows[:limit]
    values = [row[column] for row in rows]
    intervals = [row[column] for row in result.intervals[:limit]]

    keys = _key_columns(result, column, noisy)
    names = [printable(", ".join(plain(row[i]) for i in keys)) for row in rows]
    labels = pad([shorten(text, width // 3) for text in names])
    label_width = cell_len(labels[0])
    figures = number_cells(values, intervals)

    ends = [end for interval in intervals for end in interval or ()]
    extent = [0.0, *(float(n) for n in (*values, *ends) if is_number(n) and math.isfinite(n))]
    room = width - label_width - cell_len(figures[0]) - 5
    axis = _Axis(min(extent), max(extent), max(_MIN_BAR_WIDTH, room))

    margin = " " * (label_width + 2)
    lines = [margin + printable(result.columns[column])]
    lines += [
        f" {label} {_bar(axis, value, interval)}  {text}"
        for label, value, interval, text in zip(labels, values, intervals, figures, strict=True)
    ]
    low, high = figure(axis.low, 3), figure(axis.high, 3)
    lines.append(f"{margin}{low} {high:>{max(0, axis.width - len(low) - 1)}}")
    return "\n".join(line.rstrip() for line in lines)


def _choose_column(result: Result, name: str | None, noisy: list[int]) -> int:
    numeric = [
        i for i in range(len(result.columns)) if any(is_number(row[i]) for row in result.rows)
    ]
    if not numeric:
        raise Error("The last result has no numbers to plot.")
    if name is None:
        return next((i for i in numeric if i in noisy), numeric[-1])
    for i in numeric:
        if name.lower() in (result.columns[i].lower(), str(i + 1)):
            return i
    names = [result.columns[i] for i in numeric]
    raise Error(
        f"The last result has no column of numbers called {name}.",
        hint=suggest(name, names) or f"Choose from {', '.join(names)}.",
    )


def _key_columns(result: Result, column: int, noisy: list[int]) -> list[int]:
    """Return the columns that name a row. Exact numbers count only when they come first."""
    return [
        i
        for i in range(len(result.columns))
        if i < min([column, *noisy]) or not any(is_number(row[i]) for row in result.rows)
    ]


def _bar(axis: _Axis, value: object, interval: Interval | None) -> str:
    """
    >>> _bar(_Axis(-4, 10, 15), 7, (5, 9))
    '    │████├─●─┤ '
    """
    cells = [" "] * axis.width
    zero = axis.place(0)
    cells[zero] = "│"
    if not is_number(value) or not math.isfinite(value):
        return "".join(cells)
    tip = axis.place(float(value))
    for i in range(tip, zero, 1 if tip < zero else -1):
        cells[i] = "█"
    if interval:
        left, right = map(axis.place, interval)
        cells[left : right + 1] = "─" * (right + 1 - left)
        cells[left] = "├" if math.isfinite(interval[0]) else "←"
        cells[right] = "┤" if math.isfinite(interval[1]) else "→"
        cells[tip] = "●"
    return "".join(cells)
