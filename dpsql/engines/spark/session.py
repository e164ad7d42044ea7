"""Spark sessions of our own, each for one piece of work, so that the caller's is never changed.

A clone has the caller's temporary views as they are now, and lists a table's files afresh.
"""

import logging
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

from dpsql.cancellation import check_cancelled, interruptible
from dpsql.dialects import spark as dialect
from dpsql.errors import DataError, Error

T = TypeVar("T")

_SERIES = (4, 3)
_PORTS = {"spark": 7077, "sc": 15002}
_CONNECT_SECONDS = 5
_PATIENT_INTERRUPTS = 25
_INSTALL = 'Install dpsql with its spark extra: pip install ".[spark]"'
_SETTINGS = {
    f"spark.sql.{name}": value
    for name, value in {
        **dialect.SETTINGS,
        # A broadcast passes through the driver. Public rows have a hint that asks for one.
        "autoBroadcastJoinThreshold": "-1",
        "adaptive.autoBroadcastJoinThreshold": "-1",
        # A step that cannot be compiled must not fail, least of all only when it has rows.
        "codegen.fallback": "true",
        "codegen.factoryMode": "FALLBACK",
        # The parser's cache otherwise grows with each new query, until it fills the driver's heap.
        "parser.manageParserCaches": "true",
        "parser.parserDfaCacheFlushRatio": "20",
        "adaptive.optimizer.excludedRules": (
            "org.apache.spark.sql.execution.adaptive.AQEPropagateEmptyRelation"
        ),
    }.items()
}

# pyspark logs the text of an error as it raises it, and that text can quote a row.
_working: ContextVar[bool] = ContextVar("working in Spark", default=False)
_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_activating = threading.Lock()


def _is_the_callers(_: logging.LogRecord) -> bool:
    return not _working.get()


class Spark:
    def __init__(self, given: Any) -> None:
        """Take a SparkSession, or the address of a cluster or of a Spark Connect server."""
        if not (find_spec("pyspark") and find_spec("pyarrow")):
            raise DataError("Spark needs pyspark and pyarrow, which are missing.", hint=_INSTALL)
        # Our use of Arrow goes through no data frame of pandas.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        warnings.filterwarnings("ignore", f"The SQL config '{dialect.RAW_LITERALS}'")
        from pyspark.logger import PySparkLogger

        for name in _LOGGERS:
            PySparkLogger.getLogger(name).addFilter(_is_the_callers)
        if isinstance(given, str):
            _check_reachable(given)
            given = _cluster(given) if given.startswith("spark://") else given
        else:
            with suppress(Exception):
                _ = given.version  # a Connect session can be cloned only once it has been used
        self._given = given
        unusable = DataError(
            "Spark does not answer.",
            hint="Check that the session is not stopped, or that the address is a Spark Connect "
            "server's and has its token.",
        )
        version = self.work(lambda session: session.version, unusable)
        if tuple(map(int, version.split(".")[:2])) != _SERIES:
            series = ".".join(map(str, _SERIES))
            raise DataError(
                f"This is Spark {version}, and dpsql's SQL is known not to fail only on {series}.",
                hint=f"Use Spark {series}.",
            )

    def work(self, task: Callable[[Any], T], failure: Error) -> T:
        """Run a task in a new session. Spark's own errors can quote rows, and so are dropped."""
        token = _working.set(True)
        try:
            with self._session() as session, _cancellable(session):
                if session.conf.get(dialect.RAW_LITERALS, None):
                    session.conf.unset(dialect.RAW_LITERALS)
                return task(session)
        except Error:
            raise
        except Exception:  # of pyspark, py4j, gRPC or Arrow
            pass
        finally:
            _working.reset(token)
        check_cancelled()
        raise failure

    @contextmanager
    def _session(self) -> Iterator[Any]:
        given = self._given
        if _is_classic(given):
            yield type(given)(given.sparkContext, given._jsparkSession.cloneSession(), _SETTINGS)
            return
        session = _remote(given) if isinstance(given, str) else _impatient(given.cloneSession())
        # pyspark gives a checkpoint to whichever session is this thread's active one.
        active = type(session)._active_session
        before, active.session = getattr(active, "session", None), session
        try:
            session.conf._set_all(_SETTINGS, silent=False)
            yield session
        finally:
            active.session = before
            # Not stop(), which would also stop a local server that the caller's session started.
            with suppress(Exception):
                wait(session.client._release_futures, _CONNECT_SECONDS)
                session.client.release_session()
            session.client.close()


