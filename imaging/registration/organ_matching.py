"""Where one organ or lesion lies in another scan.

It may move, turn and shear, but it keeps its volume. Its uptake and that of its surroundings are free, so a change of
contrast is never explained by a change of shape.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from tracermap.imaging.grid import Array
from tracermap.imaging.least_squares import inverse
from tracermap.imaging.regions import grown
from tracermap.imaging.registration.organs import Uptake

_REACH_MM = 26.0
"""Beyond the tissue around it. Breathing and the filling of the stomach move organs by up to about this."""
_FAR_PENALTY = 0.15
"""Of correlation, at the end of that reach, so that of two like lesions the nearer is taken."""
_SEARCH_POINTS, _FIT_POINTS = 400, 8000
_SHIFT_SD_MM, _STRAIN_SD = 10.0, 0.06
_SHIFT_FLOOR_MM, _STRAIN_FLOOR = 0.3, 0.008
"""What changing contrast between neighbours can mimic, however many counts there are."""
_SHIFT_BY_CHANCE, _STRAIN_BY_CHANCE = 16.0, 26.0
"""Chi-square that a still organ exceeds once in a thousand times, for 3 and 8 degrees of freedom."""
_LEAST_CORRELATION, _LEAST_SIGNIFICANCE = 0.6, 6.0
_NOISE_GRAIN_MM = 16.0
"""Blocks of this size have about independent noise."""
_SPILL_MM = 6.0
_MOST_STEPS, _SETTLED_MM = 12, 0.05
_LEAST_SEEN = 1 / 3
"""Of an organ: with less inside the scan it is not sought."""
_OUTLYING = 12.0
"""A voxel whose squared residual is this many times the median counts half."""

_STRAINS = np.linalg.svd(np.eye(3).reshape(1, 9))[2][1:].reshape(8, 3, 3)
"""Orthonormal matrices that span all those with no trace, and so no change of volume."""
_SHIFT, _STRAIN, _GAIN = slice(0, 3), slice(3, 11), 11
_PRIOR = np.r_[[_SHIFT_SD_MM**-2] * 3, [_STRAIN_SD**-2] * 8, 0, 0, 0]
"""The precision of each parameter. The organ's gain, its background and its neighbours' spill are free."""


@dataclass(frozen=True)
class Motion:
    """Shifts that vary linearly with place. Both are millimetres along the picture's z, y and x."""

    offset: Array
    strain: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(3), np.zeros((3, 3)))

    def at(self, places: Array) -> Array:
        return np.asarray(places @ self.strain.T + self.offset)


