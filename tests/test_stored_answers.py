"""Answers in a ledger of version 1 are found again, so that nobody pays twice after an upgrade.

A key digests the schema's tables, the general SQL and the mechanism. Speed work belongs in the
shortcut, which leaves those alone.
"""

from pathlib import Path

from support import measurements, replay_key

import dpsql
from benchmarks.data import Dataset
from benchmarks.events import QUERIES, build_events

RELEASED = Path(__file__).parent / "fixtures" / "replay_keys.txt"


def keys(folder: Path) -> list[str]:
    build_events(path := folder / "events.duckdb", 100)
    schema = Dataset("events", None).schema
    with dpsql.connect(path, schema, ledger=":memory:", data_version="1") as session:
        return [
            f"{replay_key(session, each).hex()[:16]} {name}"
            for name, sql in QUERIES.items()
            for each in measurements(session, sql)
            if each.domains is not None or not each.weighted  # the others wait for their keys
        ]


def test_measurements_keep_the_keys_that_were_released(tmp_path):
    assert keys(tmp_path) == RELEASED.read_text("utf-8").splitlines()
