"""Curves that depend smoothly on a rate, tabulated once and then interpolated."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from tracermap.kinetics.core.curves import Array

RATES = np.geomspace(2e-4, 8, 72)
"""Where tissue curves are tabulated, per minute. They reach past every rate that a scan can show."""

CurveAtRate = Callable[[Array], Array]
"""From logarithms of rates, in any shape, to their curves along one more axis."""


def interpolate_rates(curves: Array, rates: Array) -> CurveAtRate:
    """`curves` is (points, rates)."""
    return CubicSpline(np.log(rates), curves.T)  # type: ignore[no-any-return]


MIXING = interpolate_rates(np.eye(len(RATES)), RATES)
"""From logarithms of rates to how much of each tabulated curve gives the curve at that rate."""
