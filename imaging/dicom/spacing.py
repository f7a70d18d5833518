"""How thick the slices of an RTSTRUCT or SEG are, where the file does not say. Lengths are in mm.

Both leave out empty slices, so a long step is either a wide spacing or the gap between two parts of a region.
"""

import numpy as np

from tracermap.imaging.grid import Array

SAME_PLANE_MM = 0.05
_JITTER = 0.25
"""Steps that differ by less than this share count as one spacing. A skipped slice adds 100%."""
_THICKEST_SLICE_MM = 6.0
_RUN = 3
"""So many equal steps in a row are a spacing, and no chance."""


def contour_spacing(depths: Array, bounds: Array) -> float | None:
    """A region's own spacing, if its planes show one. `bounds` is (planes, low and high, 2), within each plane."""
    steps, widths = np.diff(depths), _shared_widths(bounds)
    # Two planes are of one body if they lie over each other, and their step recurs or is less than their width.
    recurs = np.searchsorted(np.sort(steps), steps * 1.1) - np.searchsorted(np.sort(steps), steps * 0.9) > 1
    joined = steps[(steps <= _THICKEST_SLICE_MM) | ((widths > 0) & (recurs | (steps <= widths)))]
    if len(joined) and not recurs.any():
        return float(joined.min())
    return float(np.quantile(joined, 0.5, method="lower")) if len(joined) else None


def contour_reach(depths: Array, bounds: Array, spacing: float) -> tuple[Array, Array]:
    """How far below and above each plane its contours hold. The spacing may widen within a region, as a CT's does."""
    steps = np.diff(depths)
    is_step = steps <= (1 + _JITTER) * spacing
    for first in range(len(steps) - _RUN + 1):
        run = slice(first, first + _RUN)
        if np.ptp(steps[run]) <= _JITTER * steps[first] and _shared_widths(bounds[first : first + _RUN + 1]).min() > 0:
            is_step[run] = True
    halves = np.r_[np.nan, np.where(is_step, steps / 2, np.nan), np.nan]
    below, above = halves[:-1], halves[1:]
    alone = np.nan_to_num(np.fmax(below, above), nan=spacing / 2)
    return np.where(np.isnan(below), alone, below), np.where(np.isnan(above), alone, above)


def _shared_widths(bounds: Array) -> Array:
    """The narrower side of the rectangle that each plane's contours share with the next one's."""
    return np.asarray(
        (np.minimum(bounds[1:, 1], bounds[:-1, 1]) - np.maximum(bounds[1:, 0], bounds[:-1, 0])).min(axis=1)
    )


def segment_spacing(depths: Array, thickness: float, image_spacing: float | None) -> float | None:
    """A SEG's spacing, which divides all its steps. `image_spacing` is given if its slices lie on the image's."""
    steps = np.diff(np.sort(depths))
    steps = steps[steps > SAME_PLANE_MM]
    # Slices that overlap are thicker than their step.
    is_on_image = image_spacing and (not thickness or thickness / 2 < image_spacing < 1.01 * thickness)
    if is_on_image or not len(steps):
        return image_spacing if is_on_image else thickness or None
    if np.count_nonzero(steps < 1.01 * steps.min()) >= _RUN:
        return float(steps.min())
    candidates = steps.min() / np.arange(1, 1000)
    multiples = steps[:, None] / candidates
    candidates = candidates[np.abs(multiples - np.rint(multiples)).max(axis=0) < 0.02]
    if not len(candidates):
        return None
    return float(candidates[np.argmin(np.abs(np.log(candidates / (thickness or steps.min()))))])
