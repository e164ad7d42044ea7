"""A result as a table, each noisy cell with its margin."""

from collections.abc import Sequence

from dpsql.display.figures import is_number, plain, with_margin
from dpsql.display.text import GridColumn, grid, pad
from dpsql.result import Interval, Result


def as_table(result: Result, limit: int | None = None) -> str:
    """Lay out the result's rows, or the first `limit` of them."""
    rows, intervals = result.rows[:limit], result.intervals[:limit]
    columns = []
    for i, name in enumerate(result.columns):
        values = [row[i] for row in rows]
        if any(map(is_number, values)):
            cells = number_cells(values, [row[i] for row in intervals])
            columns.append(GridColumn(name, cells, right=True))
        else:
            columns.append(GridColumn(name, [plain(value) for value in values]))
    return grid(columns)


def number_cells(values: Sequence[object], intervals: Sequence[Interval | None]) -> list[str]:
    """Line up the decimal points, and the margins after them.

    >>> number_cells([12.345, 7.0], [(12.1, 12.6), (-13, 27)])
    ['12.35 ± 0.25', ' 7    ± 20  ']
    """
    shown = list(map(with_margin, values, intervals))
    parts = [text.partition(".") for text, _ in shown]
    margins = [margin for _, margin in shown]
    wholes = pad([whole for whole, _, _ in parts], right=True)
    fractions = pad([point + digits for _, point, digits in parts])
    gap = " " if any(margins) else ""
    return [
        f"{whole}{fraction}{gap}{margin}"
        for whole, fraction, margin in zip(wholes, fractions, pad(margins), strict=True)
    ]
