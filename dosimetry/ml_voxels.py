"""ML1 and ML2 for voxels, helped by the image's own noise level, population and neighbours.

Counting noise is the same at every level once the square root is taken, so shapes are compared as roots.
"""

import numpy as np

from tracermap.dosimetry.curves import CurveClass
from tracermap.dosimetry.study import Schedule, complete_parts
from tracermap.dosimetry.training import Prototypes
from tracermap.kinetics.compiled import project
from tracermap.kinetics.mixture import Cells, Shapes, best_mismatch, learn_weights
from tracermap.kinetics.model import Array, Block, ModelError
from tracermap.kinetics.neighbours import CHANNELS, Pooling, noise_structure, steps_for

_GUIDES = 4
_SAMPLE = 4000
_MISMATCHES = np.geomspace(0.004, 0.128, 11)
_LOCAL_SD = 0.1
"""How much amplitude usually varies from a voxel to its like neighbours."""
_SHAPE_SD = 0.048
"""How much a voxel's own shape moves its TIAc from what the shape of its neighbourhood gives."""


class VoxelPredictor:
    def __init__(self, prototypes: Prototypes, sample: list[Block[Schedule]]) -> None:
        self.prototypes = prototypes
        self._designs: dict[bytes, tuple[Array, Cells]] = {}
        parts = [part for block in sample for _, part in complete_parts(block)]
        most = max(len(part.curves) for part in parts)
        hours = max((p for p in parts if len(p.curves) == most), key=lambda p: p.curves.shape[1]).timing.hours
        parts = [part for part in parts if np.array_equal(part.timing.hours, hours)]
        totals = np.concatenate([part.curves.sum(axis=0) for part in parts])
        if not totals.max() > 0:
            raise ModelError("the scans hold no activity inside the mask. Check the mask and the units.")
        self.scale = float(np.quantile(totals[totals > 0], 0.8))

        # The direction in which the image's curves vary least shows its noise.
        roots = [np.sqrt(np.maximum(part.curves / self.scale, 0)) for part in parts]
        quiet = np.linalg.eigh(sum(root.astype(float) @ root.T for root in roots))[1][:, 0]
        fields = [
            (np.where(root.min(axis=0) > 0, quiet @ root, np.nan), part.layout)
            for root, part in zip(roots, parts, strict=True)
            if part.layout is not None
        ]
        self.noise, correlation = noise_structure(fields)
        self.pooling = Pooling(steps_for(fields[0][1].spacing_mm, 14), correlation, 0.03, 0.12)

        pooled = [self.pool(part)[0] for part in parts]
        shapes = Shapes(np.hstack([s.coordinates for s in pooled]), np.concatenate([s.variance for s in pooled]))
        # Voxels are drawn in proportion to the root of their activity, so that empty space has little say.
        order = np.argsort(np.random.default_rng(0).exponential(size=len(shapes)) / shapes.size)
        shapes, cells = shapes.select(order[: min(_SAMPLE, len(shapes) // 2 + 1)]), self._design(hours)[1]
        prior = prototypes.weight_given(hours)
        # Only bright voxels show the model's error. In dim ones, noise cut off at zero would pass for it.
        bright = shapes.select(np.flatnonzero(shapes.size >= np.quantile(shapes.size, 0.9)))
        self.mismatch = best_mismatch([(cells, bright)], prior, _MISMATCHES)
        self.weights = 0.9 * learn_weights(cells.likelihood(shapes, self.mismatch)[0], prior, 100) + 0.1 * prior

    def predict(self, block: Block[Schedule]) -> tuple[dict[str, Array], Array, Array]:
        """The values, the nearest cell's chi-square, and the denoised curves, for the layout's core."""
        assert block.layout is not None
        shapes, curves = self.pool(block)
        posterior = self._design(block.timing.hours)[1].posterior(shapes, self.mismatch, self.weights)
        own, around = block.curves[:, block.layout.wanted].sum(axis=0) / self.scale, curves.sum(axis=0)
        # A voxel keeps its own amplitude as far as that stands out from its noise, so a small lesion keeps its peak.
        noise = 4 * self.noise * np.maximum(around, own) + 1e-12
        signal = np.maximum((_LOCAL_SD * around) ** 2, (own - around) ** 2 - 6 * noise)
        kept = signal / (signal + noise)
        amplitude = around + kept * (own - around)
        tiac = amplitude * self.scale * np.exp(posterior.log_value)
        amplitude_variance = kept * noise + (1 - kept) * 4 * shapes.variance * np.abs(around)
        doubt = posterior.log_variance + _SHAPE_SD**2 + amplitude_variance / (amplitude**2 + 1e-30)
        bi, uptake, beyond = posterior.traits
        chosen = np.argmax([1 - bi - uptake, bi, uptake], axis=0) + 1.0
        values = {"tiac": tiac, "tiac_sd": tiac * np.sqrt(doubt), "model": chosen, "extrapolated": beyond}
        return values, posterior.misfit, curves * (amplitude * self.scale / (around + 1e-30))

    def pool(self, block: Block[Schedule]) -> tuple[Shapes, Array]:
        """Pooled shapes and curves. Roots judge which neighbours are alike, but the curves themselves are averaged."""
        assert block.layout is not None
        axes, curves = self._design(block.timing.hours)[0], block.curves / np.float32(self.scale)
        guide = np.zeros((_GUIDES, curves.shape[1]), np.float32)
        guide[: len(axes)] = project(axes[:_GUIDES], np.sqrt(np.maximum(curves, 0)))
        noise, pooled = np.full(curves.shape[1], self.noise), []
        for first in range(0, len(curves), CHANNELS - _GUIDES):
            channels = np.r_[guide, curves[first : first + CHANNELS - _GUIDES]]
            channels, variance = self.pooling.pool(channels, noise, block.layout)
            pooled.append(channels[_GUIDES:])
        curves = np.concatenate(pooled)
        return Shapes(project(axes, np.sqrt(np.maximum(curves, 0))), variance), curves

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
