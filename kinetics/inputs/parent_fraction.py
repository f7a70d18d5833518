"""The share of plasma activity that is still the parent tracer, as a smooth function of time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError


def _hill(t: Array, half_time: float, floor: float, steepness: float) -> Array:
    return floor + (1 - floor) / (1 + (t / half_time) ** steepness)


def _exponential(t: Array, half_time: float, floor: float, slow_rate: float) -> Array:
    return floor * np.exp(-slow_rate * t) + (1 - floor) * 0.5 ** (t / half_time)


def _power(t: Array, half_time: float, exponent: float, steepness: float) -> Array:
    return (1 + (t / half_time) ** steepness) ** -exponent


# Each shape with the lower bounds, starting values and upper bounds of all its parameters but the half time.
_SHAPES: dict[str, tuple[Callable[..., Array], list[float], list[float], list[float]]] = {
    "Hill": (_hill, [0, 0.3], [0.1, 1.5], [1, 8]),
    "exponential": (_exponential, [0, 0], [0.2, 0.003], [1, 0.2]),
    "power": (_power, [0.01, 0.3], [0.5, 2], [20, 8]),
}
_FEWEST_TO_FIT = 4
_NEARLY_GONE = 0.03
"""The parent fraction below which an assay may well find none in the next sample."""


@dataclass(frozen=True)
class ParentFraction:
    """The samples and the model that AICc chose for them. Too few samples for any model are joined by lines."""

    time: Array
    fraction: Array
    model: str = "interpolated"
    parameters: tuple[float, ...] = ()

    def __call__(self, time: Array) -> Array:
        if self.model not in _SHAPES:
            unstarted = int(self.time[0] > 0)
            return np.asarray(np.interp(time, np.r_[[0][:unstarted], self.time], np.r_[[1][:unstarted], self.fraction]))
        *shape, initial = self.parameters
        return initial * _SHAPES[self.model][0](np.maximum(time, 0), *shape)

    def errors(self, time: Array) -> Array:
        """The relative change at each time (rows) for each of some independent errors (columns) of the samples."""
        if not self.parameters:
            return np.zeros((len(time), len(self.time)))
        # So few samples can hardly tell whether the fraction starts at 1, so each answer counts by half.
        return np.asarray(np.hstack([self._errors(time, count) for count in (3, 4)]) / np.sqrt(2))

    def _errors(self, time: Array, count: int) -> Array:
        fitted = _noise(self.fraction)
        design = self._slopes(self.time, count) / fitted[:, None]
        solver = np.linalg.pinv(design, rcond=1e-4)
        leverage = np.sum(design * solver.T, axis=1)
        noise = _sample_noise(self.fraction, self.fraction - self(self.time), np.maximum(1 - leverage, 1e-6))
        return np.asarray(self._slopes(time, count) @ solver * (noise / fitted) / np.maximum(self(time), 1e-3)[:, None])

    def _slopes(self, time: Array, count: int) -> Array:
        """The derivatives by the log of each of the first `count` parameters."""
        steps = 1 + 1e-5 * np.eye(4)[:count]
        moved = [replace(self, parameters=tuple(step * self.parameters))(time) for step in steps]
        return np.asarray((np.array(moved) - self(time)).T / 1e-5)


def fit_parent_fraction(time: Array, fraction: Array, scan_end: float) -> ParentFraction:
    if fraction.max() > 1.2 or fraction.min() < -0.05:
        raise ModelError(
            f"the parent fraction runs from {fraction.min():g} to {fraction.max():g}, not within 0 to 1. "
            "If it is in percent, write [%] after the column's name."
        )
    if np.any(fraction[fraction != 0] - np.minimum.accumulate(fraction[fraction != 0]) > 0.25):
        raise ModelError("the parent fraction rises with time. Give the parent's share, not the metabolites'.")
    # A true zero is reached by way of small fractions, and is never left again.
    before, after = np.r_[1, fraction[:-1]], np.r_[fraction[1:], 0]
    if (typed := (fraction == 0) & (np.maximum(before, after) > _NEARLY_GONE)).any():
        raise ModelError(
            f"the parent fraction is exactly 0 at {time[np.argmax(typed)]:.3g} min, which cannot have been measured. "
            "Leave the cells of samples that were not analysed empty."
        )
    if fraction.max() <= 0.012:
        raise ModelError(
            f"the parent fraction is never above {fraction.max():.2%}. Under the heading %, give it in percent."
        )
    if time[-1] < scan_end / 5 and fraction.min() < 0.9:
        raise ModelError(
            f"the parent fraction ends at {time[-1]:.3g} min and the scan at {scan_end:.3g} min. "
            "Add later samples, or check the unit: times are seconds unless stated, as in time [min]."
        )
    if len(time) < _FEWEST_TO_FIT or np.ptp(fraction) == 0:
        return ParentFraction(time, fraction)
    # A fraction that starts below 1 (an impure tracer, or losses in the assay) costs one more parameter.
    starts = (False, True) if len(time) > _FEWEST_TO_FIT + 1 else (False,)
    return min((_fit(name, free, time, fraction) for name in _SHAPES for free in starts), key=lambda fit: fit[0])[1]


def _noise(fraction: Array) -> Array:
    """The pattern of counting noise, by which the fit is weighted."""
    return np.asarray(np.sqrt(np.maximum(fraction, 0) + 0.02))


def _sample_noise(fraction: Array, residuals: Array, freedom: Array) -> Array:
    """An assay's noise may be constant, that of counts, or proportional. Each counts as far as the residuals agree."""
    patterns = _noise(fraction) ** np.array([[0], [2], [4]])
    variances = patterns * (np.sum(residuals**2 / patterns, axis=1, keepdims=True) / freedom.sum() + 1e-30)
    likelihood = softmax(-np.log(variances) @ freedom / 2)
    return np.asarray(np.exp(likelihood @ np.log(variances) / 2))


def _fit(name: str, free_start: bool, time: Array, fraction: Array) -> tuple[float, ParentFraction]:
    from scipy.optimize import least_squares  # slow to import, and every job loads this module

    _, lower, start, upper = _SHAPES[name]
    noise = _noise(fraction)
    half_time = float(np.clip(time[np.argmin(np.abs(fraction - (fraction.max() + fraction.min()) / 2))], 0.5, 500))

    def candidate(x: Array) -> ParentFraction:
        return ParentFraction(time, fraction, name, (*x, 1.0)[:4])

    count = 3 + free_start
    solution = least_squares(
        lambda x: (candidate(x)(time) - fraction) / noise,
        [half_time, *start, 0.98][:count],
        bounds=([0.05, *lower, 0.5][:count], [5000, *upper, 1][:count]),
        x_scale="jac",
        max_nfev=60,
    )
    n = len(time)
    aicc = n * np.log(2 * solution.cost / n + 1e-18) + 2 * count + 2 * count * (count + 1) / max(n - count - 1, 0.5)
    return float(aicc), candidate(solution.x)
