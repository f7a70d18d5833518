"""From a voxel's coordinates to fewer, in which every error is equal and independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import CHANNELS, Cells, ReducedCurves
from tracermap.kinetics.core.neighbourhood import Basis, main_axes
from tracermap.kinetics.core.rate_table import RATES, CurveAtRate, interpolate_rates
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid
from tracermap.kinetics.models.pooled.tissue import Tissue
from tracermap.kinetics.study import PerTiming, PetStudy
from tracermap.kinetics.vessels.regions import later


class Arrived(NamedTuple):
    """Curves that have the same frames and nearly the same delay."""

    frames: Frames
    steps: int = 0
    """Of `PooledSettings.delay_step`, after the study's delay."""


@dataclass(frozen=True)
class Axes:
    signal: Array
    """(coordinates, the basis's coordinates). The first coordinate is the amplitude."""
    unit_curve: CurveAtRate
    """The coordinates of the one-tissue curves whose DV is 1."""


@dataclass(frozen=True)
class Projection:
    """Takes a study's curves, and the model's shapes, to coordinates that suit the study's errors."""

    study: PetStudy
    tissue: Tissue
    basis: PerTiming[Frames, Basis]
    settings: PooledSettings
    noise_variance: float
    """Of a bright curve once it is pooled."""
    model_error: float = 0.0
    input_error: float = 0.0
    """The drift that noisy blood samples cause, whether or not the curves show it."""

    @cached_property
    def axes(self) -> PerTiming[Arrived, Axes]:
        return PerTiming(self._axes)

    def cells(self, grid: ShapeGrid, group: Arrived) -> Cells:
        return grid.cells(self.axes(group).unit_curve, float(group.frames.end[-1]), self.settings)

    def reduce(self, group: Arrived, curves: ReducedCurves) -> ReducedCurves:
        """`curves` are of tissue alone, in the basis's coordinates."""
        return ReducedCurves(project(self.axes(group).signal, curves.coordinates).astype(np.float32), curves.variance)

    def _axes(self, group: Arrived) -> Axes:
        settings, frames, basis = self.settings, group.frames, self.basis(group.frames).signal
        lag = group.steps * settings.delay_step
        level = np.interp(frames.mid - lag, frames.mid, self.study.level(frames))
        unit = basis @ self.tissue.unit_curves(frames, lag)
        spanned = (settings.spanned_rates[0] < RATES) & (settings.spanned_rates[1] > RATES)
        examples = np.column_stack([unit[:, spanned], *[basis @ level] * settings.mean_curve_copies])
        size = np.hypot(settings.drift_share * self.model_error, self.input_error)
        errors = np.column_stack(
            [
                settings.blood_volume_sd * self.tissue.blood(frames, lag, level),
                settings.delay_sd * later(level[:, None], frames),
                size * level[:, None] * drift(frames, settings),
            ]
        )
        errors = basis @ errors / np.sqrt(self.noise_variance)
        strength, axes = np.linalg.eigh(np.eye(len(basis)) + errors @ errors.T)
        whiten = (axes / np.sqrt(strength)) @ axes.T
        signal = main_axes(whiten @ examples, min(CHANNELS, len(basis))).T @ whiten
        return Axes(signal, interpolate_rates(signal @ unit, RATES))


def drift(frames: Frames, settings: PooledSettings) -> Array:
    """Errors of the model and the input drift smoothly in log time. These columns sum to such a drift of variance 1."""
    age = np.log(np.maximum(frames.mid, 0) + 1)
    bumps = np.exp(-((age[:, None] - np.arange(age[0] - 1, age[-1] + 1, settings.drift_spacing)) ** 2))
    return np.asarray(bumps / np.linalg.norm(bumps, axis=1, keepdims=True))
