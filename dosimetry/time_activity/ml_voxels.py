"""ML1 and ML2 for voxels, helped by the image's own noise level, population and neighbours.

Counting noise is the same at every level once the square root is taken, so shapes are compared as roots.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass
from tracermap.dosimetry.time_activity.ml_training import Prototypes
from tracermap.dosimetry.time_activity.study import Schedule, complete_voxel_parts
from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.curves import Array, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.mixture import CHANNELS, Cells, ReducedCurves, best_mismatch, learn_weights
from tracermap.kinetics.core.neighbours import Pooling, noise_structure, steps_for

_GUIDES = 4
_SAMPLE = 4000
_REACH_MM = 14
"""About the resolution of SPECT."""
_SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE = 0.03, 0.12
_MISMATCHES = np.geomspace(0.004, 0.128, 11)
_LOCAL_SD = 0.1
"""How much amplitude usually varies from a voxel to its like neighbours."""
_SHAPE_SD = 0.048
"""How much a voxel's own shape moves its TIAc from what the shape of its neighbourhood gives."""


@dataclass(frozen=True)
class RootSpace:
    """Takes voxels to the coordinates in which their curves are compared, pooled with their neighbours."""

    prototypes: Prototypes
    scale: float
    """The sum of a bright voxel's readings."""
    noise_variance: float
    """Of the root of a reading over `scale`."""
    pooling: Pooling
    _designs: dict[bytes, tuple[Array, Cells]] = field(default_factory=dict)

    @classmethod
    def measure(cls, prototypes: Prototypes, patches: list[VoxelCurves[Schedule]]) -> Self:
        totals = np.concatenate([patch.values.sum(axis=0) for patch in patches])
        if not totals.max() > 0:
            raise ModelError("the scans hold no activity inside the mask. Check the mask and the units.")
        scale = float(np.quantile(totals[totals > 0], 0.8))
        # The direction in which the image's curves vary least shows its noise.
        roots = [np.sqrt(np.maximum(patch.values / scale, 0)) for patch in patches]
        quiet = np.linalg.eigh(sum(root.astype(float) @ root.T for root in roots))[1][:, 0]
        fields = [
            (np.where(root.min(axis=0) > 0, quiet @ root, np.nan), patch.layout)
            for root, patch in zip(roots, patches, strict=True)
        ]
        variance, correlation = noise_structure(fields)
        steps = steps_for(patches[0].layout.spacing_mm, _REACH_MM)
        return cls(prototypes, scale, variance, Pooling(steps, correlation, _SHAPE_TOLERANCE, _AMPLITUDE_TOLERANCE))

    def pool(self, voxels: VoxelCurves[Schedule]) -> tuple[ReducedCurves, Array]:
        """Pooled shapes and curves. Roots judge which neighbours are alike, but the curves themselves are averaged."""
        axes, curves = self._design(voxels.timing.hours)[0], voxels.values / np.float32(self.scale)
        guide = np.zeros((_GUIDES, voxels.count), np.float32)
        guide[: len(axes)] = project(axes[:_GUIDES], np.sqrt(np.maximum(curves, 0)))
        noise, pooled = np.full(voxels.count, self.noise_variance), []
        for first in range(0, len(curves), CHANNELS - _GUIDES):
            channels = np.r_[guide, curves[first : first + CHANNELS - _GUIDES]]
            channels, variance = self.pooling.pool(channels, noise, voxels.layout)
            pooled.append(channels[_GUIDES:])
        curves = np.concatenate(pooled)
        return ReducedCurves(project(axes, np.sqrt(np.maximum(curves, 0))), variance), curves

    def cells(self, hours: Array) -> Cells:
        return self._design(hours)[1]

    def _design(self, hours: Array) -> tuple[Array, Cells]:
        if (key := hours.tobytes()) not in self._designs:
            curves, classes = self.prototypes.curves, self.prototypes.curve_class
            readings = np.moveaxis(np.maximum(curves(hours), 1e-30), 0, -1)
            roots = np.sqrt(readings / readings.sum(axis=-1, keepdims=True))
            axes = np.linalg.svd(roots[:, 0], full_matrices=False)[2][:CHANNELS]
            beyond = np.mean(curves.integral(hours[-1]) / curves.integral(), axis=1)
            traits = np.column_stack([classes == CurveClass.BI, classes == CurveClass.UPTAKE, beyond])
            value = np.log(curves.integral() / readings.sum(axis=-1))
            self._designs[key] = axes, Cells.from_members(roots @ axes.T, value, traits)
        return self._designs[key]