@dataclass(frozen=True)
class _Patch:
    """Some of an organ's voxels in the template."""

    places: Array
    values: Array
    spill: Array
    """About what other organs spread into each."""
    slopes: Array
    blocks: Array

    @classmethod
    def of(cls, voxels: Array, neighbours: Array, template: Uptake) -> Self:
        image, spacing = template.picture.values, np.array(template.picture.grid.spacing)
        voxels = np.random.default_rng(0).choice(voxels, min(len(voxels), _FIT_POINTS), replace=False)
        ahead, behind = ([image[tuple((voxels + way * step).T)] for step in np.eye(3, dtype=int)] for way in (1, -1))
        slopes = np.nan_to_num(np.subtract(ahead, behind, dtype=float).T / (2 * spacing))
        grains = np.ravel_multi_index(tuple((voxels * spacing // _NOISE_GRAIN_MM).astype(int).T), (2**16,) * 3)
        tight = tuple(map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1))
        box = grown(tight, np.ceil(2 * _SPILL_MM / spacing).astype(int), image.shape)
        spill = gaussian_filter(np.where(neighbours[box], image[box], 0), _SPILL_MM / spacing, truncate=3)
        return cls(
            voxels * spacing,
            image[tuple(voxels.T)].astype(float),
            spill[tuple((voxels - [span.start for span in box]).T)],
            slopes,
            np.unique(grains, return_inverse=True)[1],
        )


def match_organ(
    voxels: Array, neighbours: Array, template: Uptake, scan: Uptake, around: Motion, *, may_be_far: bool = True
) -> Motion:
    """How these voxels of the template have moved: as the tissue `around` them, unless the scan shows otherwise.

    `neighbours` is true in the other organs, whose uptake may have changed differently.
    """
    voxels = voxels[np.all((voxels > 0) & (voxels < np.array(neighbours.shape) - 1), axis=1)]
    if len(voxels) < 3 * len(_PRIOR):
        return around
    patch = _Patch.of(voxels, neighbours, template)
    places, values = patch.places[:_SEARCH_POINTS], patch.values[:_SEARCH_POINTS]
    step = _search(values, places + around.at(places), scan) if may_be_far else np.zeros(3)
    return _refined(patch, template.background, scan, around, step)


def _values_at(image: Uptake, places: Array) -> Array:
    indices = (places / image.picture.grid.spacing).T
    return np.asarray(map_coordinates(image.picture.values, indices, order=1, cval=np.nan, output=float))


def _search(values: Array, places: Array, image: Uptake) -> Array:
    """The whole-voxel step, in mm, after which the image is most like the values."""
    volume, spacing = image.picture.values, np.array(image.picture.grid.spacing)
    reach = (_REACH_MM / spacing).astype(int)
    steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    distances = np.linalg.norm(steps * spacing, axis=1) / _REACH_MM
    steps, distances = steps[distances <= 1], distances[distances <= 1]
    voxels = np.clip(np.rint(places / spacing).astype(int), -1, volume.shape)
    low, high = voxels.min(axis=0) - reach, voxels.max(axis=0) + reach + 1
    window = np.pad(
        volume[tuple(map(slice, np.maximum(low, 0), high))],
        np.column_stack([np.maximum(-low, 0), np.maximum(high - volume.shape, 0)]),
        constant_values=np.nan,
    )
    strides = np.array([window.shape[1] * window.shape[2], window.shape[2], 1])
    # Roots keep a hot neighbour from outweighing the organ itself.
    found = np.sqrt(window.ravel()[(steps @ strides)[:, None] + (voxels - low) @ strides])
    seen, own = np.isfinite(found), np.sqrt(values)
    found[~seen] = 0
    powers = np.column_stack([np.ones_like(own), own, own**2])
    count, own_sum, own_squares = (seen @ powers).T
    total, product = (found @ powers[:, :2]).T
    squares = np.einsum("sp,sp->s", found, found, dtype=float)
    spreads = (count * own_squares - own_sum**2) * (count * squares - total**2)
    correlation = (count * product - own_sum * total) / np.sqrt(np.maximum(spreads, 1e-300))
    score = np.where(count > _LEAST_SEEN * len(own), np.minimum(correlation, 1), -1) - _FAR_PENALTY * distances**2
    return np.asarray(steps[np.argmax(score)] * spacing)


def _refined(patch: _Patch, background: float, scan: Uptake, around: Motion, step: Array) -> Motion:
    """Gauss-Newton steps on the change from `around`: three shifts of the organ's centre, and eight strains."""
    centre = patch.places.mean(axis=0)
    arms, start = patch.places - centre, patch.places + around.at(patch.places)
    levels = np.column_stack([patch.values, np.ones_like(patch.values), patch.spill])
    design = np.c_[_responses(patch.slopes, arms), levels]
    change, counting = np.r_[step, np.zeros(len(_PRIOR) - 3)], 1 / (patch.values + background)
    weights = counting
    for _ in range(_MOST_STEPS):
        places = start + change[_SHIFT] + arms @ np.tensordot(change[_STRAIN], _STRAINS, 1).T
        found = _values_at(scan, places)
        seen = np.isfinite(found)
        found, weights = np.nan_to_num(found), np.where(seen, weights, 0)
        amounts = inverse(levels.T * weights @ levels) @ (levels.T * weights @ found)
        gain = amounts[0]
        if seen.mean() < _LEAST_SEEN or not gain > 0:
            return around
        residual = (found - levels @ amounts) / gain
        # A neighbour that has moved into the organ's rim gets little say.
        scaled = residual**2 * counting
        weights = seen * counting / (1 + scaled / (_OUTLYING * np.median(scaled[seen]) + 1e-300))
        weighted = design.T * weights
        curvature = weighted @ design
        # The scatter of the blocks' pulls gives the noise, with its correlation and whatever the model misses.
        pulls = np.array([np.bincount(patch.blocks, row * residual) for row in weighted[_SHIFT]])
        noise = np.sum(pulls**2) / np.trace(curvature[_SHIFT, _SHIFT]) + 1e-9 * curvature[_GAIN, _GAIN] / len(found)
        move = inverse(curvature / noise + np.diag(_PRIOR)) @ (weighted @ residual / noise + _PRIOR * change)
        change -= move * (_PRIOR > 0)
        if np.linalg.norm(move[_SHIFT]) < _SETTLED_MM:
            break
    # The template's own noise would pass for detail. Only the detail that the scan shares with it tells anything.
    halves = np.diag(scan.picture.grid.spacing) / 2
    slopes = [(_values_at(scan, places + half) - _values_at(scan, places - half)) / (2 * half.sum()) for half in halves]
    shared = weighted @ np.c_[_responses(np.nan_to_num(slopes).T / gain, arms), levels]
    covariance = inverse(shared.T @ inverse(curvature) @ shared / noise + np.diag(_PRIOR))
    explained = weights @ (patch.values - np.average(patch.values, weights=weights)) ** 2
    correlation = np.sqrt(explained / (explained + weights @ residual**2))
    is_found = correlation > _LEAST_CORRELATION and covariance[_GAIN, _GAIN] * _LEAST_SIGNIFICANCE**2 < 1
    if not (is_found and np.linalg.norm(change[_SHIFT] - step) < _REACH_MM / 2):
        return around
    shift = _beyond_chance(change[_SHIFT], covariance[_SHIFT, _SHIFT], _SHIFT_FLOOR_MM, _SHIFT_BY_CHANCE)
    floor = max(_STRAIN_FLOOR, _SHIFT_FLOOR_MM / float(arms.std()))
    strains = _beyond_chance(change[_STRAIN], covariance[_STRAIN, _STRAIN], floor, _STRAIN_BY_CHANCE)
    strain = np.tensordot(strains, _STRAINS, 1)
    return Motion(around.offset + shift - strain @ centre, around.strain + strain)


def _responses(slopes: Array, arms: Array) -> Array:
    """How each voxel's value changes with each shift and strain."""
    return np.hstack([slopes, (slopes[:, :, None] * arms[:, None]).reshape(-1, 9) @ _STRAINS.reshape(-1, 9).T])


def _beyond_chance(change: Array, covariance: Array, floor: float, by_chance: float) -> Array:
    chi_square = change @ np.linalg.solve(covariance + floor**2 * np.eye(len(change)), change)
    return np.asarray(change * (1 - (by_chance / max(chi_square, by_chance)) ** 2))
