"""The error where no max_rows is declared, so that each query chooses its cap privately."""

from statistics import median

from benchmarks.scoring import relative_error
from benchmarks.setting import Setting
from benchmarks.table import Table, against, figure, verdict
from benchmarks.workloads import NO_CAP, SKEWED, TOO_FEW, NoCap

WARNING = "Clipping may be large"


def measure(setting: Setting) -> Table:
    return Table([_row(setting, workload) for workload in NO_CAP])


def measure_skewed(setting: Setting) -> Table:
    errors, warned = _draws(setting, TOO_FEW)
    honest = all(said or e <= TOO_FEW.target for e, said in zip(errors, warned, strict=True))
    few = _cells(TOO_FEW, warned) | {
        "target": f"{figure(TOO_FEW.target, '%')} or a warning, each time",
        "measured": figure(median(errors), "%"),
        "result": verdict(honest),
    }
    return Table([_row(setting, SKEWED), few])


def _row(setting: Setting, workload: NoCap) -> dict[str, str]:
    errors, warned = _draws(setting, workload)
    return _cells(workload, warned) | against(workload.target, median(errors), "%")


def _cells(workload: NoCap, warned: list[bool]) -> dict[str, str]:
    return {
        "query": workload.query.name,
        "people": workload.people,
        "warned of clipping": f"{sum(warned)} of {len(warned)}",
    }


def _draws(setting: Setting, workload: NoCap) -> tuple[list[float], list[bool]]:
    """Return each answer's error in percent, and whether it warned of clipping."""
    query = workload.query
    with setting.open(query.dataset) as (session, plain):
        ((exact,),) = plain.execute(query.sql).fetchall()
        results = [
            session.query(query.sql, epsilon=query.epsilon, fresh=True)
            for _ in range(setting.repeats * query.runs)
        ]
    return (
        [100 * relative_error(exact, result.rows[0][0]) for result in results],
        [any(WARNING in note for note in result.notes) for result in results],
    )
