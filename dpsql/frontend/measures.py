"""The measurements that one grouping of private rows needs."""

import math
from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from dpsql.frontend import statistics
from dpsql.frontend.aggregates import Aggregate
from dpsql.frontend.context import Context
from dpsql.frontend.knowledge import facts_for, lister
from dpsql.frontend.rows import Rows
from dpsql.frontend.within import comparable
from dpsql.plan.expr import NULL, Call, Column, Constant, Expr, number
from dpsql.plan.functions import call
from dpsql.plan.measurement import Domain, Key, Measurement, Statistic, public_domains
from dpsql.plan.ownership import PERSON, plain
from dpsql.plan.reductions import Reduction
from dpsql.plan.relations import Filter, Group, Relation, Sample, extended
from dpsql.postprocess.caps import LADDER
from dpsql.postprocess.outputs import QUANTILES, Measure, Output
from dpsql.privacy.cells import Cells, Kind

_ROWS = (Statistic(Cells(Kind.ROWS)),)
# Equal measurements are paid for once. A selection must not equal the COUNT(*) that follows it,
# which is run again on the chosen groups.
_SELECTING = (Statistic(Cells(Kind.ROWS, nullable=False)),)
# From here on the noise is negligible, so every sum gets a count, by which it is NULL when empty,
# and quantiles get finer bins.
_NEGLIGIBLE_NOISE = 100
_FEW_GROUPS = 8  # so few that their number is a better cap than one chosen privately


