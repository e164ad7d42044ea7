"""Verify, over whole Spark tables, the keys that the guarantee needs."""

from collections.abc import Iterable, Mapping
from typing import Any

from dpsql.dialects.spark import sql
from dpsql.engines.relations import select
from dpsql.engines.spark.relations import SparkWriter, keys_of
from dpsql.errors import SchemaError
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column


def verify_keys(session: Any, catalog: Catalog, tables: Mapping[str, str]) -> None:
    """Take where to read each table, by its key in the schema."""
    values = {
        column: select([f"{sql(column)} AS k"], source)
        for table, source in tables.items()
        for column in keys_of(catalog, catalog.scans[table])
    }
    if column := _first_with_repeats(session, values):
        raise SchemaError(
            f"{column.name} is a key in the schema, but a value repeats in it.",
            hint="Remove the duplicates, or declare a view without them.",
        )


def verify_attributes(session: Any, writer: SparkWriter, stored: Iterable[Column]) -> None:
    catalog, people = writer.catalog, {}
    for table, scan in catalog.scans.items():
        for column in set(stored).intersection(scan.columns):
            rows = catalog.with_person(catalog.relation(table))
            if (person := rows.ownership.person) and not rows.ownership.one_row_each:
                items = [f"DISTINCT {sql(person)} AS k", sql(column)]
                people[column] = select(items, writer.source(rows, [person, column]))
    if found := _first_with_repeats(session, people):
        raise SchemaError(
            f"{found.name} is in partition_by, but some person has several values of it.",
            hint="Partition by a column that never changes for a person. NULL is a value too.",
        )


def _first_with_repeats(session: Any, queries: Mapping[Column, str]) -> Column | None:
    """Return a column whose query repeats a value of k. No value leaves Spark."""
    repeats = "\nUNION ALL\n".join(
        f"SELECT {place} AS place FROM ({query}) WHERE k IS NOT NULL GROUP BY k HAVING count(*) > 1"
        for place, query in enumerate(queries.values())
    )
    first = session.sql(f"SELECT min(place) FROM ({repeats})").collect()[0][0] if queries else None
    return None if first is None else list(queries)[first]
