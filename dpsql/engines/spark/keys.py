"""Verify, over whole Spark tables, the keys that the guarantee needs."""

from collections.abc import Collection, Mapping
from typing import Any

from dpsql.dialects.spark import sql
from dpsql.engines import several_values
from dpsql.engines.relations import select
from dpsql.engines.spark.relations import SparkWriter
from dpsql.errors import SchemaError
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column


def verify_keys(session: Any, catalog: Catalog, tables: Mapping[str, str]) -> None:
    """Take where to read each table, by its key in the schema."""
    values = {
        column: select([f"{sql(column)} AS k"], source)
        for table, source in tables.items()
        for column in catalog.keys(catalog.scans[table])
    }
    if column := _first_with_repeats(session, values):
        raise SchemaError(
            f"{column.name} is a key in the schema, but a value repeats in it.",
            hint="Remove the duplicates, or declare a view without them.",
        )


def verify_attributes(session: Any, writer: SparkWriter, stored: Collection[Column]) -> None:
    people = {
        column: select(
            [f"DISTINCT {sql(person)} AS k", sql(column)], writer.source(rows, [person, column])
        )
        for rows, person, column in writer.catalog.varying(stored)
    }
    if found := _first_with_repeats(session, people):
        raise several_values(found)


def _first_with_repeats(session: Any, queries: Mapping[Column, str]) -> Column | None:
    """Return a column whose query repeats a value of k. No value leaves Spark."""
    repeats = "\nUNION ALL\n".join(
        f"SELECT {place} AS place FROM ({query}) WHERE k IS NOT NULL GROUP BY k HAVING count(*) > 1"
        for place, query in enumerate(queries.values())
    )
    first = session.sql(f"SELECT min(place) FROM ({repeats})").collect()[0][0] if queries else None
    return None if first is None else list(queries)[first]
