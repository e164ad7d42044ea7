"""From a new socket to a known analyst: TLS, the startup message and SCRAM."""

import asyncio
import re
import time
from typing import NamedTuple

from dpsql.errors import Error
from dpsql.ledger import Verifier
from dpsql.server import log, replies, scram
from dpsql.server.failures import Failure, violation
from dpsql.server.lockout import Lockout
from dpsql.server.requests import Fields, startup_options
from dpsql.server.tls import Tls
from dpsql.server.wire import Wire
from dpsql.session import Session

MAX_LOGIN_BYTES = 10_000

_VERSION = 3 << 16
_CANCEL, _SSL, _GSS = 80877102, 80877103, 80877104
_OK, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 10, 11, 12


class Login(NamedTuple):
    user: str
    database: str
    settings: dict[str, str]
    verifier: Verifier


class CancelRequest(NamedTuple):
    key: bytes


class Gate:
    def __init__(
        self, session: Session, secret: bytes, tls: Tls | None, most_failures: int
    ) -> None:
        self._session, self._secret, self._tls = session, secret, tls
        self._lockout = Lockout(most_failures)

    async def admit(self, wire: Wire) -> Login | CancelRequest:
        version, fields = await self._negotiate(wire)
        if version == _CANCEL:  # older clients send these in the clear, whatever the connection
            return CancelRequest(fields.raw(8))
        if version >> 16 != 3:
            raise Failure("0A000", "Only version 3 of the protocol is supported.")
        if self._tls and not wire.encrypted:
            raise Failure("28000", "This server needs TLS.", hint="Connect with sslmode=require.")
        options = startup_options(fields)
        extensions = [name for name in options if name.startswith("_pq_.")]
        if version != _VERSION or extensions:
            wire.send(replies.negotiation(_VERSION, extensions))
        if not (user := options.pop("user", "")):
            raise Failure("28000", "The startup message names no user.")
        verifier = await self._authenticate(wire, user)
        database, switches = options.pop("database", "") or user, options.pop("options", "")
        settings = {k.lower(): v for k, v in options.items() if k not in extensions}
        return Login(user, database, {**_switches(switches), **settings}, verifier)

    async def _negotiate(self, wire: Wire) -> tuple[int, Fields]:
        offers = {_SSL, _GSS}
        while True:
            fields = Fields((await wire.receive(MAX_LOGIN_BYTES, lettered=False)).body)
            if (code := fields.unsigned(4)) not in offers:
                return code, fields
            offers.remove(code)
            if wire.has_unread:  # it would pass for encrypted, though anyone could have sent it
                raise violation("Data arrived before encryption was settled.")
            if code == _SSL and self._tls:
                wire.send(b"S")
                await wire.encrypt(self._tls.context)
            else:
                wire.send(b"N")

    async def _authenticate(self, wire: Wire, user: str) -> Verifier:
        attempt = wire.address, user[:64]
        self._lockout.check(*attempt, time.monotonic())
        try:
            known = await asyncio.to_thread(lambda: self._session.ledger.verifier(user))
        except Error as error:
            log.record("ledger failed", message=error.message)
            raise Failure("58000", "Logins cannot be checked now.") from None
        decoy, binding = scram.decoy(self._secret, user), self._tls.binding if self._tls else None
        wire.send(replies.authentication(_SASL, replies.strings(*scram.mechanisms(binding), "")))
        fields = Fields(await _response(wire))
        exchange = scram.Exchange(known or decoy, binding, fields.string(), fields.value() or b"")
        wire.send(replies.authentication(_SASL_CONTINUE, exchange.challenge))
        proof = exchange.verify(await _response(wire))
        # Again, or many guesses could be opened at once and finished together.
        self._lockout.check(*attempt, time.monotonic())
        if not known or not proof:
            self._lockout.record(*attempt, time.monotonic())
            # An unknown name may be a password typed in the wrong field.
            log.record("login failed", analyst=user if known else "", address=wire.address)
            raise Failure("28P01", "The name or the password is wrong.")
        wire.send(replies.authentication(_SASL_FINAL, proof) + replies.authentication(_OK))
        return known


async def _response(wire: Wire) -> bytes:
    frame = await wire.receive(MAX_LOGIN_BYTES)
    if frame.kind != b"p":
        raise violation("Log in first.")
    return frame.body


def _switches(options: str) -> dict[str, str]:
    r"""Read the settings in libpq's `options`, where a backslash protects a space.

    >>> _switches(r"-c dpsql.epsilon=0.1 --application-name=a\ b")
    {'dpsql.epsilon': '0.1', 'application_name': 'a b'}
    """
    settings = {}
    for word in re.findall(r"(?:\\.|\S)+", options):
        if found := re.fullmatch(r"(?:-c|--)?([^=]+)=(.*)", re.sub(r"\\(.)", r"\1", word)):
            settings[found[1].lower().replace("-", "_")] = found[2]
        elif word != "-c":
            raise Failure("42601", "The options are malformed.", hint="Write -c name=value.")
    return settings
