"""Each section measures one thing and returns a table."""

from collections.abc import Callable

from benchmarks.sections import (
    accuracy,
    audit,
    budget,
    caps,
    connection,
    events,
    floors,
    growth,
    memory,
    sampler,
    server,
    spark,
    speed,
    startup,
    tpch,
)
from benchmarks.setting import Setting
from benchmarks.table import Table

SECTIONS: dict[str, Callable[[Setting], Table]] = {
    "speed": speed.measure,
    "connection": connection.measure,
    "tpch": tpch.measure,
    "growth": growth.measure,
    "sampler": sampler.measure,
    "startup": startup.measure,
    "audit": audit.measure,
    "server": server.measure,
    "memory": memory.measure,
    "accuracy": accuracy.measure,
    "caps": caps.measure,
    "skew": caps.measure_skewed,
    "budget": budget.measure,
    "spark": spark.measure,
    "events": events.measure,
    "floors": floors.measure,
}
