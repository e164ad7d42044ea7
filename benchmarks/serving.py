"""`dpsql serve` in a process of its own, on loopback."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

import dpsql
from benchmarks.data import Dataset
from benchmarks.setting import Setting

ANALYST = "benchmark"


def client_of(url: str) -> psycopg.Connection:
    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


@contextmanager
def serving(setting: Setting, owner: dpsql.Session, dataset: Dataset) -> Iterator[str]:
    """Yield the URL at which `ANALYST` reaches a server."""
    owner.ledger.add_analyst(ANALYST, password=ANALYST, replace=True)
    log, data = setting.scratch / "server.log", dataset.database(setting.store)
    options = "--schema", dataset.schema, "--ledger", setting.ledger, "--port", "0"
    command = [sys.executable, "-m", "dpsql", "serve", data, *options]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (port := re.search(r"port (\d+)\.", log.read_text("utf-8"))):
                if process.poll() is not None:
                    raise RuntimeError(f"dpsql serve failed:\n{log.read_text('utf-8')}")
                time.sleep(0.05)
            yield f"postgresql://{ANALYST}:{ANALYST}@127.0.0.1:{port[1]}/data"
        finally:
            process.terminate()