class Measures:
    def __init__(
        self, context: Context, rows: Rows, keys: tuple[Key, ...], joint: tuple[Domain, ...]
    ) -> None:
        self._context, self._rows, self._keys, self._joint = context, rows, keys, joint
        self._domains = public_domains(keys, joint)
        self._negligible = context.cost.nominal_epsilon >= _NEGLIGIBLE_NOISE

    def plan(
        self, aggregates: Mapping[Aggregate, exp.Expr], counted: bool, known_rows: bool
    ) -> tuple[Measurement | None, tuple[Measure, ...], tuple[Output, ...]]:
        """Return what chooses the groups if they need choosing, the measures, and the outputs.

        `counted` asks for a count of rows whatever the aggregates are.
        """
        rows, ownership = self._rows, self._rows.relation.ownership
        read = [
            e for a in aggregates for e in (a.argument, a.other) if e and "count" not in a.function
        ]
        facts = facts_for(self._context, rows, read)
        batches: dict[tuple[str, Expr | None], dict[Aggregate, exp.Expr]] = {}
        for aggregate, node in aggregates.items():
            kind: str = "ranks" if aggregate.function in QUANTILES else aggregate.function
            own = (kind, aggregate.argument) if kind in ("ranks", "count distinct") else ("", None)
            batches.setdefault(own, {})[aggregate] = node
        # The measured count can meet the threshold itself where it is a count of people.
        by_own_count = (ownership.one_row_each or not ownership.anchors) and set(batches) <= {
            ("", None)
        }
        selection = self._selection() if self._domains is None and not by_own_count else None
        if not batches and not selection:
            present = Output(exp.column("people"), "count", "BIGINT", never_negative=True)
            return None, (self._people(),), (present,) * counted
        measures: list[Measure] = []
        outputs: dict[Aggregate, Output] = {}
        for (kind, argument), batch in sorted(batches.items(), key=lambda item: repr(item[0])):
            if argument is None:
                chosen, found = statistics.moments(
                    batch, facts, counted=counted or self._negligible, known_rows=known_rows
                )
                measure = self._measure(rows.relation, self._keys, chosen)
            elif kind == "ranks":
                tree, found = statistics.ranks(batch, facts, fine=self._negligible)
                measure = self._measure(rows.relation, self._keys, (tree,))
            else:
                measure = self._distinct(argument)
                found = [
                    Output(
                        n, a.function, a.type, never_negative=True, argument=statistics.identity(a)
                    )
                    for a, n in batch.items()
                ]
            outputs |= {
                a: replace(o, measure=len(measures)) for a, o in zip(batch, found, strict=True)
            }
            measures.append(measure)
        return selection, tuple(measures), tuple(outputs[aggregate] for aggregate in aggregates)

    def _measure(
        self,
        source: Relation,
        keys: tuple[Key, ...],
        chosen: tuple[Statistic, ...],
        cap: int | None = None,
    ) -> Measure:
        cap = cap or source.ownership.cap
        measurement = Measurement(source, keys, chosen, cap or 1, self._context.cost, self._joint)
        return Measure(measurement, None if cap else self._sizes(source))

    def _sizes(self, source: Relation) -> Measurement:
        """Count people by which step of the ladder their number of rows reaches."""
        source, count = self._context.catalog.with_person(source), Reduction("count")
        assert source.ownership.person is not None
        rows = Column("rows of the person", count.type)
        people = Group(source, (source.ownership.person,), ((rows, count),))
        steps = (
            e for i, top in enumerate(LADDER) for e in (call("<=", rows, number(top)), number(i))
        )
        step = Key(call("case", *steps, NULL), tuple(range(len(LADDER))))
        return Measurement(people, (step,), _ROWS, 1, self._context.cost)

    def _keyed(
        self, relation: Relation, *more: Expr
    ) -> tuple[Relation, tuple[Column, ...], tuple[Key, ...]]:
        """Return a relation with its person, and a column for each key and then each of `more`."""
        exprs = [*(key.expr for key in self._keys), *more]
        made = tuple(Column(f"key {i}", expr.type) for i, expr in enumerate(exprs))
        keyed = extended(
            self._context.catalog.with_person(relation), list(zip(made, exprs, strict=True))
        )
        return (
            keyed,
            made,
            tuple(replace(k, expr=c) for k, c in zip(self._keys, made, strict=False)),
        )

    def _selection(self) -> Measurement:
        """Count people for each key, with each person in only a few groups."""
        source, keys = self._rows.relation, self._keys
        ownership = source.ownership
        if ownership.anchors and not ownership.one_row_each:
            # More groups raise the threshold as much as the counts, until noise no longer matters.
            limit = min(math.ceil(self._context.cost.nominal_epsilon / 4), ownership.cap or 10_000)
            keyed, made, keys = self._keyed(source)
            source = Sample(keyed, made, limit)
        return Measurement(
            source, keys, _SELECTING, source.ownership.cap or 1, self._context.cost, self._joint
        )

    def _people(self) -> Measure:
        """Count the people in each group."""
        relation = self._context.catalog.with_person(self._rows.relation)
        person = relation.ownership.person
        if not person or relation.ownership.one_row_each:
            return self._measure(self._rows.relation, self._keys, _ROWS)
        return self._owned_values(relation, person)

    def _distinct(self, argument: Expr) -> Measure:
        relation, value = self._rows.relation, argument
        # COUNT(DISTINCT person) FILTER (…) is still a count of people.
        while isinstance(value, Call) and value.name == "case" and len(value.args) == 3:
            condition, result, otherwise = value.args
            if not isinstance(otherwise, Constant) or otherwise.text is not None:
                break
            relation, value = Filter(relation, condition), result
        if relation.ownership.label(value):
            return self._owned_values(
                Filter(relation, call("not", call("is null", value))), plain(value)
            )
        value, ownership = comparable(value), relation.ownership
        counted = Statistic(Cells(Kind.DISTINCT), value)
        if ownership.strict:
            return self._measure(relation, self._keys, (counted,))
        # A value can be shared, so it cannot be weighted. Each person keeps a sample of theirs.
        keyed, made, keys = self._keyed(
            Filter(relation, call("not", call("is null", value))), value
        )
        cap, counted = self._most_distinct(value), replace(counted, argument=made[-1])
        measure = self._measure(Sample(keyed, made, cap or 1), keys, (counted,))
        assert keyed.ownership.person is not None
        return (
            measure
            if cap
            else replace(measure, sizes=self._sizes(Group(keyed, (keyed.ownership.person, *made))))
        )

    def _most_distinct(self, value: Expr) -> int | None:
        """Return a cap on one person's distinct values, which is less where few are public."""
        cap, listed = self._rows.relation.ownership.cap, lister(self._context, self._rows, value)()
        if listed is None or self._domains is None:
            return cap
        possible = (len(listed) + 1) * math.prod(len(domain.rows) + 1 for domain in self._domains)
        return min(cap, possible) if cap else possible if possible <= _FEW_GROUPS else None

    def _owned_values(self, relation: Relation, value: Expr) -> Measure:
        """Count the distinct values of something that belongs to one person: as rows of groups."""
        label = relation.ownership.label(value)
        keyed, made, keys = self._keyed(relation, value)
        assert keyed.ownership.person is not None
        source = Group(keyed, (keyed.ownership.person, *made))
        cap = source.ownership.cap
        if label == PERSON and self._domains is not None:
            groups = math.prod(len(domain.rows) + 1 for domain in self._domains)
            cap = min(cap, groups) if cap else groups if groups <= _FEW_GROUPS else None
        return self._measure(source, keys, _ROWS, cap)
