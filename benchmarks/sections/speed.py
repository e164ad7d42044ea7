"""Query times against plain DuckDB's, and against the best peer's."""

from collections.abc import Iterator

from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure
from benchmarks.workloads import SPEED, Speed


def measure(setting: Setting) -> Table:
    return Table([row for workload in SPEED for row in _rows(setting, workload)])


def _rows(setting: Setting, workload: Speed) -> Iterator[dict[str, str]]:
    query, peer = workload.query, workload.peer
    private, plain = setting.race(query)
    row = _row(query.name, private.median, plain.median, workload.target, workload.unit)
    if setting.peers and peer:
        files = query.dataset.files(setting.store)
        theirs, base = setting.peers.seconds(peer, files, setting.repeats)
        row["best peer"] = f"{peer.name} {duration(theirs)}, {figure(theirs / base, '×')}"
    yield row
    if target := workload.first_target:
        yield _row(f"{query.name}, first query", private.first, plain.first, target, "×")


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
