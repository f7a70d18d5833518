"""The part of an image that a model is prepared from."""

import numpy as np

from tracermap.imaging.grid import Array, bin_volume
from tracermap.kinetics.core.curves import Layout, Timing, VoxelCurves
from tracermap.pipelines.engine.image import MaskedImage, masked_curves

_SAMPLE_VOXELS, _PATCH_VOXELS, _PATCH_LAYERS, _PATCH_GAP = 120_000, 1000, 8, 4


def draw_sample(image: MaskedImage[Timing]) -> list[VoxelCurves[Timing]]:
    """All masked voxels if they are few, and otherwise small cubes, drawn where the activity is."""
    if len(image.segments) == 1 and np.count_nonzero(image.mask) <= _SAMPLE_VOXELS:
        whole = slice(0, image.grid.shape[0])
        curves = masked_curves(image.voxels, image.mask, slice(None), whole)
        return [VoxelCurves(curves, image.segments[0].timing, Layout(image.mask, image.grid.spacing))]
    rng = np.random.default_rng(0)
    layers = [
        (slice(first, min(first + 10, segment.slices.stop)), segment.timing)
        for segment in image.segments
        for first in range(segment.slices.start, segment.slices.stop, 10)
    ]
    patches = [_patches(image, slices) for slices, _ in layers]
    chosen = _draw(rng, np.array([activity.sum() for _, activity in patches]), _PATCH_LAYERS)
    activities = [patches[layer][1].ravel() for layer in chosen]
    drawn = _draw(rng, np.concatenate(activities), _SAMPLE_VOXELS // _PATCH_VOXELS)
    gathered: dict[tuple[int, int], list[tuple[Array, Array]]] = {}
    timings = {}
    for layer, first in zip(chosen, np.cumsum([0, *map(len, activities)]), strict=False):
        (slices, timing), (side, activity) = layers[layer], patches[layer]
        own = drawn[(drawn >= first) & (drawn < first + activity.size)] - first
        if len(own):
            timings[id(timing)] = timing
            gathered.setdefault((id(timing), side), []).extend(
                _cut(image, slices, side, np.unravel_index(own, activity.shape))
            )
    return [
        VoxelCurves(
            np.hstack([c for c, _ in parts]),
            timings[key],
            Layout(np.concatenate([m for _, m in parts]), image.grid.spacing),
        )
        for (key, _), parts in gathered.items()
    ]


def _patches(image: MaskedImage[Timing], slices: slice) -> tuple[int, Array]:
    """The side of this layer's patches, and the root of the activity in each."""
    depth = slices.stop - slices.start
    side = min(int(np.sqrt(_PATCH_VOXELS / depth)), *image.grid.shape[1:])
    level = np.sqrt(np.where(image.mask[slices], np.maximum(image.summed.read(slices)[0], 1e-30), 0))
    level = np.pad(level, [(0, 0), *((0, -n % side) for n in image.grid.shape[1:])])
    return side, bin_volume(level, (depth, side, side))[0] * depth


def _cut(image: MaskedImage[Timing], slices: slice, side: int, places: tuple[Array, ...]) -> list[tuple[Array, Array]]:
    """Each patch's curves, and its mask followed by empty slices, so that stacked patches are not neighbours."""
    boxes = [np.s_[:, y * side : (y + 1) * side, x * side : (x + 1) * side] for y, x in zip(*places, strict=True)]
    masks = [image.mask[slices][box] for box in boxes]
    curves = [np.empty((image.voxels.shape[0], np.count_nonzero(mask)), np.float32) for mask in masks]
    for frame in range(image.voxels.shape[0]):
        values = image.voxels.read_frame(frame, slices)
        for box, mask, out in zip(boxes, masks, curves, strict=True):
            out[frame] = values[box][mask]
    padded = [np.pad(m, [(0, _PATCH_GAP), (0, side - m.shape[1]), (0, side - m.shape[2])]) for m in masks]
    return list(zip(curves, padded, strict=True))


def _draw(rng: np.random.Generator, weights: Array, count: int) -> Array:
    keys = rng.exponential(size=len(weights)) / weights
    return np.sort(np.argsort(keys)[: min(count, np.count_nonzero(weights))])
