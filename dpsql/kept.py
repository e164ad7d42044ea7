"""Results that a session remembers, and what a result says of the answers it was read from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dpsql.ledger import Ledger
from dpsql.release import Origin
from dpsql.result import Result

_MOST_CELLS = 20_000  # in a result that is kept


class Kept:
    """A result, for as long as the ledger holds the releases that it was read from, and
    none of its own that was `absent` then."""

    def __init__(
        self, result: Result, origins: Mapping[bytes, Origin], absent: Iterable[bytes]
    ) -> None:
        free = replace(result, epsilon=0.0, delta=0.0, replayed=True)
        self._result = with_origins(free, origins.values())
        self._entries: dict[bytes, int | None] = {key: o.entry for key, o in origins.items()}
        self._entries |= dict.fromkeys(absent)

    @staticmethod
    def suits(result: Result) -> bool:
        # Lists and structs could be changed by whoever was given them.
        nested = any(re.search(r"\]|STRUCT|MAP|UNION|VARIANT", name) for name in result.types)
        return not nested and len(result.rows) * len(result.columns) <= _MOST_CELLS

    def is_current(self, ledger: Ledger) -> bool:
        return ledger.entries_of([*self._entries]) == [*self._entries.values()]

    def replayed(self) -> Result:
        return with_origins(self._result, ())


def with_origins(result: Result, origins: Iterable[Origin]) -> Result:
    """Return a result with its own lists, which also says what earlier answers it was read from."""
    found = sorted({o.entry: (o.entry, o.time.replace(microsecond=0)) for o in origins}.values())
    said = [f"Read from the answer of {at:%Y-%m-%d %H:%M:%S} UTC (charge {n})." for n, at in found]
    return replace(
        result,
        columns=[*result.columns],
        types=[*result.types],
        rows=[*result.rows],
        intervals=[*result.intervals],
        notes=[*result.notes, *said],
        origins=[*result.origins, *found],
    )
