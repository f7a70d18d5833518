"""A few coordinates that hold all of a PET curve's signal, with equal error along each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.compiled import in_pieces, project
from tracermap.kinetics.model import Array
from tracermap.kinetics.neighbours import CHANNELS

_VOXEL_NOISE_AXES = 12
"""Enough, since neighbours pool their noise estimates too."""


@dataclass(frozen=True)
class CurveSpace:
    signal: Array
    """(coordinates, frames). The first coordinate is the amplitude."""
    noise: Array
    """(axes, frames): directions in which no allowed curve reaches, so that they show the noise alone."""

    @classmethod
    def spanning(cls, examples: Array, variance: Array, local: Array, systematic: Array) -> Self:
        """For curves like `examples` (frames, n) with noise of this `variance`.

        The columns of `local` and `systematic` add to a curve with unit variance. The first kind differs from curve
        to curve, so it is also kept out of the noise axes.
        """
        count, scale = len(variance), 1 / np.sqrt(variance)
        dimensions = min(CHANNELS, count - 3)
        errors = np.column_stack([local, systematic]) * scale[:, None]
        strength, axes = np.linalg.eigh(np.eye(count) + errors @ errors.T)
        whiten = (axes / np.sqrt(strength)) @ axes.T * scale
        taken = np.column_stack([_main_axes(examples * scale[:, None], dimensions), local * scale[:, None]])
        taken = taken[:, : count - 2]
        rest = np.linalg.qr(taken, mode="complete")[0][:, taken.shape[1] :]
        return cls(_main_axes(whiten @ examples, dimensions).T @ whiten, rest.T * scale)

    def measure(self, curves: Array, *, voxels: bool, prepare: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Coordinates, each curve's noise variance, and one pure sample of its noise, after `prepare`."""
        count = len(self.signal)
        stride = max(len(self.noise) / _VOXEL_NOISE_AXES, 1) if voxels else 1
        matrix = np.r_[self.signal, self.noise[np.arange(0, len(self.noise) - 0.01, stride).astype(int)]]

        def measured(piece: Array) -> Array:
            rows = project(matrix, prepare(piece))
            rows[count + 1] = sum(row * row for row in rows[count:]) / (len(rows) - count)
            return rows[: count + 2]

        rows = in_pieces(measured, curves)
        return rows[:count], rows[count + 1], rows[count]


def _main_axes(curves: Array, count: int) -> Array:
    shapes = curves / (np.linalg.norm(curves, axis=0) + 1e-300)
    axes = np.linalg.svd(shapes, full_matrices=False)[0][:, :count]
    return np.asarray(axes * np.sign(axes.T @ shapes.mean(axis=1) + 1e-300))
