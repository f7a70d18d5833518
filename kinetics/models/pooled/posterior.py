"""Each curve's values, deviations and status, from the average over shapes."""

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import Cells, Posterior, ReducedCurves, best_mismatch
from tracermap.kinetics.core.rate_table import interpolate_rates
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.pooled.calibration import Calibration
from tracermap.kinetics.models.pooled.shapes import ShapeGrid, shape_curves
from tracermap.kinetics.models.pooled.tissue import RATES

_CURVES_AT_ONCE = 512
_CURVES_FOR_REFINING = 300


def fit_regions(calibration: Calibration, curves: Curves[Frames]) -> Fit:
    """The fit's `spectrum` (RATES, curves) says how much of each one-tissue curve the mean curve holds."""
    projection, frames, mismatch = calibration.projection, curves.timing, calibration.mismatch
    settings, own = projection.settings, projection.reduce(curves)[0]
    grid = _refined(calibration, frames, own)
    cells = projection.cells(grid, frames)
    if len(grid) > len(calibration.prior.every) and not calibration.least_mismatch:
        # Some of the study's mismatch was only that of the coarse grid.
        candidates = np.geomspace(*settings.mismatches)
        mismatch = min(mismatch, best_mismatch([(cells, own)], grid.weight, candidates, settings.regions.ignored_share))
    spectra = shape_curves(grid.centre, interpolate_rates(np.eye(len(RATES)), RATES))
    spectra /= np.maximum(shape_curves(grid.centre, projection.axes(frames).unit_curve)[:, :1], 1e-12)
    groups = [own.select(slice(first, first + _CURVES_AT_ONCE)) for first in range(0, len(own), _CURVES_AT_ONCE)]
    spectrum = np.hstack([spectra.T @ _responsibilities(cells, group, mismatch, grid.weight) for group in groups])
    posterior = cells.posterior(own, mismatch, grid.weight)
    return _estimates(calibration, frames, own, posterior, 0.0, spectrum=spectrum * own.coordinates[0])


def fit_voxels(calibration: Calibration, voxels: VoxelCurves[Frames]) -> Fit:
    assert calibration.neighbourhood is not None
    prior, settings, frames = calibration.prior, calibration.projection.settings, voxels.timing
    own, pooled = calibration.neighbourhood.reduce(voxels, calibration.projection)
    has_signal = ~_is_silent(own, settings.least_signal)
    pooled = pooled.select(np.flatnonzero(has_signal))
    posterior = calibration.common_cells(frames).posterior(pooled, calibration.mismatch, prior.common.weight)
    if len(unusual := np.flatnonzero(posterior.misfit > settings.unusual_misfit)):
        rare = calibration.every_cell(frames).posterior(
            pooled.select(unusual), calibration.mismatch, prior.every.weight
        )
        posterior = posterior.replaced(unusual, rare)
    posterior = posterior.spread(has_signal)
    # A voxel's own shape is not quite its neighbourhood's.
    least, if_unobserved = settings.voxel_shape_sd
    return _estimates(calibration, frames, own, posterior, (least + if_unobserved * (1 - posterior.traits[0])) ** 2)


def _is_silent(own: ReducedCurves, least_signal: float) -> Array:
    amplitude = own.coordinates[0]
    return np.asarray((amplitude <= 0) | (own.variance / (amplitude**2 + 1e-30) > least_signal**-2))


def _estimates(
    calibration: Calibration,
    frames: Frames,
    own: ReducedCurves,
    posterior: Posterior,
    added_variance: Array | float,
    **parameters: Array,
) -> Fit:
    projection, amplitude = calibration.projection, own.coordinates[0]
    settings, kind = projection.settings, projection.study.input.kind
    observed, k1, trapped = posterior.traits
    shape_variance = posterior.log_variance + projection.tissue.log_sd**2 + added_variance
    name, value = kind.distribution_volume.name, amplitude * np.exp(posterior.log_value)
    values = {name: value, f"{name}_sd": value * np.sqrt(shape_variance + own.variance / (amplitude**2 + 1e-30))}
    if kind is InputKind.PLASMA:
        values["k1"] = amplitude * k1
    is_short = frames.end[-1] < settings.short_scan
    undetermined = (
        (trapped > (settings.most_trapped_if_irreversible if calibration.prior.irreversible else settings.most_trapped))
        | (shape_variance > settings.widest_log_sd**2)
        | (observed < (settings.settled_share if is_short else projection.tissue.least_observed))
    )
    fit = Fit.of(values, **parameters).flag(_is_silent(own, settings.least_signal), Status.NO_SIGNAL)
    return fit.flag(undetermined, Status.UNDETERMINED).flag(posterior.misfit > settings.poor_misfit, Status.POOR_FIT)


def _refined(calibration: Calibration, frames: Frames, curves: ReducedCurves) -> ShapeGrid:
    """The same prior on a finer grid, where curves are so precise that the coarse one would limit them."""
    projection, grid = calibration.projection, calibration.prior.every
    settings = projection.settings
    mismatch = 0.0 if calibration.mismatch < settings.ideal_mismatch_plasma else calibration.mismatch
    for precision in settings.precisions:
        precise = curves.select(np.flatnonzero(curves.relative_variance + mismatch**2 < precision**2))
        if not len(precise):
            break
        cells = projection.cells(grid, frames)
        share = _responsibilities(cells, precise.first(_CURVES_FOR_REFINING), precision, grid.weight).max(axis=1)
        grid = grid.split(share >= max(settings.refined_share, np.sort(share)[-settings.most_refined]))
    return grid


def _responsibilities(cells: Cells, curves: ReducedCurves, mismatch: float, weights: Array) -> Array:
    """Each curve's posterior over the cells, shaped (cells, curves)."""
    share = cells.likelihood(curves, mismatch)[0] * weights[:, None]
    return np.asarray(share / share.sum(axis=0))
