"""The reference region's own kinetics, which the scan determines only weakly, averaged over by likelihood."""

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.mixture import ReducedCurves
from tracermap.kinetics.core.rate_table import RATES, interpolate_rates
from tracermap.kinetics.core.separable import Form, rate_grid, solve
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.reference import reference_input
from tracermap.kinetics.models.pooled.projection import Arrived, Projection
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.tissue import FromReference, curves_from_reference

_CANDIDATES = 256
_FEW_CURVES, _GROUPS = 16, 12
"""More curves than the first are averaged into the second number of groups, for speed."""


def smoothed(reference: InputFunction, settings: PooledSettings) -> InputFunction:
    """The washout as a polynomial in log-log axes, of the degree that AICc picks. Its noise would reach every voxel."""
    frames, curve = reference.scanned.timing, reference.scanned.values[:, 0]
    late = (frames.start >= settings.smooth_from) & (curve > 0)
    count = int(late.sum())
    if count < 8:
        return reference
    time, level = np.log(frames.mid[late]), np.log(curve[late])
    weight = curve[late] / np.sqrt(frames.variance(curve)[late])
    fits = [np.polynomial.Legendre.fit(time, level, n, w=weight)(time) for n in range(3, min(10, count - 3))]
    aicc = [
        count * np.log(np.sum((weight * (fit - level)) ** 2) + 1e-300) + 2 * k * count / (count - k - 1)
        for k, fit in enumerate(fits, start=4)
    ]
    result = curve.copy()
    result[late] = np.exp(fits[np.argmin(aicc)])
    return reference_input(frames, result)


def usual_reference(reference: InputFunction, settings: PooledSettings) -> FromReference:
    return FromReference(reference, _as_shape(settings.reference_two_tissue), 0.0, settings)


def fit_reference(projection: Projection, usual: FromReference, group: Arrived, sample: ReducedCurves) -> FromReference:
    """The reference shape that gives the sample the DVRs that it has on average over all likely shapes."""
    settings, reference = projection.settings, usual.input
    candidates = _candidates(settings)
    misfit, log_dvr = _fits(candidates, projection, reference.curve, group, _group_means(sample.coordinates))
    scatter = misfit + settings.reference_least_scatter**2
    same_input = scatter.min(axis=0) <= settings.other_input_misfit * np.median(scatter.min(axis=0))
    scatter, log_dvr = scatter[:, same_input].mean(axis=1), log_dvr[:, same_input]
    weight = (scatter.min() / scatter) ** (settings.reference_freedom / 2)
    weight /= weight.sum()
    # A candidate's mean distance in ln DVR from all others is the error to expect if it is chosen.
    distance = np.mean(np.abs(log_dvr[:, None] - log_dvr), axis=2) @ weight + 1e-6
    likely = np.flatnonzero(weight >= settings.likely_share * weight.max())
    central = likely[np.argmin(distance[likely])]
    weight *= candidates[:, 2] < settings.nearly_one_tissue_logit
    if weight.sum() < 0.5:
        return FromReference(reference, candidates[central], float(distance[central]), settings)
    weight *= np.exp(-((distance / distance[central]) ** 2) / settings.blending_width)
    return FromReference(reference, weight @ candidates / weight.sum(), float(distance[central]), settings)


def _group_means(coordinates: Array) -> Array:
    if coordinates.shape[1] <= _FEW_CURVES:
        return coordinates
    groups = np.array_split(np.argsort(coordinates[1] / coordinates[0]), _GROUPS)
    return np.column_stack([coordinates[:, group].mean(axis=1) for group in groups])


def _fits(
    candidates: Array, projection: Projection, reference: Curve, group: Arrived, curves: Array
) -> tuple[Array, Array]:
    """The relative misfit and ln DVR of two-tissue fits, both shaped (candidates, curves)."""
    frames, signal = group.frames, projection.axes(group).signal @ projection.basis(group.frames).signal
    own, convolved = signal @ reference.means(frames), signal @ reference.convolved(RATES, frames)
    rates, at_rate = rate_grid(*projection.settings.reference_rates), interpolate_rates(convolved, RATES)
    size, misfit, log_dvr = np.sum(curves**2, axis=0), [], []
    for shape in candidates:
        bases = curves_from_reference(own, at_rate, rates, shape)
        best = solve(Form.SUM, rates, bases, curves).or_else(solve(Form.SINGLE, rates, bases, curves))
        misfit.append(best.rss / size)
        log_dvr.append(np.log(np.maximum(best.amplitudes.sum(axis=0), 1e-3)))
    return np.array(misfit), np.array(log_dvr)


def _candidates(settings: PooledSettings) -> Array:
    """Shapes that reference regions have: mostly two tissues, and one in four nearly one."""
    rng = np.random.default_rng(1)
    shapes = rng.normal(_as_shape(settings.reference_two_tissue), settings.reference_two_tissue_sd, (_CANDIDATES, 3))
    one_tissue = _as_shape(settings.reference_one_tissue)
    shapes[::4] = rng.normal(one_tissue, settings.reference_one_tissue_sd, (_CANDIDATES // 4, 3))
    return np.asarray(shapes[shapes[:, 1] > shapes[:, 0] + 0.5])  # the fast rate must be clearly the faster


def _as_shape(values: tuple[float, float, float]) -> Array:
    return np.array([np.log(values[0]), np.log(values[1]), values[2]])
