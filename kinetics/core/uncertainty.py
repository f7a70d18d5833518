"""Standard deviations for any model's regional estimates, by passing each point's noise through the model."""

from collections.abc import Callable, Mapping

import numpy as np

from tracermap.kinetics.core.curves import Array

Values = Mapping[str, Array]


def residual_noise(curves: Array, fitted: Array, variance: Array, parameters: Array | int) -> Array:
    """Each point's standard deviation: `variance` gives its pattern, and each curve's residuals its scale."""
    scaled = (curves - fitted) ** 2 / variance
    freedom = np.isfinite(scaled).sum(axis=0) - parameters
    return np.asarray(np.sqrt(variance * np.nansum(scaled, axis=0) / np.where(freedom > 0, freedom, np.nan)))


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
