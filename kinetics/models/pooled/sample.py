"""The curves that speak for the study: all of a table's, or an image's bright voxels pooled with their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import ReducedCurves
from tracermap.kinetics.core.neighbours import Pooling, noise_structure, steps_for
from tracermap.kinetics.models.pooled.projection import Projection
from tracermap.kinetics.models.pooled.settings import SampleSettings

Sample = list[tuple[Frames, ReducedCurves]]
"""Curves in random order, for each of the study's timings."""


def pooled_noise_variance(projection: Projection, limits: SampleSettings, most_noise_axes: float) -> float:
    """The noise variance of a bright curve once it is pooled."""
    own, _ = projection.reduce(max(projection.study.sample, key=lambda part: part.count), most_noise_axes)
    amplitude = own.coordinates[0]
    variance = np.median(own.variance[amplitude >= np.median(amplitude)]) / limits.pooling_gain
    mean_curve = projection.study.typical.values.mean(axis=1)
    return float(max(variance, limits.least_noise**2 * np.mean(mean_curve**2) + 1e-30))


def sample_regions(projection: Projection) -> Sample:
    parts = projection.study.sample
    reduced = [projection.reduce(part)[0] for part in parts]
    return _random_subset(
        parts, reduced, [each.coordinates[0] > 0 for each in reduced], projection.settings.sample_size
    )


@dataclass(frozen=True)
class Neighbourhood:
    """How an image's voxels are pooled."""

    pooling: Pooling

    @classmethod
    def of(cls, patches: Sequence[VoxelCurves[Frames]], projection: Projection) -> "Neighbourhood":
        settings, fields = projection.settings, []
        for patch in patches:
            own, noise = projection.reduce(patch, settings.voxel_noise_axes)
            fields.append((noise / np.sqrt(own.variance + 1e-30), patch.layout))
        steps, correlation = steps_for(patches[0].layout.spacing_mm, settings.reach_mm), noise_structure(fields)[1]
        return cls(Pooling(steps, correlation, settings.shape_tolerance, settings.amplitude_tolerance))

    def reduce(self, voxels: VoxelCurves[Frames], projection: Projection) -> tuple[ReducedCurves, ReducedCurves]:
        """The curves of the layout's core, each by itself and pooled with its neighbours."""
        own, _ = projection.reduce(voxels, projection.settings.voxel_noise_axes)
        pooled = ReducedCurves(*self.pooling.pool(own.coordinates, own.variance, voxels.layout))
        return own.select(voxels.layout.core_voxels), pooled

    def sample(self, patches: Sequence[VoxelCurves[Frames]], projection: Projection) -> Sample:
        settings, reduced = projection.settings, [self.reduce(patch, projection)[1] for patch in patches]
        amplitudes = [each.coordinates[0] for each in reduced]
        # Scalp and bone may be bright late, but they take up little at first.
        early = [patch.values[: len(patch.values) // 2].mean(axis=0) for patch in patches]
        bright = [amplitude > 0 for amplitude in amplitudes]
        for levels in (amplitudes, early):
            dimmest = settings.bright_share * np.quantile(np.concatenate(levels), settings.bright_quantile)
            bright = [chosen & (level > dimmest) for chosen, level in zip(bright, levels, strict=True)]
        return _random_subset(patches, reduced, bright, settings.sample_size)


def _random_subset(
    parts: Sequence[Curves[Frames]], reduced: list[ReducedCurves], usable: list[Array], size: int
) -> Sample:
    if not (count := sum(map(np.count_nonzero, usable))):
        raise ModelError("none of its curves rises above zero. Check the mask and the units.")
    sample = []
    for part, curves, chosen in zip(parts, reduced, usable, strict=True):
        order = np.random.default_rng(0).permutation(np.flatnonzero(chosen))
        if len(order):
            sample.append((part.timing, curves.select(order[: 1 + size * len(order) // count])))
    return sample
