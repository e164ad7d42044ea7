"""An audit's outcome, as text and as JSON."""

from dataclasses import dataclass

from dpsql.display.export import to_json
from dpsql.display.figures import cost, figure
from dpsql.display.text import GridColumn, counted, grid, shorten
from dpsql.owner.audit.bounds import Bound
from dpsql.owner.audit.trials import FALSE_ALARM, Trial
from dpsql.owner.stored import FOR_THE_OWNER
from dpsql.plan.measurement import Measurement
from dpsql.privacy.cost import Cost


@dataclass(frozen=True)
class Audited:
    measurement: Measurement
    sql: str
    people: int
    removed: int
    bounds: list[Bound]
    trials: list[Trial]


@dataclass(frozen=True)
class Audit:
    cost: Cost
    measurements: list[Audited]
    statistical: bool

    @property
    def violations(self) -> list[Bound]:
        return [b for each in self.measurements for b in each.bounds if not b.holds]

    @property
    def headline(self) -> Bound | None:
        """Return the bound of the aggregate that comes nearest to it, or goes furthest past."""
        aggregates = [b for each in self.measurements for b in each.bounds if b.headline]
        counts = [each.bounds[0] for each in self.measurements]
        return max(aggregates or counts, key=_share, default=None)

    @property
    def worst_trial(self) -> Trial | None:
        tried = [trial for each in self.measurements for trial in each.trials]
        return max(tried, key=lambda trial: _share(trial.bound), default=None)


def _share(bound: Bound) -> float:
    return bound.observed / (bound.declared or 1e-300)


def as_json(audit: Audit) -> str:
    headline, trial = audit.headline, audit.worst_trial
    statistical = trial and {
        "epsilon_lower_bound": trial.bound.observed,
        "epsilon": trial.bound.declared,
        "delta": trial.delta,
        "runs": trial.runs,
        "false_alarm": FALSE_ALARM,
    }
    return to_json(
        {
            "notice": FOR_THE_OWNER,
            "passed": not audit.violations,
            "declared": _number(headline.declared) if headline else 0,
            "observed": _number(headline.observed) if headline else 0,
            "exhaustive": all(each.removed == each.people for each in audit.measurements),
            **_cost(audit.cost),
            "statistical": statistical,
            "measurements": [
                {
                    **_cost(each.measurement.cost),
                    "people": each.people,
                    "removed": each.removed,
                    "bounds": [*map(_bound, each.bounds)],
                    "sql": each.sql,
                }
                for each in audit.measurements
            ],
        }
    )


def _cost(spent: Cost) -> dict[str, float]:
    return {"epsilon": spent.nominal_epsilon, "delta": float(spent.delta)}


def _bound(bound: Bound) -> dict[str, object]:
    return {
        "subject": bound.subject,
        "quantity": bound.quantity,
        "declared": _number(bound.declared),
        "observed": _number(bound.observed),
        "holds": bound.holds,
        "person": bound.person,
    }


def _number(value: float) -> float:
    """Drop what a float's grid and the sums in floats add in the last digits."""
    return int(value) if value == int(value) and value < 2**53 else float(f"{value:.12g}")


def as_text(audit: Audit) -> str:
    parts, count = [FOR_THE_OWNER], len(audit.measurements)
    for number, each in enumerate(audit.measurements, start=1):
        share = each.measurement.cost
        spent = cost(share.nominal_epsilon, share.delta, "zcdp" if share.rho else "basic")
        who = f"every one of {each.people:,} people"
        if each.removed < each.people:
            who = f"{each.removed:,} of {each.people:,} people, the heaviest and a random sample"
        parts += [f"Measurement {number} of {count}, at {spent}: removed {who}.", _table(each)]
    if not count:
        parts.append("The query reads no private row, so nobody can move its answer.")
    if violations := audit.violations:
        names = ", ".join(dict.fromkeys(shorten(repr(b.subject)[1:-1], 40) for b in violations))
        parts.append(f"FAILED with {counted(len(violations), 'violation')}: {names}.")
    else:
        parts.append("Passed: nothing exceeds what is declared.")
    if audit.worst_trial:
        parts[-1] += (
            f" The runs raise a false alarm with probability {figure(FALSE_ALARM)} at most."
        )
    return "\n\n".join(parts)


def _table(measurement: Audited) -> str:
    bounds = measurement.bounds
    return grid(
        [
            GridColumn("of", [shorten(b.subject, 40) for b in bounds]),
            GridColumn("quantity", [b.quantity for b in bounds]),
            GridColumn("declared", [figure(b.declared, 7) for b in bounds], right=True),
            GridColumn("observed", [figure(b.observed, 7) for b in bounds], right=True),
            GridColumn("result", ["ok" if b.holds else "VIOLATION" for b in bounds]),
            GridColumn("without", [shorten(b.person or "", 40) for b in bounds]),
        ]
    )
