"""Photon dose is smooth far from its source, so the later part of each track is scored on coarser cells.

Each scale has cells twice as wide as the one before, and scores the tracks between two lengths. The scales' weights
add up to 1 at every length. What is interpolated is the kerma of each material, so bone keeps its sharp edges.
"""

from dataclasses import dataclass

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.curves import Array

_COARSE_CM = 1.1
"""The coarsest cells are this wide, or up to twice as wide. Beyond that, bone's shielding of itself is lost."""
_MOST_CELLS, _SHORTEST_SIDE = 2**20, 16
_HANDOVER = np.array([1.5, 4.5])
"""The lengths of track, in its own cells, over which a scale takes over from the finer one."""
_ENDLESS_CM = 1e6
_SHARPENING = 1 / 8
"""A cell's mean and linear interpolation blur by a variance of a quarter of a cell squared, which this undoes."""
_WEIGHTS = np.array([3 + 5 * _SHARPENING, 1 - _SHARPENING, -3 * _SHARPENING, -_SHARPENING], np.float32) / 4
"""In a fine cell, those of its own coarse cell, the nearer neighbour, the other one, and the next beyond the nearer."""


@dataclass(frozen=True)
class Scale:
    shape: tuple[int, ...]
    cm: Array
    window: Array
    """The four lengths of track between which its weight rises and falls."""
    factors: Array
    """How many of its cells make one of the next scale's, along each axis."""

    def cells_within(self, cm: float) -> Array:
        return np.asarray(np.minimum(np.ceil(cm / self.cm) + 1, self.shape).astype(int))


def scales_for(shape: tuple[int, ...], spacing_mm: tuple[float, ...]) -> list[Scale]:
    """From the image's own voxels to cells of which one array can hold the whole image."""
    sides, cm, rise, scales = np.array(shape), np.array(spacing_mm) / 10, np.array([-2.0, -1.0]), []
    while (cm.min() < _COARSE_CM or sides.prod() > _MOST_CELLS) and sides.max() > _SHORTEST_SIDE:
        factors = np.where(cm < 1.5 * cm.min(), 2, 1)
        fall = _HANDOVER * (cm * factors)[factors > 1].max()
        scales.append(Scale(tuple(sides.tolist()), cm, np.concatenate([rise, fall]), factors))
        sides, cm, rise = -(-sides // factors), cm * factors, fall
    endless = np.array([*rise, _ENDLESS_CM, 2 * _ENDLESS_CM])
    return [*scales, Scale(tuple(sides.tolist()), cm, endless, np.ones(3, int))]


@compiled
def coarsened(activity: Array, centroids: Array, tissue: Array, factors: Array) -> Array:
    """The next scale's activity, its centroid in each cell (z, y and x, from 0 to 1), its soft tissue and its bone."""
    fz, fy, fx = factors[0], factors[1], factors[2]
    nz, ny, nx = activity.shape
    cells = np.zeros((6, -(-nz // fz), -(-ny // fy), -(-nx // fx)), np.float32)
    share = 1 / (fz * fy * fx)
    for z, y, x in np.ndindex(activity.shape):
        k, j, i, amount = z // fz, y // fy, x // fx, share * activity[z, y, x]
        cells[4, k, j, i] += share * tissue[z, y, x, 0]
        cells[5, k, j, i] += share * tissue[z, y, x, 1]
        if amount > 0:
            cells[0, k, j, i] += amount
            for axis, index in enumerate((z, y, x)):
                place = (index % factors[axis] + (centroids[axis, z, y, x] if len(centroids) else 0.5)) / factors[axis]
                cells[1 + axis, k, j, i] += (place - cells[1 + axis, k, j, i]) * amount / max(cells[0, k, j, i], amount)
    return cells


def refined(coarse: Array, factors: Array) -> Array:
    """Values (material, z, y, x) on the finer scale. The outermost two cells are right only at the image's faces."""
    for axis in np.flatnonzero(factors > 1)[::-1] + 1:  # the last axis is the slowest, so it goes while it is small
        padded = np.pad(coarse, [(2 * (each == axis),) * 2 for each in range(4)], "edge")
        lanes = padded.reshape(int(np.prod(coarse.shape[:axis])), -1)
        fine = _halved(lanes, int(np.prod(coarse.shape[axis + 1 :])))
        coarse = fine.reshape(*coarse.shape[:axis], -1, *coarse.shape[axis + 1 :])
    return coarse


@compiled
def _halved(lanes: Array, stride: int) -> Array:
    """Two cells for each of a lane's, but for its outer two at each end. Neighbours lie `stride` values apart."""
    count = lanes.shape[1] // stride - 4
    fine = np.empty((len(lanes), count, 2, stride), np.float32)
    own, near, behind, far = _WEIGHTS
    for lane in range(len(lanes)):
        cells = lanes[lane].reshape(-1, stride)
        for n in range(count):
            for i in range(stride):
                a, b, c, d, e = cells[n, i], cells[n + 1, i], cells[n + 2, i], cells[n + 3, i], cells[n + 4, i]
                fine[lane, n, 0, i] = own * c + near * b + behind * d + far * a
                fine[lane, n, 1, i] = own * c + near * d + behind * b + far * e
    return fine
