"""Measurements in DuckDB: on a database file, on loaded files, or on an open connection."""