@dataclass(frozen=True)
class VoxelPredictor:
    space: RootSpace
    mismatch: float
    weights: Array
    """How often each prototype occurs in this study."""

    @classmethod
    def learn(cls, prototypes: Prototypes, sample: list[VoxelCurves[Schedule]]) -> Self:
        patches = _most_complete(sample)
        space, hours = RootSpace.measure(prototypes, patches), patches[0].timing.hours
        pooled = [space.pool(patch)[0] for patch in patches]
        curves = ReducedCurves(np.hstack([p.coordinates for p in pooled]), np.concatenate([p.variance for p in pooled]))
        # Voxels are drawn in proportion to the root of their activity, so that empty space has little say.
        order = np.argsort(np.random.default_rng(0).exponential(size=len(curves)) / curves.size)
        curves, cells = curves.select(order[: min(_SAMPLE, len(curves) // 2 + 1)]), space.cells(hours)
        prior = prototypes.weight_given(hours)
        # Only bright voxels show the model's error. In dim ones, noise cut off at zero would pass for it.
        bright = curves.select(np.flatnonzero(curves.size >= np.quantile(curves.size, 0.9)))
        mismatch = best_mismatch([(cells, bright)], prior, _MISMATCHES)
        learned = learn_weights(cells.likelihood(curves, mismatch)[0], prior, 100)
        return cls(space, mismatch, 0.9 * learned + 0.1 * prior)

    @property
    def pooling(self) -> Pooling:
        return self.space.pooling

    def predict(self, voxels: VoxelCurves[Schedule]) -> tuple[dict[str, Array], Array, Array]:
        """The values, the nearest cell's chi-square, and the denoised curves, for the layout's core."""
        space = self.space
        pooled, curves = space.pool(voxels)
        posterior = space.cells(voxels.timing.hours).posterior(pooled, self.mismatch, self.weights)
        own, around = voxels.values[:, voxels.layout.core_voxels].sum(axis=0) / space.scale, curves.sum(axis=0)
        # A voxel keeps its own amplitude as far as that stands out from its noise, so a small lesion keeps its peak.
        noise = 4 * space.noise_variance * np.maximum(around, own) + 1e-12
        signal = np.maximum((_LOCAL_SD * around) ** 2, (own - around) ** 2 - 6 * noise)
        kept = signal / (signal + noise)
        amplitude = around + kept * (own - around)
        tiac = amplitude * space.scale * np.exp(posterior.log_value)
        amplitude_variance = kept * noise + (1 - kept) * 4 * pooled.variance * np.abs(around)
        log_variance = posterior.log_variance + _SHAPE_SD**2 + amplitude_variance / (amplitude**2 + 1e-30)
        bi, uptake, beyond = posterior.traits
        chosen = np.argmax([1 - bi - uptake, bi, uptake], axis=0) + 1.0
        values = {"tiac": tiac, "tiac_sd": tiac * np.sqrt(log_variance), "model": chosen, "extrapolated": beyond}
        return values, posterior.misfit, curves * (amplitude * space.scale / (around + 1e-30))


def _most_complete(sample: list[VoxelCurves[Schedule]]) -> list[VoxelCurves[Schedule]]:
    """The sample's voxels that lie within most scans."""
    parts = [part for patch in sample for _, part in complete_voxel_parts(patch)]
    hours = max(parts, key=lambda part: (len(part.values), part.count)).timing.hours
    return [part for part in parts if np.array_equal(part.timing.hours, hours)]
