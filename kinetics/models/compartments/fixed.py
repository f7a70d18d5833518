"""The remaining rate constants where some are fixed, by a grid search and then damped Gauss-Newton steps."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from tracermap.compiling import compiled
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.rate_table import RATES
from tracermap.kinetics.core.separable import cubic
from tracermap.kinetics.models.compartments.free import RateConstants

_OFFSET, _NODES = 0.003, 160
_STEP = float(np.log(RATES[-1] / _OFFSET + 1)) / (_NODES - 2)
"""The bases are tabulated evenly in ln(α + `_OFFSET`), which reaches α = 0."""
_SPLINE = CubicSpline(np.log(np.r_[0, RATES] + _OFFSET), np.eye(len(RATES) + 1))
_LOWEST, _HIGHEST = float(np.log(1e-4)), float(np.log(3.0))
_STARTS = np.log([0.004, 0.015, 0.05, 0.15, 0.5, 1.5])


def modes(k1: Any, k2: Any, k3: Any, k4: Any) -> Any:
    """α₁, α₂ and their amplitudes a and b."""
    total = k2 + k3 + k4
    root = np.sqrt(np.maximum(total * total - 4 * k2 * k4, 1e-20))
    slow, fast = (total - root) / 2, (total + root) / 2
    a = k1 * (k3 + k4 - slow) / root
    return slow, fast, a, k1 - a


def mixing(rates: Array) -> Array:
    """The matrix (1 + RATES, rates) that gives E(α) from ∫Cp and the tabulated curves, for any α down to 0."""
    return np.asarray(_SPLINE(np.log(np.nan_to_num(rates) + _OFFSET)).T)


class FixedRates:
    def __init__(self, tissues: int, fixed: Mapping[str, float]) -> None:
        known = {"k3": 0.0, "k4": 0.0, **fixed} if tissues == 1 or fixed.get("k3") == 0 else fixed
        self._known = np.array([known.get(name, np.nan) for name in ("k1", "k2", "k3", "k4")])
        self._free = np.flatnonzero(np.isnan(self._known[1:])) + 1
        self._starts = np.array(list(itertools.product(_STARTS, repeat=len(self._free))))
        self._mixing = mixing(_OFFSET * np.expm1(_STEP * np.arange(-1, _NODES + 1)))

    def bases(self, convolved: Array, integral: Array) -> Array:
        return np.asarray(np.column_stack([integral, convolved]) @ self._mixing)

    def solve(self, bases: Array, curves: Array, frames: int) -> RateConstants:
        bases, curves = (np.ascontiguousarray(array.T, float) for array in (bases, curves))
        found = _solve(bases, curves, self._known, self._free, self._starts).T
        logs = np.log(found[self._free])
        at_bound = np.any((logs < _LOWEST + 1e-6) | (logs > _HIGHEST - 1e-6), axis=0)
        k1, k2, k3, k4 = found
        k4 = np.where(k3 > 0, k4, np.nan)
        return RateConstants(k1, k2, k3, k4, at_bound, np.where(k3 > 0, modes(1, k2, k3, k4)[0], k2) < 1e-3)


_modes = compiled(modes)


@compiled
def _residual(bases: Array, y: Array, known: Array, free: Array, logs: Array, rates: Array, out: Array) -> float:
    """Fill in the rate constants, with the best K1 unless it is known, and the residual. Return its sum of squares."""
    rates[:] = known
    for index in range(len(free)):
        rates[free[index]] = np.exp(logs[index])
    slow, fast, a, b = _modes(1.0, rates[1], rates[2], rates[3])
    first = min(1 + np.log1p(max(slow, 0.0) / _OFFSET) / _STEP, _NODES - 1.0)
    second = min(1 + np.log1p(fast / _OFFSET) / _STEP, _NODES - 1.0)
    size = overlap = rss = 0.0
    for point in range(len(y)):
        out[point] = a * cubic(bases, first, point)[0] + b * cubic(bases, second, point)[0]
        size, overlap = size + out[point] ** 2, overlap + out[point] * y[point]
    if np.isnan(known[0]):
        rates[0] = overlap / size
    for point in range(len(y)):
        out[point] = y[point] - rates[0] * out[point]
        rss += out[point] ** 2
    return rss


@compiled
def _solve(bases: Array, curves: Array, known: Array, free: Array, starts: Array) -> Array:
    result, residual = np.empty((len(curves), 4)), np.empty(curves.shape[1])
    misfits = np.empty(len(starts))
    for curve in range(len(curves)):
        for index in range(len(starts)):
            misfits[index] = _residual(bases, curves[curve], known, free, starts[index], result[curve], residual)
        logs = starts[np.argmin(misfits)].copy()
        _refine(bases, curves[curve], known, free, logs)
        _residual(bases, curves[curve], known, free, logs, result[curve], residual)
    return result


@compiled
def _refine(bases: Array, y: Array, known: Array, free: Array, logs: Array) -> None:
    """Move `logs`, the logarithms of the free rate constants, to the least squares nearby."""
    size, points, damping = len(free), len(y), 1e-3
    rates, residual, moved = np.empty(4), np.empty(points), np.empty(points)
    trial, slopes, system = np.empty(size), np.empty((size, points)), np.empty((size, size + 1))
    for _ in range(60):
        before = _residual(bases, y, known, free, logs, rates, residual)
        for row in range(size):
            for other in range(size):
                trial[other] = logs[other] + 1e-4 * (other == row)
            _residual(bases, y, known, free, trial, rates, moved)
            for point in range(points):
                slopes[row, point] = (residual[point] - moved[point]) / 1e-4
        _step(slopes, residual, damping, system)
        for row in range(size):
            change = min(max(system[row, size], -1.0), 1.0)
            trial[row] = min(max(logs[row] + change, _LOWEST), _HIGHEST)
        after = _residual(bases, y, known, free, trial, rates, moved)
        if after < before:
            for row in range(size):
                logs[row] = trial[row]
        damping = damping / 10 if after < before else damping * 20 + 1e-2
        if not abs(after - before) > 1e-7 * before or damping > 1e4:
            return


@compiled
def _step(slopes: Array, residual: Array, damping: float, system: Array) -> None:
    """Solve the damped normal equations by elimination, which leaves the step in the last column of `system`."""
    size = len(slopes)
    for row in range(size):
        for column in range(size + 1):
            other = slopes[column] if column < size else residual
            system[row, column] = 0.0
            for point in range(len(residual)):
                system[row, column] += slopes[row, point] * other[point]
        system[row, row] = system[row, row] * (1 + damping) + 1e-150
    for pivot in range(size):
        for column in range(size, pivot - 1, -1):
            system[pivot, column] /= system[pivot, pivot]
        for row in range(size):
            factor = system[row, pivot] * (row != pivot)
            for column in range(size + 1):
                system[row, column] -= factor * system[pivot, column]
