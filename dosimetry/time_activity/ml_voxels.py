"""ML1 and ML2 for voxels, helped by the image's own noise level and each voxel's neighbours.

Counting noise is the same at every level once the square root is taken, so shapes are compared as roots. Tissue far
from a voxel has no say in its value: of the whole study, only the grain of its noise is used, and for
Y-90 and Ho-166 without an agent, whether the activity stays in place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass
from tracermap.dosimetry.time_activity.families import tail_families
from tracermap.dosimetry.time_activity.ml_curves import CurvePredictor
from tracermap.dosimetry.time_activity.ml_training import FOR_VOXEL_TAILS, FOR_VOXELS, Prototypes
from tracermap.dosimetry.time_activity.ml_weights import chance_seen
from tracermap.dosimetry.time_activity.prior import Family
from tracermap.dosimetry.time_activity.study import Kind, Schedule, TherapyStudy, complete_voxel_parts
from tracermap.dosimetry.time_activity.voxel_noise import NOISE_REACH, local_variance, standing_out
from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.curves import Array, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.mixture import CHANNELS, Cells, ReducedCurves
from tracermap.kinetics.core.neighbours import Pooling, noise_structure, steps_for

_GUIDES = 4
_SCALE = np.float32(1e5)
"""mL. It brings fractions of the injection per mL near 1, which suits single precision."""
_REACH_MM = 14
"""About the resolution of SPECT."""
_SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE = 0.03, 0.12
_LENIENCE = 1.3
"""Noise is measured in its quietest direction, so like neighbours differ by more than it says."""
_MISMATCH = 0.012
"""How far the roots of a voxel's readings may lie from any one curve's, as a share: blur mixes tissues."""
_TAIL_SHARE = 0.004
"""Less than for regions, since a dim voxel cannot rule the tails out and they would bias its mean."""
_LOCAL_SD = 0.1
"""How much amplitude usually varies from a voxel to its like neighbours."""
_SHAPE_SD = 0.048
"""How much a voxel's own shape moves its TIAc from what the shape of its neighbourhood gives."""


@dataclass(frozen=True)
class RootSpace:
    """Takes voxels to the coordinates in which their curves are compared, pooled with their neighbours."""

    prototypes: Prototypes
    pooling: Pooling
    _designs: dict[bytes, tuple[Array, Cells]] = field(default_factory=dict)

    @classmethod
    def measure(cls, prototypes: Prototypes, patches: list[VoxelCurves[Schedule]]) -> Self:
        if not max(patch.values.max(initial=0) for patch in patches) > 0:
            raise ModelError("the scans hold no activity inside the mask. Check the mask and the units.")
        steps = steps_for(patches[0].layout.spacing_mm, _REACH_MM)
        space = cls(prototypes, Pooling(steps, (0, 0, 0), _SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE))
        # In units of its own noise, every part of the image has the same say.
        fields = [(space.quiet(patch) / np.sqrt(space.noise(patch) + 1e-30), patch.layout) for patch in patches]
        return replace(space, pooling=replace(space.pooling, correlation=noise_structure(fields)[1]))

    def quiet(self, voxels: VoxelCurves[Schedule]) -> Array:
        """The roots along the direction in which the prior's curves vary least, where they are mostly noise."""
        roots = np.sqrt(np.maximum(voxels.values * _SCALE, 0))
        return np.where(roots.max(axis=0) > 0, project(self._design(voxels.timing.hours)[0][-1:], roots)[0], np.nan)

    def noise(self, voxels: VoxelCurves[Schedule]) -> Array:
        """The variance of the root of each voxel's readings."""
        return local_variance(self.quiet(voxels), voxels.layout)

    def pool(self, voxels: VoxelCurves[Schedule], noise: Array) -> tuple[ReducedCurves, Array]:
        """Pooled shapes and curves. Roots judge which neighbours are alike, but the curves themselves are averaged."""
        axes, curves = self._design(voxels.timing.hours)[0], voxels.values * _SCALE
        guide = np.zeros((_GUIDES, voxels.count), np.float32)
        guide[: len(axes)] = project(axes[:_GUIDES], np.sqrt(np.maximum(curves, 0)))
        pooled = []
        for first in range(0, len(curves), CHANNELS - _GUIDES):
            channels = np.r_[guide, curves[first : first + CHANNELS - _GUIDES]]
            channels, variance = self.pooling.pool(channels, _LENIENCE * noise, voxels.layout)
            pooled.append(channels[_GUIDES:])
        curves = np.concatenate(pooled)
        return ReducedCurves(project(axes, np.sqrt(np.maximum(curves, 0))), variance / _LENIENCE), curves

    def cells(self, hours: Array) -> Cells:
        return self._design(hours)[1]

    def _design(self, hours: Array) -> tuple[Array, Cells]:
        if (key := hours.tobytes()) not in self._designs:
            curves, classes = self.prototypes.curves, self.prototypes.curve_class
            readings = np.moveaxis(np.maximum(curves(hours), 1e-30), 0, -1)
            roots = np.sqrt(readings / readings.sum(axis=-1, keepdims=True))
            axes = np.linalg.svd(roots[:, 0], full_matrices=False)[2][:CHANNELS]
            beyond = np.mean(curves.integral(hours[-1]) / curves.integral(), axis=1)
            traits = np.column_stack(
                [np.isin(classes, (CurveClass.BI, CurveClass.TRI)), classes == CurveClass.UPTAKE, beyond]
            )
            value = np.log(curves.integral() / readings.sum(axis=-1))
            self._designs[key] = axes, Cells.from_members(roots @ axes.T, value, traits)
        return self._designs[key]


