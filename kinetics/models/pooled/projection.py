"""A few coordinates that hold all of a PET curve's signal, with equal error along each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracermap.kinetics.core.compiled import in_pieces, project
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import Cells, ReducedCurves
from tracermap.kinetics.core.neighbours import CHANNELS
from tracermap.kinetics.core.rate_table import CurveAtRate, interpolate_rates
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid
from tracermap.kinetics.models.pooled.tissue import RATES, Tissue
from tracermap.kinetics.study import PerTiming, PetStudy


@dataclass(frozen=True)
class Axes:
    """The coordinates for one timing."""

    signal: Array
    """(coordinates, frames). The first coordinate is the amplitude."""
    noise: Array
    """(axes, frames): directions in which no allowed curve reaches, so that they show the noise alone."""
    unit_curve: CurveAtRate
    """The coordinates of the one-tissue curves whose DV is 1."""


@dataclass(frozen=True)
class Projection:
    """Takes a study's curves, and the model's shapes, to coordinates that suit the study's errors."""

    study: PetStudy
    tissue: Tissue
    settings: PooledSettings
    noise_variance: float = np.inf
    """Of a bright curve once it is pooled. While it is infinite, the other errors count for nothing beside it."""
    model_error: float = 0.0

    @cached_property
    def axes(self) -> PerTiming[Axes]:
        return PerTiming(self._axes)

    def cells(self, grid: ShapeGrid, frames: Frames) -> Cells:
        return grid.cells(self.axes(frames).unit_curve, float(frames.end[-1]), self.settings)

    def reduce(self, curves: Curves[Frames], most_noise_axes: float = np.inf) -> tuple[ReducedCurves, Array]:
        """The curves' coordinates and variance, and one pure sample of each curve's noise."""
        axes = self.axes(curves.timing)
        count, stride = len(axes.signal), max(len(axes.noise) / most_noise_axes, 1)
        matrix = np.r_[axes.signal, axes.noise[np.arange(0, len(axes.noise) - 0.01, stride).astype(int)]]

        def reduced(piece: Array) -> Array:
            rows = project(matrix, self.study.tissue(Curves(piece, curves.timing)))
            rows[count + 1] = sum(row * row for row in rows[count:]) / (len(rows) - count)
            return rows[: count + 2]

        rows = in_pieces(reduced, curves.values)
        return ReducedCurves(rows[:count], rows[count + 1]), rows[count]

    def _axes(self, frames: Frames) -> Axes:
        settings, level, unit = self.settings, self.study.level(frames), self.tissue.unit_curves(frames)
        spanned = (settings.spanned_rates[0] < RATES) & (settings.spanned_rates[1] > RATES)
        examples = np.column_stack([unit[:, spanned], *[level] * settings.mean_curve_copies])
        scale = 1 / np.sqrt(self.noise_variance)
        local, shared = self._local_errors(frames, level) * scale, self._shared_errors(frames, level) * scale
        signal, noise = _spanning(examples, frames.variance(level), local, shared)
        return Axes(signal, noise, interpolate_rates(signal @ unit, RATES))

    def _local_errors(self, frames: Frames, level: Array) -> Array:
        """What a usual change of blood volume, and one of delay, add to a curve."""
        times = np.r_[min(frames.start[0], 0), frames.mid]
        later = np.interp(frames.mid - self.settings.delay_sd, times, np.r_[0, level])
        return np.column_stack([self.settings.blood_volume_sd * self.tissue.blood(frames, level), level - later])

    def _shared_errors(self, frames: Frames, level: Array) -> Array:
        """Errors of the model and the input are a share of the curve that drifts smoothly in log time."""
        age = np.log(np.maximum(frames.mid, 0) + 1)
        drift = np.exp(-((age[:, None] - np.arange(age[0] - 1, age[-1] + 1, self.settings.drift_spacing)) ** 2))
        size = self.settings.drift_share * self.model_error * level
        return np.asarray(drift * (size / np.linalg.norm(drift, axis=1))[:, None])


def _spanning(examples: Array, variance: Array, local: Array, shared: Array) -> tuple[Array, Array]:
    """The axes of signal and of noise, for curves like `examples` (frames, n) with noise of this `variance`.

    The columns of `local` and `shared` add to a curve with unit variance. The first kind differs from curve to curve,
    so it is also kept out of the noise axes.
    """
    count, scale = len(variance), 1 / np.sqrt(variance)
    dimensions = min(CHANNELS, count - 3)
    errors = np.column_stack([local, shared]) * scale[:, None]
    strength, axes = np.linalg.eigh(np.eye(count) + errors @ errors.T)
    whiten = (axes / np.sqrt(strength)) @ axes.T * scale
    taken = np.column_stack([_main_axes(examples * scale[:, None], dimensions), local * scale[:, None]])
    taken = taken[:, : count - 2]
    rest = np.linalg.qr(taken, mode="complete")[0][:, taken.shape[1] :]
    return _main_axes(whiten @ examples, dimensions).T @ whiten, rest.T * scale


def _main_axes(curves: Array, count: int) -> Array:
    shapes = curves / (np.linalg.norm(curves, axis=0) + 1e-300)
    axes = np.linalg.svd(shapes, full_matrices=False)[0][:, :count]
    return np.asarray(axes * np.sign(axes.T @ shapes.mean(axis=1) + 1e-300))
