"""Separate queries add their costs. The groups of one query share a cost."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dpsql
from dpsql.demo import create_shop

RATINGS = [2, 3, 4, 5]
EPSILON = 0.2  # for all four counts, either way


def show(rating: int, count: int, interval: tuple[float, float] | None) -> None:
    assert interval is not None
    print(f"  {rating} stars{count:>6}   95% interval {interval[0]:.0f} to {interval[1]:.0f}")


with TemporaryDirectory() as folder, dpsql.connect(create_shop(Path(folder))) as session:
    print("Sequential: four queries, each with a quarter of ε")
    for rating in RATINGS:
        sql = "SELECT COUNT(*) FROM customers WHERE rating = ?"
        result = session.query(sql, [rating], epsilon=EPSILON / len(RATINGS))
        show(rating, result.rows[0][0], result.intervals[0][0])
    sequential = session.budget().spent
    print(f"  cost ε = {float(sequential)}")

    # A person is in one group only, so every group can use the whole ε.
    print("Parallel: one GROUP BY, with a quarter of the error")
    sql = "SELECT rating, COUNT(*) FROM customers WHERE rating >= 2 GROUP BY 1 ORDER BY 1"
    result = session.query(sql, epsilon=EPSILON)
    for (rating, count), (_, interval) in zip(result.rows, result.intervals, strict=True):
        show(rating, count, interval)
    print(f"  cost ε = {float(session.budget().spent - sequential)}")
