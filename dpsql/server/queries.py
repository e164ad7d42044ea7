"""One analyst's way to the session and the catalog: limited in time and size, and logged."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from dpsql.cancellation import Cancellation, cancelled_by
from dpsql.errors import QueryCancelled
from dpsql.frontend.inference import examples
from dpsql.result import Result
from dpsql.server import log
from dpsql.server.catalog import Catalog
from dpsql.server.commands import Select
from dpsql.server.decoding import Cast, sample
from dpsql.server.failures import Failure, as_failure, shutting_down
from dpsql.server.lexer import substitute
from dpsql.server.limits import Limits
from dpsql.server.portals import Outcome, weight
from dpsql.server.settings import Settings
from dpsql.server.types import TEXT, Column, pg_type
from dpsql.session import Session

MAX_COLUMNS = 1664  # as in PostgreSQL

_DIALECT = "postgres"
_SAMPLES = (sample(TEXT.oid), sample(pg_type("DOUBLE").oid))


class NeedsWorker(Exception):
    """The work is too slow for the event loop. Nothing has changed, so it can be started again."""


class Queries:
    """Used by one thread at a time, except that the event loop may `cancel` and `watch`."""

    def __init__(
        self,
        session: Session,
        catalog: Catalog,
        limits: Limits,
        user: str,
        database: str,
        options: Mapping[str, str],
    ) -> None:
        self._session, self._catalog, self._limits = session, catalog, limits
        self._user, self._database = user, database
        self.settings = Settings(user, options, lambda sql: session.query(sql, dialect=_DIALECT))
        self.cancelled = self.stopping = self.on_loop = False
        self._deadline: float | None = None  # while a query runs
        self._in_catalog = Cancellation()
        self._lock = threading.Lock()

    def run(
        self, query: Select, values: Sequence[object], text: str, notify: Callable[[str], None]
    ) -> Outcome:
        """Answer a query that the client sent as part of `text`."""
        sql, parameters = _with_casts(query, values)
        asked = {"analyst": self._user, "sql": sql}
        if parameters:
            asked["parameters"] = repr(parameters)
        try:
            result = self._answer(sql, parameters)
        except NeedsWorker:
            raise
        except Exception as error:
            failure = as_failure(error, text)
            log.record("error", **asked, sqlstate=failure.sqlstate)
            raise failure from None
        cost = {"epsilon": result.epsilon, "delta": result.delta, "replayed": result.replayed}
        log.record("query", **asked, **cost)
        size = self._checked_size(result)
        for note in result.notes:
            notify(note)
        return Outcome("SELECT", _columns(result), result.rows, counted=True, size=size)

    def describe(self, query: Select, values: Sequence[object]) -> list[Column]:
        sql, parameters = _with_casts(query, values)
        with self._watched():
            if self._catalog.handles(sql):
                return _columns(self._from_catalog(self._catalog.describe, sql, parameters))
            parameters = _with_examples(sql, parameters)
            return _columns(self._session.describe(sql, parameters, dialect=_DIALECT))

    def parameter_oids(self, query: Select) -> list[int]:
        with self._watched():
            if self._catalog.handles(query.sql):
                names = self._catalog.parameter_types(query.sql)
            else:
                names = self._session.parameter_types(query.sql, dialect=_DIALECT)
        return [pg_type(name).oid for name in names]

    def cancel(self) -> None:
        self.cancelled = True
        self.watch()

    def watch(self) -> None:
        """Stop a query that is cancelled or overdue. One between two steps needs telling again."""
        with self._lock:
            if self._deadline and (self.cancelled or time.monotonic() > self._deadline):
                self._session.cancel()
                self._in_catalog.request()

    def require_worker(self) -> None:
        if self.on_loop:
            raise NeedsWorker

    def check_cancelled(self) -> None:
        if self.cancelled:
            self.cancelled = False
            raise Failure("57014", "The query was cancelled.")

    def _answer(self, sql: str, parameters: list[object]) -> Result:
        quick = self.on_loop and not self.stopping
        if quick and (kept := self._session.kept(sql, parameters, dialect=_DIALECT)):
            return kept
        with self._watched():
            if self._catalog.handles(sql):
                return self._from_catalog(self._catalog.query, sql, parameters)
            return self._session.query(sql, parameters, dialect=_DIALECT)

    def _from_catalog(self, ask: Callable[..., Result], sql: str, values: list[object]) -> Result:
        settings, self._in_catalog = self.settings.state.current, Cancellation()
        with cancelled_by(self._in_catalog):
            return ask(sql, values, user=self._user, database=self._database, settings=settings)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        self.require_worker()
        if self.stopping:
            raise shutting_down()
        self.check_cancelled()
        seconds = min(self._limits.query_timeout, self.settings.timeout or float("inf"))
        self._deadline = time.monotonic() + seconds
        try:
            yield
        except QueryCancelled:
            self.check_cancelled()
            message = f"The query ran for longer than {seconds:g} s."
            raise Failure("57014", message, detail="A charge already made stands.") from None
        finally:
            with self._lock:  # so that a late cancel cannot reach the next query
                self._deadline = None

    def _checked_size(self, result: Result) -> int:
        rows, size = self._limits.max_result_rows, self._limits.max_result_bytes
        if len(result.rows) > rows or (found := weight(result.rows)) > size:
            raise Failure(
                "54000",
                f"The result has more than {rows:,} rows or {size:,} bytes.",
                hint="Add a LIMIT. What was measured is replayed at no cost.",
            )
        return found


def _with_casts(query: Select, values: Sequence[object]) -> tuple[str, list[object]]:
    used = values[: query.parameters]
    casts = {n: f"CAST(${n} AS {v.to})" for n, v in enumerate(used, 1) if isinstance(v, Cast)}
    sql = "".join(substitute(query.sql, lambda n: casts.get(n, f"${n}"))) if casts else query.sql
    return sql, [value.value if isinstance(value, Cast) else value for value in used]


def _with_examples(sql: str, values: list[object]) -> list[object]:
    """Replace the samples that would be refused where they stand, as "1" is for a unit."""
    valid = examples(sql) if any(value in _SAMPLES for value in values) else {}
    return [valid.get(n, v) if v in _SAMPLES else v for n, v in enumerate(values, 1)]


def _columns(result: Result) -> list[Column]:
    if len(result.columns) > MAX_COLUMNS:
        raise Failure("54011", f"A result can have at most {MAX_COLUMNS:,} columns.")
    return list(map(Column, result.columns, map(pg_type, result.types)))
