"""Shapes, blur and noise for the phantoms."""

import numpy as np
from scipy import ndimage

from tracermap.imaging.grid import Array

VARIANTS = 25


def coordinates(shape: tuple[int, ...]) -> tuple[Array, ...]:
    return np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape))


def inside(shape: tuple[int, ...], centre: tuple[float, ...], radii: tuple[float, ...]) -> Array:
    return np.asarray(
        sum(((axis - c) / r) ** 2 for axis, c, r in zip(coordinates(shape), centre, radii, strict=True)) < 1
    )


def centred_affine(shape: tuple[int, ...], millimetres: float) -> Array:
    affine = np.diag([millimetres] * 3 + [1.0])
    affine[:3, 3] = -(np.array(shape) - 1) / 2 * millimetres
    return affine


def scatter(rng: np.random.Generator, count: int) -> Array:
    """Factors that wander smoothly from one variant of a tissue to the next, by about 10%."""
    return np.asarray(
        np.exp(
            0.14 * np.sin(np.linspace(0, 1, VARIANTS)[:, None] * rng.uniform(4, 9, count) + rng.uniform(0, 7, count))
        )
    )


def tissue_variants(rng: np.random.Generator, labels: Array) -> Array:
    """Each voxel's row among all tissues' variants, counting from 1. Outside the body it is 0."""
    field = ndimage.gaussian_filter(rng.standard_normal(labels.shape, np.float32), 4)
    variant = np.clip((field / field.std() / 5 + 0.5) * VARIANTS, 0, VARIANTS - 1).astype(int)
    return np.where(labels > 0, (labels - 1) * VARIANTS + variant + 1, 0)


def painted(values: Array, index: Array) -> Array:
    return np.asarray(ndimage.gaussian_filter(np.r_[0, values].astype(np.float32)[index], 0.9))


def noisy(rng: np.random.Generator, volume: Array, spread: float) -> Array:
    if not spread:
        return volume
    grain = ndimage.gaussian_filter(rng.standard_normal(volume.shape, np.float32), 0.6)
    return np.asarray(volume + np.float32(spread / grain.std()) * np.sqrt(np.maximum(volume, 0)) * grain)
