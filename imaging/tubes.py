"""Bright tubes that run along the body and are as wide as an aorta."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from tracermap.imaging.grid import Array
from tracermap.imaging.registration.pictures import Picture

_RADII_MM = np.arange(0, 27, 2.0)
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_LEAST_RADIUS_MM, _MOST_RADIUS_MM, _SHORTEST_MM = 6.8, 23.0, 60.0
"""Adult aortas are 15 to 40 mm wide. The vessels of the head, and the veins of the arm, are narrower."""
_ACROSS_MM, _ALONG_MM = 2.5, 5.0
"""Deviations of the smoothing."""
_ROUND = 1.5
"""Three quarters of the radii at which it falls to half must be within this factor of the shortest quarter."""
_LEAST_LEVEL, _BRIGHT_ML = 0.08, 30.0
"""A tube has at least this share of the level of the brightest so many mL."""
_EVEN = 0.2
"""The share by which its radius may vary, over the shortest length."""
_MOST_PEAKS = 30_000
_END_MM = 8.0


@dataclass(frozen=True)
class Tube:
    axis: Array
    """Rows of RAS points, one for each slice."""
    radius_mm: float
    length_mm: float


def find_tubes(picture: Picture) -> list[Tube]:
    """Chains of round peaks from slice to slice."""
    grid = picture.grid
    along = 2 - int(np.argmax(np.abs(grid.direction[2])))
    order = [along, *(axis for axis in range(3) if axis != along)]
    values, spacing = picture.values.transpose(order), np.array(grid.spacing)[order]
    values = ndimage.gaussian_filter1d(values, _ALONG_MM / spacing[0], 0, mode="nearest")
    smooth = ndimage.gaussian_filter(values, _ACROSS_MM / spacing[1:], axes=(1, 2))
    bright = np.quantile(smooth.ravel()[::5], max(1 - _BRIGHT_ML / (grid.size * grid.voxel_ml), 0.5))
    is_peak = (smooth == ndimage.maximum_filter(smooth, (1, 3, 3))) & (smooth > max(_LEAST_LEVEL * bright, 0))
    centres = np.argwhere(is_peak)[np.argsort(-smooth[is_peak])[:_MOST_PEAKS]].astype(float)
    for _ in range(2):  # a wide vessel is flat on top, so its peak may lie anywhere in it
        reaches = _half_widths(values, centres, spacing)
        known = np.minimum(reaches, np.quantile(reaches, 0.7, axis=1, keepdims=True))
        centres[:, 1:] += 2 * known @ np.c_[np.sin(_ANGLES), np.cos(_ANGLES)] / len(_ANGLES) / spacing[1:]
    short, radii, long = np.quantile(_half_widths(values, centres, spacing), [0.25, 0.4, 0.7], axis=1)
    is_round = (long < _ROUND * short) & (long < _RADII_MM[-1]) & (short > 0.8 * _LEAST_RADIUS_MM)
    centres, radii = centres[is_round], radii[is_round]
    places = tuple(np.clip(np.rint(centres), 0, np.array(values.shape) - 1).astype(int).T)
    marks = np.zeros(values.shape, bool)
    marks[places] = True
    # A chain may skip a few slices, as where the heart lies against the aorta.
    reach = 2 * np.ceil([6, 2, 2] / spacing).astype(int) + 1
    chains, tubes = ndimage.label(ndimage.maximum_filter(marks, reach))[0][places], []
    for chain in np.unique(chains):
        own, radius = centres[chains == chain], float(np.median(radii[chains == chain]))
        levels = np.unique(own[:, 0])
        # A round organ has round slices too, but they swell and shrink.
        even = np.unique(own[np.abs(radii[chains == chain] / radius - 1) < _EVEN, 0])
        if len(even) * spacing[0] >= max(_SHORTEST_MM, 3 * radius) and _LEAST_RADIUS_MM <= radius <= _MOST_RADIUS_MM:
            levels = levels[np.minimum(levels - levels[0], levels[-1] - levels) * spacing[0] >= _END_MM]
            axis = np.array([np.median(own[own[:, 0] == level], axis=0) for level in levels])
            tubes.append(Tube(grid.to_world(axis[:, np.argsort(order)]), radius, len(levels) * float(spacing[0])))
    return tubes


def _half_widths(values: Array, centres: Array, spacing: Array) -> Array:
    """(centres, angles): the millimetres within the slice at which the values fall to half of those in the middle."""
    steps = _RADII_MM * np.array([0 * _ANGLES, np.sin(_ANGLES) / spacing[1], np.cos(_ANGLES) / spacing[2]])[..., None]
    rays = ndimage.map_coordinates(values, centres.T[..., None, None] + steps[:, None], order=1, mode="nearest")
    above = rays - rays[..., :2].mean(axis=(1, 2), keepdims=True) / 2
    first = np.argmax(above[..., 1:] < 0, axis=-1)[..., None]
    inner, outer = (np.take_along_axis(above, first + step, -1)[..., 0] for step in (0, 1))
    crossing = _RADII_MM[first[..., 0]] + _RADII_MM[1] * np.clip(inner / np.maximum(inner - outer, 1e-30), 0, 1)
    return np.asarray(np.where(outer < 0, crossing, _RADII_MM[-1]))
