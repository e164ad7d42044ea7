"""A lower confidence bound on ε, from many runs of the real mechanism on a pair of neighbours.

If a mechanism is (ε, δ)-private, any event has P ≤ e^ε Q + δ, for its probabilities P and Q on the
two sides. So a lower bound on P and an upper bound on Q give ε ≥ ln((P − δ) / Q). The event is
chosen on one set of runs and counted on another, so that the choice cannot bias the count. Cells
that the person does not move have the same distribution on both sides, and are not drawn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpsql import release
from dpsql.display.figures import figure
from dpsql.owner.audit.bounds import Bound
from dpsql.owner.audit.effects import Effect, Effects
from dpsql.plan.measurement import KeyValue, Measurement
from dpsql.postprocess.estimates import Estimator, Floats
from dpsql.postprocess.outputs import Output
from dpsql.privacy.cells import Kind
from dpsql.privacy.samplers import Integers
from dpsql.privacy.zcdp import epsilon_for
from dpsql.syntax import to_sql

FALSE_ALARM = 1e-6  # the most often that a whole audit accuses a sound mechanism
RUNS, _FEWEST_RUNS, _DRAWS = 100_000, 1000, 2_000_000  # on each side
# zCDP implies an ε at every δ. One this large puts the difference where the runs can see it.
_GAUSSIAN_DELTA = Fraction(1, 100)


@dataclass(frozen=True)
class Trial:
    bound: Bound  # the ε that is claimed, and the lower bound on the true one
    delta: float
    runs: int
    label: str  # of `answers`
    answers: tuple[Floats, Floats]  # with and without the person; NaN where none is shown


def run_trials(
    effects: Effects, people: Mapping[int, str], outputs: Sequence[Output], false_alarm: float
) -> list[Trial]:
    return [
        _trial(effects.measurement, effects.of(who), name, outputs, false_alarm / len(people))
        for who, name in people.items()
    ]


def _trial(
    measurement: Measurement, effect: Effect, name: str, outputs: Sequence[Output], alarm: float
) -> Trial:
    cost, cells, moved = measurement.cost, effect.cells, effect.moved
    if is_tree := measurement.statistics[0].cells.kind is Kind.TREE:
        changed = np.flatnonzero(moved) if moved.any() else [0]
        cells, moved = (each.ravel()[changed][:, None] for each in (cells, moved))
    own = np.zeros(len(cells), dtype=bool) if is_tree else effect.own
    runs = min(max(_DRAWS // cells.size, _FEWEST_RUNS), RUNS)
    sides = (cells, np.ones_like(own)), (cells - moved, ~own)
    centres = [exact.astype(np.float64) / measurement.mechanism.unit for exact, _ in sides]

    def scores(noisy: Floats) -> Floats:
        """Return the log-likelihood ratio but for its scale, which is what is in doubt."""
        near, far = (np.abs(noisy - centre) ** (2 if cost.rho else 1) for centre in centres)
        total = np.nansum(far - near, axis=(1, 2)).round(9)
        return np.where(np.isnan(noisy[:, own]).all(axis=(1, 2)), total, np.inf)

    extra = _GAUSSIAN_DELTA if cost.rho else 0
    claimed = epsilon_for(cost.rho, _GAUSSIAN_DELTA) if cost.rho else cost.epsilon
    delta = float(cost.delta + extra)
    first = [scores(_run(measurement, *side, runs // 4)) for side in sides]
    cuts = np.unique(np.concatenate(first))
    cuts = cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), 1000)).astype(int)]
    direction, cut = np.unravel_index(_bounds(first, cuts, delta, alarm).argmax(), (2, len(cuts)))
    noisy = [_run(measurement, *side, runs) for side in sides]
    found = _bounds([*map(scores, noisy)], cuts[cut : cut + 1], delta, alarm)[direction, 0]

    # To be drawn: the group that shows the most of the person.
    shown = (~np.isnan(noisy[0][:, :, 0])).mean(axis=0)
    distance = np.abs(centres[0] - centres[1])
    group = np.argmax(shown * distance.sum(axis=1) * (1 + own))
    output = None if is_tree else next(iter(outputs), None)
    with_, without = (_answers(measurement, output, each[:, group]) for each in noisy)
    label = to_sql(output.written) if output else f"noisy count{' in one bin' * is_tree}"
    label += ", in the group that changes most" * bool(measurement.keys)
    quantity = f"lower bound on ε, at δ = {figure(delta, 3)}" if delta else "lower bound on ε"
    bound = Bound(f"{runs:,} runs", quantity, float(claimed), max(float(found), 0), name)
    return Trial(bound, delta, runs, label, (with_, without))


def _run(measurement: Measurement, cells: Integers, exist: NDArray[np.bool_], runs: int) -> Floats:
    """Return the released cells by run, group and cell, with NaN where a group is not shown.

    The runs are released together, as if they were further groups.
    """
    rows = np.flatnonzero(np.tile(exist, runs))
    numbers: list[KeyValue] = [*rows.tolist()]
    shown = release.add_noise(measurement, cells[rows % len(cells)], [numbers])
    noisy = np.full((runs * len(cells), cells.shape[1]), np.nan)
    noisy[np.array(shown.keys[0], np.int64) if shown.keys else rows] = shown.cells
    return noisy.reshape(runs, *cells.shape)


def _answers(measurement: Measurement, output: Output | None, noisy: Floats) -> Floats:
    if output is None:
        return noisy[:, 0]
    answers, shown = np.full(len(noisy), np.nan), ~np.isnan(noisy[:, 0])
    estimator = Estimator(measurement.statistics, noisy[shown], measurement.mechanism.margin)
    answers[shown] = estimator.estimate(output).value
    return answers**0.5 if output.function.startswith("stddev") else answers


def _bounds(scores: list[Floats], cuts: Floats, delta: float, alarm: float) -> Floats:
    """Return a bound from the event score ≥ cut, and under it one from score ≤ cut."""
    runs, (with_, without) = len(scores[0]), map(np.sort, scores)
    above = [runs - np.searchsorted(side, cuts, "left") for side in (with_, without)]
    below = [np.searchsorted(side, cuts, "right") for side in (without, with_)]
    often, rarely = np.swapaxes([above, below], 0, 1)
    least, most = at_least(often, runs, alarm / 2), 1 - at_least(runs - rarely, runs, alarm / 2)
    return np.asarray(np.log(np.maximum(least - delta, 1e-300) / most))


def at_least(hits: NDArray[Any], runs: int, alarm: float) -> Floats:
    """Return a bound that is above the chance of a hit with probability at most `alarm`.

    By Chernoff's bound, a share s ≥ p of hits has probability at most exp(−runs · KL(s ‖ p)).
    """
    share = hits / runs
    low, high = np.zeros_like(share), share
    for _ in range(50):
        p = (low + high) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = [share * np.log(share / p), (1 - share) * np.log((1 - share) / (1 - p))]
        too_low = runs * np.nansum(terms, axis=0) > -math.log(alarm)
        low, high = np.where(too_low, p, low), np.where(too_low, high, p)
    return np.asarray(low)
