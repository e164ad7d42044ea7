"""Peak memory of a process that answers one query, with dpsql and with plain DuckDB."""

import sys
from pathlib import Path

from benchmarks import peak
from benchmarks.setting import Setting
from benchmarks.table import Table, against, figure
from benchmarks.timing import output_of
from benchmarks.workloads import SPEED, Query

FACTOR, ALLOWANCE_MB = 1.5, 100


def measure(setting: Setting) -> Table:
    return Table([_row(setting, workload.query) for workload in SPEED])


def _row(setting: Setting, query: Query) -> dict[str, str]:
    shared = query.dataset.database(setting.store), query.text(0)
    plain = _megabytes("plain", *shared)
    private = _megabytes(
        "private", *shared, query.dataset.schema, setting.ledger, str(query.epsilon)
    )
    return {
        "query": query.name,
        "plain DuckDB": figure(plain, " MB"),
        **against(FACTOR * plain + ALLOWANCE_MB, private, " MB"),
    }


def _megabytes(*arguments: str | Path) -> float:
    return int(output_of([sys.executable, "-P", peak.__file__, *arguments]).split()[-1]) / 1e6
