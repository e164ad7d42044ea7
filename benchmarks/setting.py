"""What every section works with: the data, a ledger on disk, and the options."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import duckdb

import dpsql
from benchmarks.data import SCRIPTS, Dataset, Store
from benchmarks.peers import Peers
from benchmarks.timing import Timing, in_turns
from benchmarks.workloads import Query


@dataclass(frozen=True)
class Setting:
    store: Store
    scratch: Path
    repeats: int
    peers: Peers | None
    queries: tuple[str, ...] = ()  # TPC-H's, where the user gave them

    @property
    def ledger(self) -> Path:
        return self.scratch / "benchmark.ledger"

    def shrunk(self, times: int) -> Self:
        return replace(self, store=replace(self.store, scale=self.store.scale / times))

    @contextmanager
    def open(self, dataset: Dataset) -> Iterator[tuple[dpsql.Session, duckdb.DuckDBPyConnection]]:
        """Yield a private and a plain connection to the same file."""
        database = dataset.database(self.store)
        with (
            dpsql.connect(database, dataset.schema, ledger=self.ledger) as session,
            duckdb.connect(database, read_only=True) as plain,
        ):
            yield session, plain

    def race(self, query: Query) -> list[Timing]:
        with self.open(query.dataset) as (session, plain):
            return race(query, session, plain, self.repeats)

    def command(self, query: Query) -> list[str | Path]:
        return [
            *(SCRIPTS / "dpsql", "query", query.dataset.database(self.store), query.text(0)),
            *("--schema", query.dataset.schema, "--ledger", self.ledger),
            *("--epsilon", str(query.epsilon), "--fresh"),
        ]


def race(
    query: Query, session: dpsql.Session, plain: duckdb.DuckDBPyConnection, repeats: int
) -> list[Timing]:
    """Time a query through dpsql, with fresh noise, and then on plain DuckDB."""
    return in_turns(
        repeats * query.runs,
        lambda run: session.query(query.text(run), epsilon=query.epsilon, fresh=True),
        lambda run: plain.execute(query.text(run)).fetchall(),
    )
