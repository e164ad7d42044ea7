"""The distributions of an answer with and without one person."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dpsql.display.figures import figure
from dpsql.display.text import printable, shorten
from dpsql.owner.audit.trials import Trial
from dpsql.owner.findings import percent
from dpsql.postprocess.estimates import Floats

_BINS = 80
_NOTICE = "For the owner alone: the centres are exact answers."


def draw(trial: Trial, path: Path) -> None:
    picture = Figure(figsize=(10, 4.2), layout="constrained")
    linear, log = picture.subplots(1, 2, sharex=True)
    shown = [answers[np.isfinite(answers)] for answers in trial.answers]
    edges = _edges(np.concatenate(shown))
    for answers, side, colour in zip(shown, ("with", "without"), ("C0", "C1"), strict=True):
        shares, seen = np.histogram(answers, edges)[0] / trial.runs, len(answers) / trial.runs
        label = f"{side} the person" + f" (shown in {percent(seen)} of runs)" * (seen < 1)
        linear.stairs(shares, edges, fill=True, alpha=0.5, color=colour, label=label)
        log.stairs(shares, edges, color=colour, linewidth=1.5, baseline=None)
    linear.set_ylabel(f"share of {trial.runs:,} runs")
    linear.set_ylim(0, None if any(map(len, shown)) else 1)
    log.set_ylim(0.5 / trial.runs, 1.5)
    log.set_yscale("log")
    log.set_ylabel("the same, on a log scale")
    for axes in (linear, log):
        axes.set_xlabel(printable(shorten(trial.label, 70)), parse_math=False)
        if not any(map(len, shown)):
            axes.text(0.5, 0.5, "No run showed an answer.", ha="center", transform=axes.transAxes)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.locator_params(axis="x", nbins=5)
    bound = trial.bound
    picture.suptitle(
        f"With and without {printable(shorten(bound.person or '', 40))}: ε is at least "
        f"{figure(bound.observed, 3)}, and {figure(bound.declared, 3)} is declared"
        + ("" if bound.holds else ". VIOLATION"),
        parse_math=False,
    )
    picture.legend(loc="outside lower center", ncols=2, frameon=False, title=_NOTICE)
    picture.savefig(path, dpi=120)


def _edges(answers: Floats) -> Floats:
    """Return bins that each hold equally many of the values that an answer can take."""
    values = np.unique(answers.round(9))
    if len(values) < 2:
        return np.linspace(-2.5, 2.5, 6) + float(values.sum())
    low, high = np.quantile(answers, [0.0005, 0.9995], method="nearest")
    gap = float(np.diff(values).min())
    width = gap * max(np.ceil((high - low) / _BINS / gap), 1)
    edges: Floats = low - gap / 2 + width * np.arange(-1, (high - low) // width + 3)
    return edges
