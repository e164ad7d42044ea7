"""Evidence that one person cannot move an answer by more than its noise hides.

Each measurement is audited on its own, with the results of the earlier ones held fixed. That is
how the guarantee composes them. Nothing here has noise enough to share, or touches the ledger.
"""

from collections.abc import Sequence

from dpsql.data import Data
from dpsql.database import Opened, Source
from dpsql.engines import Engine
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.frontend.planner import Plan
from dpsql.owner.audit.bounds import calibration, fast_path, quantities, sensitivities
from dpsql.owner.audit.effects import Effects
from dpsql.owner.audit.neighbours import Neighbours
from dpsql.owner.audit.report import Audit, Audited
from dpsql.owner.audit.trials import FALSE_ALARM, run_trials
from dpsql.owner.stored import opened
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.outputs import Output
from dpsql.postprocess.stages import Reading, Supplier, measure
from dpsql.question import Question, checked_cost
from dpsql.release import Curator, Release, released
from dpsql.schema import Schema


class _Rehearsal(Supplier):
    """Releases with real noise and no charge, so that groups and caps are chosen as they are."""

    def __init__(self, curator: Curator, engine: Engine) -> None:
        self._curator, self._engine = curator, engine
        self._releases: dict[Measurement, Release] = {}
        self.outputs: dict[Measurement, list[Output]] = {}  # what is read from each measurement

    def measurements(self, plan: Plan) -> list[Measurement]:
        for table in (plan.again(self) if plan.again else plan.outer).released:
            for part in table.parts:
                measure(part, table.outputs, self)
        return list(self._releases)

    def release(self, measurement: Measurement) -> Release:
        if measurement not in self._releases:
            self._curator.check(measurement)
            self._releases[measurement] = released(measurement, self._engine.run(measurement))
        return self._releases[measurement]

    def read(self, measurement: Measurement, outputs: Sequence[Output]) -> Reading:
        self.outputs.setdefault(measurement, []).extend(outputs)
        return super().read(measurement, outputs)


def audit(
    data: Data,
    schema: Schema,
    sql: str,
    *,
    epsilon: str | None = None,
    delta: str | None = None,
    people: int | None = None,
    statistical: bool = False,
) -> Audit:
    """Remove up to `people` people in turn, and hold what changes against what is declared."""
    source, results = Source(data, schema, ":memory:"), []
    cost = checked_cost(schema.budget, epsilon, delta)
    question = Question.of(sql, None, cost, "duckdb", source.now_step)
    with opened(data, schema) as store:
        engine = DuckDBEngine(store, schema)
        curator = Curator(data, schema, source.ledger, None, None, engine)
        planner, rehearsal = Opened(source, curator), _Rehearsal(curator, engine)
        plan = planner.plan(question, None)
        measurements = rehearsal.measurements(plan)
        for measurement in measurements:
            neighbours = Neighbours(store.connection, schema, engine, measurement)
            removed, covered = neighbours.choose(people)
            effects = Effects(measurement, neighbours.whole, *neighbours.losses(removed))
            outputs = rehearsal.outputs.get(measurement)
            bounds, worst = sensitivities(
                effects, quantities(measurement, outputs), neighbours.name
            )
            bounds += calibration(measurement)
            bounds.append(fast_path(neighbours.whole, engine.run(measurement)))
            alarm = FALSE_ALARM / len(measurements)
            tried = run_trials(effects, worst if statistical else {}, outputs or (), alarm)
            bounds += [trial.bound for trial in tried]
            results.append(
                Audited(measurement, neighbours.sql, neighbours.people, covered, bounds, tried)
            )
    planner.close_data()
    curator.ledger.close()
    return Audit(plan.cost, results, statistical)
