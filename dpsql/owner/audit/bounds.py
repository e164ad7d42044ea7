"""What a measurement declares, beside the largest that any neighbour shows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpsql.engines import ExactGroups
from dpsql.owner.audit.effects import Effect, Effects
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.estimates import Floats
from dpsql.postprocess.forecast import bounds_of
from dpsql.postprocess.outputs import QUANTILES, Output
from dpsql.privacy.cells import Kind
from dpsql.privacy.gaussian import Gaussian
from dpsql.privacy.laplace import Laplace
from dpsql.privacy.mechanism import Mechanism
from dpsql.privacy.threshold import tail
from dpsql.syntax import to_sql

_ROUNDING = 1e-11  # of the floats in which exact differences are added up here


@dataclass(frozen=True)
class Bound:
    subject: str
    quantity: str
    declared: float
    observed: float
    person: str | None = None  # whose removal shows it
    headline: bool = False  # whether it is the one that stands for an aggregate

    @property
    def holds(self) -> bool:
        return self.observed <= self.declared * (1 + _ROUNDING)


@dataclass(frozen=True)
class Quantity:
    """Something that is added up over the groups which a person changes."""

    subject: str
    name: str
    declared: float
    change: Callable[[Effect], Floats]  # in each of those groups
    headline: bool = False
    root: bool = False  # whether the changes are squares, and the total is to be their root


def quantities(measurement: Measurement, outputs: Sequence[Output] | None) -> list[Quantity]:
    """Return the sums under each aggregate. A measurement with no `outputs` prepares another."""
    found: dict[tuple[str, str], Quantity] = {}
    for output in outputs or ():
        subject, parts = to_sql(output.written), list(_parts(measurement, output))
        for part in parts:
            quantity = Quantity(subject, *part, headline=part is parts[-1])
            # A ratio such as CORR has several sums of one name.
            name = f"{quantity.name} of {output.argument}"
            found.setdefault((subject, name), quantity)
    if found:
        return list(found.values())
    chooses_cap = outputs is None and measurement.domains is not None
    subject = "choice of the cap" if chooses_cap else "choice of groups"
    return [Quantity(subject, "count", measurement.cap, _linear(measurement, 0, rows=1))]


def _parts(
    measurement: Measurement, output: Output
) -> Iterator[tuple[str, float, Callable[[Effect], Floats]]]:
    index, cap, offset = output.statistic or 0, measurement.cap, output.offset
    statistic = measurement.statistics[index]
    step, other = float(statistic.step), statistic.other
    if output.function in QUANTILES:
        yield "histogram", cap, _linear(measurement, index, rows=1)
    elif output.statistic is None and statistic.cells.kind is not Kind.DISTINCT:
        yield "count", cap, _linear(measurement, index, rows=1)
    elif output.function != "sum":
        yield "count", cap, _linear(measurement, index, values=1)
    if output.function in QUANTILES or not (ends := bounds_of(output, measurement)):
        return
    most = max(map(abs, ends))
    if other:
        size = float(max(map(abs, statistic.clip)) * statistic.step)
        size *= float(max(map(abs, other.clip)) * other.step)
        products = _linear(measurement, index, squares=step * float(other.step))
        yield "sum of products", cap * size, products
        return
    yield "sum", cap * most, _linear(measurement, index, values=offset, total=step)
    if output.function.startswith(("var", "stddev")):
        squares = {"values": offset**2, "total": 2 * offset * step, "squares": step**2}
        yield "sum of squares", cap * most**2, _linear(measurement, index, **squares)


def _linear(measurement: Measurement, index: int, **weights: float) -> Callable[[Effect], Floats]:
    def change(effect: Effect) -> Floats:
        lost = effect.lost[index]
        total = sum(weight * _floats(getattr(lost, name)) for name, weight in weights.items())
        each: Floats = np.abs(total).reshape(len(effect.who), -1).sum(axis=1)
        return each / measurement.mechanism.grain

    return change


def _joint(mechanism: Mechanism) -> Quantity:
    """Return the change in all the cells, which is what the noise is made to hide."""
    power, unit = 2 if isinstance(mechanism, Gaussian) else 1, mechanism.unit

    def change(effect: Effect) -> Floats:
        each: Floats = (np.abs(_floats(effect.moved) / unit) ** power).sum(axis=1)
        return each

    if isinstance(mechanism, Gaussian):
        declared = math.sqrt(mechanism.squared_sensitivity) / unit
        return Quantity("all cells", "L2 change, in rows", declared, change, root=True)
    assert isinstance(mechanism, Laplace)
    return Quantity("all cells", "L1 change, in rows", mechanism.sensitivity / unit, change)


def _own_groups(mechanism: Mechanism) -> list[Quantity]:
    """Return what the threshold assumes of the groups that only one person is in."""

    def too_large(effect: Effect) -> Floats:
        counted = effect.cells[:, mechanism.counted].sum(axis=1)
        return _floats(effect.own & (counted > mechanism.most_in_a_group * mechanism.one_row))

    return [
        Quantity("threshold", "a person's own groups", mechanism.cap, lambda e: _floats(e.own)),
        Quantity("threshold", "of those, larger than assumed", 0, too_large),
    ]


def sensitivities(
    effects: Effects, aggregates: list[Quantity], name: Callable[[int], str]
) -> tuple[list[Bound], dict[int, str]]:
    """Return each quantity's largest change, and the people who would be easiest to detect."""
    mechanism, thresholded = effects.measurement.mechanism, effects.measurement.domains is None
    listed = [*aggregates, _joint(mechanism), *(_own_groups(mechanism) if thresholded else ())]
    people, blocks, visible = [], [], []
    for effect in effects:
        who, starts = np.unique(effect.who, return_index=True)
        people += who.tolist()
        blocks.append([np.add.reduceat(each.change(effect), starts) for each in listed])
        shown = mechanism.passes(effect.cells) if thresholded else ~effect.own
        visible += np.logical_or.reduceat(shown, starts).tolist()
    if not people:
        return [Bound(q.subject, q.name, q.declared, 0, None, q.headline) for q in listed], {}
    changes = [c**0.5 if q.root else c for q, c in zip(listed, np.hstack(blocks), strict=True)]
    bounds = []
    for q, change in zip(listed, changes, strict=True):
        person = name(people[change.argmax()]) if change.any() else None
        bounds.append(Bound(q.subject, q.name, q.declared, float(change.max()), person, q.headline))
    shares = [change / (q.declared or 1) for q, change in zip(listed, changes, strict=True)]
    joint, rest = shares[len(aggregates)].round(4), np.sum(shares[: len(aggregates)], axis=0)
    worst = [np.lexsort((rest, visible, joint))[-1]]
    if thresholded and (own := shares[len(aggregates) + 1]).any():
        worst.append(np.lexsort((joint, own))[-1])
    return bounds, {people[i]: name(people[i]) for i in worst}


