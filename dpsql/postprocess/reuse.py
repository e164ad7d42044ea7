"""Answer a measurement from an earlier release, where that is as good. Released cells are public,
so this is post-processing, and nothing here bears on the guarantee.

Each release is stored with a description, under a family: its source, less the conditions that
could be slices by a key.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import msgspec
import numpy as np
from numpy.typing import NDArray

from dpsql.dialects.duckdb import sql
from dpsql.plan import types
from dpsql.plan.expr import Call, Column, Constant, Expr, columns, conjuncts
from dpsql.plan.measurement import Domain, KeyValue, Measurement, Statistic, positions
from dpsql.plan.ownership import plain
from dpsql.plan.relations import Filter, Frozen, Join, Relation
from dpsql.postprocess.forecast import expected_margin
from dpsql.postprocess.groups import groups_of
from dpsql.postprocess.outputs import QUANTILES, Output
from dpsql.postprocess.stages import Reading, Supplier, threshold
from dpsql.privacy.cells import Cells, Kind
from dpsql.release import Release, Ticket

_MOST_LISTED = 20_000  # keys in a description; a larger release is replayed, but not reused
_MOMENTS = {Kind.MEAN: ("count", "sum", "avg"), Kind.COUNT: ("count",), Kind.SIGNED_SUM: ("sum",)}
_MOMENTS[Kind.VARIANCE] = (*_MOMENTS[Kind.MEAN], "var", "stddev")
_ANSWERS = _MOMENTS | {Kind.TREE: QUANTILES, Kind.COVARIANCE: ("covar",)}


class _Layout(msgspec.Struct, array_like=True):
    cells: Cells
    step: str
    clip: tuple[int, int]
    exact: bool
    other: "_Layout | None"


class _Served(msgspec.Struct, array_like=True):
    function: str
    argument: str
    statistic: int | None
    offset: float
    unit: float


class _Description(msgspec.Struct, array_like=True):
    conditions: list[str]
    keys: list[str]
    domains: tuple[Domain, ...] | None
    public: bool  # whether the domains are, rather than being the groups that passed a threshold
    epsilon: float  # of the query that paid for it
    delta: float
    threshold: float  # in rows
    margin: float
    layouts: list[_Layout]
    served: list[_Served]


_DECODER = msgspec.msgpack.Decoder(_Description)


class NotReleased(Exception):
    pass


class Reusing(Supplier):
    def __init__(self, ticket: Ticket, epsilon: float) -> None:
        """`epsilon` is that of the whole query."""
        self._ticket, self._epsilon = ticket, epsilon
        self._derivations: dict[Measurement, Reading | None] = {}  # each is decided once
        self._chosen: set[Domain] = set()  # the groups that passed each threshold
        self.measuring = True  # otherwise, what would have to be paid for raises NotReleased

    def release(self, measurement: Measurement, family: bytes = b"", about: bytes = b"") -> Release:
        ticket = self._ticket
        release = (
            ticket.run(measurement, family, about) if self.measuring else ticket.replay(measurement)
        )
        if release is None:
            raise NotReleased
        if release.keys:
            every = tuple(range(len(release.keys)))
            self._chosen.add(Domain(every, tuple(zip(*release.keys, strict=True))))
        return release

    def read(self, measurement: Measurement, outputs: Sequence[Output]) -> Reading:
        if release := self._ticket.replay(measurement):
            return Reading.of(measurement, release, outputs)
        skeleton, conditions = _lifted(measurement.source)
        family = _digest(skeleton, measurement.cap)
        # Once the query has been charged, an earlier release saves nothing and may be noisier.
        if outputs and measurement not in self._derivations and not self._ticket.entry:
            found = [(_DECODER.decode(about), key) for key, about in self._ticket.relatives(family)]
            found.sort(key=lambda each: each[0].margin)
            derived = (self._derived(measurement, outputs, conditions, *each) for each in found)
            self._derivations[measurement] = next(filter(None, derived), None)
        if (reading := self._derivations.get(measurement)) and reading.outputs.keys() >= {*outputs}:
            return reading
        about = _describe(
            measurement, outputs, conditions, self._is_public(measurement), self._epsilon
        )
        return Reading.of(
            measurement, self.release(measurement, family * bool(about), about), outputs
        )

    def _is_public(self, measurement: Measurement) -> bool:
        return measurement.domains is not None and self._chosen.isdisjoint(measurement.joint)

    def _derived(
        self,
        wanted: Measurement,
        outputs: Sequence[Output],
        conditions: dict[str, Expr],
        earlier: _Description,
        key: bytes,
    ) -> Reading | None:
        keys = [sql(each.expr) for each in wanted.keys]
        if not (conditions.keys() >= set(earlier.conditions) and set(keys) <= set(earlier.keys)):
            return None
        statistics = tuple(map(_statistic, earlier.layouts))
        served = {output: found for output in outputs if (found := _serving(output, earlier))}
        slices = [expr for text, expr in conditions.items() if text not in earlier.conditions]
        same = keys == earlier.keys and wanted.domains == earlier.domains and not slices
        # A total over chosen groups would lack the rows of those that were withheld.
        adds_up = (
            earlier.public and self._is_public(wanted) and _is_additive(wanted, outputs, slices)
        )
        targets = _targets(wanted, keys, slices, earlier) if adds_up and not same else None
        if len(served) < len(set(outputs)) or not (same or targets is not None):
            return None
        groups = math.prod(wanted.shape or ())
        merged = np.bincount([groups] if targets is None else targets, minlength=groups + 1)[
            :groups
        ]
        listed = ~groups_of(wanted.domains or (), set(range(len(keys)))).other
        if not same and not merged[listed].all():
            return None
        most = 1 if same else merged[listed].max(initial=1)
        cost, asked = wanted.cost, {(each.function, each.argument) for each in earlier.served}
        paid = same and earlier.epsilon >= self._epsilon and earlier.delta >= float(cost.delta)
        for output, found in served.items():
            if paid and (output.function, output.argument) in asked:
                continue
            then = expected_margin(statistics, found, earlier.margin * math.sqrt(most))
            now = expected_margin(wanted.statistics, output, wanted.mechanism.margin)
            if (
                then > now * (1 + 1e-6)
                or earlier.threshold > threshold(wanted)
                or _bin_width(statistics, found) > _bin_width(wanted.statistics, output)
            ):
                return None
        if (release := self._ticket.reuse(key, instead_of=wanted)) is None:
            return None
        if targets is None:
            return Reading(
                wanted,
                statistics,
                release.cells,
                earlier.margin,
                release.keys,
                served,
                earlier.threshold,
            )
        cells = np.zeros((groups + 1, release.cells.shape[1]))
        np.add.at(cells, targets, release.cells)
        return Reading(
            wanted, statistics, cells[:groups], earlier.margin * np.sqrt(merged), [], served
        )


def _is_additive(wanted: Measurement, outputs: Sequence[Output], slices: list[Expr]) -> bool:
    # Rows outside a slice use up a person's cap in a histogram, and would not in a new answer.
    same_weights = not wanted.weighted or wanted.source.ownership.is_single(columns(*slices))
    return same_weights and all(output.function != "count distinct" for output in outputs)


def _bin_width(statistics: Sequence[Statistic], output: Output) -> float:
    first = statistics[0]
    return (first.cells.kind is Kind.TREE) * output.unit * float(first.step) * first.cells.stride


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _lifted(relation: Relation) -> tuple[list[bytes], dict[str, Expr]]:
    """Return what a source is the product of, and the conditions that can be applied after it."""
    if isinstance(relation, Filter):
        shape, found = _lifted(relation.input)
        return shape, found | {sql(each): each for each in conjuncts(relation.condition)}
    if isinstance(relation, Join) and relation.kind != "full":
        left, found = _lifted(relation.left)
        right, more = _lifted(relation.right)
        if relation.kind == "inner":
            more |= {sql(each): each for each in conjuncts(relation.condition)}
            return sorted(left + right), found | more
        return [_digest(left, relation.kind, right, sorted(more), sql(relation.condition))], found
    frozen = [step.name for step in relation.walk() if isinstance(step, Frozen)]
    return [_digest(relation, frozen)], {}


def _targets(
    wanted: Measurement, keys: list[str], slices: list[Expr], earlier: _Description
) -> NDArray[np.int64] | None:
    """Return which wanted group each earlier one adds to; past the last if it is sliced away."""
    if wanted.domains is None or earlier.domains is None:
        return None
    values = groups_of(earlier.domains, set(range(len(earlier.keys)))).keys
    size = math.prod(len(domain.rows) + 1 for domain in earlier.domains)
    found = positions(wanted.domains, [values[earlier.keys.index(k)].tolist() for k in keys], size)
    for condition in slices:
        if not (chosen := _slice(condition, earlier)):
            return None
        found[[value not in chosen[1] for value in values[chosen[0]]]] = math.prod(
            wanted.shape or ()
        )
    return found


def _slice(condition: Expr, earlier: _Description) -> tuple[int, set[KeyValue]] | None:
    """Return the key that a condition picks listed values of, and those values."""
    subject, texts = condition, {"true"}
    if sql(condition) not in earlier.keys and isinstance(condition, Call):
        subject, *others = condition.args
        constants = [other for other in others if isinstance(other, Constant)]
        if condition.name not in ("=", "in", "not") or constants != others:
            return None
        known = {c.text for c in constants if c.text is not None}  # nothing equals NULL
        texts = {"false"} if condition.name == "not" else known
    if subject.type.collation or (spelled := sql(plain(subject))) not in earlier.keys:
        return None
    key = earlier.keys.index(spelled)
    listed = [row[0] for d in earlier.domains or () if d.keys == (key,) for row in d.rows]
    chosen = {v for v in listed if (str(v).lower() if isinstance(v, bool) else str(v)) in texts}
    return (key, chosen) if len(chosen) == len(texts) else None


def _serving(output: Output, earlier: _Description) -> Output | None:
    """Return how to read an aggregate from an earlier release's statistics, if they hold it."""
    for served in earlier.served:
        distinct = {output.function == "count distinct", served.function == "count distinct"}
        if len(distinct) > 1:
            continue
        if output.statistic is None:
            counts = any(layout.cells.counted for layout in earlier.layouts)
            if counts and (distinct == {False} or served.argument == output.argument):
                return output
        elif served.argument == output.argument and (index := served.statistic) is not None:
            answers = _ANSWERS[earlier.layouts[index].cells.kind]
            if output.function.startswith(answers):
                return replace(output, statistic=index, offset=served.offset, unit=served.unit)
    return None


