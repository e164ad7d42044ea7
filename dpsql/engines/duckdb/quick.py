"""Spellings and settings under which DuckDB finds the same rows sooner."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import duckdb

from dpsql.dialects.duckdb import sql
from dpsql.engines.duckdb.relations import DuckDBWriter
from dpsql.plan.expr import Column
from dpsql.plan.measurement import Measurement
from dpsql.plan.ownership import reads_collated
from dpsql.plan.relations import Group, Scan, Window

# DuckDB groups by integers in an array, which is several times as fast, up to 2¹² slots.
_DEFAULT_BITS, _MOST_STATES = 12, 2**22


@dataclass(frozen=True)
class QuickWriter(DuckDBWriter):
    # Gives the rows of a private table, where only some people's are wanted.
    theirs: Callable[[str, Sequence[Column]], str] | None = None

    def _scan(self, scan: Scan, wanted: list[Column]) -> str:
        if self.theirs and scan.ownership.anchors:
            return self.theirs(scan.table, wanted)
        return super()._scan(scan, wanted)

    def _over(self, window: Window, order: list[str]) -> str:
        """DuckDB finds the first rows of each partition without a sort, if there is one term."""
        terms = window.reduction.order
        odd = any(term.expr.type.kind == "interval" or reads_collated(term.expr) for term in terms)
        if window.reduction.function != "row_number" or odd or not order:
            return super()._over(window, order)
        keys = []
        for term, spelled in zip(terms, order, strict=False):
            keys.append(f"{sql(term.expr)}, '{spelled.removeprefix(sql(term.expr)).strip()}'")
        keys += (f"{tie}, 'ASC NULLS LAST'" for tie in order[len(terms) :])
        return super()._over(window, [f"create_sort_key({', '.join(keys)})"])


def states(measurement: Measurement) -> int:
    """Return about how many running aggregates a group has, at the step that has the most."""
    grouped = (step for step in measurement.source.walk() if isinstance(step, Group))
    sums = sum(1 if s.argument is None else 2 for s in measurement.statistics)
    return max([sums, *(len(step.reductions) for step in grouped)])


def tune(cursor: duckdb.DuckDBPyConnection, rows: int, states: int) -> None:
    """Allow arrays whose states, over all threads, are fewer than the rows."""
    slots = min(rows // (2 * (os.cpu_count() or 1)), _MOST_STATES) // states
    if (bits := slots.bit_length() - 1) > _DEFAULT_BITS:
        cursor.execute(f"SET perfect_ht_threshold = {bits}")
