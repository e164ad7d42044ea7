"""Separate queries add their costs. The groups of one query share a cost."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dpsql
from dpsql.demo import create_shop

REGIONS = ["east", "north", "south", "west"]
EPSILON = 0.2  # for all four counts, either way


def show(region: str, count: int, interval: tuple[float, float] | None) -> None:
    assert interval is not None
    print(f"  {region:<6}{count:>6}   95% interval {interval[0]:.0f} to {interval[1]:.0f}")


with TemporaryDirectory() as folder, dpsql.connect(create_shop(Path(folder))) as session:
    print("Sequential: four queries, each with a quarter of ε")
    for region in REGIONS:
        sql = "SELECT COUNT(*) FROM customers WHERE region = ?"
        result = session.query(sql, [region], epsilon=EPSILON / len(REGIONS))
        show(region, result.rows[0][0], result.intervals[0][0])
    sequential = session.budget().spent
    print(f"  cost ε = {float(sequential)}")

    # A person is in one group only, so every group can use the whole ε.
    print("Parallel: one GROUP BY, with a quarter of the error")
    sql = "SELECT region, COUNT(*) FROM customers GROUP BY region ORDER BY region"
    result = session.query(sql, epsilon=EPSILON)
    for (region, count), (_, interval) in zip(result.rows, result.intervals, strict=True):
        show(region, count, interval)
    print(f"  cost ε = {float(session.budget().spent - sequential)}")
