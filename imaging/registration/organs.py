"""The organs and lesions that an emission image shows, found without contours.

Voxels are taken from the hottest down. Each joins the structure of its hottest neighbour, as far as that structure's
blurred rim reaches, and otherwise starts a new one. So a lesion, the liver around it and the body come out apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import (
    binary_dilation,
    binary_erosion,
    binary_fill_holes,
    distance_transform_edt,
    find_objects,
    gaussian_filter,
)
from scipy.ndimage import label as label_connected

from tracermap.compiling import compiled, inlined
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import grown
from tracermap.imaging.registration.pictures import Picture

_SMOOTHING_MM, _NOISY_SMOOTHING_MM, _NOISY = 3.0, 5.5, 0.4
"""An image is noisy if the roots of its background scatter by this share of them."""
_CORE = 0.5
"""Of a structure's peak: where its true edge lies, if it is not small."""
_RIM_MM = 15.0
"""How far the camera spreads activity beyond that edge."""
_LEAST_CONTRAST, _LEAST_SIGNIFICANCE = 1.3, 5.0
"""A peak is its own structure if it is this many times the pass to a hotter one, and this many deviations above it."""
_PLATEAU_ML, _PLATEAU_CONTRAST = 40.0, 1.4
"""A structure this large needs no such dip, if its neighbour is this many times hotter."""
_BACKGROUND_SHARE = 0.08
"""Of the activity: so much lies in voxels dimmer than the background level."""
_NOISE_LAG_MM = 15.0
_SURROUND_MM, _ENCLOSED = 12.0, 0.7
"""An organ is hotter than this share of the tissue within this distance."""
_PARTED_ML, _LEAST_LOBE_ML, _NECKS_MM = (200.0, 6000.0), 4.0, (8.0, 12.0, 15.0, 18.0, 21.0)
"""The volumes that may be two organs, the least that must be left of each after erosion, and the depths of that."""
_MOST_STRUCTURES = 1000


@dataclass(frozen=True)
class Uptake:
    """A lightly smoothed emission image, with its background level and its noise. NaN is outside the scan."""

    picture: Picture
    background: float
    noise: float
    """The standard deviation of the values' square roots, which counting makes about the same at every level."""
    smoothing_mm: float

    @classmethod
    def of(cls, picture: Picture) -> Self:
        sharp = cls.smoothed(picture, _SMOOTHING_MM)
        return cls.smoothed(picture, _NOISY_SMOOTHING_MM) if sharp.noise > _NOISY * sharp.background**0.5 else sharp

    @classmethod
    def smoothed(cls, picture: Picture, smoothing_mm: float) -> Self:
        spacing, seen = np.array(picture.grid.spacing), np.isfinite(picture.values)
        sigma = smoothing_mm / spacing
        values = gaussian_filter(np.where(seen, picture.values, 0), sigma, mode="nearest", truncate=2.5)
        if not seen.all():
            values /= gaussian_filter(seen.astype(np.float32), sigma, mode="nearest", truncate=2.5)
        values = np.where(seen, np.maximum(values, 0), np.nan)
        lag = int(min(np.ceil(_NOISE_LAG_MM / spacing[1]), values.shape[1] - 1))
        here, there = values[::2, :-lag:2, ::2], values[::2, lag::2, ::2]
        ordered = np.sort(np.append(here[here > 0], np.float32(1e-30)))
        total = np.cumsum(ordered, dtype=float)
        background = float(ordered[np.searchsorted(total, _BACKGROUND_SHARE * total[-1])])
        in_body = here + there > background
        steps = np.abs(np.sqrt(here[in_body]) - np.sqrt(there[in_body]))
        noise = 1.05 * float(np.median(steps)) if len(steps) else 0.0  # from the median of a difference of two
        return cls(Picture(values, picture.grid), background, noise, smoothing_mm)


@dataclass(frozen=True)
class Organ:
    box: tuple[slice, ...]
    inside: Array
    """Its voxels within the box, with its blurred rim."""
    core: Array
    """Those within its apparent edge."""
    level: float

    def voxels(self, *, core: bool = False) -> Array:
        """Rows of (z, y, x) indices."""
        return np.asarray(np.argwhere(self.core if core else self.inside) + [span.start for span in self.box])


def find_organs(uptake: Uptake) -> list[Organ]:
    """The structures that stand out from what surrounds them, from the dimmest to the hottest."""
    values, spacing = np.nan_to_num(uptake.picture.values), np.array(uptake.picture.grid.spacing)
    labels, taken, voxel_ml = _structures(values, uptake), np.zeros(values.shape, bool), uptake.picture.grid.voxel_ml
    reach, organs = max(round(_SURROUND_MM / spacing.mean()), 2), []
    for label, tight in enumerate(find_objects(labels), start=1):
        box = grown(tight, reach, values.shape)
        inside, near = labels[box] == label, values[box]
        core = inside & (near >= _edge_level(near[inside]))
        ring = binary_dilation(core, iterations=reach) & ~binary_dilation(core)
        # A liver may be full of lesions. What is thin and borders on them is only their slope beyond the rim.
        if np.count_nonzero(binary_erosion(core, iterations=2)) * voxel_ml > _PLATEAU_ML:
            ring &= ~taken[box]
        around = np.quantile(near[ring], _ENCLOSED) if ring.any() else np.inf
        if _stands_out(float(np.median(near[core])), around, _LEAST_CONTRAST, uptake.noise / 2):
            taken[box] |= inside
            parts = _lobes(core, spacing)
            organs += [Organ(box, inside & part, core & part, float(np.median(near[core & part]))) for part in parts]
    return sorted(organs, key=lambda organ: organ.level)


