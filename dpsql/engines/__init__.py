"""Engines compute a measurement's exact sums. Only `release` may see what they return."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from dpsql.errors import SchemaError
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column, Expr
from dpsql.plan.measurement import KeyValue, Measurement
from dpsql.plan.relations import Relation
from dpsql.privacy.cells import Sums
from dpsql.schema import Link, Table

ONE_VALUE_EACH = "Partition by a column that never changes for a person. NULL is a value too."


@dataclass(frozen=True)
class ExactGroups:
    keys: list[list[KeyValue]]  # a list for each key; groups whose keys are not public come sorted
    sums: list[Sums]  # for each statistic
    bins: list[int | None] | None = None  # for a tree, each group comes once for each bin


class PublicData(Protocol):
    """Exact answers about relations that hold nothing private. Any other is rejected."""

    def distinct(
        self, relation: Relation, exprs: Sequence[Expr]
    ) -> tuple[tuple[KeyValue, ...], ...] | None:
        """Return the combinations of values, in order; None if they are too many."""

    def extremes(self, relation: Relation, expr: Expr) -> tuple[str | None, ...]:
        """Return the least and greatest finite value."""

    def multiplicity(self, relation: Relation, exprs: Sequence[Expr]) -> int:
        """Return the most rows that share their values, NULLs aside; at least 1."""

    def stream(self, relation: Relation) -> AbstractContextManager[object]:
        """Open the rows as an Arrow stream."""


class Engine(Protocol):
    # Changes whenever the data may have. None where that cannot be known, which turns replay off.
    version: str | None
    catalog: Catalog

    @property
    def public(self) -> PublicData: ...

    def verify_one_value_each(self, stored: Sequence[Column]) -> None:
        """Refuse the data unless each person has one value of each of these columns."""

    def sql(self, measurement: Measurement) -> str:
        """Return a query for the sums that `run` gives. It is the same whatever the data."""

    def identity(self, measurement: Measurement) -> str:
        """Return what tells a measurement's stored answer from any other's, in every release."""

    def check(self, measurement: Measurement) -> None:
        """Refuse what could fail on some row, without reading any."""

    def run(self, measurement: Measurement) -> ExactGroups: ...

    def stale(self, sql: str | None) -> bool:
        """Return whether what was read on opening has changed, so that it is to be opened again.

        Tables that `sql`, if given, cannot read need not be looked at.
        """

    def close(self) -> None: ...


def several_values(column: Column) -> SchemaError:
    return SchemaError(
        f"{column.name} is in partition_by, but some person has several values of it.",
        hint=ONE_VALUE_EACH,
    )


def might_read(sql: str | None, tables: Mapping[str, Table]) -> set[str]:
    """Return the keys of the tables that `Engine.stale` has to look at."""
    found = [key for key in tables if sql is None or not key.isidentifier() or key in sql.lower()]
    for key in found:  # which grows by the tables that lead to the person
        if isinstance(link := tables[key].privacy_unit, Link):
            found.append(link.table.lower())
    return set(found)
