"""The noise around each voxel, and the spots that stand out from it. Both look only at what is near."""

import numpy as np

from tracermap.kinetics.core.curves import Array, Layout

_LAG = 3
"""Voxels this far apart share almost none of their noise."""
NOISE_REACH = 2
"""Along z and y, where an image is cut into pieces. Differences are taken along x, where it never is."""
_REACH_ALONG_X = 4
_MEAN_ROOT_DIFFERENCE = 0.978
"""Of two normal variables of unit variance. Unlike the mean square, the mean root hardly heeds an edge."""
_STANDING_OUT = (2.0, 3.0)
"""In deviations of the noise. Between these, a spot goes from being smoothed to keeping all that was measured."""


def local_variance(values: Array, layout: Layout) -> Array:
    """The variance of the noise around each voxel. NaN marks values that say nothing of it."""
    volume = np.full(layout.mask.shape, np.nan, np.float32)
    volume[layout.mask] = values
    change, sums = np.sqrt(np.abs(volume[..., _LAG:] - volume[..., :-_LAG])), np.zeros((2, *volume.shape), np.float32)
    known = np.array([np.fmax(change, 0), np.isfinite(change)], np.float32)
    sums[..., _LAG:] += known  # each difference counts at both its ends
    sums[..., :-_LAG] += known
    total, count = (each[layout.mask] for each in _box_sums(sums, (NOISE_REACH, NOISE_REACH, _REACH_ALONG_X)))
    mean = total / np.maximum(count, 1) / np.float32(_MEAN_ROOT_DIFFERENCE)
    return np.asarray(np.square(np.square(mean)))


def standing_out(
    values: Array, variance: Array, correlation: tuple[float, float, float], layout: Layout, reach: int
) -> Array:
    """From 0 to 1, whether a voxel and those that touch it are together hotter than all within `reach` of it.

    A small lesion may be plain as a whole while none of its voxels is. `variance` and the result are for the core.
    """
    volumes = np.zeros((2, *layout.mask.shape), np.float32)
    volumes[0][layout.mask], volumes[1] = values, layout.mask
    core = np.flatnonzero(layout.mask)[layout.core_voxels]
    (near, near_count), (wide, wide_count) = (
        _box_sums(volumes, (each,) * 3).reshape(2, -1).take(core, axis=1) for each in (1, reach)
    )
    # How much more the mean of 3 x 3 x 3 voxels varies than it would if their noise were independent.
    shared = np.prod([1 + (4 * rho + 2 * rho**4) / 3 for rho in correlation])
    excess = (near / near_count - wide / wide_count) / np.sqrt(variance * shared / near_count + 1e-30)
    return np.asarray(np.clip((excess - _STANDING_OUT[0]) / (_STANDING_OUT[1] - _STANDING_OUT[0]), 0, 1))


def _box_sums(volumes: Array, reaches: tuple[int, ...]) -> Array:
    """Added in one order, so that a sum does not depend on where a slab begins as a running one would."""
    for axis, reach in enumerate(reaches, start=1):
        source, volumes = np.moveaxis(volumes, axis, 0), volumes.copy()
        target = np.moveaxis(volumes, axis, 0)
        for step in range(1, reach + 1):
            target[step:] += source[:-step]
            target[:-step] += source[step:]
    return volumes
