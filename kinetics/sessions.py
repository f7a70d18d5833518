"""Two scans of the same people: how well a measure repeats, and how much of a target a drug has occupied."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array

_CLEAR_OCCUPANCY = 2.0
"""Standard deviations. With less, the line may never cross the axis, and VND is not determined."""


@dataclass(frozen=True)
class Repeatability:
    mean: float
    variability_percent: float
    """The mean over people of 2·|second − first| / (first + second)."""
    variability_percent_sd: float
    change_percent: float
    """The same with its sign."""
    change_percent_sd: float
    """Both deviations are those between people."""
    icc: float
    """One-way, of single measurements: ICC(1,1)."""
    icc_sd: float
    icc_low: float
    icc_high: float
    """Its 95% confidence interval."""


@dataclass(frozen=True)
class Occupancy:
    occupancy: float
    occupancy_sd: float
    vnd: float
    vnd_sd: float
    intercept: float
    """Of the line, whose slope is the occupancy."""


def repeatability(first: Array, second: Array) -> Repeatability:
    """From each person's two values. One person gives no ICC and no deviations."""
    from scipy.special import fdtri

    count, means = len(first), (first + second) / 2
    change = 100 * (second - first) / np.abs(means)
    level, variability = float(means.mean()), float(np.abs(change).mean())
    if count < 2:
        return Repeatability(level, variability, np.nan, float(change.mean()), *[np.nan] * 5)
    between, within = 2 * means.var(ddof=1), np.mean((second - first) ** 2) / 2
    # The limits follow from those of the F ratio (Shrout and Fleiss, Psychol Bull 1979;86:420).
    scaled = between * np.array([1, 1 / fdtri(count - 1, count, 0.975), fdtri(count, count - 1, 0.975)])
    icc, low, high = ((scaled - within) / (scaled + within)).tolist()
    spread, bias = float(np.abs(change).std(ddof=1)), (float(change.mean()), float(change.std(ddof=1)))
    return Repeatability(level, variability, spread, *bias, icc, (1 - icc**2) / (count - 1) ** 0.5, low, high)


def lassen(baseline: Array, blocked: Array, scale_sd: float = 0.0) -> Occupancy:
    """VT(baseline) − VT(blocked) = occupancy · (VT(baseline) − VND), by least squares over three or more regions.

    `scale_sd` is the relative deviation of one scan's VT against the other's, which all regions share. It leaves the
    points on a line, so their scatter cannot show it.
    """
    design, fall = np.column_stack([baseline, np.ones(len(baseline))]), baseline - blocked
    solver = np.linalg.pinv(design)
    slope, intercept = line = solver @ fall
    shared = scale_sd * (solver @ blocked)
    covariance = np.sum((fall - design @ line) ** 2) / (len(fall) - 2) * solver @ solver.T + np.outer(shared, shared)
    slope_sd = float(np.sqrt(covariance[0, 0]))
    if not slope > _CLEAR_OCCUPANCY * slope_sd:
        return Occupancy(float(slope), slope_sd, np.nan, np.nan, float(intercept))
    gradient = np.array([intercept / slope**2, -1 / slope])
    vnd_sd = float(np.sqrt(gradient @ covariance @ gradient))
    return Occupancy(float(slope), slope_sd, float(-intercept / slope), vnd_sd, float(intercept))


def occupancy_by_reference(baseline: Array, blocked: Array) -> Occupancy:
    """The same for DVR, whose nondisplaceable part is 1. Two regions are enough."""
    binding, fall = baseline - 1, baseline - blocked
    slope = float(binding @ fall / (binding @ binding))
    variance = np.sum((fall - slope * binding) ** 2) / (len(fall) - 1) / (binding @ binding)
    return Occupancy(slope, float(np.sqrt(variance)), np.nan, np.nan, -slope)
