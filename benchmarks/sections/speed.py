"""Query times against plain DuckDB's, and against the best peer's."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure
from benchmarks.workloads import SPEED, Speed

_MOST_SESSIONS = 5


def measure(setting: Setting) -> Table:
    return Table([row for workload in SPEED for row in _rows(setting, workload)])


def _rows(setting: Setting, workload: Speed) -> Iterator[dict[str, str]]:
    query, peer = workload.query, workload.peer
    private, plain = setting.race(query)
    row = _row(query.name, private.median, plain.median, workload.target, workload.unit)
    if setting.peers and peer and query.dataset.files:
        files = query.dataset.files(setting.store)
        theirs, base = setting.peers.seconds(peer, files, setting.repeats)
        row["best peer"] = f"{peer.name} {duration(theirs)}, {figure(theirs / base, '×')}"
    yield row
    if target := workload.first_target:
        once = replace(setting, repeats=1)
        sessions = [once.race(query) for _ in range(min(setting.repeats, _MOST_SESSIONS))]
        ours, theirs = (median(run.first for run in side) for side in zip(*sessions, strict=True))
        yield _row(f"{query.name}, first query", ours, theirs, target, "×")


def _row(name: str, private: float, plain: float, target: float, unit: str) -> dict[str, str]:
    judged = against(target, private / plain if unit == "×" else private * 1000, unit)
    return {
        "query": name,
        "dpsql": duration(private),
        "plain DuckDB": duration(plain),
        "ratio": figure(private / plain, "×"),
        "target": judged["target"],
        "result": judged["result"],
    }