@dataclass(frozen=True)
class VoxelPredictor:
    space: RootSpace
    regions: CurvePredictor

    @classmethod
    def learn(cls, regions: CurvePredictor, sample: list[VoxelCurves[Schedule]]) -> Self:
        patches = _most_complete(sample)
        prototypes = voxel_prototypes(regions.study, _families_of_study(regions, patches), sample[0].timing.hours)
        return cls(RootSpace.measure(prototypes, patches), regions)

    @property
    def reach(self) -> int:
        return self.space.pooling.reach + NOISE_REACH

    def predict(self, voxels: VoxelCurves[Schedule]) -> tuple[dict[str, Array], Array, Array]:
        """The values, the nearest cell's chi-square, and the denoised curves, for the layout's core."""
        space, hours = self.space, voxels.timing.hours
        if voxels.timing.distinct == 1:
            return self._of_one_scan(voxels)
        root_variance, layout = space.noise(voxels), voxels.layout
        pooled, curves = space.pool(voxels, root_variance)
        examples, decay_rate = space.prototypes.curves, self.regions.study.decay_rate
        weights = space.prototypes.weight * chance_seen(examples, examples(hours), hours, decay_rate).mean(axis=1)
        posterior = space.cells(hours).posterior(pooled, _MISMATCH, weights)
        # Amplitudes weigh the scans as the integral does, so a voxel that keeps its own also keeps its slow washout.
        spans = _spans(hours, np.average(1 / examples.rate.mean(axis=1), weights=weights))
        measured = project(spans[None] * _SCALE, voxels.values)[0]
        around, spread = project(np.array([spans, 4 * spans**2]), curves)
        own, spread = measured[layout.core_voxels], np.maximum(spread, 0)
        usual = root_variance[layout.core_voxels] * spread + 1e-30
        noise = usual * np.maximum(own / (np.abs(around) + 1e-30), 1)
        signal = np.maximum((_LOCAL_SD * around) ** 2, (own - around) ** 2 - 6 * noise)
        is_hot = standing_out(measured, usual, space.pooling.correlation, layout, max(space.pooling.reach, 2))
        kept = np.maximum(signal / (signal + noise), is_hot)
        amplitude = around + kept * (own - around)
        curves = curves * (amplitude / _SCALE / (around + 1e-30))
        tiac = curves.sum(axis=0) * np.exp(posterior.log_value)
        amplitude_variance = kept * noise + (1 - kept) * pooled.variance * spread
        log_variance = posterior.log_variance + _SHAPE_SD**2 + amplitude_variance / (amplitude**2 + 1e-30)
        bi, uptake, beyond = posterior.traits
        chosen = np.argmax([1 - bi - uptake, bi, uptake], axis=0) + 1.0
        values = {"tiac": tiac, "tiac_sd": tiac * np.sqrt(log_variance), "model": chosen, "extrapolated": beyond}
        return values, posterior.misfit, curves

    def _of_one_scan(self, voxels: VoxelCurves[Schedule]) -> tuple[dict[str, Array], Array, Array]:
        """Neighbours have no shape to lend, so each voxel is what was measured times what a region would get."""
        hours, readings = voxels.timing.hours, voxels.values[:, voxels.layout.core_voxels]
        unit, own = self.regions.predict(Schedule(hours[:1]), np.ones((1, 1))), readings.mean(axis=0)
        values = {name: np.repeat(value, len(own)) for name, value in unit.curves.values(hours[0]).items()}
        noise = 4 * self.space.noise(voxels)[voxels.layout.core_voxels] * np.abs(own) / _SCALE / len(readings)
        values["tiac_sd"] = values["tiac"] * np.sqrt((unit.relative_sd * own) ** 2 + noise)
        values["tiac"] *= own
        return values, np.zeros(len(own)), readings


def _spans(hours: Array, mean_life: float) -> Array:
    """The share of the time that each scan stands for, the last one's with a usual tail."""
    spans = np.diff(np.r_[0, (hours[1:] + hours[:-1]) / 2, hours[-1] + mean_life])
    return np.asarray(spans / spans.sum())


def _families_of_study(regions: CurvePredictor, patches: list[VoxelCurves[Schedule]]) -> tuple[Family, ...]:
    """One voxel cannot tell microspheres from an agent that clears, so the parts that keep most activity decide."""
    families = regions.study.priors[Kind.ORGAN].families
    others = tuple(family for family in families if family.serial_weight is None)
    if len(others) in (0, len(families)) or patches[0].timing.distinct == 1:
        return families
    sums = np.column_stack([patch.values.sum(axis=1, dtype=float) for patch in patches])
    stays = regions.predict(patches[0].timing, sums).curves.only_decay(regions.study.decay_rate)
    return families if sums[-1, stays].sum() >= sums[-1, ~stays].sum() else others


def voxel_prototypes(study: TherapyStudy, families: Sequence[Family], hours: Array) -> Prototypes:
    trained = partial(Prototypes.trained, study.cache, decay_rate=study.decay_rate, hours=hours)
    tails = [family for family in tail_families(can_rise=True) if family.curve_class is not CurveClass.TRI]
    expected = trained(families, size=FOR_VOXELS)
    return expected.with_tails(trained(tails, size=FOR_VOXEL_TAILS), _TAIL_SHARE)


def _most_complete(sample: list[VoxelCurves[Schedule]]) -> list[VoxelCurves[Schedule]]:
    """The sample's voxels that lie within most scans."""
    parts = [part for patch in sample for _, part in complete_voxel_parts(patch)]
    hours = max(parts, key=lambda part: (len(part.values), part.count)).timing.hours
    return [part for part in parts if np.array_equal(part.timing.hours, hours)]
