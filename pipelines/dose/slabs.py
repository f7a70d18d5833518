"""Arithmetic on whole maps, a slab at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region, box_of
from tracermap.imaging.voxels import Store, Voxels
from tracermap.pipelines.engine.scheduler import Engine


def slabs_of(*maps: Voxels) -> Iterator[list[Array]]:
    return ([each.read_frame(0, slices) for each in maps] for slices in maps[0].piece_slices())


def computed(engine: Engine, function: Callable[..., Any], *maps: Voxels) -> Store:
    """A new map, from the same voxel of each of `maps`."""
    store = engine.store((1, *maps[0].shape[1:]))
    for slices, values in zip(maps[0].piece_slices(), slabs_of(*maps), strict=True):
        store.write(0, slices.start, function(*values))
    return store


def total(function: Callable[..., Array], *maps: Voxels) -> float:
    """The sum of the function's finite values."""
    return float(sum(np.nansum(function(*values), dtype=float) for values in slabs_of(*maps)))


def greatest(voxels: Voxels) -> float:
    return max(float(np.nanmax(values, initial=0)) for (values,) in slabs_of(voxels))


def non_negative(values: Array) -> Array:
    """Zero where there is no value, too."""
    return np.asarray(np.fmax(values, 0))


def paint(store: Store, region: Region, value: float) -> None:
    """Give the region's voxels one value."""
    for part, slab in edited_slabs(region.box, store):
        slab[region.inside[part]] = value


def boxed_slabs(box: tuple[slice, ...], *maps: Voxels) -> Iterator[tuple[Any, ...]]:
    """Each slab's slices within the box, and every map's values there."""
    for slices, part in _slices_of(box, maps[0]):
        yield part, *(each.read_frame(0, slices)[:, box[1], box[2]] for each in maps)


def edited_slabs(box: tuple[slice, ...], store: Store) -> Iterator[tuple[slice, Array]]:
    """The same for one map, which keeps the caller's changes."""
    for slices, part in _slices_of(box, store):
        planes = store.read_frame(0, slices).copy()
        yield part, planes[:, box[1], box[2]]
        store.write(0, slices.start, planes)


def _slices_of(box: tuple[slice, ...], voxels: Voxels) -> Iterator[tuple[slice, slice]]:
    """In the image, and in the box."""
    for slices in voxels.piece_slices():
        first, last = max(slices.start, box[0].start), min(slices.stop, box[0].stop)
        if first < last:
            yield slice(first, last), slice(first - box[0].start, last - box[0].start)


def box_where(function: Callable[..., Array], *maps: Voxels) -> tuple[slice, ...]:
    """The smallest box outside which the function is false."""
    slices, plane = [], np.zeros(maps[0].shape[2:], bool)
    for values in slabs_of(*maps):
        found = function(*values)
        slices.append(found.any(axis=(1, 2)))
        plane |= found.any(axis=0)
    return box_of(np.concatenate(slices)[:, None, None])[0], *box_of(plane[None])[1:]


def cropped(engine: Engine, voxels: Voxels, box: tuple[slice, ...]) -> Voxels:
    shape = (1, *(span.stop - span.start for span in box))
    if shape == voxels.shape:
        return voxels
    store = engine.store(shape)
    for part, values in boxed_slabs(box, voxels):
        store.write(0, part.start, values)
    return store


def uncropped(engine: Engine, voxels: Voxels, box: tuple[slice, ...], like: Voxels) -> Voxels:
    """With zeros around the box."""
    if voxels.shape == like.shape:
        return voxels
    store = computed(engine, np.zeros_like, like)
    for part, slab in edited_slabs(box, store):
        slab[...] = voxels.read_frame(0, part)
    return store
