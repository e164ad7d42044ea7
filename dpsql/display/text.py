"""Text that is safe to print, and columns of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

# What a terminal acts on: control characters, line separators and changes of writing direction.
# Lone surrogates, which stand for undecodable bytes, cannot be printed at all.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    r"""Spell out the characters that a terminal would act on, except those in `keep`.

    >>> print(printable("a\tb\x1b[2J"))
    a\tb\x1b[2J
    """
    if text.isprintable():
        return text
    return CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, width: int) -> str:
    """
    >>> shorten("Upper Ashford", 8)
    'Upper A…'
    """
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def pad(cells: Sequence[str], *, right: bool = False) -> list[str]:
    """Bring cells to one width on the screen, where some characters take two places."""
    measure = len if "".join(cells).replace("±", "").isascii() else cell_len  # len is far quicker
    widths = list(map(measure, cells))
    widest = max(widths, default=0)
    sized = zip(cells, widths, strict=True)
    if right:
        return [" " * (widest - width) + cell for cell, width in sized]
    return [cell + " " * (widest - width) for cell, width in sized]


@dataclass(frozen=True)
class GridColumn:
    heading: str
    cells: Sequence[str]
    right: bool = False


def grid(columns: Sequence[GridColumn]) -> str:
    """Lay out a table as psql does. rich's tables are too slow for large results.

    >>> print(grid([GridColumn("town", ["Ely", "Rye"]), GridColumn("n", ["7", "12"], right=True)]))
     town |  n
    ------+----
     Ely  |  7
     Rye  | 12
    """
    padded = [
        pad([printable(cell) for cell in (column.heading, *column.cells)], right=column.right)
        for column in columns
    ]
    lines = [f" {' | '.join(row)}".rstrip(" ") for row in zip(*padded, strict=True)]
    lines.insert(1, "+".join("-" * (cell_len(cells[0]) + 2) for cells in padded))
    return "\n".join(lines)