def frame(session: Any, rows: Any) -> Any:
    """Return Arrow rows as a data frame. pyspark would leave our session as the active one."""
    if not _is_classic(session):
        return session.createDataFrame(rows)
    in_python, in_java = type(session), session._get_j_spark_session_class(session._jvm)
    with _activating:
        active, java_active = in_python._activeSession, in_java.getActiveSession()
        try:
            return session.createDataFrame(rows)
        finally:
            in_python._activeSession = active
            in_java.setActiveSession(java_active.get() if java_active.isDefined() else None)


def _is_classic(session: Any) -> bool:
    return "_jsparkSession" in getattr(session, "__dict__", ())


@contextmanager
def _cancellable(session: Any) -> Iterator[None]:
    finished, first = threading.Event(), threading.Lock()

    def insist() -> None:
        # An interrupt stops only the jobs that have begun.
        for attempt in count():
            with suppress(Exception):
                session.interruptAll()
                if attempt == _PATIENT_INTERRUPTS:  # a Connect server's answer may never come
                    session.client.close()
            if finished.wait(0.2):
                return

    def interrupt() -> None:
        if first.acquire(blocking=False):
            threading.Thread(target=insist, daemon=True).start()

    try:
        with interruptible(interrupt):
            yield
    except KeyboardInterrupt:
        session.interruptAll()
        raise
    finally:
        finished.set()


def _check_reachable(address: str) -> None:
    """Spark's own clients go on trying for minutes."""
    scheme, _, rest = address.partition("://")
    hosts = rest.replace(";", "/").partition("/")[0]  # what follows may hold a token
    for host in hosts.split(","):
        with suppress(OSError, ValueError):
            found = urlsplit(f"//{host}")
            if found.hostname:
                place = found.hostname, found.port or _PORTS[scheme]
                return socket.create_connection(place, _CONNECT_SECONDS).close()
    kind = "a Spark Connect server" if scheme == "sc" else "a standalone master"
    raise DataError(
        f"Nothing answers at {scheme}://{hosts}.",
        hint=f"Give the host and port of {kind}, as in {scheme}://host:{_PORTS[scheme]}.",
    )


def _cluster(address: str) -> Any:
    """Return this process's session on a cluster. It has one at most, which lasts until it ends."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if (running := SparkContext._active_spark_context) and running.master != address:
        raise DataError(
            f"This process already runs Spark on {running.master}.",
            hint="Give its SparkSession as the data.",
        )
    builder = SparkSession.builder
    if not running:  # the tables are those that spark-sql would see
        builder = builder.master(address).appName("dpsql").enableHiveSupport()
        builder = builder.config("spark.log.level", "OFF")
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    with suppress(Exception):
        return builder.getOrCreate()
    raise DataError(
        f"Spark did not start on {address}.",
        hint="It needs Java 17 or later, and a master of the same version at that address.",
    )


def _remote(address: str) -> Any:
    """Return a new session on a Spark Connect server, which would drop one that lay idle."""
    try:
        from pyspark.sql.connect.session import SparkSession
    except ImportError:
        raise DataError("Spark Connect needs gRPC, which is missing.", hint=_INSTALL) from None
    session = _impatient(SparkSession(address))
    return _impatient(session.cloneSession()) if "session_id=" in address else session


def _impatient(session: Any) -> Any:
    from pyspark.sql.connect.client.retries import DefaultPolicy

    session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    return session