def _structures(values: Array, uptake: Uptake) -> Array:
    """Each voxel's structure, counting from 1 for the hottest."""
    grid, framed, floor = uptake.picture.grid, np.pad(values, 1), uptake.background / 3
    flat = framed.ravel()
    body = np.flatnonzero(flat > floor)
    offsets = np.array([step for step in np.ndindex(3, 3, 3) if 0 < np.abs(np.subtract(step, 1)).sum() < 3]) - 1
    strides = offsets @ (np.array(framed.strides) // framed.itemsize)
    lengths = np.linalg.norm(offsets * grid.spacing, axis=1)
    order = body[np.argsort(-flat[body])]
    summits = _flood(flat, order, strides, lengths, uptake.noise, _PLATEAU_ML / grid.voxel_ml)
    peaks = order[summits[order] == order]
    peaks = peaks[np.sqrt(flat[peaks]) - np.sqrt(floor) > _LEAST_SIGNIFICANCE * uptake.noise / 2][:_MOST_STRUCTURES]
    label_of = np.zeros(flat.size + 1, np.int32)
    label_of[peaks] = np.arange(1, len(peaks) + 1)
    return label_of[summits].reshape(framed.shape)[1:-1, 1:-1, 1:-1]


def _edge_level(values: Array) -> float:
    """Half-way between a structure's inside and its rim."""
    level = float(values.mean())
    for _ in range(8):
        if (values < level).any() and (values > level).any():
            level = float(np.median(values[values > level]) + np.median(values[values < level])) / 2
    return min(level, float(values.max()))


def _lobes(core: Array, spacing: Array) -> list[Array]:
    """Organs of like uptake that touch, such as liver and kidney, are parted at the neck between them."""
    voxel_ml = spacing.prod() / 1000
    if _PARTED_ML[0] < np.count_nonzero(core) * voxel_ml < _PARTED_ML[1]:
        depth = distance_transform_edt(binary_fill_holes(core), spacing)
        for neck in _NECKS_MM:
            parts = label_connected(depth > neck)[0]
            large = np.flatnonzero(np.bincount(parts.ravel())[1:] * voxel_ml > _LEAST_LOBE_ML) + 1
            if len(large) > 1:
                nearest = distance_transform_edt(~np.isin(parts, large), spacing, False, True)
                return [parts[tuple(nearest)] == part for part in large]
    return [np.ones_like(core)]


@compiled
def _flood(values: Array, order: Array, strides: Array, lengths: Array, noise: float, plateau_voxels: float) -> Array:
    """Each voxel's summit, or -1."""
    summit = np.full(len(values), -1, np.int32)
    size = np.zeros(len(values), np.int32)
    beyond_core = np.zeros(len(values), np.float32)
    for voxel in order:
        level = values[voxel]
        own, highest, nearest = voxel, -np.inf, 0.0
        for n in range(len(strides)):
            neighbour = voxel + strides[n]
            if summit[neighbour] < 0:
                continue
            other = _summit_of(summit, neighbour)
            distance = 0.0 if _in_core(level, values[other], noise) else beyond_core[neighbour] + lengths[n]
            if distance > _RIM_MM:
                continue
            if own != voxel and own != other:
                hotter, dimmer = (own, other) if values[own] >= values[other] else (other, own)
                if _is_part_of(values[dimmer], values[hotter], level, noise, size[dimmer] > plateau_voxels):
                    summit[dimmer] = hotter
                    size[hotter] += size[dimmer]
                    own, other = hotter, hotter
            if own == other:
                nearest, highest = min(nearest, distance), max(highest, values[neighbour])
            elif values[neighbour] > highest:
                own, nearest, highest = other, distance, values[neighbour]
        summit[voxel], beyond_core[voxel] = own, nearest
        size[own] += 1
    for voxel in order:
        summit[voxel] = _summit_of(summit, voxel)
    return summit


@inlined
def _summit_of(summit: Array, voxel: int) -> int:
    found = summit[voxel]
    while summit[found] != found:
        found = summit[found]
    summit[voxel] = found
    return found  # type: ignore[no-any-return]


@inlined
def _is_part_of(peak: float, hotter_peak: float, level: float, noise: float, is_large: bool) -> bool:
    """Whether a peak belongs to a hotter structure, which it meets at this level."""
    if not _in_core(level, hotter_peak, noise):
        return False
    if is_large and _stands_out(hotter_peak, peak, _PLATEAU_CONTRAST, noise):
        return False
    return not _stands_out(peak, level, _LEAST_CONTRAST, noise)


@inlined
def _in_core(level: float, peak: float, noise: float) -> bool:
    return not _stands_out(peak, level, 1 / _CORE, noise)


@inlined
def _stands_out(peak: float, level: float, contrast: float, noise: float) -> bool:
    return bool(peak > contrast * level and np.sqrt(peak) - np.sqrt(level) > _LEAST_SIGNIFICANCE * noise)
