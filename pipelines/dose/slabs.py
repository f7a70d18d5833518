"""Arithmetic on whole maps, a slab at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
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
    for slab, own in boxed_slabs(store, region.box):
        slab[region.inside[own]] = value


def boxed_slabs(store: Store, box: tuple[slice, ...]) -> Iterator[tuple[Array, slice]]:
    """A box's values for the caller to change, each slab with its slices within the box."""
    for slices in store.piece_slices():
        first, last = max(slices.start, box[0].start), min(slices.stop, box[0].stop)
        if first < last:
            planes = store.read_frame(0, slice(first, last)).copy()
            yield planes[:, box[1], box[2]], slice(first - box[0].start, last - box[0].start)
            store.write(0, first, planes)
