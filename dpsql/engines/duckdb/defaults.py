"""Whether SQL means the same on someone else's DuckDB connection as on ours."""

import duckdb

from dpsql.engines.duckdb.store import GENERATED

_SETTINGS = "SELECT name, value FROM system.main.duckdb_settings()"
_FUNCTIONS = "SELECT function_name FROM system.main.duckdb_functions() WHERE {} internal"
# Settings that change no result. Any other that differs from ours might.
_HARMLESS = frozenset(
    """access_mode allowed_configs allowed_directories allowed_paths autoinstall_known_extensions
    autoload_known_extensions enable_external_access enable_progress_bar enable_progress_bar_print
    lock_configuration max_memory max_temp_directory_size memory_limit python_enable_replacements
    temp_directory threads worker_threads""".split()  # noqa: SIM905
)


class Defaults:
    def __init__(self, ours: duckdb.DuckDBPyConnection) -> None:
        self._settings = set(ours.sql(_SETTINGS).fetchall())
        self._built_in = _names(ours, _FUNCTIONS.format(""))

    def hold_on(self, theirs: duckdb.DuckDBPyConnection, zoned: bool) -> bool:
        """The time zone counts only for SQL that is `zoned`. A macro can hide a function."""
        differing = {name for name, _ in set(theirs.sql(_SETTINGS).fetchall()) - self._settings}
        if differing - _HARMLESS - (set() if zoned else {"TimeZone"}):
            return False
        return self._built_in.isdisjoint(_names(theirs, _FUNCTIONS.format("NOT")))


def stored_rows(theirs: duckdb.DuckDBPyConnection, name: str) -> int | None:
    """Return about how many rows a name has, if it can only stand for a table of stored values."""
    found = theirs.sql(
        "SELECT table_name, estimated_size, sql FROM system.main.duckdb_tables() UNION ALL "
        "SELECT view_name, NULL, '' FROM system.main.duckdb_views() WHERE NOT internal"
    ).fetchall()
    named = [(size, sql or "") for each, size, sql in found if each.lower() == name.lower()]
    if not named or any(size is None or GENERATED in sql for size, sql in named):
        return None
    return int(max(size for size, _ in named))


def _names(connection: duckdb.DuckDBPyConnection, query: str) -> set[str]:
    return {name.lower() for (name,) in connection.sql(query).fetchall()}
