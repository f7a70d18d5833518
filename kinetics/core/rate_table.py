"""Curves that depend smoothly on a rate, tabulated once and then interpolated."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from tracermap.kinetics.core.curves import Array

CurveAtRate = Callable[[Array], Array]
"""From logarithms of rates, in any shape, to their curves along one more axis."""


def interpolate_rates(curves: Array, rates: Array) -> CurveAtRate:
    """`curves` is (points, rates)."""
    return CubicSpline(np.log(rates), curves.T)  # type: ignore[no-any-return]
