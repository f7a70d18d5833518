"""All that the pooled model learns from a study. Each estimate changes the coordinates in which the next is made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tracermap.kinetics.core.curves import voxel_patches
from tracermap.kinetics.core.mixture import Cells
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.pooled.prior import ShapePrior, estimate_mismatch, learn_prior
from tracermap.kinetics.models.pooled.projection import Projection
from tracermap.kinetics.models.pooled.reference import fit_reference, smoothed, usual_reference
from tracermap.kinetics.models.pooled.sample import Neighbourhood, Sample, pooled_noise_variance, sample_regions
from tracermap.kinetics.models.pooled.settings import PooledSettings, SampleSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid
from tracermap.kinetics.models.pooled.tissue import FromPlasma, FromReference
from tracermap.kinetics.study import PerTiming, PetStudy


@dataclass(frozen=True)
class Calibration:
    projection: Projection
    prior: ShapePrior
    mismatch: float
    least_mismatch: float
    """What even an ideal study of this kind would have."""
    neighbourhood: Neighbourhood | None
    """How voxels are pooled, for a study that has them."""

    @cached_property
    def common_cells(self) -> PerTiming[Cells]:
        return PerTiming(partial(self.projection.cells, self.prior.common))

    @cached_property
    def every_cell(self) -> PerTiming[Cells]:
        return PerTiming(partial(self.projection.cells, self.prior.every))


def calibrate(study: PetStudy, settings: PooledSettings) -> Calibration:
    rough = _first_projection(study, settings)
    if patches := voxel_patches(study.sample):
        variance = pooled_noise_variance(rough, settings.voxels, settings.voxel_noise_axes)
        projection = replace(rough, noise_variance=variance)
        neighbourhood = Neighbourhood.of(patches, projection)
        return _learn(projection, partial(neighbourhood.sample, patches), settings.voxels, neighbourhood)
    projection = replace(rough, noise_variance=pooled_noise_variance(rough, settings.regions, np.inf))
    return _learn(projection, sample_regions, settings.regions, None)


def _first_projection(study: PetStudy, settings: PooledSettings) -> Projection:
    if study.input.kind is InputKind.PLASMA:
        return Projection(study, FromPlasma(study.input, settings.ideal_mismatch_plasma), settings)
    reference = smoothed(study.input, settings)
    return Projection(replace(study, input=reference), usual_reference(reference, settings), settings)


def _learn(
    projection: Projection,
    draw: Callable[[Projection], Sample],
    limits: SampleSettings,
    neighbourhood: Neighbourhood | None,
) -> Calibration:
    settings, sample = projection.settings, draw(projection)
    if isinstance(projection.tissue, FromReference):
        frames, curves = max(sample, key=lambda part: len(part[1]))
        projection = replace(projection, tissue=fit_reference(projection, frames, curves))
        sample = draw(projection)
    grid = ShapeGrid.broad(settings)
    mismatch = estimate_mismatch(projection, sample, grid, limits)
    ideal = settings.ideal_margin * projection.tissue.ideal_mismatch
    if mismatch > ideal:
        # Much of the error is a smooth drift. With that allowed for in the coordinates, the rest is measured again.
        projection = replace(projection, model_error=float(np.sqrt(mismatch**2 - ideal**2)))
        sample = draw(projection)
        remaining = estimate_mismatch(projection, sample, grid, limits)
        mismatch = remaining + min(remaining, 2 * projection.model_error)
    least = max(limits.least_mismatch, projection.tissue.least_mismatch)
    mismatch = max(mismatch, least)
    return Calibration(projection, learn_prior(projection, sample, mismatch, limits), mismatch, least, neighbourhood)
