"""Exact discrete Laplace noise, against OpenDP's sampler for the same distribution."""

from fractions import Fraction

from benchmarks.setting import Setting
from benchmarks.table import Table, against, duration
from benchmarks.timing import in_turns
from dpsql.privacy.samplers import discrete_laplace

DRAWS = 100_000
SCALES = (1, 10**6)
TARGET = 1 / 5  # of OpenDP's time


def measure(setting: Setting) -> Table:
    return Table([_row(scale, setting.repeats) for scale in SCALES])


def _row(scale: int, repeats: int) -> dict[str, str]:
    import opendp.prelude as dp  # slow to import, and no other section needs it

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    laplace, zeros = space >> dp.m.then_laplace(float(scale)), [0] * DRAWS
    ours, theirs = in_turns(
        repeats, lambda _: discrete_laplace(Fraction(scale), DRAWS), lambda _: laplace(zeros)
    )
    return {
        "noise": f"{DRAWS:,} draws at scale {scale:,}",
        "dpsql": duration(ours.median),
        "OpenDP": duration(theirs.median),
        **against(TARGET, ours.median / theirs.median, "×"),
    }
