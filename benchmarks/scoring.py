"""Hold a private answer against the exact one, group by group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dpsql

Row = tuple[Any, ...]


class Score(NamedTuple):
    errors: list[float]  # relative, one for each value of the exact answer
    found: int  # rows of the exact answer that are shown
    others: list[Row]  # the values of the rows that only the private answer has


@dataclass(frozen=True)
class Truth:
    rows: Sequence[Row]
    noisy: frozenset[int]  # the columns that hold values; the rest name the group

    def score(self, rows: Sequence[Row]) -> Score:
        shown, errors, found = self._groups(rows), list[float](), 0
        for key, exact in self._groups(self.rows).items():
            found += key in shown
            errors += map(relative_error, exact, shown.pop(key, [None] * len(exact)))
        return Score(errors, found, list(shown.values()))

    def _groups(self, rows: Sequence[Row]) -> dict[Row, Row]:
        return {
            tuple(v for i, v in enumerate(row) if i not in self.noisy): tuple(
                row[i] for i in sorted(self.noisy)
            )
            for row in rows
        }


def noisy_columns(result: dpsql.Result) -> frozenset[int]:
    return frozenset(i for row in result.intervals for i, ends in enumerate(row) if ends)


def relative_error(exact: Any, noisy: Any) -> float:
    """Missing, NULL or NaN is wrong by 100%, as is any other value in place of 0 or NULL."""
    if noisy is None or math.isnan(noisy) or not exact:
        return float(noisy != exact)
    return abs(float(noisy) / float(exact) - 1)
