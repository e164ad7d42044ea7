"""What each command does to a connection, whichever protocol brought it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import assert_never

from dpsql.server import commands as c
from dpsql.server import replies
from dpsql.server.failures import Failure
from dpsql.server.lexer import substitute
from dpsql.server.limits import Limits
from dpsql.server.portals import Outcome, Portal, Shelf, Statement
from dpsql.server.queries import Queries
from dpsql.server.settings import is_ignored_zone, is_ours, spelling
from dpsql.server.transaction import FAILED, IDLE, OPEN, Transaction
from dpsql.server.types import TEXT, Column


class Executor:
    def __init__(self, queries: Queries, limits: Limits) -> None:
        self._queries, self._settings, self._limits = queries, queries.settings, limits
        size = limits.max_result_bytes
        self.statements = Shelf[Statement](
            "prepared statement", "26000", "42P05", limits.max_prepared, size
        )
        self.portals = Shelf[Portal]("cursor", "34000", "42P03", limits.max_cursors, size)
        self.transaction = Transaction(self._settings, self.portals)
        self.notices: list[bytes] = []  # yet to be sent

    def admit(self, command: c.Command) -> None:
        leaves = isinstance(command, c.End | c.RollbackTo) or command == c.Nothing()
        if self.transaction.status == FAILED and not leaves:
            message = "The transaction is aborted, and commands are ignored until it ends."
            raise Failure("25P02", message, hint="Send ROLLBACK.")

    def describe(self, command: c.Command, values: Sequence[object]) -> list[Column] | None:
        """Return the columns that a command would give. This runs and charges nothing."""
        match command:
            case c.Select():
                return self._queries.describe(command, values)
            case c.Execute():
                return self.describe(self._filled_in(command), ())
            case c.Show(name):
                return self._show(name).columns
            case c.Fetch(name, move=False):
                cursor = self.portals.get(name)
                return cursor.columns or self.describe(cursor.statement.command, cursor.values)
        return None

    def start(self, name: str) -> Outcome:
        """Run a portal, unless it has run."""
        portal = self.portals.get(name)
        if portal.outcome is None:
            portal.outcome = self.run(
                portal.statement.command, portal.values, portal.statement.text
            )
            portal.columns = _as_promised(portal.columns, portal.outcome.columns)
            self.portals.weigh(name)
        return portal.outcome

    def run(self, command: c.Command, values: Sequence[object], text: str) -> Outcome:
        self.admit(command)
        match command:
            case c.Select():
                notify = partial(self._notify, "NOTICE", "00000")
                return self._queries.run(command, values, text, notify)
            case c.Copy(query, form):
                return replace(self.run(query, values, text), tag="COPY", copy=form)
            case c.Begin(tag, modes):
                if self.transaction.status == OPEN:
                    self._notify("WARNING", "25001", "A transaction is already open.")
                self.transaction.status = OPEN
                self._set(c.Set(modes, local=True))
                return Outcome(tag)
            case c.End():
                return self._end(command)
            case c.Savepoint(name):
                self.transaction.savepoint(name)
                return Outcome("SAVEPOINT")
            case c.Release(name):
                self.transaction.release(name)
                return Outcome("RELEASE")
            case c.RollbackTo(name):
                self.transaction.rollback_to(name)
                return Outcome("ROLLBACK")
            case c.Set():
                return self._set(command)
            case c.Reset(setting, tag, local):
                self._settings.reset(setting, local=local)
                return Outcome(tag)
            case c.Show(setting):
                return self._show(setting)
            case c.Declare():
                return self._declare(command, values, text)
            case c.Fetch():
                return self._fetch(command)
            case c.Close(cursor):
                self.portals.remove(cursor)
                return Outcome("CLOSE CURSOR" + " ALL" * (cursor is None))
            case c.Prepare(name, query, declared):
                oids = [0] * max(declared, query.parameters)
                self.statements.add(name, Statement(query, query.sql, oids))
                return Outcome("PREPARE")
            case c.Execute():
                return self.run(self._filled_in(command), (), text)
            case c.Deallocate(statement):
                self.statements.remove(statement)
                return Outcome("DEALLOCATE" + " ALL" * (statement is None))
            case c.DiscardAll():
                return self._discard()
            case c.Nothing(tag):
                return Outcome(tag)
        assert_never(command)

    def _notify(self, severity: str, sqlstate: str, text: str) -> None:
        if self._settings.wants(severity):
            self.notices.append(replies.notice(severity, sqlstate, text))

    def _end(self, command: c.End) -> Outcome:
        if command.chain:
            self.transaction.require("AND CHAIN")
        if self.transaction.status == IDLE:
            self._notify("WARNING", "25P01", "No transaction is open.")
        commit = command.commit and self.transaction.status != FAILED
        self.transaction.end(commit=commit)
        if command.chain:
            self.transaction.status = OPEN
        return Outcome("COMMIT" if commit else "ROLLBACK")

    def _set(self, command: c.Set) -> Outcome:
        for name, value in command.values:
            self._settings.set(name, value, local=command.local)
            if is_ignored_zone(name, value):
                self._notify("WARNING", "01000", "The time zone stays UTC.")
        return Outcome("SET")

    def _show(self, name: str | None) -> Outcome:
        values = self._settings.state.current
        if name is None:
            columns = [Column(heading, TEXT) for heading in ("name", "setting", "description")]
            rows = [(n if is_ours(n) else spelling(n), v, "") for n, v in values.items()]
            return Outcome("SHOW", columns, rows)
        if is_ours(name):
            return replace(self.run(c.Select(f"SHOW {name}", 0), (), ""), tag="SHOW", counted=False)
        return Outcome("SHOW", [Column(spelling(name), TEXT)], [(values[name],)])

    def _declare(self, command: c.Declare, values: Sequence[object], text: str) -> Outcome:
        # Both checks come before the query, which is paid for.
        if not command.hold:
            self.transaction.require("DECLARE without WITH HOLD")
        self.portals.check_room(command.name)
        outcome = replace(self.run(command.query, values, text), binary=command.binary)
        statement, formats = Statement(command.query, text, []), [int(command.binary)]
        cursor = Portal(statement, [], formats, outcome.columns, outcome, command.hold)
        self.transaction.open_portal(command.name, cursor)
        return Outcome("DECLARE CURSOR")

    def _fetch(self, command: c.Fetch) -> Outcome:
        cursor = self.portals.get(command.name)
        if not isinstance(cursor.statement.command, c.Select):
            raise Failure("55000", "Only the portal of a query can be used as a cursor.")
        whole = self.start(command.name)
        rows = cursor.fetch(command.direction, command.count)
        if command.move:
            return Outcome(f"MOVE {len(rows)}")
        return Outcome(
            "FETCH", cursor.columns, rows, counted=True, size=whole.size, binary=whole.binary
        )

    def _filled_in(self, command: c.Execute) -> c.Select:
        self._queries.require_worker()
        statement, arguments = self.statements.get(command.name), command.arguments
        if not isinstance(statement.command, c.Select):
            raise Failure("0A000", "EXECUTE can only run a query.")
        if len(arguments) != len(statement.oids):
            counts = f"{len(statement.oids)} parameters, and was given {len(arguments)}"
            raise Failure("42601", f"The prepared statement takes {counts}.")
        pieces, room = [], self._limits.max_message_bytes
        for piece in substitute(statement.command.sql, lambda n: f"({arguments[n - 1]})"):
            pieces.append(piece)
            if (room := room - len(piece)) < 0:
                raise Failure("54000", "With its arguments, the query is too long for a message.")
        return c.Select("".join(pieces), 0)

    def _discard(self) -> Outcome:
        if self.transaction.status != IDLE:
            raise Failure("25001", "DISCARD ALL cannot run in a transaction.")
        self.portals.remove(None)
        self.statements.remove(None)
        self._settings.reset(None)
        return Outcome("DISCARD ALL")


def _as_promised(promised: list[Column] | None, found: list[Column] | None) -> list[Column] | None:
    """A client reads values by the types that it was told, whatever its parameters made of them."""
    if promised and len(promised) != len(found or ()):
        raise Failure("0A000", "The statement's columns have changed.", hint="Prepare it again.")
    return promised or found
