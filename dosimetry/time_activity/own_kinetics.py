"""A patient's curves from an earlier cycle, carried through the readings of a later one.

The later curve is the earlier one with another amplitude, and with its rates changed by a common factor. Whether it is
that at all is weighed against its being any curve, so that a new lesion does not inherit the kinetics of its place.
"""

from dataclasses import dataclass, replace

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.study import Kind, Schedule
from tracermap.kinetics.core.curves import Array, Curves

_RATE_SD, _DEGREES = 0.1, 4
"""Student's t for the logarithm of that factor: usually a tenth, and now and then far more."""
_LOG_FACTORS = np.sinh(np.linspace(-2.7, 2.7, 31)) * _RATE_SD
_NOISE, _FLOOR = 0.04, 0.003
"""Of a reading, as a share of itself and of the curve's largest one."""
_EARLY_SD = 0.25
"""How much the phases before the terminal one change from cycle to cycle."""
_RISE_SD, _FALL_SD = 0.35, 0.9
"""Of the logarithm of the uptake of the same tissue. A tumour that responds loses much of it."""
_OTHER_TISSUE, _ANY_UPTAKE_SD, _ANY_READING_SD, _MOST_SHAPE_TERMS = 0.05, 1.5, 0.5, 3
"""The chance that a curve has nothing to do with the earlier one, and how little is then known of it."""


@dataclass(frozen=True)
class Kinetics:
    """Fitted curves, with the relative standard deviation of their integrals. Both are NaN where there is none."""

    curves: Exponentials
    relative_sd: Array

    def select(self, chosen: Array | list[int]) -> "Kinetics":
        return Kinetics(self.curves.select(chosen), self.relative_sd[chosen])

    def where(self, chosen: Array, other: "Kinetics") -> "Kinetics":
        return Kinetics(self.curves.where(chosen, other.curves), np.where(chosen, self.relative_sd, other.relative_sd))


def carried_over(
    earlier: Kinetics, later: Curves[Schedule], decay_rate: float, own_sd: Array
) -> tuple[Kinetics, Array]:
    """The later curves, and the probability that each deserves to be used.

    `own_sd` is the relative deviation of the later readings' own fit. Where that is less, they need no help.
    """
    hours, readings = later.timing.hours, later.values.astype(float)
    if is_anchored := later.timing.kind is Kind.WHOLE_BODY:
        hours, readings = np.r_[0, hours], np.r_[np.ones((1, later.count)), readings]
    with np.errstate(all="ignore"):
        precision = _precision(earlier.curves, hours, readings)
        if is_anchored:
            precision[0] = 1e6
        tries = _hastened(earlier.curves, np.exp(_LOG_FACTORS)[:, None], decay_rate)
        log_size, misfit = _matched(tries, hours, readings, precision)
        prior = np.gradient(_LOG_FACTORS) * (1 + (_LOG_FACTORS / _RATE_SD) ** 2 / _DEGREES) ** (-(_DEGREES + 1) / 2)
        least = misfit.min(axis=0)
        weight = (prior / prior.sum())[:, None] * np.exp((least - misfit) / 2)
        log_evidence, weight = np.log(weight.sum(axis=0)) - least / 2, weight / weight.sum(axis=0)

        curves = _hastened(earlier.curves, np.exp(_LOG_FACTORS @ weight), decay_rate)
        log_change = _matched(curves, hours, readings, precision)[0]
        curves = curves.scaled(np.exp(log_change))
        errors = log_size + np.log(tries.integral() / curves.integral())
        variance = np.sum(weight * errors**2, axis=0) + 1 / precision.sum(axis=0)
        deviation = np.sqrt(variance + earlier.relative_sd**2)
        odds = np.exp(log_evidence + _log_odds(log_change, len(np.unique(hours)), precision))
        probability = np.nan_to_num(1 - 1 / (1 + odds)) * (deviation < np.nan_to_num(own_sd, nan=np.inf))
    return Kinetics(curves, deviation), probability


def _hastened(curves: Exponentials, factor: Array, decay_rate: float) -> Exponentials:
    rates = {name: np.maximum(value * factor, decay_rate) for name, value in vars(curves).items() if "rate" in name}
    return replace(curves, **rates)


def _precision(curves: Exponentials, hours: Array, readings: Array) -> Array:
    """Of the logarithm of each reading, as a measure of the terminal phase."""
    early_share = 1 - curves.amplitude * np.exp(-curves.rate * hours[:, None]) / curves(hours)
    floor = _FLOOR * readings.max(axis=0) / _positive(readings)
    return np.asarray(1 / (_NOISE**2 + floor**2 + np.fmin(_EARLY_SD * np.abs(early_share), 1) ** 2))


def _positive(readings: Array) -> Array:
    return np.asarray(np.maximum(readings, _FLOOR / 3 * readings.max(axis=0)))


def _matched(curves: Exponentials, hours: Array, readings: Array, precision: Array) -> tuple[Array, Array]:
    """The logarithm of the factor that brings each curve to its readings, and the chi-square that is left."""
    shape = (len(hours), *[1] * (curves.rate.ndim - 1), -1)
    gaps = np.log(_positive(readings).reshape(shape) / np.maximum(curves(hours), 1e-30))
    precision = precision.reshape(shape)
    log_size = np.sum(precision * gaps, axis=0) / precision.sum(axis=0)
    return log_size, np.sum(precision * (gaps - log_size) ** 2, axis=0)


def _log_odds(log_change: Array, times: int, precision: Array) -> Array:
    """For the same tissue against any other, but for the misfit of the readings."""
    width = np.where(log_change > 0, _RISE_SD, _FALL_SD)
    uptake = np.log(2 * _ANY_UPTAKE_SD / (_RISE_SD + _FALL_SD)) + log_change**2 * (_ANY_UPTAKE_SD**-2 - width**-2) / 2
    # Another curve pays for each term of its shape, and fits the other readings as well as their noise allows.
    terms = min(times - 1, _MOST_SHAPE_TERMS)
    freedom = terms * np.log(np.maximum(_ANY_READING_SD * np.sqrt(np.median(precision, axis=0)), 1))
    return np.asarray(np.log(1 / _OTHER_TISSUE - 1) + uptake + freedom + (len(precision) - 1 - terms) / 2)
