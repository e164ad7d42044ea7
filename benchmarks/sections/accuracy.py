"""The error of private answers, and how often their intervals hold the exact answer."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from benchmarks.setting import Setting
from benchmarks.table import Table, against, verdict
from benchmarks.workloads import ACCURACY, Accuracy

LEAST_COVERAGE = 0.94

Floats = NDArray[np.float64]


def measure(setting: Setting) -> Table:
    return Table([row for workload in ACCURACY for row in _rows(setting, workload)])


def rmse(exact: Floats, noisy: Floats) -> float:
    return float(np.sqrt(np.mean((noisy - exact) ** 2)))


def _rows(setting: Setting, workload: Accuracy) -> Iterator[dict[str, str]]:
    draws = _draws(setting, workload)
    for i, (aggregate, target) in enumerate(workload.targets.items()):
        exact, noisy, low, high = draws[:, i].T
        coverage = float(np.mean((low <= exact) & (exact <= high)))
        yield {
            "aggregate": f"`{aggregate}`",
            "query": workload.query.name,
            "draws": f"{len(draws):,}",
            "error": "RMSE",
            **against(target, rmse(exact, noisy)),
            f"coverage (target {LEAST_COVERAGE:.0%})": (
                f"{coverage:.1%}, {verdict(coverage >= LEAST_COVERAGE)}"
            ),
        }


def _draws(setting: Setting, workload: Accuracy) -> Floats:
    """Return (exact, noisy, low, high) for each draw and aggregate. NULL becomes NaN."""
    query, size, draws = workload.query, len(workload.targets), []
    with setting.open(query.dataset) as (session, plain):
        exact = {row[:-size]: row[-size:] for row in plain.execute(query.text(0)).fetchall()}
        for run in range(setting.repeats * query.runs):
            result = session.query(query.text(run), epsilon=query.epsilon, fresh=True)
            for row, intervals in zip(result.rows, result.intervals, strict=True):
                # Noise can show a group, such as NULL, that has no exact answer.
                if row[:-size] in exact:
                    cells = zip(exact[row[:-size]], row[-size:], intervals[-size:], strict=True)
                    draws.append([(a, b, *(ends or (None, None))) for a, b, ends in cells])
    return np.array(draws, dtype=np.float64)
