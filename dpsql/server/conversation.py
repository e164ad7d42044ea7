"""The simple and extended query protocols: messages in, bytes out, and no socket."""

import struct
from collections.abc import Iterator, Sequence

from dpsql.server import commands as c
from dpsql.server import grammar, replies, requests
from dpsql.server.decoding import decode, sample
from dpsql.server.encoding import as_text, encoder
from dpsql.server.executor import Executor
from dpsql.server.failures import Failure, as_failure, violation
from dpsql.server.limits import Limits
from dpsql.server.portals import Outcome, Portal, Row, Statement
from dpsql.server.queries import NeedsWorker, Queries
from dpsql.server.requests import Frame, spread
from dpsql.server.transaction import IDLE
from dpsql.server.types import TEXT, Column

TO_WORKER = b"\0"  # in place of a reply: what follows is too slow for the event loop

_QUICK_BYTES = 4096  # of messages or rows that the event loop handles itself
_ROWS_BETWEEN_CHECKS = 1000
_UNKNOWN = 705  # the OID that some drivers give for a type left open
# Flush needs nothing, since no reply is held back. The rest are left over from a failed COPY FROM.
_IGNORED = (b"H", b"d", b"c", b"f")


class Conversation:
    def __init__(self, queries: Queries, limits: Limits) -> None:
        self._queries, self._executor = queries, Executor(queries, limits)
        self._statements, self._portals = self._executor.statements, self._executor.portals
        self._transaction = self._executor.transaction
        self._skipping = False  # from an error in the extended protocol until Sync
        self._text = ""  # the SQL that an error's position would count in
        self.over = False

    def ready(self) -> bytes:
        if self._transaction.status == IDLE:
            self._transaction.end(commit=True)
        changes = (replies.parameter_status(*pair) for pair in self._queries.settings.changes())
        return b"".join(changes) + replies.ready(self._transaction.status)

    def answer(self, frames: Sequence[Frame]) -> Iterator[bytes]:
        """Yield the replies to messages. Work stops whenever the caller stops reading."""
        if sum(100 + len(frame.body) for frame in frames) > _QUICK_BYTES:
            yield TO_WORKER
        for frame, following in zip(frames, [*frames[1:], None], strict=True):
            if frame.kind == b"X":
                self.over = True
            elif frame.kind == b"S":
                self._skipping = False
                yield self.ready()
            elif not self._skipping and frame.kind not in _IGNORED:
                yield from self._attempt(frame, following)
            if self.over:
                return

    def _attempt(self, frame: Frame, following: Frame | None) -> Iterator[bytes]:
        simple = frame.kind in b"QF"
        try:
            request = requests.read(frame)
            try:
                yield from self._handle(request, following)
            except NeedsWorker:
                yield TO_WORKER
                yield from self._handle(request, following)
        except Exception as error:
            failure = as_failure(error, self._text)
            self.over, self._skipping = failure.fatal, not simple
            yield self._notices() + replies.error(failure)
            self._transaction.fail()
        if simple and not self.over:
            yield self.ready()

    def _handle(self, request: requests.Request, following: Frame | None) -> Iterator[bytes]:
        match request:
            case requests.Query(sql):
                yield from self._query(sql)
            case requests.Parse():
                yield self._parse(request)
            case requests.Bind():
                yield self._bind(request)
            case requests.Describe(True, name):
                yield self._describe_portal(name, following)
            case requests.Describe(False, name):
                yield self._describe_statement(self._statements.get(name))
            case requests.Execute(name, most):
                yield from self._execute(name, most)
            case requests.Close(is_portal, name):
                (self._portals if is_portal else self._statements).drop(name)
                yield replies.CLOSED

    def _query(self, sql: str) -> Iterator[bytes]:
        self._statements.drop("")
        self._portals.drop("")
        commands = grammar.parse(sql) or (c.Nothing(),)
        if len(commands) > 1:  # if a later one were slow, the first could not be started again
            yield TO_WORKER
        for command in commands:
            self._text = sql
            outcome = self._executor.run(command, (), sql)
            yield self._notices()
            formats = [int(outcome.binary)] * len(outcome.columns or ())
            if outcome.columns and not outcome.copy:
                yield replies.row_description(outcome.columns, formats)
            yield from self._rows(outcome, outcome.columns or [], formats, outcome.rows)
            yield _completion(outcome, len(outcome.rows))

    def _parse(self, request: requests.Parse) -> bytes:
        if not request.name:
            self._statements.drop("")
        command, *others = grammar.parse(request.sql) or [c.Nothing()]
        if others:
            raise Failure("42601", "A prepared statement cannot hold several commands.")
        self._executor.admit(command)
        oids = [0 if oid == _UNKNOWN else oid for oid in request.oids]
        if query := _query_in(command):
            oids += [0] * (query.parameters - len(oids))
        self._statements.add(request.name, Statement(command, request.sql, oids))
        return replies.PARSED

    def _bind(self, request: requests.Bind) -> bytes:
        statement = self._statements.get(request.statement)
        self._text = statement.text
        self._executor.admit(statement.command)
        if statement.size > _QUICK_BYTES:
            self._queries.require_worker()
        if len(request.values) != len(statement.oids):
            counts = f"{len(statement.oids)} parameters, and was given {len(request.values)}"
            raise violation(f"The prepared statement takes {counts}.")
        formats = spread(request.formats, len(request.values))
        sent = zip(request.values, statement.oids, formats, strict=True)
        if any(binary and not oid and data is not None for data, oid, binary in sent):
            self._infer_types(statement)
        values = list(map(decode, request.values, statement.oids, formats))
        portal = Portal(statement, values, request.result_formats, statement.columns)
        self._transaction.open_portal(request.portal, portal)
        return replies.BOUND

    def _infer_types(self, statement: Statement) -> None:
        if not all(statement.oids):
            query = _query_in(statement.command)
            inferred = dict(enumerate(self._queries.parameter_oids(query) if query else ()))
            statement.oids = [o or inferred.get(i, TEXT.oid) for i, o in enumerate(statement.oids)]

    def _describe_statement(self, statement: Statement) -> bytes:
        self._text = statement.text
        self._executor.admit(statement.command)
        self._infer_types(statement)
        columns = self._executor.describe(statement.command, list(map(sample, statement.oids)))
        if columns and statement.oids:
            # A decimal's digits depend on the parameters' values.
            columns = [Column(name, kind._replace(modifier=-1)) for name, kind in columns]
        if isinstance(statement.command, c.Select):  # what a FETCH or EXECUTE names can change
            statement.columns = columns
        return replies.parameter_description(statement.oids) + _description(columns, [])

    def _describe_portal(self, name: str, following: Frame | None) -> bytes:
        portal = self._portals.get(name)
        command, self._text = portal.statement.command, portal.statement.text
        self._executor.admit(command)
        if portal.columns is None:
            if isinstance(command, c.Select) and _executes(following, name):
                # The order to run is already here, and describing apart would cost more than
                # a replay does.
                self._executor.start(name)
            else:
                portal.columns = self._executor.describe(command, portal.values)
        return _description(None if isinstance(command, c.Copy) else portal.columns, portal.formats)

    def _execute(self, name: str, most: int) -> Iterator[bytes]:
        portal = self._portals.get(name)
        self._text = portal.statement.text
        self._executor.admit(portal.statement.command)
        outcome = self._executor.start(name)
        yield self._notices()
        count = most if most > 0 and not outcome.copy else grammar.ALL_ROWS
        rows, columns = portal.fetch("forward", count), portal.columns or []
        formats = spread(portal.formats, len(columns)) if columns else []
        yield from self._rows(outcome, columns, formats, rows)
        yield replies.SUSPENDED if len(rows) == count else _completion(outcome, len(rows))

    def _rows(
        self, outcome: Outcome, columns: list[Column], formats: list[int], rows: Sequence[Row]
    ) -> Iterator[bytes]:
        if outcome.size > _QUICK_BYTES:
            yield TO_WORKER
        if copy := outcome.copy:
            yield replies.copy_out(len(columns))
            if copy.header:
                yield replies.copy_data(copy.line([column.name for column in columns]))
        texts = [as_text(column.kind.name) for column in columns]
        encoders = list(map(encoder, (column.kind for column in columns), formats))
        try:
            for number, row in enumerate(rows, start=1):
                if copy:
                    fields = [v if v is None else f(v) for f, v in zip(texts, row, strict=True)]
                    yield replies.copy_data(copy.line(fields))
                else:
                    cells = [v if v is None else f(v) for f, v in zip(encoders, row, strict=True)]
                    yield replies.data_row(cells)
                if not number % _ROWS_BETWEEN_CHECKS:
                    self._queries.check_cancelled()
        except (ValueError, TypeError, AttributeError, ArithmeticError, struct.error):
            message = "A value cannot be sent as its column's type."
            raise Failure("22000", message, hint="Cast the column, such as to text.") from None
        if copy:
            yield replies.COPY_DONE

    def _notices(self) -> bytes:
        notices = b"".join(self._executor.notices)
        self._executor.notices.clear()
        return notices


def _query_in(command: c.Command) -> c.Select | None:
    if isinstance(command, c.Declare | c.Copy):
        return command.query
    return command if isinstance(command, c.Select) else None


def _executes(frame: Frame | None, name: str) -> bool:
    return frame is not None and frame.kind == b"E" and frame.body[:-4] == replies.strings(name)


def _description(columns: list[Column] | None, formats: list[int]) -> bytes:
    if not columns:
        return replies.NO_DATA
    return replies.row_description(columns, spread(formats, len(columns)))


def _completion(outcome: Outcome, count: int) -> bytes:
    if not outcome.tag:
        return replies.EMPTY_QUERY
    return replies.complete(f"{outcome.tag} {count}" if outcome.counted else outcome.tag)
