"""PEP 249, the interface that pandas and other tools expect of a database driver."""

import datetime
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple, Self

from dpsql import errors, session
from dpsql.data import PathName
from dpsql.frontend.parameters import Parameters
from dpsql.result import Interval, Result
from dpsql.session import Amount, Session

apilevel = "2.0"
threadsafety = 2  # threads may share a connection, but not a cursor
paramstyle = "qmark"

Row = tuple[Any, ...]


class Warning(Exception):
    """Never raised. What a reader should know is in `Cursor.notes`."""


class Error(errors.Error):
    """Has the message, place and hint of the library's error, which is its `__cause__`."""


class InterfaceError(Error):
    """A closed connection or cursor was used."""


class DatabaseError(Error):
    pass


class ProgrammingError(DatabaseError):
    """The query was refused, or there is no result to fetch from."""


class OperationalError(DatabaseError):
    """The budget is spent, the query failed or was cancelled, or a file cannot be used."""


class DataError(DatabaseError):
    pass


class IntegrityError(DatabaseError):
    pass


class InternalError(DatabaseError):
    pass


class NotSupportedError(DatabaseError):
    pass


class TypeObject:
    """Equals each of DuckDB's type names of one kind, which are the type codes."""

    def __init__(self, names: str) -> None:
        self._names = frozenset(names.split(", "))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return other is self
        return other.partition("(")[0] in self._names and not other.endswith("]")

    def __hash__(self) -> int:
        return hash(self._names)


STRING = TypeObject("VARCHAR, ENUM, UUID")
BINARY = TypeObject("BLOB")
NUMBER = TypeObject(
    "TINYINT, SMALLINT, INTEGER, BIGINT, HUGEINT, UTINYINT, USMALLINT, UINTEGER, UBIGINT, "
    "UHUGEINT, DECIMAL, FLOAT, DOUBLE, BOOLEAN"
)
DATETIME = TypeObject("DATE, TIME, TIMESTAMP, TIMESTAMP WITH TIME ZONE, INTERVAL")
ROWID = TypeObject("")

Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


class Column(NamedTuple):
    name: str
    type_code: str
    display_size: None = None
    internal_size: None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: None = None

    @classmethod
    def of(cls, name: str, type_code: str) -> Self:
        if not (type_code.startswith("DECIMAL(") and type_code.endswith(")")):
            return cls(name, type_code)
        precision, scale = map(int, type_code[8:-1].split(","))
        return cls(name, type_code, precision=precision, scale=scale)


@contextmanager
def _mapped() -> Iterator[None]:
    try:
        yield
    except errors.Error as error:
        kind = ProgrammingError if isinstance(error, errors.QueryRefused) else OperationalError
        raise kind(error.message, hint=error.hint, place=error.place) from error


def connect(
    data: object,
    schema: PathName | None = None,
    *,
    epsilon: Amount | None = None,
    delta: Amount | None = None,
    **options: Any,
) -> "Connection":
    """Take the arguments of `dpsql.connect`, and the default cost of a query."""
    with _mapped():
        opened = session.connect(data, schema, **options)
        try:
            for name, amount in (("epsilon", epsilon), ("delta", delta)):
                if amount is not None:
                    opened.cost(**{name: amount})
                    opened.query(f"SET dpsql.{name} = '{amount}'")
        except errors.Error:
            opened.close()
            raise
    return Connection(opened)


class Connection:
    Warning, Error, InterfaceError, DatabaseError = Warning, Error, InterfaceError, DatabaseError
    ProgrammingError, OperationalError, DataError = ProgrammingError, OperationalError, DataError
    IntegrityError, InternalError = IntegrityError, InternalError
    NotSupportedError = NotSupportedError

    def __init__(self, session: Session) -> None:
        self._session = session
        self.closed = False

    @property
    def session(self) -> Session:
        self.check_open()
        return self._session

    def check_open(self) -> None:
        if self.closed:
            raise InterfaceError("The connection is closed.", hint="Connect again.")

    def cursor(self) -> "Cursor":
        self.check_open()
        return Cursor(self)

    def commit(self) -> None:
        """Nothing is ever pending: a charge is durable before its query runs."""
        self.check_open()

    def rollback(self) -> None:
        """Refunds nothing."""
        self.check_open()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Cursor:
    lastrowid = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.closed = False
        self.result: Result | None = None
        self._rows: Iterator[Row] = iter(())
        self._later: deque[Result] = deque()

    @property
    def description(self) -> list[Column] | None:
        if not self.result or not self.result.columns:
            return None
        return list(map(Column.of, self.result.columns, self.result.types))

    @property
    def rowcount(self) -> int:
        return len(self.result.rows) if self.result and self.result.columns else -1

    @property
    def intervals(self) -> list[tuple[Interval | None, ...]]:
        """Return the 95% intervals of all the result's rows, fetched or not."""
        return self.result.intervals if self.result else []

    @property
    def notes(self) -> list[str]:
        return self.result.notes if self.result else []

    def execute(self, operation: str, parameters: Parameters | None = None, **options: Any) -> Self:
        """Run a statement. `options` are those of `Session.query`, such as `epsilon`."""
        return self.executemany(operation, [parameters], **options)

    def executemany(
        self, operation: str, seq_of_parameters: Iterable[Parameters | None], **options: Any
    ) -> Self:
        """Run, and pay for, a query for each set of parameters. `nextset` moves between them."""
        self._check_open()
        opened = self.connection.session
        self._later.clear()
        self.result = None
        try:
            with _mapped():
                for parameters in seq_of_parameters:
                    self._later.append(opened.query(operation, parameters, **options))
        finally:
            self._advance()  # what was paid for before a failure can still be fetched
        return self

    def nextset(self) -> bool | None:
        self._remaining()
        return self._advance() or None

    def fetchone(self) -> Row | None:
        return next(self._remaining(), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self._remaining(), max(self.arraysize if size is None else size, 0)))

    def fetchall(self) -> list[Row]:
        return list(self._remaining())

    def setinputsizes(self, sizes: object) -> None:
        """Has no effect, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Has no effect, as PEP 249 allows."""

    def close(self) -> None:
        self.closed = True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return next(self._remaining())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self) -> bool:
        if not self._later:
            return False
        self.result = self._later.popleft()
        self._rows = iter(self.result.rows)
        return True

    def _check_open(self) -> None:
        self.connection.check_open()
        if self.closed:
            raise InterfaceError("The cursor is closed.", hint="Open another.")

    def _remaining(self) -> Iterator[Row]:
        self._check_open()
        if not self.result or not self.result.columns:
            raise ProgrammingError("There are no rows to fetch.", hint="Execute a query first.")
        return self._rows
