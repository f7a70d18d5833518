"""ML1 and ML2 for the curves of a table. Each curve is judged by itself, never by its neighbours in the sheet."""

from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass, Exponentials
from tracermap.dosimetry.time_activity.ml_training import Prototypes
from tracermap.dosimetry.time_activity.prior import unit_curves
from tracermap.dosimetry.time_activity.study import Kind, Schedule
from tracermap.kinetics.core.curves import Array

_NOISE_LEVELS = {0.5: 0.1, 1.0: 0.8, 2.0: 0.1}
"""Multiples of the prior's noise, and how likely each is."""
_BACKGROUNDS = {1e-9: 0.65, 3e-4: 0.08, 2e-3: 0.22, 1e-2: 0.05}
"""Errors that do not shrink with the reading, as shares of the curve's peak."""
_AT_ONCE = 16


@dataclass(frozen=True)
class Prediction:
    curves: Exponentials
    relative_sd: Array
    probability: Array
    """Of the chosen class."""
    misfit: Array
    """Chi-square of the nearest prototype at the prior's noise, plus a penalty for needing a rare background."""


def predict(prototypes: Prototypes, noise: float, schedule: Schedule, readings: Array, decay_rate: float) -> Prediction:
    unit = prototypes.curves.select(np.s_[:, 0])  # type: ignore[arg-type]
    expected, anchored = unit(schedule.hours), schedule.kind is Kind.WHOLE_BODY
    peak = np.maximum(expected.max(axis=0), 1e-30)
    errors = [
        (
            2 * np.log(max(_BACKGROUNDS.values()) / odds) if level == 1 else np.inf,
            np.log(chance * odds),
            1 / ((level * noise * expected) ** 2 + (background * peak) ** 2),
        )
        for level, chance in _NOISE_LEVELS.items()
        for background, odds in _BACKGROUNDS.items()
    ]
    log_weight = np.log(prototypes.weight if anchored else prototypes.weight_given(schedule.hours))
    terms = [
        (rarity, w, w * expected, np.sum(w * expected**2, axis=0), prior + log_weight + np.log(w).sum(0) / 2)
        for rarity, prior, w in errors
    ]
    log_integral = np.log(unit.integral())
    parts = []
    for first in range(0, readings.shape[1], _AT_ONCE):
        y = readings[:, first : first + _AT_ONCE].T.astype(float)
        weight, log_size, size_variance, misfit = _weigh(y, terms, anchored)
        if schedule.kind is Kind.RELATIVE:  # the first reading stands for a known amount, whatever its error
            log_size, size_variance = np.log(np.abs(y[:, :1]) / np.maximum(expected[0], 1e-300)), np.zeros(len(y))
        log_value = log_size + log_integral
        mean = np.sum(weight * log_value, axis=1)
        # From the mean deviation, so that a remote chance of another class does not swamp the usual error.
        variance = np.pi / 2 * np.sum(weight * np.abs(log_value - mean[:, None]), axis=1) ** 2 + size_variance
        by_class = np.array([weight[:, prototypes.curve_class == c].sum(axis=1) for c in CurveClass])
        chosen = by_class.argmax(axis=0) + 1
        within = weight * (prototypes.curve_class == chosen[:, None]) / by_class.max(axis=0)[:, None]
        summary = [chosen, by_class.max(axis=0), np.sum(within * log_size, axis=1), mean, variance, misfit]
        parts.append(np.column_stack([within @ prototypes.parameters[:, 0], *summary]))
    table = np.concatenate(parts)
    chosen, probability, log_size, mean, variance, misfit = table[:, 3:].T
    curves = unit_curves(chosen, table[:, :3])
    if schedule.distinct == 1 and not anchored:  # a mean of curves through the one reading need not pass through it
        curves = curves.scaled(readings.mean(axis=0) / curves(schedule.hours[:1])[0])
    else:
        curves = _with_integral(curves.scaled(np.exp(log_size)), np.exp(mean), decay_rate)
    return Prediction(curves, np.sqrt(variance + 0.002**2), probability, misfit)


def _weigh(y: Array, terms: list[tuple[float, Array, Array, Array, Array]], anchored: bool) -> tuple[Array, ...]:
    """Posterior weights (curves, prototypes) over all kinds of error, with each prototype's log amplitude."""
    count = y.shape[1]
    scores, sizes, variances, misfit = [], [], [], np.full(len(y), np.inf)
    for rarity, precision, weighted, uu, prior in terms:
        yy, yu = (y * y) @ precision + 1e-300, y @ weighted
        if anchored:
            chi_square, score = yy - 2 * yu + uu, prior
        else:
            # The error scales with the amplitude A, so the best 1/A solves a quadratic.
            inverse = (yu + np.sqrt(yu * yu + 4 * count * yy)) / (2 * yy) + 1e-300
            curvature = yy * inverse**2 + count
            chi_square = curvature - count - 2 * yu * inverse + uu
            sizes.append(-np.log(inverse))
            variances.append(1 / curvature)
            score = prior - count * sizes[-1] - np.log(curvature) / 2
        scores.append(score - chi_square / 2)
        if rarity < np.inf:
            misfit = np.minimum(misfit, chi_square.min(axis=1) + rarity)
    weights = np.array(scores)
    weights -= weights.max(axis=(0, 2), keepdims=True)
    weights = np.exp(np.maximum(weights, -60).astype(np.float32))
    weight = weights.sum(axis=0, dtype=float)
    total = weight.sum(axis=1, keepdims=True)
    if anchored:
        return weight / total, np.zeros_like(weight), np.zeros(len(y)), misfit
    log_size = np.einsum("hcp,hcp->cp", weights, np.array(sizes)) / weight
    return weight / total, log_size, np.einsum("hcp,hcp->c", weights, np.array(variances)) / total[:, 0], misfit


def _with_integral(curves: Exponentials, target: Array, decay_rate: float) -> Exponentials:
    """Move the terminal rate, the least certain parameter, so that each curve's integral is the best estimate."""
    rate = curves.amplitude / np.maximum(target - curves.early_amplitude / curves.early_rate, 1e-300)
    rate = np.clip(rate, np.maximum(curves.rate / 1.5, decay_rate), np.maximum(curves.rate * 1.4, decay_rate))
    return Exponentials(curves.amplitude, rate, curves.early_amplitude, curves.early_rate)
