"""Frames and slices that hold nothing where there must be tracer. They are missing data, not zero activity."""

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import Voxels

_FILLED = 0.02


def slice_totals(voxels: Voxels) -> Array:
    """(frames, slices), leaving out values that are not finite."""
    totals = np.zeros(voxels.shape[:2])
    for frame, first, values in voxels.pieces():
        sums = np.einsum("zyx->zy", values).sum(axis=1, dtype=float)
        totals[frame, first : first + len(values)] = (
            sums if np.isfinite(sums).all() else np.where(np.isfinite(values), values, 0).sum(axis=(1, 2))
        )
    return totals


def emptied(curves: Array, risen: float = 0.3) -> Array:
    """Where curves (frames, n) are exactly zero after they have `risen` to this share of their peak."""
    reached = np.maximum.accumulate(np.nan_to_num(curves), axis=0)
    return np.asarray(
        (curves == 0) & (reached > _FILLED * np.nanmax(curves, initial=0)) & (reached > risen * reached[-1])
    )
