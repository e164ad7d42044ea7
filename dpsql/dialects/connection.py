"""A DuckDB connection that is cut off from the machine, and whose queries can be cancelled."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from dpsql.cancellation import interruptible
from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import DataError, QueryCancelled

_LOCKDOWN = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL Calendar = 'gregorian';
    SET GLOBAL python_enable_replacements = false;
    SET autoinstall_known_extensions = false;
    SET autoload_known_extensions = false;
    SET allowed_configs = [
        'perfect_ht_threshold', 'enable_progress_bar', 'enable_progress_bar_print'
    ];
    SET enable_external_access = false;
    SET lock_configuration = true;
"""


class Connection:
    def __init__(self, setup: str, memory_limit: str | None = None) -> None:
        """Run `setup` in a new in-memory database, and then lock its settings."""
        self._database = duckdb.connect()
        try:
            if memory_limit:
                self._limit(memory_limit)
            self._database.execute(f"{setup}; {_LOCKDOWN}")
        except BaseException:
            self._database.close()
            raise

    def _limit(self, memory: str) -> None:
        try:
            self._database.execute(f"SET memory_limit = {quote(str(memory))}")
        except duckdb.Error:
            raise DataError(
                f"The memory limit {memory} cannot be used.",
                hint="Give a size with its unit, such as 4GB.",
            ) from None

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a cursor for one query, since an interrupt reaches only its own cursor."""
        try:
            cursor = self._database.cursor()
        except duckdb.ConnectionException:
            raise DataError("The session is closed.", hint="Connect again.") from None

        def interrupt() -> None:
            with suppress(duckdb.ConnectionException):  # it finished meanwhile
                cursor.interrupt()

        try:
            with interruptible(interrupt):
                yield cursor
        except duckdb.InterruptException:
            raise QueryCancelled("The query was cancelled.") from None
        except RuntimeError as error:
            # What DuckDB makes of a signal's exception that arrives while it runs.
            if str(error) == "Query interrupted":
                cursor.interrupt()
                raise KeyboardInterrupt from None
            raise
        finally:
            cursor.close()

    def close(self) -> None:
        self._database.close()


def complaint(error: duckdb.Error) -> str:
    """Return what DuckDB says is wrong, without its prefix, its echo of the SQL or its lists."""
    message = re.sub(r"^[A-Za-z ]+ Error: ", "", str(error))
    return message.split("\n")[0].strip()
