"""Wall-clock times of calls and of whole processes."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    first: float  # seconds
    median: float  # of the runs after the first


def in_turns(repeats: int, *calls: Callable[[int], object]) -> list[Timing]:
    """Time the calls alternately, so that other load on the machine slows them alike."""
    rounds = [[seconds(partial(call, run)) for call in calls] for run in range(repeats + 1)]
    return [Timing(first, statistics.median(later)) for first, *later in zip(*rounds, strict=True)]


def process_seconds(repeats: int, command: Sequence[str | Path]) -> float:
    (timing,) = in_turns(repeats, lambda _: output_of(command))
    return timing.median


def output_of(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
