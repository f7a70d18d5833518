"""Standard deviations for the maps of any model that has none of its own.

To refit every voxel many times would cost too much. A voxel's deviation is instead its own noise, times the model's
response to noise in typical curves that retain the tracer as it does.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tracermap.kinetics.core.contract import Fit, Model
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.noise import FrameNoise
from tracermap.kinetics.core.typical import brightest
from tracermap.kinetics.core.uncertainty import resample
from tracermap.kinetics.regional import frame_noise
from tracermap.kinetics.study import PerTiming, PetModel

_QUANTILES = (0, 0.01, 0.04, 0.12, 0.25, 0.4, 0.6, 0.75, 0.88, 0.96, 0.99, 1)
"""Of retention, which divide the groups. They crowd at the ends, where small structures lie."""
_MOST_VOXELS = 30_000
_STEPS = 1024
"""Of the table of responses, over retentions from 0 to 1."""


@dataclass(frozen=True)
class _Response:
    noise: FrameNoise
    areas: Array
    """The matrix that takes a curve to its whole area and its late area."""
    tables: dict[str, Array]
    """Each quantity's deviation for a unit of noise, by retention."""
    of_shape: frozenset[str]
    """The quantities, such as rates, that do not grow with the curve. Their unit of noise is relative to area."""


class WithDeviations(Model[Frames]):
    """A model whose maps of its main quantity, K1 and Ki all have a deviation."""

    def __init__(self, model: PetModel) -> None:
        self.model, self.halo = model, model.halo
        names = [quantity.name for quantity in model.outputs]
        self.lacking = [name for name in names if name in (names[0], "k1", "ki") and f"{name}_sd" not in names]
        self.outputs = tuple(q for each in model.outputs for q in (each, each.sd)[: 1 + (each.name in self.lacking)])
        if self.lacking:
            self._typical, self._scales = self._groups(brightest(model.study.sample))
            self._responses = PerTiming(self._response)
            self._responses(self._typical.timing)  # once here, not on each of a cluster's workers

    def fit(self, curves: Curves[Frames]) -> Fit:
        return self._completed(self.model.fit(curves), curves.values, curves.timing)

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        fit = self.model.fit_voxels(voxels)
        return self._completed(fit, voxels.values[:, voxels.layout.core_voxels], voxels.timing)

    def _completed(self, fit: Fit, curves: Array, frames: Frames) -> Fit:
        if not self.lacking:
            return fit
        response = self._responses(frames)
        scale, area, late = response.noise.scale_and_sums(curves, response.areas)
        step = np.fmin(np.fmax(late / area * _STEPS, 0), _STEPS - 1).astype(np.intp)
        deviations = {}
        for name, table in response.tables.items():
            deviation = table.take(step) * (scale / np.abs(area) if name in response.of_shape else scale)
            deviations[f"{name}_sd"] = deviation + 0 * fit.values[name]  # none where there is no value
        return fit.with_values(deviations)

    def _groups(self, sample: Curves[Frames]) -> tuple[Curves[Frames], Array]:
        """The mean curves of voxels that retain the tracer alike, and the noise of such a voxel."""
        frames, curves = sample.timing, sample.values[:, :: sample.count // _MOST_VOXELS + 1].astype(float)
        area, late = _areas(frames) @ curves
        ranked = np.argsort(late / area)
        ranked = ranked[area[ranked] >= min(0.1 * np.quantile(area, 0.9), area.max())]  # the dim are background
        edges = np.unique(np.round(np.multiply(_QUANTILES, len(ranked))).astype(int)).tolist()
        groups, scale = [ranked[a:b] for a, b in pairwise(edges)], frame_noise(self.model.study, frames).scale(curves)
        means = np.column_stack([curves[:, group].mean(axis=1) for group in groups])
        return Curves(means, frames), np.array([np.median(scale[group]) for group in groups])

    def _response(self, frames: Frames) -> _Response:
        noise, areas, typical = frame_noise(self.model.study, frames), _areas(frames), self._typical
        curves = np.column_stack([np.interp(frames.mid, typical.timing.mid, curve) for curve in typical.values.T])
        scales = np.fmax(self._scales, 1e-4 * np.abs(curves).max(axis=0))

        fit = partial(self.model.refit, Curves(curves, frames))
        exact, doubled, (area, late) = fit(curves), fit(2 * curves), areas @ curves
        spread = resample(fit, curves, np.outer(noise.pattern, scales), exact, self.lacking)
        of_shape = {n for n in self.lacking if np.nansum(np.abs(doubled[n])) < 1.5 * np.nansum(np.abs(exact[n]))}
        tables = {n: _table(late / area, spread[n] / scales * (np.abs(area) if n in of_shape else 1)) for n in spread}
        return _Response(noise, areas, tables, frozenset(of_shape))


def _areas(frames: Frames) -> Array:
    late = frames.mid > frames.start[0] + (frames.end[-1] - frames.start[0]) / 2
    return np.array([frames.duration, frames.duration * late])


def _table(retention: Array, response: Array) -> Array:
    known = np.flatnonzero(np.isfinite(response + retention))
    if not len(known):
        return np.full(_STEPS, np.nan)
    known = known[np.argsort(retention[known])]
    return np.asarray(np.interp((np.arange(_STEPS) + 0.5) / _STEPS, retention[known], response[known]), np.float32)
