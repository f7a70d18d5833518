"""Coarse copies of images, and how well two of them agree."""

from dataclasses import dataclass

import numpy as np

from tracermap.imaging.grid import Array, Grid, bin_volume
from tracermap.imaging.resample import Transform, moved, resample
from tracermap.imaging.voxels import Voxels

_FINEST_SPECT_ML = 0.3**3


@dataclass(frozen=True)
class Picture:
    """A copy of an image that is small enough to register quickly."""

    values: Array
    grid: Grid

    @classmethod
    def of(cls, voxels: Voxels, frame: int, grid: Grid, most_voxels: int = 300_000) -> "Picture":
        return cls.binned(voxels, frame, grid, binning(grid, most_voxels))

    @classmethod
    def binned(cls, voxels: Voxels, frame: int, grid: Grid, factors: tuple[int, ...]) -> "Picture":
        pieces = [bin_volume(voxels.read_frame(frame, s), factors) for s in voxels.piece_slices(factors[0])]
        return cls(np.nan_to_num(np.concatenate(pieces), copy=False, posinf=0, neginf=0), grid.binned(factors))

    def smoothed(self) -> "Picture":
        from scipy.ndimage import gaussian_filter

        return Picture(gaussian_filter(self.values, 0.8, mode="nearest"), self.grid)

    @property
    def body(self) -> Array:
        """Rows of RAS points, spread over where the signal is."""
        weight = np.cumsum((self.values - self.values.min()).ravel().astype(float) ** 2)
        chosen = np.searchsorted(weight, (np.arange(64) + 0.5) / 64 * weight[-1]).clip(0, self.values.size - 1)
        return self.grid.to_world(np.column_stack(np.unravel_index(chosen, self.grid.shape)))

    @property
    def centre(self) -> Array:
        weight = (self.values - self.values.min()).astype(float) ** 2 + 1e-30
        means = [
            np.average(np.arange(n), weights=weight.sum(axis=tuple({0, 1, 2} - {a})))
            for a, n in enumerate(weight.shape)
        ]
        return self.grid.to_world(np.array(means))


def binning(grid: Grid, most_voxels: int) -> tuple[int, ...]:
    """The least binning, as even in millimetres as it can be, that leaves at most so many voxels."""
    factors = np.ones(3, int)
    while grid.size / factors.prod() > most_voxels:
        sizes = np.where(np.array(grid.shape) // (factors + 1) >= 8, factors * grid.spacing, np.inf)
        if np.isinf(sizes.min()):
            break
        factors[np.argmin(sizes)] += 1
    return tuple(factors.tolist())


def spect_binning(grid: Grid, most_voxels: float) -> tuple[int, ...]:
    """To about the detail that SPECT holds."""
    return binning(grid, int(min(grid.size * grid.voxel_ml / _FINEST_SPECT_ML, most_voxels)))


def displacement(transform: Transform, points: Array) -> float:
    """The mean distance that the points move, in mm."""
    return float(np.linalg.norm(moved(points, transform) - points, axis=1).mean())


def similarity(fixed: Picture, moving: Picture, transform: Transform) -> tuple[float, float]:
    """The correlation where the two overlap, and the share of the fixed image's signal that lies there."""
    values = resample(moving.values, moving.grid, fixed.grid, 1, np.nan, transform)
    both = np.isfinite(values)
    if both.sum() < 30 or not np.ptp(values[both]) or not np.ptp(fixed.values[both]):
        return 0.0, 0.0
    signal = fixed.values - fixed.values.min()
    return float(np.corrcoef(fixed.values[both], values[both])[0, 1]), float(signal[both].sum() / signal.sum())
