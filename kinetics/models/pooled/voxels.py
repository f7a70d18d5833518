"""An image's voxels: each keeps its own amplitude, and takes its shape from its curve pooled with like neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import Posterior, ReducedCurves
from tracermap.kinetics.core.neighbourhood import Basis, Neighbourhood
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.models.pooled import estimates
from tracermap.kinetics.models.pooled.calibration import Calibration, calibrate, first_projection
from tracermap.kinetics.models.pooled.projection import Arrived
from tracermap.kinetics.models.pooled.sample import bright_voxels, by_delay, random_subset, separate
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shared_error import SharedError
from tracermap.kinetics.models.pooled.tissue import FromPlasma, Tissue, basis_for
from tracermap.kinetics.study import PerTiming, PetStudy
from tracermap.kinetics.vessels.voxels import VoxelVessels


@dataclass(frozen=True)
class VoxelModel:
    neighbourhood: Neighbourhood
    vessels: VoxelVessels | None
    """None without blood."""
    calibration: Calibration | None
    """None for a trapped tracer, which needs no population."""
    settings: PooledSettings

    @classmethod
    def of(
        cls,
        study: PetStudy,
        tissue: Tissue,
        patches: Sequence[VoxelCurves[Frames]],
        settings: PooledSettings,
        *,
        trapped: bool,
        error: SharedError | None,
    ) -> Self:
        basis = PerTiming(partial(_corrected_basis, study, tissue, error))
        neighbourhood, pooled = Neighbourhood.of(patches, basis)
        timings, vessels = [patch.timing for patch in patches], None
        if isinstance(tissue, FromPlasma):
            vessels = VoxelVessels(study, neighbourhood, tissue.tables, trapped).learn(timings, pooled)
        if trapped:
            return cls(neighbourhood, vessels, None, settings)
        bright = random_subset(timings, pooled, bright_voxels(patches, pooled, settings), settings.sample_size)
        sample = by_delay(vessels, bright, settings)
        calibration = calibrate(first_projection(study, tissue, basis, sample, settings), sample)
        return cls(neighbourhood, vessels, calibration, settings)

    def fit(self, voxels: VoxelCurves[Frames]) -> Fit:
        # Ki rests on few frames, so sharpening would cost it more in noise than its foci gain.
        sharpened = self.calibration.sharpened(voxels.timing) if self.calibration else None
        own, pooled = self.neighbourhood.reduce(voxels, sharpened)
        amplitude = pooled.coordinates[0]
        chosen = np.flatnonzero(amplitude > self.settings.least_signal * np.sqrt(pooled.variance))
        own, pooled = own.select(chosen), pooled.select(chosen)
        # The voxel's values are its neighbourhood's, scaled to its own amplitude.
        scale = own.coordinates[0] / pooled.coordinates[0]
        scale_variance = own.variance / (own.coordinates[0] ** 2 + 1e-30)
        if self.calibration is None:
            assert self.vessels is not None
            arrival, study = self.vessels.arrival(voxels.timing, pooled), self.vessels.study
            # A voxel's own shape is not quite its neighbourhood's.
            variance = scale_variance + self.settings.trapped_voxel_sd**2
            fit = estimates.of_trapped(arrival, study, voxels.timing, self.settings, scale, variance)
            fit = fit.flag(arrival.delay > study.delay + self.settings.latest_voxel, Status.POOR_FIT)
        else:
            fit = self._reversible(self.calibration, voxels.timing, pooled, scale, scale_variance)
        return _spread(fit.flag(scale <= 0, Status.NO_SIGNAL), chosen, len(amplitude))

    def _reversible(
        self, calibration: Calibration, frames: Frames, pooled: ReducedCurves, scale: Array, scale_variance: Array
    ) -> Fit:
        settings, parts = self.settings, separate(self.vessels, frames, pooled, self.settings)
        posterior, amplitude = Posterior.empty(len(pooled)), np.empty(len(pooled))
        for group, chosen in parts.groups:
            curves = calibration.projection.reduce(group, parts.tissue.select(chosen))
            posterior.put(chosen, _posterior(calibration, group, curves))
            amplitude[chosen] = curves.coordinates[0]
        observed, k1, trapped = posterior.traits
        # A voxel's own shape is not quite its neighbourhood's.
        least, if_unobserved = settings.voxel_shape_sd
        shape_variance = posterior.log_variance + (least + if_unobserved * (1 - observed)) ** 2
        value = amplitude * scale * np.exp(posterior.log_value)
        found = estimates.Reversible(
            value=value,
            shape_variance=shape_variance,
            amplitude_variance=scale_variance + (calibration.projection.tissue.spill_sd / value) ** 2,
            k1=amplitude * scale * k1,
            k1_variance=scale_variance
            + settings.voxel_k1_sd**2
            + settings.voxel_k1_noise**2 * pooled.relative_variance,
            volume=parts.volume,
            delay=parts.delay,
            observed=observed,
            trapped=trapped
            > (settings.most_trapped_among_trapped if calibration.prior.mostly_trapped else settings.most_trapped),
        )
        fit = estimates.of_reversible(found, calibration.projection.tissue, frames, settings)
        return fit.flag(posterior.misfit > settings.poor_misfit, Status.POOR_FIT)


def _corrected_basis(study: PetStudy, tissue: Tissue, error: SharedError | None, frames: Frames) -> Basis:
    basis = basis_for(study, tissue, frames)
    return basis if error is None else replace(basis, correction=1 / error.at(frames))


def _posterior(calibration: Calibration, group: Arrived, curves: ReducedCurves) -> Posterior:
    """Over the common shapes, and over all for the curves that those do not fit."""
    prior, mismatch = calibration.prior, calibration.mismatch
    posterior = calibration.common_cells(group).posterior(curves, mismatch, prior.common.weight)
    if len(unusual := np.flatnonzero(posterior.misfit > calibration.projection.settings.unusual_misfit)):
        rare = calibration.every_cell(group).posterior(curves.select(unusual), mismatch, prior.every.weight)
        posterior.put(unusual, rare)
    return posterior


def _spread(fit: Fit, chosen: Array, count: int) -> Fit:
    """The fit at the places `chosen`, and no signal at the others."""
    values, status = np.full((len(fit.values), count), np.nan, np.float32), np.full(count, Status.NO_SIGNAL, np.uint8)
    for row, found in zip(values, fit.values.values(), strict=True):
        row[chosen] = found
    status[chosen] = fit.status
    return Fit(dict(zip(fit.values, values, strict=True)), status)
