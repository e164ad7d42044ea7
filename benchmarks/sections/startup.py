"""The command as a whole process, from start to exit."""

from pathlib import Path

from benchmarks.data import SCRIPTS
from benchmarks.setting import Setting
from benchmarks.table import Table, against
from benchmarks.timing import process_seconds
from benchmarks.workloads import SMALL


def measure(setting: Setting) -> Table:
    commands: list[tuple[str, float, list[str | Path]]] = [
        ("`dpsql --help`", 0.15, [SCRIPTS / "dpsql", "--help"]),
        ("`dpsql query` on 1,000 rows", 0.6, setting.command(SMALL)),
    ]
    return Table(
        [
            {"command": name, **against(target, process_seconds(setting.repeats, command), " s")}
            for name, target, command in commands
        ]
    )
