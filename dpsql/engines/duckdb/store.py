"""Where DuckDB finds the tables: under `private.main` of a locked-down connection."""

from typing import Protocol

from dpsql.dialects.connection import Connection

DATABASE = "private"
# In a table's definition. Such a column may read the clock, and so makes its table a view.
GENERATED = "GENERATED ALWAYS"


class Store(Protocol):
    connection: Connection
    version: str | None  # as in `Engine`
    # The views, in lower case, that give the same rows each time for as long as `confirm` passes.
    steady_views: frozenset[str]

    def stale(self, sql: str | None) -> bool:
        """Return whether the data has changed, so that it has to be opened again."""

    def confirm(self) -> None:
        """Raise an error unless the rows just read are those that were there on opening."""

    def close(self) -> None: ...
