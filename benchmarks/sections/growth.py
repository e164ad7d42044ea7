"""How much longer a query takes on ten times the data. The target is plain DuckDB's factor."""

from benchmarks.setting import Setting
from benchmarks.table import Table, against
from benchmarks.workloads import LARGE


def measure(setting: Setting) -> Table:
    rows = []
    for workload in LARGE:
        pairs = zip(
            setting.race(workload.query), setting.shrunk(10).race(workload.query), strict=True
        )
        private, plain = (large.median / small.median for large, small in pairs)
        rows.append({"query": workload.query.name, **against(plain, private, "×")})
    return Table(rows)
