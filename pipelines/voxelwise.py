"""An image made ready for fitting: its mask, a sample of it, its regions' curves, and any model mapped over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Generic

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid, bin_volume
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import InMemory, Store, Voxels
from tracermap.kinetics.model import Block, Layout, Model, Status, Timing
from tracermap.pipelines.engine import Engine

_DROPPED_ACTIVITY, _BACKGROUND_LEVEL = 0.002, 0.003
_SAMPLE_VOXELS, _PATCH_VOXELS, _PATCH_LAYERS, _PATCH_GAP = 120_000, 1000, 8, 4
_CHUNK_VOXELS = 2**18
_WORKING_BYTES = 260
"""What a model needs for each voxel, beside two copies of its curve."""


@dataclass(frozen=True)
class Segment(Generic[Timing]):
    """Adjacent slices that were measured at the same times."""

    slices: slice
    timing: Timing


@dataclass
class Image(Generic[Timing]):
    source: str
    grid: Grid
    voxels: Voxels
    segments: list[Segment[Timing]]
    mask: Array
    """The voxels to fit."""
    missing: Array | None = None
    """Voxels that would be fitted but for missing values, if there are any."""

    def set_mask(self, engine: Engine, given: Array | None, weights: Array, *, gaps_allowed: bool) -> None:
        """Without a given mask, drop only background. `weights` sum the frames into one picture of the activity."""
        engine.reserve(2 * self.grid.size)
        total, stride = engine.store((1, *self.grid.shape)), 2 * (self.grid.size // 600_000) + 1
        spread = []
        for slices in self._slabs():
            block = self.voxels.read(slices)
            summed = np.einsum("t,t...->...", weights.astype(np.float32), block)
            if gaps_allowed and (holes := ~np.isfinite(summed)).any():
                partial_curves = block[:, holes]
                known = np.isfinite(partial_curves)
                summed[holes] = np.where(known.any(axis=0), weights @ np.where(known, partial_curves, 0), np.nan)
            total.write(0, slices.start, summed)
            spread.append(summed.ravel()[::stride].copy())
        threshold = _background_level(np.concatenate(spread)) if given is None else -np.inf
        self.mask, missing = np.empty(self.grid.shape, bool), np.zeros(self.grid.shape, bool)
        for slices in total.piece_slices():
            summed, wanted = total.read(slices)[0], True if given is None else given[slices]
            finite = np.isfinite(summed)
            self.mask[slices] = finite & (summed > threshold) & wanted
            missing[slices][~finite & wanted] = True  # pages that stay zero take no memory
        self.missing = missing if missing.any() else None
        if not self.mask.any():
            raise InputError(self.source, "it has no activity inside the mask. Check the image and --mask.")
        self._total = total

    def sample(self) -> list[Block[Timing]]:
        """All masked voxels if they are few, and otherwise small cubes, drawn where the activity is."""
        if len(self.segments) == 1 and np.count_nonzero(self.mask) <= _SAMPLE_VOXELS:
            whole = slice(0, self.grid.shape[0])
            curves = _masked(self.voxels, self.mask, slice(None), whole)
            return [Block(curves, self.segments[0].timing, Layout(self.mask, self.grid.spacing))]
        rng = np.random.default_rng(0)
        layers = [
            (slice(first, min(first + 10, segment.slices.stop)), segment.timing)
            for segment in self.segments
            for first in range(segment.slices.start, segment.slices.stop, 10)
        ]
        patches = [self._patches(slices) for slices, _ in layers]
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
                    self._cut(slices, side, np.unravel_index(own, activity.shape))
                )
        return [
            Block(
                np.hstack([c for c, _ in parts]),
                timings[key],
                Layout(np.concatenate([m for _, m in parts]), self.grid.spacing),
            )
            for (key, _), parts in gathered.items()
        ]

    def _patches(self, slices: slice) -> tuple[int, Array]:
        """The side of this layer's patches, and the root of the activity in each."""
        depth = slices.stop - slices.start
        side = min(int(np.sqrt(_PATCH_VOXELS / depth)), *self.grid.shape[1:])
        level = np.sqrt(np.where(self.mask[slices], np.maximum(self._total.read(slices)[0], 1e-30), 0))
        level = np.pad(level, [(0, 0), *((0, -n % side) for n in self.grid.shape[1:])])
        return side, bin_volume(level, (depth, side, side))[0] * depth

    def _cut(self, slices: slice, side: int, places: tuple[Array, ...]) -> list[tuple[Array, Array]]:
        """Each patch's curves, and its mask followed by empty slices, so that stacked patches are not neighbours."""
        boxes = [np.s_[:, y * side : (y + 1) * side, x * side : (x + 1) * side] for y, x in zip(*places, strict=True)]
        masks = [self.mask[slices][box] for box in boxes]
        curves = [np.empty((self.voxels.shape[0], np.count_nonzero(mask)), np.float32) for mask in masks]
        for frame in range(self.voxels.shape[0]):
            values = self.voxels.read_frame(frame, slices)
            for box, mask, out in zip(boxes, masks, curves, strict=True):
                out[frame] = values[box][mask]
        padded = [np.pad(m, [(0, _PATCH_GAP), (0, side - m.shape[1]), (0, side - m.shape[2])]) for m in masks]
        return list(zip(curves, padded, strict=True))

    def _slabs(self) -> list[slice]:
        step = max(8 * _CHUNK_VOXELS // (self.grid.shape[1] * self.grid.shape[2] * self.voxels.shape[0]), 1)
        return [slice(z, min(z + step, self.grid.shape[0])) for z in range(0, self.grid.shape[0], step)]

    def fit(self, engine: Engine, model: Model[Timing]) -> dict[str, Store]:
        """The model's maps and `status`. They do not depend on how the image is cut up or on who computes."""
        shape = (1, *self.grid.shape)
        stores = {"status": engine.store(shape, np.uint8)} | {q.name: engine.store(shape) for q in model.outputs}
        depth, rows, task_bytes = self._chunk_size(engine, model.halo)
        tasks, places = [], []
        for segment in self.segments:
            low, high = segment.slices.start, segment.slices.stop
            for first, last in _even_parts(low, high, depth):
                slices = slice(max(first - model.halo, low), min(last + model.halo, high))
                layout = Layout(self.mask[slices], self.grid.spacing, slice(first - slices.start, last - slices.start))
                tasks.append(partial(_fit_chunk, model, self.voxels.slab(slices), segment.timing, layout, rows))
                places.append(slice(first, last))
        for place, maps in zip(places, engine.map(tasks, "Fitting", task_bytes=task_bytes), strict=True):
            if self.missing is not None:
                maps["status"][self.missing[place]] = Status.MISSING_DATA
            for name, store in stores.items():
                store.write(0, place.start, maps[name])
        return stores

    def _chunk_size(self, engine: Engine, halo: int) -> tuple[int, int, float]:
        """Slices and rows to fit at once, and the memory that takes. Rows are split only when slices are very large."""
        slices, rows, columns = self.grid.shape
        per_voxel = 8 * self.voxels.shape[0] + _WORKING_BYTES
        # Half of a worker's share is left for finished chunks that wait to be stored.
        affordable = 0.6 * engine.working_bytes / engine.workers / per_voxel
        wanted = min(max(_CHUNK_VOXELS // (rows * columns), 6 * halo, 1), -(-slices // engine.workers))
        depth = int(np.clip(affordable // (rows * columns) - 2 * halo, min(max(3 * halo, 1), wanted), wanted))
        rows = int(np.clip(affordable // ((depth + 2 * halo) * columns) - 2 * halo, max(4 * halo, 8), rows + 2 * halo))
        return depth, rows, (depth + 2 * halo) * min(rows + 2 * halo, self.grid.shape[1]) * columns * per_voxel


def _background_level(values: Array) -> float:
    """Below it lies under 0.2% of the activity, and only voxels far dimmer than where the activity is."""
    ordered = np.sort(values[(values > 0) & (values < np.inf)])
    if not len(ordered):
        return 0.0
    share = np.cumsum(ordered, dtype=float)
    dropped, typical = ordered[np.searchsorted(share, np.array([_DROPPED_ACTIVITY, 0.5]) * share[-1])]
    return float(min(dropped * 0.999, _BACKGROUND_LEVEL * typical))


def _draw(rng: np.random.Generator, weights: Array, count: int) -> Array:
    keys = rng.exponential(size=len(weights)) / weights
    return np.sort(np.argsort(keys)[: min(count, np.count_nonzero(weights))])


def _even_parts(low: int, high: int, longest: int) -> list[tuple[int, int]]:
    edges = np.linspace(low, high, -(-(high - low) // longest) + 1).round().astype(int).tolist()
    return list(pairwise(edges))


def _masked(voxels: Voxels, mask: Array, rows: slice, slices: slice = slice(None)) -> Array:
    if isinstance(voxels, InMemory) and mask.shape[1] == voxels.shape[2] and mask.all():
        return voxels.read(slices).reshape(voxels.shape[0], -1)
    inside = np.zeros((len(mask), *voxels.shape[2:]), bool)
    inside[:, rows] = mask
    index = np.flatnonzero(inside)
    curves = np.empty((voxels.shape[0], len(index)), np.float32)
    for frame, out in enumerate(curves):
        np.take(voxels.read_frame(frame, slices), index, out=out, mode="clip")
    return curves


def _fit_chunk(
    model: Model[Timing], voxels: Voxels, timing: Timing, layout: Layout, most_rows: int
) -> dict[str, Array]:
    shape = layout.mask[layout.core].shape
    maps = {quantity.name: np.full(shape, np.nan, np.float32) for quantity in model.outputs}
    maps["status"] = np.full(shape, Status.OUTSIDE_MASK, np.uint8)
    for first, last in _even_parts(0, shape[1], most_rows):
        if not layout.mask[layout.core, first:last].any():
            continue
        rows = slice(max(first - model.halo, 0), last + model.halo)
        mask = layout.mask[:, rows]
        fit = model.fit(Block(_masked(voxels, mask, rows), timing, Layout(mask, layout.spacing_mm, layout.core)))
        core = mask[layout.core]
        for name, whole in maps.items():
            values = fit.status if name == "status" else fit.values[name]
            if len(values) < core.size:
                values, found = whole[:, rows].copy(), values
                values[core] = found
            whole[:, first:last] = values.reshape(core.shape)[:, first - rows.start : last - rows.start]
    return maps


def region_sums(voxels: Voxels, regions: Sequence[Region], slices: slice = slice(None)) -> tuple[Array, Array]:
    """Sums of the finite values and how many those are, both shaped (frames, regions)."""
    sums, counts = np.zeros((2, voxels.shape[0], len(regions)))
    low, high, _ = slices.indices(voxels.shape[1])
    low = max(low, min((region.box[0].start for region in regions), default=high))
    high = min(high, max((region.box[0].stop for region in regions), default=low))
    step = max(16 * _CHUNK_VOXELS // (voxels.shape[0] * voxels.shape[2] * voxels.shape[3]), 1)
    for first in range(low, high, step):
        block = voxels.read(slice(first, min(first + step, high)))
        for index, region in enumerate(regions):
            total, count = region.sums(block, first)
            sums[:, index] += total
            counts[:, index] += count
    return sums, counts
