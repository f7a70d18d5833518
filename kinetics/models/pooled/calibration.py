"""All that the pooled model learns from an image. Each estimate changes the coordinates in which the next is made."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import Cells, ReducedCurves
from tracermap.kinetics.core.neighbourhood import Basis
from tracermap.kinetics.models.pooled.prior import ShapePrior, estimate_mismatch, learn_prior
from tracermap.kinetics.models.pooled.projection import Arrived, Projection
from tracermap.kinetics.models.pooled.reference import fit_reference
from tracermap.kinetics.models.pooled.sample import Sample, random_subset
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid
from tracermap.kinetics.models.pooled.tissue import FromReference, Tissue, basis_for
from tracermap.kinetics.study import PerTiming, PetStudy


@dataclass(frozen=True)
class Calibration:
    projection: Projection
    prior: ShapePrior
    mismatch: float
    plain: Projection
    """Without allowance for drift, so that its first coordinates are the shapes that noise hides least."""

    def sharpened(self, frames: Frames) -> Array:
        return self.plain.axes(Arrived(frames)).signal[1 : 1 + self.plain.settings.sharpened]

    @cached_property
    def common_cells(self) -> PerTiming[Arrived, Cells]:
        return PerTiming(partial(self.projection.cells, self.prior.common))

    @cached_property
    def every_cell(self) -> PerTiming[Arrived, Cells]:
        return PerTiming(partial(self.projection.cells, self.prior.every))


def first_projection(
    study: PetStudy, tissue: Tissue, basis: PerTiming[Frames, Basis], sample: Sample, settings: PooledSettings
) -> Projection:
    """For the sample's noise and, without blood, with the reference's own kinetics fitted to it."""
    group, curves = max(sample, key=lambda part: len(part[1]))
    variance = max(np.median(curves.variance), (settings.least_noise * np.median(curves.size)) ** 2 / len(group.frames))
    projection = Projection(study, tissue, basis, settings, float(variance))
    if not isinstance(tissue, FromReference):
        return projection
    return replace(projection, tissue=fit_reference(projection, tissue, group, projection.reduce(group, curves)))


def calibrate(projection: Projection, sample: Sample) -> Calibration:
    settings, plain = projection.settings, projection
    projection = replace(plain, input_error=settings.input_drift * plain.study.input.relative_sd.get("dv", 0.0))
    grid = ShapeGrid.broad(settings)
    parts = _with_cells(projection, sample, grid)
    mismatch, ideal = estimate_mismatch(parts, grid, settings), settings.ideal_margin * projection.tissue.ideal_mismatch
    if mismatch > ideal:
        # Much of the error is a smooth drift. With that allowed for in the coordinates, the rest is measured again.
        projection = replace(projection, model_error=float(np.sqrt(mismatch**2 - ideal**2)))
        parts = _with_cells(projection, sample, grid)
        remaining = estimate_mismatch(parts, grid, settings)
        mismatch = remaining + min(remaining, 2 * projection.model_error)
    mismatch = max(mismatch, projection.tissue.least_mismatch)
    return Calibration(projection, learn_prior(projection, parts, grid, mismatch), mismatch, plain)


def _with_cells(projection: Projection, sample: Sample, grid: ShapeGrid) -> list[tuple[Cells, ReducedCurves]]:
    return [(projection.cells(grid, group), projection.reduce(group, curves)) for group, curves in sample]


def reference_for_table(study: PetStudy, usual: Tissue, settings: PooledSettings) -> Tissue:
    """The reference's own kinetics, fitted to a table's curves."""
    precise = replace(settings, least_noise=settings.least_table_noise)
    basis, curves = PerTiming(partial(basis_for, study, usual)), study.sample[0]
    reduced = basis(curves.timing).reduce(curves.values)[0]
    [(frames, some)] = random_subset([curves.timing], [reduced], [reduced.coordinates[0] > 0], settings.sample_size)
    return first_projection(study, usual, basis, [(Arrived(frames), some)], precise).tissue
