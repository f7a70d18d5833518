"""How a hot region's activity lies against its outline: displaced, larger or smaller, and blurred by how much."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.least_squares import inverse
from tracermap.imaging.partial_volume.patches import Patch

_SHIFT_SD_MM = 5.0
_NEIGHBOUR_SD = 0.4
"""How far the tissue beside a region may differ from its compartment's level, relatively."""
_SURFACE_SIGMA = 0.6
"""Voxels. The slope of an outline that is smoothed by this is its surface."""
_NOTICEABLE = 0.005
"""Of the greatest value of a region's spread. The fit uses the voxels above this."""


@dataclass(frozen=True)
class Changes:
    """What would make a region's blurred outline fit its activity best."""

    shift_mm: Array
    growth_mm: float
    """Of its surface, outwards."""
    growth_sd_mm: float
    variance: float
    """The relative change of the blur's variance."""
    variance_sd: float
    total: float
    """The region's activity, in the image's units times voxels."""


@dataclass(frozen=True)
class OutlineFit:
    """A linear fit of the region's level, three shifts, its growth and the blur."""

    precision: Array
    score: Array
    total: float
    total_per_mm: float
    """The activity at a level of 1, and what growth adds to it."""

    def given(self, growth_sd_mm: float, variance_sd: float) -> Changes:
        """A small lesion looks the same larger or more blurred, so each is asked for with a prior on the other."""
        prior = np.array([np.inf, *[_SHIFT_SD_MM] * 3, growth_sd_mm, variance_sd]) ** -2
        covariance = inverse(self.precision + np.diag(prior))
        (level, *shift, growth, variance), errors = covariance @ self.score, np.sqrt(np.diag(covariance))
        total = level * self.total + growth * self.total_per_mm
        return Changes(np.array(shift), growth, errors[4], variance, errors[5], total)


def voxels_alike(sigma: Array) -> float:
    """Noise, and whatever a model misses, are alike over about the camera's resolution."""
    return max(float(np.prod(2 * sigma)), 1)


def fit_outline(
    outline: Patch, others: Sequence[Patch], image: Array, weights: Array, grid: Grid, sigma: Array, shift: Array
) -> OutlineFit | None:
    """`others` are what the compartments around it add to the image. `sigma` and the present `shift` are in voxels."""
    spacing = np.array(grid.spacing)
    wider = outline.blurred(sigma * 1.1**0.5, grid.shape, shift)
    box, spread = wider.box, outline.blurred(sigma, grid.shape, shift).within(wider.box)
    smooth = outline.blurred(np.full(3, _SURFACE_SIGMA), grid.shape)
    if min(smooth.values.shape) < 2:
        return None
    surface = Patch(smooth.box, np.linalg.norm(np.gradient(smooth.values, *spacing), axis=0))
    grown = surface.blurred(np.sqrt(np.maximum(sigma**2 - _SURFACE_SIGMA**2, 0)), grid.shape, shift).within(box)
    changes = [*np.negative(np.gradient(spread, *spacing)), grown, (wider.values - spread) / 0.1]
    used = (wider.values > _NOTICEABLE * wider.values.max()) & (weights[box] > 0)
    columns = [spread[used], *(change[used] for change in changes), *(each.within(box)[used] for each in others)]
    root = np.sqrt(weights[box][used])
    design, values = (np.array(columns) * root).astype(float), image[box][used] * root
    normal, sums = design @ design.T, design @ values
    freely = inverse(normal) @ sums
    noise = voxels_alike(sigma) * np.mean((values - freely @ design) ** 2) + 1e-8 * np.mean(values**2)
    # Left wholly free, a thin gap between two contours would take the place of the region's own edge.
    prior = np.r_[np.zeros(6), np.full(len(others), _NEIGHBOUR_SD**-2)]
    covariance = inverse(normal / noise + np.diag(prior))
    found = covariance @ (sums / noise + prior)
    level = found[0]
    if not level > 0 or len(values) < 2 * len(found):
        return None
    precision = inverse(covariance[:6, :6]) * level**2
    return OutlineFit(precision, precision @ found[:6] / level, level * outline.total, level * surface.total)
