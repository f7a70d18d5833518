"""An image as the engine takes it: its voxels, when each slice was measured, and which voxels to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import InMemory, Voxels
from tracermap.kinetics.core.curves import Timing

CHUNK_VOXELS = 2**18
"""About as many voxels as are worked on at once."""


@dataclass(frozen=True)
class Segment(Generic[Timing]):
    """Adjacent slices that were measured at the same times."""

    slices: slice
    timing: Timing


@dataclass(frozen=True)
class TimedImage(Generic[Timing]):
    source: str
    grid: Grid
    voxels: Voxels
    segments: list[Segment[Timing]]


@dataclass(frozen=True)
class MaskedImage(TimedImage[Timing]):
    mask: Array
    """The voxels to fit."""
    missing: Array | None
    """Voxels that would be fitted but for missing values, if there are any."""
    summed: Voxels
    """One picture of the activity."""


def masked_curves(voxels: Voxels, mask: Array, rows: slice, slices: slice = slice(None)) -> Array:
    """The curves (frames, voxels) within a mask that covers these rows and slices."""
    if isinstance(voxels, InMemory) and mask.shape[1] == voxels.shape[2] and mask.all():
        return voxels.read(slices).reshape(voxels.shape[0], -1)
    inside = np.zeros((len(mask), *voxels.shape[2:]), bool)
    inside[:, rows] = mask
    index = np.flatnonzero(inside)
    curves = np.empty((voxels.shape[0], len(index)), np.float32)
    for frame, out in enumerate(curves):
        np.take(voxels.read_frame(frame, slices), index, out=out, mode="clip")
    return curves


def region_sums(voxels: Voxels, regions: Sequence[Region], slices: slice = slice(None)) -> tuple[Array, Array]:
    """Sums of the finite values and how many those are, both shaped (frames, regions)."""
    sums, counts = np.zeros((2, voxels.shape[0], len(regions)))
    low, high, _ = slices.indices(voxels.shape[1])
    low = max(low, min((region.box[0].start for region in regions), default=high))
    high = min(high, max((region.box[0].stop for region in regions), default=low))
    step = max(16 * CHUNK_VOXELS // (voxels.shape[0] * voxels.shape[2] * voxels.shape[3]), 1)
    for first in range(low, high, step):
        block = voxels.read(slice(first, min(first + step, high)))
        for index, region in enumerate(regions):
            total, count = region.sums(block, first)
            sums[:, index] += total
            counts[:, index] += count
    return sums, counts
