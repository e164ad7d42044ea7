"""Choose a cap on each person's rows, from a noisy count of people by how many rows they have.

Each person is in one bin of that count, so it is an ordinary measurement with a cap of 1.
"""

import math
from typing import NamedTuple

import numpy as np

from dpsql.postprocess.estimates import Floats, stands_clear

# Bin i holds those with more than LADDER[i - 1] rows, and at most LADDER[i].
LADDER = tuple(sorted({math.floor(2 ** (step / 2)) for step in range(49)}))
# Clipping is called large where this share of the people could be over the cap.
_NOTICEABLE = 0.005


class Choice(NamedTuple):
    cap: int
    note: str


def choose_cap(counts: Floats, margin: float) -> Choice:
    """Take the noisy number of people in each bin, with one more bin for all above the ladder."""
    scale, size = margin / math.log(20), len(counts)
    clear = np.flatnonzero(stands_clear(counts, margin, size))
    # Noise alone must not pick a far bin, since each step up adds 41% to the noise.
    start = clear[-1] if len(clear) else np.argmax(counts - scale * np.arange(size) / 4)
    # A thin tail is followed while its bins pay for themselves, and then one step more.
    gains = np.cumsum([0, *(counts[start + 1 :] - max(2 * scale, 0.5))])
    chosen = min(int(start + np.argmax(gains)) + 1, len(LADDER) - 1)
    people = max(float(counts[: chosen + 1].sum()), 1)
    near = counts[chosen + 1 : chosen + 5]
    above, doubt = max(round(near.sum()), 0), round(margin * math.sqrt(len(near)))
    note = (
        f"Each person counts for at most {LADDER[chosen]:,} rows, a cap chosen privately. "
        f"About {above:,} ± {doubt:,} people have more. A few with far more would go unseen, and "
        "the intervals leave clipping out."
    )
    if max(above, 2 * doubt) > _NOTICEABLE * people:
        note += (
            " Clipping may be large: there are too few people "
            "to find the heaviest at this ε. Raise ε, or have the owner declare max_rows."
        )
    return Choice(LADDER[chosen], note)
