"""Query times on local Spark, against the same query in plain Spark and against Tumult's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

import dpsql
from benchmarks.peers import Peer
from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration, figure, verdict
from benchmarks.timing import in_turns
from benchmarks.workloads import LARGE, Query

# Each query's name in Tumult's runner, and the most times plain Spark's time that it should take.
_TARGETS = {"A": 1.5, "B": 3, "C": 3}
# With prices as DOUBLE, as Tumult has them. Plain Spark adds DECIMALs more slowly.
_QUERIES = [each.query for each in LARGE if each.query.name.endswith("DOUBLE")]
# The exact answers by way of each customer's sums, with no clip and no weight.
_BY_PERSON = {
    "B": "SELECT k, SUM(n), SUM(s), SUM(s) / SUM(n) FROM (SELECT o_orderpriority AS k, COUNT(*)"
    " AS n, SUM(o_totalprice) AS s FROM orders GROUP BY o_custkey, k) GROUP BY k",
    "C": "SELECT k, SUM(s) FROM (SELECT l_shipmode AS k, SUM(l_extendedprice) AS s FROM lineitem"
    " JOIN orders ON l_orderkey = o_orderkey GROUP BY o_custkey, k) GROUP BY k",
}
_TIMES_TUMULT = 3
_TUMULT_REPEATS = 1  # with none to warm it up, since each can take a minute
# As in Tumult's runner.
_OPTIONS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.log.level": "ERROR",
}

_Times = tuple[float, float, float | None]


def measure(setting: Setting) -> Table:
    """Measure at a tenth of the scale, where Tumult is run too, and at the whole."""
    small, rows = setting.shrunk(10), []
    with _local_spark(setting.scratch) as spark:
        # The larger first, so that Java has compiled Spark by the time that overheads count.
        times = {each.store.scale: list(_race(spark, each)) for each in (setting, small)}
    for scale, measured in sorted(times.items()):
        for (name, target), query, (private, plain, by_person) in zip(
            _TARGETS.items(), _QUERIES, measured, strict=True
        ):
            row = {"query": query.name, "scale": f"{scale:g}", "dpsql": duration(private)}
            row |= {"plain Spark": duration(plain)} | against(target, private / plain, "×")
            row["plain, by person"] = figure(by_person / plain, "×") if by_person else ""
            if setting.peers and scale == small.store.scale:
                theirs, _ = setting.peers.seconds(
                    Peer("Tumult", name), small.store.tpch_files(), _TUMULT_REPEATS
                )
                row["Tumult"] = f"{duration(theirs)}, {figure(theirs / private, '×')} dpsql's"
                row[f"at least {_TIMES_TUMULT}×"] = verdict(theirs >= _TIMES_TUMULT * private)
            rows.append(row)
    return Table(rows)


@contextmanager
def _local_spark(scratch: Path) -> Iterator[Any]:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = _OPTIONS | {"spark.sql.warehouse.dir": str(scratch / "warehouse")}
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as spark:
        yield spark


def _race(spark: Any, setting: Setting) -> Iterator[_Times]:
    for file in _parquet(setting).glob("*.parquet"):
        spark.read.parquet(str(file)).createOrReplaceTempView(file.stem)
    for name, query in zip(_TARGETS, _QUERIES, strict=True):
        yield _medians(spark, setting, query, name)


def _medians(spark: Any, setting: Setting, query: Query, name: str) -> _Times:
    with dpsql.connect(spark, query.dataset.schema, ledger=setting.ledger) as session:
        private, plain, by_person = in_turns(
            setting.repeats,
            lambda _: session.query(query.sql, epsilon=query.epsilon),
            lambda _: spark.sql(query.sql).collect(),
            lambda _: name in _BY_PERSON and spark.sql(_BY_PERSON[name]).collect(),
        )
    return private.median, plain.median, by_person.median if name in _BY_PERSON else None


def _parquet(setting: Setting) -> Path:
    def build(folder: Path) -> None:
        with duckdb.connect(setting.store.tpch_double(), read_only=True) as connection:
            folder.mkdir()
            for (table,) in connection.sql("SHOW TABLES").fetchall():
                connection.table(table).write_parquet(str(folder / f"{table}.parquet"))

    return setting.store._cached(f"tpch-{setting.store.scale:g}-double", build)