def _describe(
    measurement: Measurement,
    outputs: Sequence[Output],
    conditions: dict[str, Expr],
    public: bool,
    epsilon: float,
) -> bytes:
    if sum(measurement.shape or ()) > _MOST_LISTED:
        return b""
    return msgspec.msgpack.encode(
        _Description(
            list(conditions),
            [sql(key.expr) for key in measurement.keys],
            measurement.domains,
            public,
            epsilon,
            float(measurement.cost.delta),
            threshold(measurement),
            measurement.mechanism.margin,
            [_layout(statistic) for statistic in measurement.statistics],
            [_Served(o.function, o.argument, o.statistic, o.offset, o.unit) for o in outputs],
        )
    )


def _layout(statistic: Statistic) -> _Layout:
    exact = statistic.argument is not None and statistic.argument.type.is_exact
    other = _layout(statistic.other) if statistic.other else None
    return _Layout(statistic.cells, str(statistic.step), statistic.clip, exact, other)


def _statistic(layout: _Layout) -> Statistic:
    """Rebuild a statistic as far as its cells are read: its argument is only a type."""
    argument = Column("", types.integer(0) if layout.exact else types.DOUBLE)
    return Statistic(
        layout.cells,
        None if layout.cells.kind is Kind.ROWS else argument,
        Fraction(layout.step),
        layout.clip,
        _statistic(layout.other) if layout.other else None,
    )
