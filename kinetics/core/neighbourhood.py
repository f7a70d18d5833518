"""A PET image's voxels as a few coordinates, each by itself and pooled with like neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tracermap.kinetics.core.compiled import in_pieces, project
from tracermap.kinetics.core.curves import Array, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import ReducedCurves
from tracermap.kinetics.core.neighbours import Pooling, noise_structure, steps_for

_COORDINATES = 12
"""Enough for any tissue, blood volume and delay."""
_NOISE_AXES = 12
"""Enough to measure a voxel's noise, since neighbours pool their estimates too."""
_REACH_MM = 7.5
"""About the resolution of a scan."""
_SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE = 0.04, 0.3
"""Tuned on simulated brains: a difference below these shares of the curve is no edge."""
_SHARPENING, _SIDE = 1.2, 0.3
"""Tuned on 10 mm foci: the gain of the sharpening, and the weight of each adjacent voxel."""


@dataclass(frozen=True)
class Basis:
    """Both are (axes, frames), and a curve's noise has the same variance along all of them."""

    signal: Array
    """The first axis is the study's mean curve, and the coordinate along it is called the amplitude."""
    noise: Array
    """Directions in which no curve reaches, so that they show the noise alone."""
    correction: Array | float = 1.0
    """The factor that takes a known error out of each measured frame."""

    @classmethod
    def spanning(cls, examples: Array, level: Array, frames: Frames) -> Self:
        """For curves like `examples` (frames, n), in a study whose mean curve is `level`."""
        scale, count = 1 / np.sqrt(frames.variance(level)), min(_COORDINATES, len(frames) - 3)
        typical = np.repeat(level[:, None], 2 * examples.shape[1], axis=1)
        signal = main_axes(np.hstack([examples, typical]) * scale[:, None], count)
        rest = np.linalg.qr(signal, mode="complete")[0][:, count:]
        chosen = np.unique(np.linspace(0, rest.shape[1] - 1, _NOISE_AXES).round().astype(int))
        return cls(signal.T * scale, rest[:, chosen].T * scale)

    def reduce(self, values: Array) -> tuple[ReducedCurves, Array]:
        """The coordinates and variance of curves (frames, n), and one pure sample of each curve's noise."""
        count, matrix = len(self.signal), np.r_[self.signal, self.noise] * self.correction

        def reduced(piece: Array) -> Array:
            rows = project(matrix, piece)
            rows[count + 1] = sum(row * row for row in rows[count:]) / len(self.noise)
            return rows[: count + 2]

        rows = in_pieces(reduced, values)
        return ReducedCurves(rows[:count], rows[count + 1]), rows[count]


@dataclass(frozen=True)
class Neighbourhood:
    basis: Callable[[Frames], Basis]
    pooling: Pooling

    @classmethod
    def of(
        cls, patches: Sequence[VoxelCurves[Frames]], basis: Callable[[Frames], Basis]
    ) -> tuple[Self, list[ReducedCurves]]:
        """The study's neighbourhood, and the patches' pooled curves."""
        owns, fields = [], []
        for patch in patches:
            own, noise = basis(patch.timing).reduce(patch.values)
            owns.append((own.coordinates, own.variance, patch.layout))
            fields.append((noise / np.sqrt(own.variance + 1e-30), patch.layout))
        steps, correlation = steps_for(patches[0].layout.spacing_mm, _REACH_MM), noise_structure(fields)[1]
        pooling = Pooling(steps, correlation, _SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE)
        return cls(basis, pooling), [ReducedCurves(*pooling.pool(*own)) for own in owns]

    @property
    def reach(self) -> int:
        """How many voxels on each side a result depends on."""
        return self.pooling.reach + 1

    def reduce(
        self, voxels: VoxelCurves[Frames], sharpened: Array | None = None
    ) -> tuple[ReducedCurves, ReducedCurves]:
        """The curves of the layout's core, each by itself and pooled with its neighbours.

        Pooling blurs a focus that is too faint to show as an edge. What adjacent voxels have lost in common is
        therefore given back, along the rows of `sharpened` (directions, coordinates).
        """
        layout, own = voxels.layout, self.basis(voxels.timing).reduce(voxels.values)[0]
        first, last, _ = layout.core.indices(len(layout.mask))
        wider = replace(layout, core=slice(max(first - 1, 0), last + 1))
        pooled = ReducedCurves(*self.pooling.pool(own.coordinates, own.variance, wider))
        own, start = own.select(wider.core_voxels), layout.core_voxels.start - wider.core_voxels.start
        if sharpened is not None:
            _sharpen(own.coordinates, pooled.coordinates, sharpened, layout.mask[wider.core])
        core = slice(start, start + layout.core_voxels.stop - layout.core_voxels.start)
        return own.select(core), pooled.select(core)


def _sharpen(own: Array, pooled: Array, rows: Array, mask: Array) -> None:
    scale = np.clip(own[0] / (pooled[0] + np.float32(1e-30)), 0, 2)
    remainders = project(rows, own) - scale * project(rows, pooled)
    for remainder, change in zip(remainders, np.linalg.pinv(rows).T.astype(np.float32), strict=True):
        lost = np.zeros(mask.shape, np.float32)
        lost[mask] = remainder
        for direction in range(3):
            along = np.moveaxis(lost, direction, 0)
            sides = _SIDE * along
            along *= 1 - 2 * _SIDE
            along[1:] += sides[:-1]
            along[:-1] += sides[1:]
        pooled += (_SHARPENING * change)[:, None] * lost[mask]


def main_axes(curves: Array, count: int) -> Array:
    """The directions (points, count) that best hold the shapes of `curves` (points, n), the strongest first."""
    shapes = curves / (np.linalg.norm(curves, axis=0) + 1e-300)
    axes = np.linalg.svd(shapes, full_matrices=False)[0][:, :count]
    return np.asarray(axes * np.sign(axes.T @ shapes.mean(axis=1) + 1e-300))
