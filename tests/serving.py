"""A real `dpsql serve` process on 127.0.0.1 and a free port, with an analyst who can log in.

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(build(tmp_path_factory.mktemp("served"), CREATE, TABLES)) as server:
        yield server
"""

import json
import re
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import psycopg
from support import Database

from dpsql.server.replies import message, strings

HOST, USER, PASSWORD = "127.0.0.1", "analyst", "correct-horse"
PATIENCE = 60  # seconds after which a wait counts as a hang

T = TypeVar("T")


@dataclass(frozen=True)
class Server:
    database: Database
    process: subprocess.Popen
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"postgresql://{USER}:{PASSWORD}@{HOST}:{self.port}/shop"

    def connect(self, **options) -> psycopg.Connection:
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def try_to_connect(self) -> psycopg.Connection | None:
        with suppress(psycopg.OperationalError):
            return self.connect()

    def events(self, name: str) -> list[dict]:
        lines = self.log.read_text("utf-8").split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if event["event"] == name]

    def spent(self) -> Fraction:
        with self.database.connect(ledger=None) as session:
            return session.ledger.balance().spent


class RawClient:
    """A socket to the server, for bytes that no driver would send."""

    def __init__(self, server: Server, *, logged_in: bool = False) -> None:
        if logged_in:
            self._driver = server.connect(sslmode="disable")
            self._socket = socket.fromfd(self._driver.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        else:
            self._driver, self._socket = None, socket.create_connection((HOST, server.port))
        self._socket.settimeout(PATIENCE)
        self._file = self._socket.makefile("rb")

    @classmethod
    def challenge(cls, server: Server, user: str) -> dict[str, str]:
        """Return the salt and the iterations that a login as `user` is offered."""
        with cls(server) as client:
            first = b"n,,n=,r=nonce"
            client.send(startup(user))
            client.send(message(b"p", b"SCRAM-SHA-256\0" + len(first).to_bytes(4) + first))
            client.receive()
            return dict(re.findall(r",(\w)=([^,]*)", client.receive()[1].decode()))

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def query(self, sql: str) -> None:
        self.send(message(b"Q", strings(sql)))

    def receive(self) -> tuple[bytes, bytes]:
        kind, length = struct.unpack("!cI", self._file.read(5))
        return kind, self._file.read(length - 4)

    def kinds_until_ready(self) -> str:
        return b"".join(iter(lambda: self.receive()[0], b"Z")).decode() + "Z"

    def rest(self, *, hang_up: bool = False) -> bytes:
        """Return all that the server sends before it closes the connection."""
        if hang_up:
            with suppress(OSError):  # the server may have hung up first
                self._socket.shutdown(socket.SHUT_WR)
        pieces = []
        with suppress(ConnectionResetError):
            while piece := self._file.read1():
                pieces.append(piece)
        return b"".join(pieces)

    def __enter__(self) -> "RawClient":
        return self

    def __exit__(self, *_: object) -> None:
        for each in filter(None, (self._file, self._socket, self._driver)):
            each.close()


def startup(user: str, *options: str, minor: int = 0) -> bytes:
    return message(b"", struct.pack("!HH", 3, minor) + strings("user", user, *options, ""))


def eventually(look: Callable[[], T]) -> T:
    """Return what `look` finds, once it finds something."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return found


def add_analyst(database: Database, name: str = USER, **options) -> None:
    with database.connect(ledger=None) as session:
        session.ledger.add_analyst(name, **{"password": PASSWORD, "replace": True, **options})


@contextmanager
def serving(database: Database, *options: object, analyst: bool = True) -> Iterator[Server]:
    """Serve `database` with more `options` of the command, on the ledger beside it."""
    if analyst:
        add_analyst(database)
    log = database.path.with_suffix(".log")
    command = [sys.executable, "-m", "dpsql", "serve", database.path, "--port", 0, *options]
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)

    def announcement() -> re.Match | None:
        assert process.poll() is None, log.read_text("utf-8")
        return re.search(rf"Listening on {HOST} port (\d+)\D", log.read_text("utf-8"))

    try:
        yield Server(database, process, int(eventually(announcement)[1]), log)
    finally:
        process.kill()
        process.wait()
