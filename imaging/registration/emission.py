"""One therapy image aligned with another, of the same cycle or of another."""

from dataclasses import dataclass, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.registration.following import emission_picture, follow_organs
from tracermap.imaging.registration.mutual_information import rigid
from tracermap.imaging.registration.pictures import Picture, displacement, similarity
from tracermap.imaging.registration.tracking import Tracker
from tracermap.imaging.registration.transforms import Deformation
from tracermap.imaging.registration.warp import Warp
from tracermap.imaging.resample import Transform
from tracermap.imaging.voxels import Voxels

FEWEST_SLICES = 4
_LEAST_CORRELATION, _LEAST_OVERLAP, _MOST_ROTATION = 0.5, 0.3, np.radians(30)
_CORRELATION_SLACK = 0.02
_BLADDER_ML, _MOST_HOT_SHARE, _MOST_CONTRAST = 500.0, 0.05, 6.0
"""A full bladder can outweigh all else, so nothing counts as many times hotter than the tissue beyond that volume."""
_STILL = 0.2
"""Of a voxel. Resampling for less would blur more than it corrects."""


@dataclass(frozen=True)
class Alignment:
    transform: Transform = None
    moved_mm: float = 0.0
    correlation: float | None = None
    deformation: Deformation | None = None

    @property
    def warp(self) -> Warp:
        return Warp.of(self.transform, self.deformation)


@dataclass(frozen=True)
class Failure:
    """The words for a registration that fails."""

    source: str
    target: str
    way_out: str


def pose_picture(voxels: Voxels, frame: int, grid: Grid) -> Picture:
    """The root keeps hot spots and their noise from outweighing anatomy."""
    picture = Picture.of(voxels, frame, grid)
    hottest = min(_BLADDER_ML / (picture.grid.size * picture.grid.voxel_ml), _MOST_HOT_SHARE)
    ceiling = _MOST_CONTRAST * np.quantile(picture.values, 1 - hottest)
    values = np.clip(picture.values, 0, ceiling if ceiling > 0 else np.inf)
    return Picture(np.sqrt(values / np.float32(values.max() or 1), dtype=np.float32), picture.grid)


def pose(sharp_fixed: Picture, sharp_moving: Picture, voxel_mm: float, failure: Failure) -> Alignment:
    """The rigid alignment, on mutual information and then on fine detail."""
    fixed, moving = sharp_fixed.smoothed(), sharp_moving.smoothed()
    transform, tracker = rigid(fixed, moving), Tracker.around(fixed)
    correlation, overlap = similarity(fixed, moving, transform)
    precise = tracker.transform(tracker.sharpened(sharp_fixed, sharp_moving, np.array(transform.GetParameters())))
    # Where anatomy has deformed, fine detail may have no one pose, and the coarse answer stands.
    if (found := similarity(fixed, moving, precise))[0] > correlation - _CORRELATION_SLACK:
        transform, (correlation, overlap) = precise, found
    turned = np.abs(transform.GetParameters()[:3]).max()
    if not (correlation >= _LEAST_CORRELATION and overlap >= _LEAST_OVERLAP and turned <= _MOST_ROTATION):
        raise InputError(
            failure.source,
            f"its registration to {failure.target} failed (correlation {correlation:.2f}, overlap {overlap:.0%}, "
            f"rotation {np.degrees(turned):.0f}°). {failure.way_out}",
        )
    moved = displacement(transform, fixed.body)
    return Alignment(transform if moved > _STILL * voxel_mm else None, moved, correlation)


def align_cycles(
    fixed: Voxels, fixed_grid: Grid, moving: Voxels, moving_grid: Grid, failure: Failure, *, follow: bool
) -> Alignment:
    """How one cycle's activity, or its integral, lies against another's. With `follow`, each organ is followed too."""
    if min(*fixed_grid.shape, *moving_grid.shape) < FEWEST_SLICES:
        raise InputError(failure.source, "it has too few slices to register. Use --register off.")
    images = (fixed, 0, fixed_grid), (moving, 0, moving_grid)
    first, other = (pose_picture(*image) for image in images)
    if first.grid.matches(other.grid) and np.allclose(first.values, other.values, atol=1e-3):
        return Alignment(correlation=1.0)
    posed = pose(first, other, min(moving_grid.spacing), failure)
    if not follow:
        return posed
    first, other = (emission_picture(*image) for image in images)
    return replace(posed, deformation=next(follow_organs(first, [(other, posed.warp)])))
