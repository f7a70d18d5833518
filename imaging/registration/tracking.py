"""Precise rigid poses of emission images whose contrast changes from one to the next.

Mutual information turns a still, round head by degrees as its contrast shifts. Here only fine detail is compared, and
the template is scaled to the frame place by place, so that an edge counts for where it is and not for its height.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter

from tracermap.imaging.grid import LPS, Array, Grid, bin_volume
from tracermap.imaging.registration.pictures import Picture
from tracermap.imaging.resample import Transform, resample

_BLOCK = 7
"""Voxels a side. Blocks disagree about a step as far as it is uncertain."""
_GAIN_SIGMA = 2.5
_MOST_STEPS = 12


@dataclass(frozen=True)
class Tracker:
    """A pose is three angles (radians) and three shifts (mm), about and along left, posterior and superior."""

    centre: Array
    radius: float

    @classmethod
    def around(cls, picture: Picture) -> Self:
        return cls(picture.centre, float(np.linalg.norm(picture.body - picture.centre, axis=1).mean()) + 1e-3)

    def transform(self, pose: Array) -> Transform:
        import SimpleITK as sitk

        return sitk.Euler3DTransform((LPS[:3, :3] @ self.centre).tolist(), *pose[:3].tolist(), pose[3:].tolist())

    def distance(self, pose: Array) -> Array:
        """How far a pose, or each row of poses, moves a typical point of the head, in mm."""
        turn, shift = np.linalg.norm(pose[..., :3], axis=-1), np.linalg.norm(pose[..., 3:], axis=-1)
        return np.asarray(np.hypot(np.sqrt(2 / 3) * self.radius * turn, shift))

    def evident_moves(self, pictures: list[Picture]) -> Array:
        """A quick look, without resampling: each picture's pose against the others, less what may be chance."""
        details = [_detail(picture, 1) for picture in pictures]
        total = np.sum([detail.values for detail in details], axis=0)
        return np.array([_beyond_chance(*self._step(d.values, total - d.values, d.grid)) for d in details])

    def poses(self, pictures: list[Picture]) -> Array:
        """Each picture's pose against the first: from coarse to fine against those before it, then against all."""
        scales = [scale for scale in (4, 2) if min(pictures[0].grid.shape) >= 8 * scale] + [1]
        pyramids = [[_detail(picture, scale) for scale in scales] for picture in pictures]
        poses, templates = np.zeros((len(pictures), 6)), [detail.values for detail in pyramids[0]]
        for index, pyramid in enumerate(pyramids[1:], start=1):
            poses[index] = poses[index - 1]
            for detail, template in zip(pyramid, templates, strict=True):
                poses[index] = self._refined(detail, template, poses[index], cautious=detail is not pyramid[-1])
            aligned = [np.nan_to_num(self._aligned(detail, poses[index])) for detail in pyramid]
            templates = [0.8 * old + new for old, new in zip(templates, aligned, strict=True)]
        aligned = [
            np.nan_to_num(self._aligned(pyramid[-1], pose)) for pyramid, pose in zip(pyramids, poses, strict=True)
        ]
        total = np.sum(aligned, axis=0)
        for index, pyramid in enumerate(pyramids):
            poses[index] = self._refined(pyramid[-1], total - aligned[index], poses[index], cautious=False)
        return np.asarray(poses - poses[0])

    def sharpened(self, fixed: Picture, moving: Picture, pose: Array) -> Array:
        """A pose that is right to a voxel or so, made precise."""
        template, detail = matching_details(fixed, moving, 0.5)
        return self._refined(detail, template.values, pose, cautious=False, grid=template.grid)

    def _aligned(self, detail: Picture, pose: Array, grid: Grid | None = None) -> Array:
        return resample(detail.values, detail.grid, grid or detail.grid, 1, np.nan, self.transform(pose))

    def _refined(
        self, detail: Picture, template: Array, pose: Array, *, cautious: bool, grid: Grid | None = None
    ) -> Array:
        grid = grid or detail.grid
        voxel = min(grid.spacing)
        for _ in range(_MOST_STEPS):
            step, error = self._step(self._aligned(detail, pose, grid), template, grid)
            step = _beyond_chance(step, error) if cautious else step
            size = float(self.distance(step))
            pose = pose + step * voxel / max(size, voxel)
            if size < max(voxel * (0.15 if cautious else 0.03), float(self.distance(error)) / 3):
                break
        return pose

    def _step(self, frame: Array, template: Array, grid: Grid) -> tuple[Array, Array]:
        """A Gauss-Newton step of the pose, and its standard error."""
        covered = np.isfinite(frame)
        frame = np.where(covered, frame, template * 0)
        shared, own = (gaussian_filter(v * template, _GAIN_SIGMA, truncate=2) for v in (frame, template * covered))
        gain = shared / (own + 1e-4 * own.max() + 1e-30)
        used = np.zeros_like(covered)
        used[1:-1, 1:-1, 1:-1] = (covered & (own > 0.01 * own.mean()))[1:-1, 1:-1, 1:-1]
        flat, index = np.flatnonzero(used), np.array(np.nonzero(used))
        to_lps = (LPS @ grid.affine)[:3, 2::-1]
        arm = (to_lps @ (index - grid.to_index(self.centre)[:, None])).astype(np.float32)

        def response(values: Array) -> Array:
            line, strides = values.ravel(), (grid.shape[1] * grid.shape[2], grid.shape[2], 1)
            slopes = np.linalg.inv(2 * to_lps).T.astype(np.float32) @ [line[flat + s] - line[flat - s] for s in strides]
            return np.concatenate([np.cross(arm, slopes, axis=0), slopes])

        # The noise of frame and template is independent, so it drops out of the product of their responses.
        expected = response(template) * gain.ravel()[flat]
        curvature = (expected @ response(frame).T).astype(float)
        pulls = expected * (frame - gain * template).ravel()[flat]
        block = np.ravel_multi_index(tuple(index // _BLOCK), np.array(grid.shape) // _BLOCK + 1)
        steps = -np.linalg.pinv((curvature + curvature.T) / 2) @ np.array(
            [np.bincount(block, pull, 1) for pull in pulls]
        )
        return steps.sum(axis=1), np.linalg.norm(steps, axis=1)


def matching_details(fixed: Picture, moving: Picture, sigma: float) -> tuple[Picture, Picture]:
    """Detail of one size in millimetres, whatever the two grids. `sigma` counts the coarser one's voxels."""
    millimetres = sigma * max(np.mean(fixed.grid.spacing), np.mean(moving.grid.spacing))
    return _detail(fixed, 1, millimetres / np.array(fixed.grid.spacing)), _detail(
        moving, 1, millimetres / np.array(moving.grid.spacing)
    )


def _detail(picture: Picture, scale: int, sigma: Array | float = 0.5) -> Picture:
    values = bin_volume(picture.values, (scale,) * 3)
    values /= np.abs(values).mean() + np.float32(1e-30)
    fine, coarse = (gaussian_filter(values, width, mode="nearest", truncate=2.5) for width in (sigma, 2 * sigma))
    return Picture(fine - coarse, picture.grid.binned((scale,) * 3))


def _beyond_chance(step: Array, error: Array) -> Array:
    return np.asarray(step * np.maximum(1 - (3 * error) ** 2 / (step**2 + 1e-30), 0))
