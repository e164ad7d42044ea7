"""Each section measures one thing and returns a table."""

from collections.abc import Callable

from benchmarks.sections import accuracy, everyday, growth, memory, sampler, speed, startup
from benchmarks.setting import Setting
from benchmarks.table import Table

SECTIONS: dict[str, Callable[[Setting], Table]] = {
    "speed": speed.measure,
    "growth": growth.measure,
    "sampler": sampler.measure,
    "startup": startup.measure,
    "memory": memory.measure,
    "accuracy": accuracy.measure,
    "everyday": everyday.measure,
}
