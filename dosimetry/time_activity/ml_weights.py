"""How well each of many candidate curves explains some readings, whose error is itself not known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.study import Kind, Schedule
from tracermap.kinetics.core.curves import Array

USUAL_LEVELS = {0.5: 0.1, 1.0: 0.8, 2.0: 0.1}
"""Multiples of the prior's noise, and how likely each is."""
_BACKGROUNDS = {1e-9: 0.66, 3e-4: 0.05, 2e-3: 0.26, 1e-2: 0.03}
"""Errors that do not shrink with the reading, as shares of the curve's peak."""
_FAINT = 0.2
"""A curve of which biology has left less than this share by the readings is unlikely to be the one that was seen."""
_FAINT_RISING = 0.03
"""The same for a curve that has yet to reach its peak, as a lesion has in an early scan."""
_EXCESS_SD = 0.05
"""How far calibration may put a curve above all that was injected."""
_HOPELESS = 11.0
"""In chi-square beyond the best candidate's, at the largest of the usual errors."""
_AT_ONCE = 16


def chance_seen(curves: Exponentials, expected: Array, hours: Array, decay_rate: float) -> Array:
    """For curves of unit amplitude and their readings, a factor for their weights, given that something was seen.

    A curve that has all but gone would need a vast amplitude. Among those that are still there, the factor must not
    favour the slow ones, which would bias the integral of one late reading low.
    """
    decayed = np.exp(-np.minimum(decay_rate * hours, 300)).reshape((-1,) + (1,) * (expected.ndim - 1))
    left = np.max(expected / decayed, axis=0) ** 2
    faint = np.where(curves.peak_hours > hours[-1], _FAINT_RISING, _FAINT)
    return np.asarray(left / (left + faint**2) + 1e-200)


@dataclass(frozen=True)
class Candidates:
    """Curves of unit amplitude, with what is known of them before any reading."""

    curve_class: Array
    parameters: Array
    is_tail: Array
    weight: Array
    curves: Exponentials
    expected: Array
    """(readings, candidates)."""

    def select(self, chosen: Array) -> Self:
        own = {name: getattr(self, name)[chosen] for name in ("curve_class", "parameters", "is_tail", "weight")}
        return type(self)(**own, curves=self.curves.select(chosen), expected=self.expected[:, chosen])

    @cached_property
    def peak(self) -> Array:
        return np.asarray(np.maximum(self.expected.max(axis=0), 1e-30))


@dataclass(frozen=True)
class Weights:
    """The posterior of some measured curves over candidates."""

    candidates: Candidates
    weight: Array
    """(curves, candidates)."""
    log_size: Array
    """The logarithm of the amplitude that each candidate needs."""
    size_variance: Array
    cleanest: Array
    """The probability of the first level of noise, which is the lowest."""
    misfit: Array
    """Chi-square of the nearest candidate at the prior's noise, plus a penalty for needing a rare background."""


@dataclass(frozen=True)
class Measurement:
    """What the likelihood of a schedule's readings depends on."""

    schedule: Schedule
    noise: float
    decay_rate: float

    @property
    def is_anchored(self) -> bool:
        return self.schedule.kind is Kind.WHOLE_BODY

    def likelihood(
        self, candidates: Candidates, levels: Mapping[float, float], backgrounds: Mapping[float, float] = _BACKGROUNDS
    ) -> "Likelihood":
        level, background = np.array([(a, b) for a in levels for b in backgrounds]).T[:, :, None, None]
        odds = np.array([a * b for a in levels.values() for b in backgrounds.values()])
        expected, peak, count = candidates.expected, candidates.peak, len(candidates.expected)
        variance = (level * self.noise) ** 2 * (expected / peak) ** 2 + background**2  # in units of the peak
        log_width = np.log(variance, dtype=np.float32).sum(axis=1) / 2 + count * np.log(peak)
        terms = np.empty((len(odds), 2 * count + 1, len(peak)))
        np.divide(peak**-2, variance, out=terms[:, :count])
        np.multiply(terms[:, :count], expected, out=terms[:, count:-1])
        np.einsum("erc,rc->ec", terms[:, count:-1], expected, out=terms[:, -1])
        log_prior = np.log(odds)[:, None] + np.log(candidates.weight + 1e-300) - log_width
        return Likelihood(self, candidates, list(levels), terms, log_prior)

    def hopeful(self, candidates: Candidates, readings: Array) -> Array:
        """Which candidates (curves, candidates) are worth weighing. Most are far from any one curve."""
        rough = self.likelihood(candidates, {max(USUAL_LEVELS): 1}, {max(_BACKGROUNDS): 1})
        misfits = (rough.chi_square(readings[n : n + _AT_ONCE])[0][0] for n in range(0, len(readings), _AT_ONCE))
        return np.concatenate([each <= 2 * each.min(axis=1, keepdims=True) + _HOPELESS for each in misfits])


