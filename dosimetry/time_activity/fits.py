"""Least-squares fits of the three classes of curve, bounded by physical decay."""

from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import FITTED_CLASSES, CurveClass, Exponentials
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.separable import Form, rate_grid, solve

_FORMS = {CurveClass.MONO: Form.SINGLE, CurveClass.BI: Form.SUM, CurveClass.UPTAKE: Form.DIFFERENCE}
_BACKGROUND = 0.003
"""Of the peak: below this, a reading's error stops shrinking with its size."""


@dataclass(frozen=True)
class CurveFit:
    curves: Exponentials
    rss: Array
    at_bound: Array
    """Whether the terminal rate is at a bound, which is nearly always physical decay."""

    def where(self, chosen: Array, other: "CurveFit") -> "CurveFit":
        return CurveFit(
            self.curves.where(chosen, other.curves),
            np.where(chosen, self.rss, other.rss),
            np.where(chosen, self.at_bound, other.at_bound),
        )


def relative_variance(level: Array, *, counting: bool) -> Array:
    """Error that is a share of each reading, as for probes and regions, or grows as its root, as in voxels."""
    peak = np.abs(level).max(axis=0) + 1e-300
    if counting:
        return np.asarray((np.maximum(level, 0) + 0.05 * peak) * peak)
    return np.asarray(np.maximum(level, 0) ** 2 + (_BACKGROUND * peak) ** 2)


def fit_class(curve_class: CurveClass, hours: Array, readings: Array, weights: Array, decay_rate: float) -> CurveFit:
    """Where two exponentials are no better than one, bi comes out as mono."""
    first = hours[hours > 0][0] if hours[-1] > 0 else 1.0
    # A washout that is over before the first reading could hide any amount of activity.
    fastest = max((2 if hours[0] > 0 else 20) / first, 20 * decay_rate)
    rates = rate_grid(decay_rate, max(fastest, 20 / first) if curve_class is CurveClass.UPTAKE else fastest)
    bases = np.exp(-np.outer(hours, rates))
    solution = solve(_FORMS[curve_class], rates, bases, readings, weights)
    if curve_class is CurveClass.BI:
        solution = solution.or_else(solve(Form.SINGLE, rates, bases, readings, weights))
    (rate, early_rate), (amplitude, early) = solution.rates, solution.amplitudes
    possible = rate <= fastest * 1.0001
    curves = Exponentials.of_two(np.where(possible, amplitude, np.nan), rate, early, early_rate)
    return CurveFit(curves, np.where(possible, solution.rss, np.inf), solution.at_bound[0])


def fit_classes(
    classes: list[CurveClass], hours: Array, readings: Array, decay_rate: float, *, weighted: bool, counting: bool
) -> dict[CurveClass, CurveFit]:
    """Fit each class with the same weights, so that their residuals compare."""
    readings = readings.astype(float)
    weights = np.ones_like(readings)
    if weighted:
        # Weights from the readings themselves favour the low ones. A first fit gives unbiased weights.
        weights = 1 / relative_variance(readings, counting=counting)
        first = best_by([fit_class(c, hours, readings, weights, decay_rate) for c in classes], [0.0] * len(classes))
        level = first.curves(hours)
        weights = 1 / relative_variance(np.where(np.isfinite(level), level, readings), counting=counting)
    return {curve_class: fit_class(curve_class, hours, readings, weights, decay_rate) for curve_class in classes}


def best_by(fits: list[CurveFit], penalties: list[float]) -> CurveFit:
    """For each curve, the fit with the least residual plus penalty."""
    best, least = fits[0], fits[0].rss + penalties[0]
    for fit, penalty in zip(fits[1:], penalties[1:], strict=True):
        best, least = fit.where(fit.rss + penalty < least, best), np.minimum(least, fit.rss + penalty)
    return best


def best_known_noise(hours: Array, readings: Array, decay_rate: float, noise: float, *, counting: bool) -> CurveFit:
    """The class of least AIC at a known noise level, which unlike AICc works down to as many points as parameters."""
    classes = [c for c in FITTED_CLASSES if c is CurveClass.MONO or c.parameters <= len(np.unique(hours))]
    fits = fit_classes(classes, hours, readings, decay_rate, weighted=True, counting=counting)
    return best_by(list(fits.values()), [2 * c.parameters * noise**2 for c in classes])
