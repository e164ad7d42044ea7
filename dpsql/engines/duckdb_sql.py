"""A measurement as DuckDB SQL."""

from collections.abc import Mapping

from dpsql.dialects.duckdb import grid_sql, identifier, key_sql, sql
from dpsql.plan.expr import TRUE, Column, columns
from dpsql.plan.measurement import Measurement
from dpsql.privacy.cells import Kind

DATABASE = "private"


def table_sql(name: str) -> str:
    return f"{DATABASE}.main.{identifier(name)}"


def measurement_sql(measurement: Measurement, readers: Mapping[str, str]) -> str:
    """Return the query for the exact sums. `readers` gives each column's SQL on the table."""
    scanned = [
        f"{readers[column.name]} AS {sql(column)}" for column in columns(*measurement.expressions)
    ]
    keys = [f"key{i}" for i in range(len(measurement.keys))]
    rows, clipped, outputs = [], list(keys), []
    for name, key in zip(keys, measurement.keys, strict=True):
        # Under a collation, a group would be spelled as its first row is.
        binary = ' COLLATE "binary"' if key.expr.type.kind == "text" else ""
        rows.append(f"({sql(key.expr)}){binary} AS {name}")
        outputs.append(f"{key_sql(name, key.expr.type)} AS group{len(outputs)}")
    outputs.append("count(*) AS n")
    for i, statistic in enumerate(measurement.statistics):
        if statistic.argument is None:
            continue
        rows.append(f"{sql(statistic.argument)} AS x{i}")
        kind, value = statistic.cells.kind, Column(f"x{i}", statistic.argument.type)
        if kind is Kind.COUNT:
            clipped.append(f"x{i} AS v{i}")
        else:
            clipped.append(f"{grid_sql(value, statistic.step, *statistic.clip)} AS v{i}")
            # Sums leave as text, since numpy would round a 128-bit integer to a float.
            outputs.append(f"coalesce(sum(v{i}), 0)::VARCHAR AS total{i}")
        outputs.append(f"count(v{i}) AS values{i}")
        if kind is Kind.VARIANCE:
            outputs.append(f"coalesce(sum(v{i} * v{i}), 0)::VARCHAR AS squares{i}")
    query = _select(scanned, table_sql(measurement.source.table))
    query = _select(rows, f"({query})")
    if measurement.filter != TRUE:
        query += f"\nWHERE {sql(measurement.filter)}"
    query = _select(outputs, f"({_select(clipped, f'({query})')})")
    if keys:
        query += f"\nGROUP BY {', '.join(keys)}"
    if measurement.shape is None:
        # The order in which groups were found would tell of the order of the rows.
        query += f"\nORDER BY {', '.join(keys)}"
    return query


def _select(items: list[str], source: str) -> str:
    return f"SELECT {', '.join(items) or '1'}\nFROM {source}"
