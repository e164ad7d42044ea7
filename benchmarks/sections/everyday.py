"""Untuned queries on small and large data, through the library and through the command."""

from benchmarks.setting import Setting
from benchmarks.table import Table, duration, figure
from benchmarks.timing import process_seconds
from benchmarks.workloads import EVERYDAY, Query

_MOST_PROCESSES = 3


def measure(setting: Setting) -> Table:
    sizes = setting.shrunk(100), setting
    return Table([_row(sized, query) for query in EVERYDAY for sized in sizes])


def _row(setting: Setting, query: Query) -> dict[str, str]:
    private, plain = setting.race(query)
    command = process_seconds(min(setting.repeats, _MOST_PROCESSES), setting.command(query))
    return {
        "query": query.name,
        "scale": f"{setting.store.scale:g}",
        "library": duration(private.median),
        "plain DuckDB": duration(plain.median),
        "ratio": figure(private.median / plain.median, "×"),
        "command": duration(command),
    }
