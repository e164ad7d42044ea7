"""Run one seed: its databases, and queries that depend on the seed and their number alone."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import duckdb

from fuzz.databases import pair
from fuzz.oracles import Judge, Verdict
from fuzz.queries import Query, draw
from fuzz.shrinking import shrunk

_MOST_SHRUNK = 5  # of one kind in one seed; --only shrinks any other


def run(seed: int, numbers: Iterable[int]) -> tuple[Counter, list[str]]:
    """Return how often each outcome came, and a report on each fault."""
    counts, kinds, reports = Counter(), Counter(), []
    # On a few rows, more threads only wait for each other.
    single = patch("duckdb.connect", partial(duckdb.connect, config={"threads": 1}))
    strict = patch("dpsql.engines.duckdb.engine._FAILURES", ())  # faster SQL must not fail either
    with TemporaryDirectory() as folder, single, strict:
        databases, fresh = pair(seed, Path(folder)), seed % 4 != 2
        with closing(Judge(databases, fresh)) as judge:
            for number in numbers:
                random = Random(f"{seed} {number}")
                query = draw(random, databases.by_row)
                epsilon = databases.negligible
                if random.random() < 0.07:
                    epsilon = random.choice([1e-6, 0.1, 1, 30])
                verdict = judge.verdict(query, epsilon)
                counts[verdict.outcome] += 1
                if verdict.fault:
                    kinds[verdict.kind] += 1
                    if kinds[verdict.kind] <= _MOST_SHRUNK:
                        query, verdict = _smallest(judge, query, epsilon, verdict)
                    reports.append(
                        f"FAULT {verdict.fault[:600]}\n  at ε = {epsilon:g}: {query.sql}\n"
                        f"  python tests/fuzz --seeds {seed} "
                        + (f"--only {number}" if fresh else f"--count {number + 1}")
                    )
    return counts, reports


def _smallest(judge: Judge, query: Query, epsilon: float, found: Verdict) -> tuple[Query, Verdict]:
    def verdict(sql: str) -> Verdict:
        return judge.verdict(replace(query, sql=sql), epsilon)

    sql = shrunk(query.sql, lambda sql: verdict(sql).kind == found.kind)
    return (query, found) if sql == query.sql else (replace(query, sql=sql), verdict(sql))
