"""What a report shows of an image beside its maps: pictures to lay them over, and the voxels' curves.

Both are coarse where the image is large, and are saved with the result, so that a loaded one draws the same page.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.results.maps import View

BRIGHTEST = 63
"""The code of white in a backdrop."""
_MOST_VOXELS = 1_200_000
_DENSITY = ((0, 0.85, 1.2, 1.8), (0, 0.2, 0.8, 1))
"""g/mL and their greys. Soft tissue gets most of the scale, and lung and bone still show."""


@dataclass(frozen=True)
class Lattice:
    """Cells of `step` voxels that cover a box of a grid from its `start`, all as (z, y, x)."""

    start: tuple[int, ...]
    step: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def over(cls, box: Sequence[slice], spacing: Sequence[float], most: float) -> Self:
        """The finest with at most so many cells. They stay as near to cubes as they can."""
        sizes, step = np.array([span.stop - span.start for span in box]), np.ones(3, int)
        while np.prod(-(-sizes // step), dtype=float) > max(most, 1):
            step[np.argmin(np.where(step < sizes, step * np.array(spacing), np.inf))] += 1
        return cls(tuple(span.start for span in box), tuple(step.tolist()), tuple((-(-sizes // step)).tolist()))

    @property
    def indices(self) -> list[Array]:
        """Along each axis, the voxel that stands for each cell, which is its first."""
        return [first + step * np.arange(n) for first, step, n in zip(self.start, self.step, self.shape, strict=True)]

    def sample(self, voxels: Voxels, frame: int = 0) -> Array:
        z, (y, x) = self.indices[0], self.strides[1:]
        parts = [(part, z[(z >= part.start) & (z < part.stop)] - part.start) for part in voxels.piece_slices()]
        return np.concatenate([voxels.read_frame(frame, part)[:, y, x][own] for part, own in parts if len(own)])

    @property
    def strides(self) -> list[slice]:
        return [slice(each[0], each[-1] + 1, step) for each, step in zip(self.indices, self.step, strict=True)]


@dataclass(frozen=True)
class Backdrop:
    """A grey picture on the maps' grid, with codes from 0 to `BRIGHTEST`."""

    title: str
    kind: Literal["anatomy", "activity", "scan"]
    """A scan is one of several that were registered to each other."""
    lattice: Lattice
    codes: Array

    @classmethod
    def of_activity(cls, title: str, voxels: Voxels, view: View) -> Self:
        lattice = Lattice.over(view.box, view.grid.spacing, _MOST_VOXELS)
        return cls(title, "activity", lattice, _coded(_by_root(lattice.sample(voxels))))

    @classmethod
    def of_scans(cls, stack: Voxels, hours: Array, view: View) -> list[Self]:
        lattice = Lattice.over(view.box, view.grid.spacing, _MOST_VOXELS * min(2 / len(hours), 1))
        return [
            cls(f"Scan at {time:.1f} h", "scan", lattice, _coded(_by_root(lattice.sample(stack, frame))))
            for frame, time in enumerate(hours.tolist())
        ]

    @classmethod
    def of_density(cls, voxels: Voxels, view: View) -> Self:
        lattice = Lattice.over(view.box, view.grid.spacing, _MOST_VOXELS)
        return cls("CT", "anatomy", lattice, _coded(np.interp(lattice.sample(voxels), *_DENSITY)))


@dataclass(frozen=True)
class ModelCurves:
    """The model's fits to typical curves of the image. The viewer blends a voxel's fitted curve from them."""

    times: Array
    curves: Array
    """(curves, times), with NaN at the times that the model does not describe."""
    levels: Array
    """Each curve's value of the main map, which grows in proportion to the curve."""
    tails: Array | None
    """For therapy, the share of each curve's integral that lies beyond the last scan."""


@dataclass(frozen=True)
class CurveBlocks:
    """The mean curves in the cells of a lattice, over slices that were measured at the same times."""

    lattice: Lattice
    last_slice: int
    inside: Array
    """True for the cells that have a curve."""
    times: Array
    weights: Array
    """Of the times, for least squares."""
    measured: Array
    """(times, cells with a curve), as the upper 16 bits of float32."""
    levels: Array
    """Each cell's mean of the main map, likewise."""
    model: int | None
    """Which of the `ModelCurves` is nearest in time."""


@dataclass(frozen=True)
class VoxelCurves:
    blocks: list[CurveBlocks]
    models: list[ModelCurves]
    time_label: str
    value_label: str
    level_title: str


@dataclass(frozen=True)
class Preview:
    backdrops: list[Backdrop] = field(default_factory=list)
    """The viewer opens over the first."""
    curves: VoxelCurves | None = None
    statuses: Array | None = None
    """For a dose, which has none of its own: the status of each voxel's TIA, on the whole grid."""


def rounded(values: Array, bits: int) -> Array:
    """The bits of float32 values, rounded to so many of the mantissa's 23. What is not finite becomes NaN."""
    plain = np.where(np.isfinite(values), values, np.nan).astype("<f4", copy=False).view("<u4")
    return np.asarray((plain + np.uint32(1 << (22 - bits))) & np.uint32(2**32 - 2 ** (23 - bits)))


def _by_root(values: Array) -> Array:
    """The root of the activity shows both the body and its hot spots."""
    root = np.sqrt(np.fmax(values, 0))
    some = root.ravel()[:: 2 * (root.size // 200_000) + 1]
    return np.asarray(root / (np.percentile(some[some > 0], 99.8) if np.any(some > 0) else 1))


def _coded(greys: Array) -> Array:
    return np.asarray(np.fmin(np.fmax(greys, 0), 1) * BRIGHTEST + 0.5).astype(np.uint8)
