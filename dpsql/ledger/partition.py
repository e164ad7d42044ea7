"""Number and name the cells into which `partition_by` divides people."""

import math
from collections.abc import Collection, Iterator, Sequence
from operator import index

from dpsql.schema.partition import MAX_CELLS

_NAMED = 8  # in one description


class Partition:
    """The row-major product of attributes, each with a last position for NULL and undeclared.

    >>> partition = Partition([("t.kind", ["a", "b"]), ("t.paid", [False, True])])
    >>> partition.size, partition.label(5)
    (9, "t.kind = 'b' and t.paid = other")
    >>> partition.describe({0, 1, 2, 6, 7, 8})
    "t.kind in ('a', other)"
    """

    def __init__(self, attributes: Sequence[tuple[str, Sequence[object]]]) -> None:
        self.attributes = tuple((name, tuple(values)) for name, values in attributes)
        self._sizes = [len(values) + 1 for _, values in self.attributes]
        self._strides = [math.prod(self._sizes[axis + 1 :]) for axis in range(len(self._sizes))]
        self.size = math.prod(self._sizes)
        if self.size > MAX_CELLS:
            raise ValueError(f"A partition has at most {MAX_CELLS:,} cells.")

    def choose(self, cells: Sequence[int] | None) -> Collection[int]:
        """Return each of `cells` once, or every cell for None."""
        if cells is None:
            return range(self.size)
        chosen = set(map(index, cells))
        if chosen and not 0 <= min(chosen) <= max(chosen) < self.size:
            raise ValueError(f"The cells are numbered from 0 to {self.size - 1}.")
        return chosen

    def gains(self) -> Iterator[tuple[int, range]]:
        """Yield a cell that lacks a value and those that have one, attribute by attribute."""
        for size, stride in zip(self._sizes, self._strides, strict=True):
            span = (size - 1) * stride
            for block in range(0, self.size, size * stride):
                for first in range(block, block + stride):
                    yield first + span, range(first, first + span, stride)

    def label(self, cell: int) -> str:
        return self.describe([cell])

    def describe(self, cells: Collection[int]) -> str:
        """Name a set of cells in a line."""
        if len(cells) in (0, self.size):
            return "all" if cells else "none"
        positions = [
            sorted({cell // stride % size for cell in cells})
            for size, stride in zip(self._sizes, self._strides, strict=True)
        ]
        if math.prod(map(len, positions)) != len(cells):
            return _listed([self.label(cell) for cell in sorted(cells)[:_NAMED]], len(cells), "; ")
        conditions = []
        for (name, values), taken in zip(self.attributes, positions, strict=True):
            if len(taken) <= len(values):
                shown = [
                    _show(values[at]) if at < len(values) else "other" for at in taken[:_NAMED]
                ]
                text = _listed(shown, len(taken), ", ")
                conditions.append(f"{name} = {text}" if len(taken) == 1 else f"{name} in ({text})")
        return " and ".join(conditions)


def _listed(first: list[str], count: int, separator: str) -> str:
    more = [f"and {count - len(first):,} more"] if count > len(first) else []
    return separator.join(first + more)


def _show(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value).lower()
