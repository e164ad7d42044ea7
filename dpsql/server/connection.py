"""One logged-in client.

The event loop answers what is quick, such as a small replay, since the trip to a thread would take
longer. Everything else goes to a worker.
"""

import asyncio
from collections.abc import Iterator

from dpsql.server.catalog import Catalog
from dpsql.server.conversation import TO_WORKER, Conversation
from dpsql.server.failures import Failure, shutting_down
from dpsql.server.limits import Limits
from dpsql.server.login import Login
from dpsql.server.queries import Queries
from dpsql.server.requests import Frame
from dpsql.server.wire import Wire
from dpsql.session import Session

_CHUNK_BYTES = 2**17
_WATCH_SECONDS = 0.05


class Connection:
    def __init__(
        self, wire: Wire, login: Login, session: Session, catalog: Catalog, limits: Limits
    ) -> None:
        self._wire, self._login, self._session, self._limits = wire, login, session, limits
        self._queries = Queries(
            session, catalog, limits, login.user, login.database, login.settings
        )
        self._conversation = Conversation(self._queries, limits)
        self._waiting: asyncio.Timeout | None = None  # for the client's next message

    async def converse(self) -> None:
        self._wire.send(self._conversation.ready())
        while not self._conversation.over:
            replies = self._conversation.answer(await self._receive())
            self._check_login()
            self._queries.cancelled = False  # a cancel that found nothing running is forgotten
            chunk, more = self._pull(replies, bytearray(), on_loop=True)
            while more:
                chunk, more = await self._work(replies, chunk)
                if more:
                    await self._wire.deliver(bytes(chunk), self._limits.idle_timeout)
                    chunk.clear()
                    self._check_login()
            await self._wire.deliver(bytes(chunk), self._limits.idle_timeout)

    def cancel(self) -> None:
        self._queries.cancel()

    def stop(self) -> None:
        """End the connection once its running query is answered."""
        self._queries.stopping = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def _check_login(self) -> None:
        if self._session.ledger.verifier(self._login.user) != self._login.verifier:
            raise Failure("28000", "The analyst was removed, or has a new password.")

    async def _receive(self) -> list[Frame]:
        if self._queries.stopping:
            raise shutting_down()
        try:
            async with asyncio.timeout(self._limits.idle_timeout) as self._waiting:
                return await self._wire.receive_all(self._limits.max_message_bytes)
        except TimeoutError:
            idle = Failure("57P05", f"The connection was idle for {self._limits.idle_timeout:g} s.")
            raise (shutting_down() if self._queries.stopping else idle) from None
        finally:
            self._waiting = None

    async def _work(self, replies: Iterator[bytes], chunk: bytearray) -> tuple[bytearray, bool]:
        loop = asyncio.get_running_loop()

        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer
            self._queries.watch()
            timer = loop.call_later(_WATCH_SECONDS, watch)

        timer = loop.call_later(_WATCH_SECONDS, watch)
        try:
            return await loop.run_in_executor(None, self._pull, replies, chunk)
        finally:
            timer.cancel()

    def _pull(
        self, replies: Iterator[bytes], chunk: bytearray, on_loop: bool = False
    ) -> tuple[bytearray, bool]:
        """Add replies to `chunk`, and say whether more may follow."""
        self._queries.on_loop = on_loop
        for reply in replies:
            if reply is not TO_WORKER:
                chunk += reply
            if len(chunk) >= _CHUNK_BYTES or (on_loop and reply is TO_WORKER):
                return chunk, True
        return chunk, False
