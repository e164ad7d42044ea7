"""Accepting clients, routing their cancel requests, and shutting down."""

import asyncio
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from dpsql.server import log, replies
from dpsql.server.catalog import Catalog
from dpsql.server.connection import Connection
from dpsql.server.failures import Failure, as_failure, shutting_down
from dpsql.server.limits import Limits
from dpsql.server.login import CancelRequest, Gate, Login
from dpsql.server.tls import Tls
from dpsql.server.wire import Wire
from dpsql.session import Session

MAX_PENDING_LOGINS = 256

_LOGIN_THREADS = 8
_SENDING_SECONDS = 5  # on shutdown, for the answers of queries that took all their time


class Server:
    def __init__(self, session: Session, limits: Limits, secret: bytes, tls: Tls | None) -> None:
        self._session, self._limits, self._catalog = session, limits, Catalog(session)
        self._gate = Gate(session, secret, tls, limits.max_failed_logins)
        self._clients: dict[asyncio.Task[None], Wire] = {}
        self._pending: dict[Wire, None] = {}  # not logged in yet, oldest first
        self._connections: dict[bytes, Connection | None] = {}  # by cancel key; None as it opens
        self._stopping = asyncio.Event()

    async def serve(self, host: str, port: int, listening: Callable[[int], None]) -> None:
        """Serve until SIGTERM or SIGINT. `listening` is given the port, once it is bound."""
        loop = asyncio.get_running_loop()
        # With a thread for each connection, no query waits for another's to end.
        loop.set_default_executor(ThreadPoolExecutor(self._limits.max_connections + _LOGIN_THREADS))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._stop))
        listener = await asyncio.start_server(self._accept, host, port, backlog=MAX_PENDING_LOGINS)
        with closing(listener):
            listening(listener.sockets[0].getsockname()[1])
            await self._stopping.wait()
        log.record("stopping")
        if self._clients:
            await asyncio.wait(self._clients, timeout=self._limits.query_timeout + _SENDING_SECONDS)
        if self._clients:
            for wire in self._clients.values():
                wire.abort()
            await asyncio.wait(self._clients)

    def _stop(self) -> None:
        """Let running queries finish; or, at a second signal, cancel them."""
        for wire in self._pending:
            wire.abort()
        for connection in filter(None, self._connections.values()):
            connection.stop()
            if self._stopping.is_set():
                connection.cancel()
        self._stopping.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        wire = Wire(reader, writer)
        if len(self._pending) >= MAX_PENDING_LOGINS:
            # Refusing the newest would let silent sockets keep everyone out.
            del self._pending[oldest := next(iter(self._pending))]
            oldest.abort()
        self._pending[wire] = None
        task = asyncio.create_task(self._attend(wire))
        self._clients[task] = wire
        task.add_done_callback(self._clients.pop)

    async def _attend(self, wire: Wire) -> None:
        try:
            try:
                async with asyncio.timeout(self._limits.login_timeout):
                    arrival = await self._gate.admit(wire)
            finally:
                self._pending.pop(wire, None)
            if not isinstance(arrival, CancelRequest):
                await self._host(wire, arrival)
            elif connection := self._connections.get(arrival.key):
                connection.cancel()
        except OSError:  # the client left, failed at TLS, or took too long
            wire.abort()
        except Exception as error:
            failure = as_failure(error)
            failure.fatal = True
            wire.send(replies.error(failure))
        await wire.close()

    async def _host(self, wire: Wire, login: Login) -> None:
        if len(self._connections) >= self._limits.max_connections:
            message = f"The server has its limit of {self._limits.max_connections} connections."
            raise Failure("53300", message)
        key = b"\0" + os.urandom(7)  # clients take the first four bytes for a positive process id
        self._connections[key] = None
        try:
            with self._session.fork(login.user) as session:
                self._connections[key] = connection = await asyncio.to_thread(
                    Connection, wire, login, session, self._catalog, self._limits
                )
                if self._stopping.is_set():
                    raise shutting_down()
                log.record("login", analyst=login.user, address=wire.address)
                wire.send(replies.backend_key(key))
                await connection.converse()
        finally:
            del self._connections[key]
