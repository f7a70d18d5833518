"""Where each point of one image lies in another, and images and regions carried that way."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.imaging.grid import Array, Grid, bin_volume
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.interpolation import NO_FIELD, interpolate
from tracermap.imaging.registration.transforms import Deformation
from tracermap.imaging.resample import Transform, moved
from tracermap.imaging.voxels import Store, Voxels

_SPLINE_MARGIN = 6
_COARSE_MM = 1.6
"""Voxels larger than this under-sample the image, so that linear interpolation would blur small lesions."""
_ZYX = np.eye(4)[[2, 1, 0, 3]]


@dataclass(frozen=True, eq=False)
class Warp:
    """A point of the target is shifted by the deformation, and then taken to the source by the matrix (RAS mm)."""

    matrix: Array = field(default_factory=lambda: np.eye(4))
    deformation: Deformation | None = None

    @classmethod
    def of(cls, rigid: Transform, deformation: Deformation | None = None) -> Self:
        origin, *axes = moved(np.r_[np.zeros((1, 3)), np.eye(3)], rigid)
        return cls(np.r_[np.c_[np.transpose(axes - origin), origin], [[0, 0, 0, 1]]], deformation)

    @property
    def is_identity(self) -> bool:
        return self.deformation is None and np.array_equal(self.matrix, np.eye(4))

    @cached_property
    def reach_mm(self) -> float:
        """The furthest that the deformation shifts a point along any axis."""
        return 0.0 if self.deformation is None else float(np.abs(self.deformation.shifts).max())

    def to_target(self, points: Array) -> Array:
        """Rows of the source's points, by the rigid part alone."""
        return _through(np.linalg.inv(self.matrix), points)

    def source_box(self, part: Grid, source: Grid, margin: int) -> tuple[slice, ...]:
        """The voxels of the source that a part of the target draws on."""
        return source.box_around(_through(self.matrix, part.corners), margin + self._reach_in(source))

    def target_box(self, part: Grid, target: Grid) -> tuple[slice, ...]:
        """The voxels of the target that may draw on a part of the source."""
        margin = 1 + int(max(part.spacing) / min(target.spacing)) + self._reach_in(target)
        return target.box_around(self.to_target(part.corners), margin)

    def sample(self, values: Array, source: Grid, target: Grid, *, spline: bool, outside: float = np.nan) -> Array:
        """The source's values at the target's voxels, as they are."""
        return self._interpolated(values, source, target, spline, outside, np.inf)

    def carry_activity(self, values: Array, source: Grid, target: Grid, *, spline: bool) -> Array:
        """The same for a concentration, whose total is conserved. It is NaN where the source has no values."""
        holes, background = ~np.isfinite(values), self.deformation.background if self.deformation else np.inf
        carried = self._interpolated(np.where(holes, 0, values), source, target, spline, np.nan, background)
        if holes.any():
            carried[self.sample(holes, source, target, spline=False, outside=0) > 0.01] = np.nan
        return carried

    def carry_region(self, region: Region, source: Grid, target: Grid) -> Region:
        """The target's voxels that the region covers most, as many as make up its volume."""
        box = self.target_box(source.crop(region.box), target) if region.size else (slice(0, 0),) * 3
        part, inside = target.crop(box), np.zeros((1, 1, 1), bool)
        if part.size:
            own = source.crop(region.box).padded(1)
            shares = self.sample(np.pad(region.inside, 1), own, part, spline=False, outside=0)
            ranked = np.sort(shares[shares > 0])[::-1]
            inside = shares >= ranked[max(round(float(ranked.sum(dtype=float))), 1) - 1] if len(ranked) else inside
        return Region.of(region.name, region.label, inside, [span.start for span in box])

    def _reach_in(self, grid: Grid) -> int:
        return int(np.ceil(np.sqrt(3) * self.reach_mm / min(grid.spacing)))

    def _interpolated(
        self, values: Array, source: Grid, target: Grid, spline: bool, outside: float, background: float
    ) -> Array:
        to_index, from_index = _ZYX @ np.linalg.inv(source.affine) @ self.matrix, target.affine @ _ZYX
        steps, to_field = NO_FIELD, np.eye(4)
        if bend := self.deformation:
            steps = np.concatenate(
                [bend.shifts.astype(float) @ to_index[:3, :3].T, self._stretch[..., None]], axis=-1, dtype="f4"
            )
            to_field = _ZYX @ np.linalg.inv(bend.grid.affine) @ from_index
        # Rounding keeps a whole number of voxels whole, so that what has not moved is left exactly as it is.
        to_source = np.round(to_index @ from_index, 9)[:3]
        return interpolate(
            values, target.shape, to_source, steps, to_field[:3], spline=spline, outside=outside, background=background
        )

    @cached_property
    def _stretch(self) -> Array:
        """How much more of the source than its own volume each node draws on."""
        assert self.deformation is not None
        steps = self.deformation.shifts.astype(float) @ (_ZYX @ np.linalg.inv(self.deformation.grid.affine))[:3, :3].T
        z, y, x = (np.gradient(steps, axis=axis) + unit for axis, unit in enumerate(np.eye(3)))
        return np.asarray(np.sum(z * np.cross(y, x), axis=-1) - 1)


def resample_frame(
    voxels: Voxels, frame: int, source: Grid, target: Grid, warp: Warp, out: Store, out_frame: int, *,
    spline: bool | None = None, extend: bool = False,
) -> None:  # fmt: skip
    """Resample a concentration slab by slab, conserving its total. Where the source has no voxels the result is NaN.

    With `extend`, the source's edge values carry on outside it instead.
    """
    # Much finer voxels are averaged first, since sampling would miss most of them.
    along = np.abs(source.direction.T @ target.direction).argmax(axis=1)[::-1]
    ratio = np.array(target.spacing)[2 - along] / source.spacing
    factors = tuple(int(n) for n in np.minimum(np.maximum(ratio + 0.35, 1), source.shape))
    spline = min(source.binned(factors).spacing) > _COARSE_MM if spline is None else spline
    for slices in out.piece_slices():
        part = target.crop((slices,))
        if warp.is_identity and source.matches(target):
            out.write(out_frame, slices.start, voxels.read_frame(frame, slices))
            continue
        needed = warp.source_box(part, source, _SPLINE_MARGIN * max(factors))[0]
        needed = slice(needed.start // factors[0] * factors[0], needed.stop)
        values = np.full(part.shape, np.nan, np.float32)
        if needed.stop - needed.start >= factors[0]:
            slab, grid = bin_volume(voxels.read_frame(frame, needed), factors), source.crop((needed,)).binned(factors)
            if extend:
                slab, grid = np.pad(slab, _SPLINE_MARGIN, "edge"), grid.padded(_SPLINE_MARGIN)
            values = warp.carry_activity(slab, grid, part, spline=spline)
        out.write(out_frame, slices.start, values)


def _through(matrix: Array, points: Array) -> Array:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])
