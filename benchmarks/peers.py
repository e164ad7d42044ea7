"""Other systems, run through their own scripts because their dependencies conflict with ours."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import output_of

# A peer can take a hundred times as long as plain DuckDB.
_MOST_REPEATS = 5


class Peer(NamedTuple):
    name: str  # in lower case, the name of its runner and of its environment
    query: str  # the runner's name for the query


@dataclass(frozen=True)
class Peers:
    runners: Path
    environments: Path

    def seconds(self, peer: Peer, data: Path, repeats: int) -> tuple[float, float]:
        """Return the peer's median time, and that of plain DuckDB in the peer's process."""
        name = peer.name.lower()
        python, runner = self.environments / name / "bin" / "python", self.runners / f"{name}.py"
        runs = str(min(repeats, _MOST_REPEATS))
        output = output_of([python, "-B", runner, data, peer.query, runs])
        found = json.loads(output.splitlines()[-1])
        if "error" in found:
            raise RuntimeError(f"{peer.name} failed on {peer.query}: {found['error']}")
        return found["median_s"], found["duckdb_s"]
