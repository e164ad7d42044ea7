"""What a connection holds by name: prepared statements, and portals, which are also cursors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from dpsql.server.commands import Command
from dpsql.server.copy_format import CopyFormat
from dpsql.server.failures import Failure
from dpsql.server.types import Column

Row = tuple[Any, ...]


@dataclass
class Outcome:
    """What a command gave. The tag of one with `counted` rows ends in their number."""

    tag: str
    columns: list[Column] | None = None
    rows: Sequence[Row] = ()
    counted: bool = False
    size: int = 0  # by `weight`
    binary: bool = False  # the rows come from a BINARY cursor
    copy: CopyFormat | None = None


@dataclass
class Statement:
    command: Command
    text: str
    oids: list[int]  # 0 where the client left the type open
    columns: list[Column] | None = None  # as they were described to the client

    @property
    def size(self) -> int:
        return len(self.text) + 8 * len(self.oids)


@dataclass
class Portal:
    statement: Statement
    values: list[object] = field(default_factory=list)
    formats: list[int] = field(default_factory=list)
    columns: list[Column] | None = None  # as they were described to the client
    outcome: Outcome | None = None  # once it has run
    hold: bool = False  # it outlives its transaction
    serial: int = 0  # tells which savepoints are older
    position: int = 0  # the current row, from 1; 0 and len(rows) + 1 are the two ends

    @property
    def size(self) -> int:
        return (
            self.statement.size + weight(self.values) + (self.outcome.size if self.outcome else 0)
        )

    def fetch(self, direction: str, count: int) -> Sequence[Row]:
        rows = self.outcome.rows if self.outcome else ()
        start, end = self.position, len(rows) + 1
        origin = start if direction != "absolute" else end if count < 0 else 0
        self.position = stop = min(max(origin + count, 0), end)
        if direction != "forward" or not count:
            return rows[stop - 1 : stop] if stop else ()
        if count > 0:
            return rows[start:stop]
        return rows[max(stop - 1, 0) : max(start - 1, 0)][::-1]


def weight(values: Iterable[object]) -> int:
    """Return about how many bytes values take: 8 each, and the length of text and lists."""
    total = 0
    for value in values:
        total += 8
        if isinstance(value, str | bytes):
            total += len(value)
        elif isinstance(value, tuple | list | dict):
            total += weight(value.items() if isinstance(value, dict) else value)
    return total


_Item = TypeVar("_Item", Statement, Portal)


class Shelf(Generic[_Item]):
    """Items by name, within limits. The unnamed one is replaced freely, and does not count."""

    def __init__(self, noun: str, missing: str, taken: str, most: int, most_bytes: int) -> None:
        self._noun, self._missing, self._taken = noun, missing, taken
        self._most, self._most_bytes = most, most_bytes
        self._items: dict[str, _Item] = {}
        self._sizes: dict[str, int] = {}

    def get(self, name: str) -> _Item:
        if name not in self._items:
            raise Failure(self._missing, f'There is no {self._noun} "{name[:80]}".')
        return self._items[name]

    def check_room(self, name: str) -> None:
        if name and name in self._items:
            raise Failure(self._taken, f'The {self._noun} "{name[:80]}" already exists.')
        if name and len(self._sizes) >= self._most:
            raise self._full(f"{self._most:,} {self._noun}s")

    def add(self, name: str, item: _Item) -> None:
        self.check_room(name)
        self._items[name] = item
        self.weigh(name)

    def weigh(self, name: str) -> None:
        """Take note of an item's size, and drop the item if the shelf cannot bear it."""
        if name and name in self._items:
            self._sizes[name] = len(name) + self._items[name].size
            if sum(self._sizes.values()) > self._most_bytes:
                self.drop(name)
                raise self._full(f"{self._most_bytes:,} bytes in {self._noun}s")

    def drop(self, name: str) -> None:
        self._items.pop(name, None)
        self._sizes.pop(name, None)

    def keep(self, wanted: Callable[[_Item], bool]) -> None:
        for name in [name for name, item in self._items.items() if not wanted(item)]:
            self.drop(name)

    def remove(self, name: str | None) -> None:
        """Drop an item that must exist, or for None all the named ones."""
        if name is not None:
            self.get(name)
        for each in list(self._sizes) if name is None else [name]:
            self.drop(each)

    def _full(self, amount: str) -> Failure:
        message = f"A connection can hold at most {amount}."
        return Failure("54000", message, hint="Close those that are no longer needed.")
