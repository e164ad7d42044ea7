"""TPC-H's queries with the customer as the person: their slowdown, error and correctness."""

from statistics import fmean, geometric_mean, median
from typing import NamedTuple

import duckdb

import dpsql
from benchmarks.data import CUSTOMERS
from benchmarks.scoring import Score, Truth, noisy_columns
from benchmarks.setting import Setting
from benchmarks.table import Table, duration, figure, verdict
from benchmarks.timing import in_turns

TARGET = 1.6  # for the geometric mean of the private queries' slowdowns
EPSILON, HUGE_EPSILON = 1, 1e9
TOLERANCE = 1e-5  # above the noise that is left at the huge ε
TEXTS = ("new text", "repeated text")
CHECK = "at ε = 1e9"


class Outcome(NamedTuple):
    cells: dict[str, str]
    slowdowns: list[float] | None = None  # for each of TEXTS, where the query is private


def measure(setting: Setting) -> Table:
    with setting.open(CUSTOMERS) as (session, plain):
        outcomes = [_outcome(session, plain, sql, setting.repeats) for sql in setting.queries]
    rows = [{"query": f"Q{i}", **each.cells} for i, each in enumerate(outcomes, start=1)]
    private = [each.slowdowns for each in outcomes if each.slowdowns]
    means = {
        text: f"{figure(mean, '×')}, {verdict(mean <= TARGET)}"
        for text, mean in zip(TEXTS, map(geometric_mean, zip(*private, strict=True)), strict=True)
    }
    name = f"geometric mean of {len(private)} (target {figure(TARGET, '×')})"
    return Table([*rows, {"query": name, **means}])


def agreement(truth: Truth, score: Score) -> str:
    """Say whether a nearly noiseless answer is DuckDB's. Public keys add groups with no rows."""
    empty = sum(bool(values) and not any(values) for values in score.others)
    worst = max(score.errors, default=0)
    faults = {
        f"{len(truth.rows) - score.found:,} missing": score.found < len(truth.rows),
        f"{len(score.others) - empty:,} extra": empty < len(score.others),
        f"off by up to {figure(100 * worst, '%')}": worst > TOLERANCE,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        return f"**differs**: {', '.join(found)}"
    return f"same, and {empty:,} empty" if empty else "same"


def _outcome(
    session: dpsql.Session, plain: duckdb.DuckDBPyConnection, sql: str, repeats: int
) -> Outcome:
    try:
        sharp = session.query(sql, epsilon=HUGE_EPSILON, fresh=True)
    except dpsql.QueryRefused as refusal:
        return Outcome({CHECK: f"Refused: {refusal.message}"})
    truth = Truth(plain.execute(sql).fetchall(), noisy_columns(sharp))
    answers: list[dpsql.Result] = []

    def ask(text: str) -> None:
        answers.append(session.query(text, epsilon=EPSILON, fresh=True))

    *timings, base = in_turns(
        repeats,
        lambda run: ask(f"/* {run} */ {sql}"),
        lambda _: ask(sql),
        lambda _: plain.execute(sql).fetchall(),
    )
    slowdowns = [timing.median / base.median for timing in timings]
    cells = {
        "plain DuckDB": duration(base.median),
        **{text: figure(ratio, "×") for text, ratio in zip(TEXTS, slowdowns, strict=True)},
        **_accuracy(truth, answers),
        CHECK: agreement(truth, truth.score(sharp.rows)),
    }
    return Outcome(cells, slowdowns if sharp.epsilon else None)


def _accuracy(truth: Truth, answers: list[dpsql.Result]) -> dict[str, str]:
    if not answers[0].epsilon:
        return {"median error": "public"}
    scores = [truth.score(answer.rows) for answer in answers]
    errors = [error for score in scores for error in score.errors]
    return {
        "median error": figure(100 * median(errors), "%") if errors else "no values",
        "rows found": f"{figure(fmean(s.found for s in scores))} of {len(truth.rows):,}",
        "other rows": figure(fmean(len(s.others) for s in scores)),
    }
