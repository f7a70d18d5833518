"""All rate constants of one or two tissues, from the rates and amplitudes of their basis functions."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.rate_table import MIXING
from tracermap.kinetics.core.separable import Form, rate_grid, solve

_GRID = rate_grid(0.001, 3.0)


@dataclass(frozen=True)
class RateConstants:
    """One value for each curve."""

    k1: Array
    k2: Array
    k3: Array
    k4: Array
    """NaN where one tissue explains the curve."""
    at_bound: Array
    trapped: Array
    """Where the slower rate is at its lower bound, so that DV would only be that bound's reciprocal."""


class FreeRates:
    def __init__(self, tissues: int) -> None:
        self.tissues = tissues
        self._mixing = MIXING(np.log(_GRID)).T

    def bases(self, convolved: Array, integral: Array) -> Array:
        """What `solve` needs, from E (points, RATES) and ∫Cp (points). It is linear in both."""
        return np.asarray(convolved @ self._mixing)

    def solve(self, bases: Array, curves: Array, frames: int) -> RateConstants:
        """Both are weighted already. They may have fewer points than the scan has `frames`."""
        solution = solve(Form.SINGLE, _GRID, bases, curves)
        if self.tissues == 2:
            both = solve(Form.SUM, _GRID, bases, curves)
            # Noise can fake a trace of trapped tracer, which would cost the whole DV. It must pass an F-test at 0.1%.
            significant = 1 - 0.001 ** (2 / max(frames - 4, 1))
            solution = both.or_else(solution, np.where(both.at_bound[0], significant, 1e-6))
        (slow, fast), (a, b) = solution.rates, solution.amplitudes
        k2 = (a * slow + b * fast) / (a + b)
        k4 = np.where(b > 0, slow * fast / k2, np.nan)
        k3 = np.where(b > 0, slow + fast - k2 - k4, 0)
        return RateConstants(a + b, k2, k3, k4, np.logical_or.reduce(solution.at_bound), slow <= _GRID[1] * 1.0001)
