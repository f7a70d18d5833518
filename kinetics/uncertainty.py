"""Standard deviations for any model's regional estimates, by passing each point's noise through the model."""

import numpy as np

from tracermap.kinetics.model import Array, Block, Fit, Model, Timing


def residual_noise(curves: Array, fitted: Array, variance: Array, parameters: int) -> Array:
    """Each point's standard deviation: `variance` gives its pattern, and each curve's residuals its scale."""
    scaled = (curves - fitted) ** 2 / variance
    freedom = np.isfinite(scaled).sum(axis=0) - parameters
    return np.sqrt(variance * np.nansum(scaled, axis=0) / np.where(freedom > 0, freedom, np.nan))


def add_deviations(model: Model[Timing], block: Block[Timing], fit: Fit, noise: Array, names: list[str]) -> None:
    """Add `<name>_sd` to the fit, from refits with one point at a time moved up and down by its noise."""
    points, count = block.curves.shape
    moves = np.eye(points)[:, :, None] * np.nan_to_num(noise)
    moved = block.curves[:, None, None] + np.stack([moves, -moves], axis=1)
    refits = model.fit(block.having(moved.reshape(points, -1))).values
    for name in names:
        up, down = refits[name].reshape(2, points, count)
        change = np.where(np.isfinite(up - down), (up - down) / 2, np.fmax(up, down) - fit.values[name])
        known = np.isfinite(noise).all(axis=0) & np.isfinite(fit.values[name])
        fit.values[f"{name}_sd"] = np.where(known, np.sqrt(np.nansum(change**2, axis=0)), np.nan)
