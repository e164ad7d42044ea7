"""A real `dpsql serve` process on 127.0.0.1 and a free port, with an analyst who can log in.

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(build(tmp_path_factory.mktemp("served"), CREATE, TABLES)) as server:
        yield server
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import psycopg
from support import Database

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

    def events(self, name: str) -> list[dict]:
        lines = self.log.read_text("utf-8").split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if event["event"] == name]

    def spent(self) -> Fraction:
        with self.database.connect(ledger=None) as session:
            return session.ledger.balance().spent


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