@dataclass(frozen=True)
class Likelihood:
    """Candidates made ready for any readings, at each level and background of error."""

    measurement: Measurement
    candidates: Candidates
    levels: list[float]
    terms: Array
    """(errors, 2·readings + 1, candidates): the factors of y², of −2y and of 1 in chi-square."""
    log_prior: Array
    """(errors, candidates), with the likelihood's own normalisation."""

    def select(self, chosen: Array) -> Self:
        terms, log_prior = (values.take(chosen, axis=-1) for values in (self.terms, self.log_prior))
        return replace(self, candidates=self.candidates.select(chosen), terms=terms, log_prior=log_prior)

    def weigh(self, readings: Array, allowed: Array | bool = True) -> Weights:
        """`readings` is (curves, readings). The weights are summed over all errors."""
        score, inverse, curvature = self.chi_square(readings)
        usual = score.reshape(len(self.levels), -1, *score.shape[1:])[self.levels.index(1)]
        rarity = 2 * np.log(max(_BACKGROUNDS.values()) / np.array(list(_BACKGROUNDS.values())))
        misfit = np.where(allowed, np.min(usual + rarity[:, None, None], axis=0), np.inf).min(axis=1)
        score *= -0.5  # the arrays are large, so they are changed in place
        score += self.log_prior[:, None]
        is_free = not self.measurement.is_anchored
        if is_free:
            sizes = -np.log(inverse)
            score -= readings.shape[1] * sizes
            score -= self._excess(readings, sizes[len(sizes) // 2])
        score += np.where(allowed, 0, -np.inf)
        score -= score.max(axis=(0, 2), keepdims=True)
        weights = score.astype(np.float32)
        np.exp(np.maximum(weights, -60, out=weights), out=weights)
        log_size, variance = np.zeros(weights.shape[1:]), np.zeros(len(readings))
        if is_free:
            variances = 1 / curvature.astype(np.float32)
            weights *= np.sqrt(variances)
        weight = weights.sum(axis=0).astype(float)
        total = weight.sum(axis=1)
        if is_free:
            log_size = np.einsum("ecp,ecp->cp", weights, sizes) / weight
            variance = np.einsum("ecp,ecp->c", weights, variances) / total
        cleanest = weights[: len(weights) // len(self.levels)].sum(axis=(0, 2)) / total
        return Weights(self.candidates, weight / total[:, None], log_size, variance, cleanest, misfit)

    def chi_square(self, readings: Array) -> tuple[Array, Array, Array]:
        """(errors, curves, candidates) at the best amplitude A, with 1/A and the likelihood's curvature in ln A."""
        count, terms = readings.shape[1], self.terms
        if self.measurement.is_anchored:
            return np.column_stack([readings**2, -2 * readings, np.ones(len(readings))]) @ terms, np.ones(1), np.ones(1)
        # The error scales with the amplitude, so the best 1/A solves a quadratic: yy/A² = yu/A + count.
        yy, yu = (readings**2 + 1e-200) @ terms[:, :count], readings @ terms[:, count:-1]
        inverse = yu * yu
        inverse += 4 * count * yy
        np.sqrt(inverse, out=inverse)
        inverse += yu
        inverse /= 2 * yy
        inverse += 1e-300
        yu *= inverse
        return terms[:, -1:] + count - yu, inverse, yu + 2 * count

    def _excess(self, readings: Array, log_size: Array) -> Array | float:
        """The penalty of curves that would once have held more than was injected, and than the readings imply."""
        schedule, curves = self.measurement.schedule, self.candidates.curves
        if schedule.kind.is_whole_body or schedule.injected == np.inf:
            return 0.0
        implied = np.max(readings * np.exp(np.minimum(self.measurement.decay_rate * schedule.hours, 300)), axis=1)
        highest = np.log(curves.at(curves.peak_hours) + 1e-300)
        excess = log_size + highest - np.log(np.maximum(implied, schedule.injected))[:, None]
        return np.asarray((np.maximum(excess, 0) / _EXCESS_SD) ** 2 / 2)
