"""pg_catalog and information_schema, made from the schema file in a DuckDB that holds no data.

A query is read (`parsing`), claimed (`routing`), rewritten for DuckDB (`translation`), checked
(`guard`) and run (`database`) on tables that `objects`, `contents` and `derived.sql` fill.
"""

from dpsql.server.catalog.catalog import Catalog

__all__ = ["Catalog"]
