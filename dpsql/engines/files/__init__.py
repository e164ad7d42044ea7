"""CSV, TSV and Parquet files as tables in DuckDB."""
