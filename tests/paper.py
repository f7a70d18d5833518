"""The simulation of Guo et al. and a literal Algorithm 1, written from the paper and sharing no code with tracermap."""

from functools import cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.signal import fftconvolve

RATES = np.array([
    [0.250, 0.152, 0.015, 0.0106], [0.220, 0.113, 0.056, 0.023], [0.250, 0.150, 0.015, 0.0106],
    [0.220, 0.100, 0.050, 0.017], [0.262, 0.121, 0.044, 0.015], [0.273, 0.144, 0.007, 0.005],
    [0.333, 0.172, 0.029, 0.042], [0.250, 0.140, 0.020, 0.0182], [0.220, 0.110, 0.050, 0.0251],
    [0.270, 0.140, 0.020, 0.0256], [0.260, 0.130, 0.020, 0.0253],
])  # fmt: skip
"""Table 1, with the further digits of Figure 8."""
DV = RATES[:, 0] / RATES[:, 1] * (1 + RATES[:, 2] / RATES[:, 3])
STEP = 0.004
TIME = np.arange(0, 240.1, STEP)


def plasma(t):
    """Equation 19, in kBq/mL."""
    tail = 46.6747 * (t + 0.24) ** -2.2560 + 5.7173 * (t + 0.24) ** -0.5644
    return np.where(t < 0.6, 407.4933 * np.maximum(t - 0.3, 0), np.where(t < 0.76, 384.208 - 436.6 * t, tail))


def frames(minutes):
    lengths = np.repeat([0.25, 0.5, 1, 3, 5, 10], [4, 8, 9, 2, 8, 18])
    ends = np.cumsum(lengths)
    return (ends - lengths)[ends <= minutes], ends[ends <= minutes]


def integral(curve):
    return cumulative_trapezoid(curve, dx=STEP, initial=0)


def convolved(rate):
    source = plasma(TIME)
    return (fftconvolve(source, np.exp(-rate * TIME))[: len(TIME)] - source / 2) * STEP


def modes(k1, k2, k3, k4):
    """The two rates of the impulse response, and their amplitudes."""
    slow, fast = np.sort(np.roots([1, -(k2 + k3 + k4), k2 * k4]).real)
    return (slow, fast), (k1 * (k3 + k4 - slow) / (fast - slow), k1 * (fast - k3 - k4) / (fast - slow))


@cache
def tissues():
    return np.array([sum(size * convolved(rate) for rate, size in zip(*modes(*row), strict=True)) for row in RATES])


def sampled(curves, times):
    """(times, curves)."""
    return np.array([np.interp(times, TIME, curve) for curve in np.atleast_2d(curves)]).T


def frame_means(curves, start, end):
    return (sampled(integral(curves), end) - sampled(integral(curves), start)) / (end - start)[:, None]


def exact_terms(t_star, minutes):
    """Times, tissue, its integral and the input's integral, at the middle of the frames from t*."""
    start, end = frames(minutes)
    mid = ((start + end) / 2)[start >= t_star]
    return mid, sampled(tissues(), mid), sampled(integral(tissues()), mid), sampled(integral(plasma(TIME)), mid)[:, 0]


def convolutions_at(times):
    """A function from rates to (times, rates), smooth enough to stand for the exact convolution."""
    from scipy.interpolate import CubicSpline

    rates = np.geomspace(0.0009, 1.1, 120)
    spline = CubicSpline(np.log(rates), np.log(sampled([convolved(rate) for rate in rates], times)), axis=1)
    return lambda wanted: np.exp(spline(np.log(wanted)))


def algorithm_1(tissue, tissue_integral, input_integral, convolve):
    """Steps 1 to 5 for one curve, as printed."""
    b = -np.polyfit(input_integral / tissue, tissue_integral / tissue, 1)[1]
    best = (np.inf, np.nan)
    for basis in convolve(np.geomspace(0.001, min(1, 2 / b) if b > 0 else 1, 100)).T:
        design = np.column_stack([input_integral, -tissue, -basis])
        solution = np.linalg.lstsq(design, tissue_integral)[0]
        best = min(best, (np.sum((design @ solution - tissue_integral) ** 2), solution[0]))
    return best[1]


def noisy(curves, start, end, scale, rng):
    """Equation 20, for curves (frames, n)."""
    return rng.normal(
        curves, scale * np.sqrt(curves.clip(0) * (np.exp(0.034 * (start + end) / 2) / (60 * (end - start)))[:, None])
    )
