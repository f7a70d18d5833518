"""Standard deviations for any model's regional estimates, by passing each point's noise through the model."""

from collections.abc import Callable, Mapping

import numpy as np

from tracermap.kinetics.core.curves import Array

Values = Mapping[str, Array]

_DRAWS = 48
_WILD = 6.0
"""A refit's change counts as no more than so many times the median one, which is four deviations."""


def propagate(fit: Callable[[Array], Values], curves: Array, noise: Array, values: Values, names: list[str]) -> Values:
    """`<name>_sd` for each name, from refits with one point at a time moved up and down by its noise."""
    points, count = curves.shape
    moves = np.eye(points)[:, :, None] * np.nan_to_num(noise)
    refits = fit((curves[:, None, None] + np.stack([moves, -moves], axis=1)).reshape(points, -1))
    result = {}
    for name in names:
        up, down = refits[name].reshape(2, points, count)
        change = np.where(np.isfinite(up - down), (up - down) / 2, np.fmax(up, down) - values[name])
        known = np.isfinite(noise).any(axis=0) & np.isfinite(values[name])
        result[f"{name}_sd"] = np.where(known, np.sqrt(np.nansum(change**2, axis=0)), np.nan)
    return result


def resample(fit: Callable[[Array], Values], curves: Array, noise: Array, values: Values, names: list[str]) -> Values:
    """Each name's root mean square change when the curves are refitted with noise added to all their points.

    Unlike `propagate`, this counts a jump between two solutions once, and includes a bias that noise causes.
    """
    points, count = curves.shape
    draws = max(_DRAWS, points)
    # Their covariance is exactly 1, so a linear model's result has no sampling error.
    unit = np.linalg.qr(np.random.default_rng(0).normal(size=(draws, points)))[0].T * np.sqrt(draws)
    refits = fit((curves[:, None] + unit[:, :, None] * np.nan_to_num(noise)[:, None]).reshape(points, -1))
    known = np.isfinite(noise).any(axis=0)
    return {name: np.where(known, _spread(refits[name].reshape(draws, count), values[name]), np.nan) for name in names}


def _spread(refits: Array, value: Array) -> Array:
    change = np.sort(np.abs(refits - value), axis=0)  # refits without a value come last
    count = np.isfinite(change).sum(axis=0)
    median = change[count // 2, np.arange(len(count))]
    tamed = np.minimum(change, np.where(median > 0, _WILD * median, np.inf))
    return np.asarray(np.sqrt(np.sum(tamed**2, axis=0, where=np.isfinite(change)) / np.where(count, count, np.nan)))
