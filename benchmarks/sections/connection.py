"""Query times on an open connection, whose data can change, so that nothing is learnt of it."""

import duckdb

import dpsql
from benchmarks.setting import Setting, race
from benchmarks.table import Table, against, duration
from benchmarks.workloads import LARGE, Speed


def measure(setting: Setting) -> Table:
    return Table([_row(setting, each) for each in LARGE if "DOUBLE" not in each.query.name])


def _row(setting: Setting, workload: Speed) -> dict[str, str]:
    query, dataset = workload.query, workload.query.dataset
    with (
        duckdb.connect(dataset.database(setting.store), read_only=True) as connection,
        dpsql.connect(connection, dataset.schema, ledger=setting.ledger) as session,
    ):
        private, plain = (run.median for run in race(query, session, connection, setting.repeats))
    return {
        "query": query.name,
        "dpsql": duration(private),
        "plain DuckDB": duration(plain),
        **against(workload.first_target or workload.target, private / plain, "×"),
    }
