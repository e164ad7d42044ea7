"""Make a column of noisy counts or sums presentable without changing what it adds up to."""

import numpy as np

from dpsql.postprocess.estimates import Floats


def whole(values: Floats) -> Floats:
    """Round to integers that keep the rounded total, by the largest remainders.

    >>> whole(np.array([1.4, 1.4, 1.2])).tolist()
    [2.0, 1.0, 1.0]
    """
    floors = np.floor(values)
    remainders = np.nan_to_num(values - floors)
    if raised := round(remainders.sum()):
        floors[np.argsort(-remainders, kind="stable")[:raised]] += 1
    return floors


def non_negative(values: Floats, margins: Floats, exact_total: bool) -> Floats:
    """Raise negative values to 0, and take what that adds from the others.

    It is taken from the values that are lost in the noise, so that thousands of empty groups
    neither inflate the total nor eat into the real ones. What those cannot cover comes from the
    rest only if it is small beside their own noise, or if the total is public.

    >>> non_negative(np.array([-3.0, 4.0, 1.0, 500.0]), np.full(4, 3.0), False).tolist()
    [0.0, 2.0, 0.0, 500.0]
    """
    if not (values < 0).any():
        return values
    result = values.copy()
    small = values < margins * np.log(20 * len(values)) / np.log(20)
    large = ~small & ~np.isnan(values)
    shortfall = -min(values[small].sum(), 0)
    result[small] = _with_total(values[small], values[small].sum())
    if large.any() and shortfall and (exact_total or shortfall <= margins[large].sum() / 2):
        result[large] = _with_total(values[large], values[large].sum() - shortfall)
    return result


def _with_total(values: Floats, total: float) -> Floats:
    """Return the nearest non-negative values that add up to `total`: all less one amount."""
    if total <= 0:
        return np.zeros_like(values)
    descending = np.sort(values)[::-1]
    amounts = (np.cumsum(descending) - total) / np.arange(1, len(values) + 1)
    return np.maximum(values - float(amounts.max()), 0)
