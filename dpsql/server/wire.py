"""A client's socket, as whole messages."""

import asyncio
import ssl

from dpsql.server.requests import Frame, Framer

_READ_BYTES = 2**16
_CLOSING_SECONDS = 5


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._framer = reader, writer, Framer()
        self.address = str((writer.get_extra_info("peername") or ["unknown"])[0])
        self.encrypted = False

    @property
    def has_unread(self) -> bool:
        return bool(self._framer.buffer)

    async def receive(self, limit: int, *, lettered: bool = True) -> Frame:
        while not (frame := self._framer.take(limit, lettered=lettered)):
            if not (data := await self._reader.read(_READ_BYTES)):
                raise ConnectionResetError
            self._framer.buffer += data
        return frame

    async def receive_all(self, limit: int) -> list[Frame]:
        """Wait for a message, and return it with those that came along."""
        first = await self.receive(limit)
        return [first, *iter(lambda: self._framer.take(limit), None)]

    def send(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def deliver(self, data: bytes, seconds: float) -> None:
        """Send, and wait for a client that is behind, so that replies do not pile up here."""
        self.send(data)
        if self._writer.is_closing() or self._writer.transport.get_write_buffer_size():
            async with asyncio.timeout(seconds):
                await self._writer.drain()

    async def encrypt(self, context: ssl.SSLContext) -> None:
        await self._writer.start_tls(context)
        self.encrypted = True

    async def close(self) -> None:
        """Send what is left, unless the client does not take it."""
        self._writer.close()
        try:
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._writer.wait_closed()
        except OSError:
            self.abort()

    def abort(self) -> None:
        self._writer.transport.abort()
