"""A smoothing spline that finds its samples' noise, and leaves alone whatever that noise cannot explain."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from tracermap.kinetics.core.curves import Array

_ORDER = 3
"""The derivative that is penalised. With the second, sparse noise passes for a rough curve."""
_FEWEST_DIFFERENCES = 3
_LEAST_NOISE = 0.01
"""Less than this cannot be told from the bends of a sparsely sampled curve, so such samples are taken as exact."""
_FEATURE = 3.5
"""A bend of so many deviations of the noise is real."""
_TREND_SD = np.array([0.25, 0.7])
"""How much the logs of noise and of roughness are expected to change for each unit of position."""


@dataclass(frozen=True)
class Spline:
    """The smoothed values and their covariance, and the noise of the samples, which is zero if they are exact."""

    value: Array
    covariance: Array
    noise: Array


def fit_spline(position: Array, value: Array, *, first: int = 0, least_noise: Array | float = 0.0) -> Spline:
    """Smooth log values from index `first` on, with the noise and roughness of greatest marginal likelihood."""
    exact = Spline(value, np.zeros((len(value), len(value))), np.zeros(len(value)))
    if len(value) - first < _ORDER + _FEWEST_DIFFERENCES:
        return exact
    differences, roughness, centre = (part[first:] for part in _differences(position))
    bends = np.abs(differences @ value)
    rough_noise = max(np.median(bends) / 0.6745, np.median(least_noise))
    if rough_noise < _LEAST_NOISE:
        return exact
    smooth = bends < _FEATURE * rough_noise
    differences, roughness, centre = differences[smooth], roughness[smooth], centre[smooth]
    bends, middle = differences @ value, centre.mean()
    roughness = roughness / np.median(roughness)
    # Before `first` nothing shows the noise, so its trend is not carried there.
    offset = np.maximum(position, position[first]) - middle

    def spread(x: Array) -> tuple[Array, Array]:
        """The samples' variances, and the covariance of their differences."""
        variance = np.exp(2 * (x[0] + x[2] * offset))
        variance = np.maximum(variance, np.square(least_noise))
        signal = roughness * np.exp(2 * (x[1] + x[3] * (centre - middle)))
        return variance, (differences * variance) @ differences.T + np.diag(signal)

    def cost(x: Array) -> float:
        factor = cho_factor(spread(x)[1], check_finite=False)
        misfit = bends @ cho_solve(factor, bends, check_finite=False)
        return float(misfit + 2 * np.log(np.diag(factor[0])).sum() + np.sum((x[2:] / _TREND_SD) ** 2))

    level = np.log(rough_noise)
    bounds = [(level - 4, level + 2), (level - 8, level + 4), (-1, 1), (-2, 2)]
    variance, covariance = spread(minimize(cost, [level, level - 2, 0, 0], bounds=bounds, tol=1e-6).x)
    if np.median(variance) < _LEAST_NOISE**2:
        return exact
    shared = differences * variance
    gain = cho_solve(cho_factor(covariance), shared).T
    return Spline(value - gain @ bends, np.diag(variance) - gain @ shared, np.sqrt(variance))


def _differences(position: Array) -> tuple[Array, Array, Array]:
    """Divided differences as rows of unit length, each one's variance on a randomly bending curve, and its place."""
    rows = np.eye(len(position))
    for order in range(1, _ORDER + 1):
        span = position[order:] - position[:-order]
        rows = np.diff(rows, axis=0) / span[:, None]
    length = np.linalg.norm(rows, axis=1)
    return rows / length[:, None], 1 / (span * length**2), position[:-_ORDER] + span / 2