def calibration(measurement: Measurement) -> list[Bound]:
    """Work back from the noise and the threshold to what they cost."""
    mechanism, cost = measurement.mechanism, measurement.cost
    if isinstance(mechanism, Gaussian):
        rho = mechanism.squared_sensitivity / (2 * mechanism.variance)
        found = [Bound("noise", "ρ at its variance", float(cost.rho), float(rho))]
    else:
        assert isinstance(mechanism, Laplace)
        epsilon = mechanism.sensitivity / mechanism.scale
        found = [Bound("noise", "ε at its scale", float(cost.epsilon), float(epsilon))]
    if measurement.domains is not None:
        return found
    gap = mechanism.threshold - mechanism.most_in_a_group * mechanism.one_row
    draws = sum(mechanism.counted)
    if gap < 1:
        chance = 1.0
    elif isinstance(mechanism, Gaussian):
        chance = math.exp(-(gap**2) / (2 * draws * mechanism.variance))
    else:
        chance = tail(mechanism.scale, draws, gap)
    delta = min(mechanism.cap * chance, 1)
    return [*found, Bound("threshold", "δ at its height", float(cost.delta), delta)]


def fast_path(general: ExactGroups, fast: ExactGroups) -> Bound:
    """Hold the sums that a real query gets against those of the SQL that was audited."""

    def by_group(exact: ExactGroups) -> dict[tuple[Any, ...], tuple[int, ...]]:
        sums = [column.tolist() for each in exact.sums for column in each]
        keys = zip(exact.bins or [None] * len(sums[0]), *exact.keys, strict=True)
        return dict(zip(keys, zip(*sums, strict=True), strict=True))

    differing = {key for key, _ in by_group(general).items() ^ by_group(fast).items()}
    return Bound("fast path", "groups with other sums", 0, len(differing))


def _floats(values: NDArray[Any]) -> Floats:
    return values.astype(np.float64)
