"""How far the noise of blood samples can move the estimates that rest on them."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.parent_fraction import ParentFraction
from tracermap.kinetics.inputs.smoothing import Smoothed

_FIRST_PASS = 0.75
"""Minutes after the bolus has arrived, whose area sets K1."""
_LATE_SHARE = 0.27
"""DV and Ki rest this much on the input's level in the scan's second half, and otherwise on its whole area.

In simulations Patlak has 0.25, and DV from 0 for raclopride to 0.55 for a tracer as slow as PiB.
"""


def relative_deviations(
    plasma: Curve, recordings: Sequence[Smoothed], parent: ParentFraction | None, end: float
) -> dict[str, float]:
    """The relative standard deviation of what each of `dv`, `k1` and `ki` depends on. Exact samples give zeros."""
    time = plasma.time[plasma.time <= end]
    area = np.gradient(time) * np.maximum(plasma(time), 0)
    arrival = time[np.argmax(plasma(time) >= plasma(time).max() / 2)]
    whole, early, late = (
        w / (w.sum() or 1) for w in (area, area * (time < arrival + _FIRST_PASS), area * (time > end / 2))
    )
    weights = {"k1": early} | dict.fromkeys(("dv", "ki"), (1 - _LATE_SHARE) * whole + _LATE_SHARE * late)
    stacked = np.array(list(weights.values()))
    variance = _sample_variance(stacked, time, recordings)
    if parent is not None:
        variance += np.sum((stacked @ parent.errors(time)) ** 2, axis=1)
    return dict(zip(weights, np.sqrt(np.maximum(variance, 0)).tolist(), strict=True))


def _sample_variance(weights: Array, time: Array, recordings: Sequence[Smoothed]) -> Array:
    """The variance of weighted means of the input's log, from the column that sets its level."""
    for column in ("aif", "plasma", "whole_blood"):
        if parts := [each.errors[column] for each in recordings if column in each.errors]:
            sampled = np.concatenate([times for times, _ in parts])
            order = np.argsort(sampled)
            reach = weights @ np.array([np.interp(time, sampled[order], unit[order]) for unit in np.eye(len(order))]).T
            return np.asarray(np.sum(reach @ block_diag(*(covariance for _, covariance in parts)) * reach, axis=1))
    return np.zeros(len(weights))
