"""Any model applied to every masked voxel, a slab at a time."""

from functools import partial
from itertools import pairwise

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import Store, Voxels
from tracermap.kinetics.core.contract import Model
from tracermap.kinetics.core.curves import Layout, Timing, VoxelCurves
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.engine.image import CHUNK_VOXELS, MaskedImage, masked_curves
from tracermap.pipelines.engine.scheduler import Engine

_WORKING_BYTES = 260
"""What a model needs for each voxel, beside two copies of its curve."""


def fit_image(image: MaskedImage[Timing], model: Model[Timing], engine: Engine) -> dict[str, Store]:
    """The model's maps and `status`. They do not depend on how the image is cut up or on who computes."""
    shape = (1, *image.grid.shape)
    stores = {"status": engine.store(shape, np.uint8)} | {q.name: engine.store(shape) for q in model.outputs}
    depth, rows, task_bytes = _chunk_size(image, engine, model.halo)
    tasks, places = [], []
    for segment in image.segments:
        low, high = segment.slices.start, segment.slices.stop
        for first, last in _even_parts(low, high, depth):
            slices = slice(max(first - model.halo, low), min(last + model.halo, high))
            layout = Layout(image.mask[slices], image.grid.spacing, slice(first - slices.start, last - slices.start))
            tasks.append(partial(_fit_chunk, model, image.voxels.slab(slices), segment.timing, layout, rows))
            places.append(slice(first, last))
    for place, maps in zip(places, engine.map(tasks, "Fitting", task_bytes=task_bytes), strict=True):
        if image.missing is not None:
            maps["status"][image.missing[place]] = Status.MISSING_DATA
        for name, store in stores.items():
            store.write(0, place.start, maps[name])
    return stores


def _chunk_size(image: MaskedImage[Timing], engine: Engine, halo: int) -> tuple[int, int, float]:
    """Slices and rows to fit at once, and the memory that takes. Rows are split only when slices are very large."""
    slices, rows, columns = image.grid.shape
    per_voxel = 8 * image.voxels.shape[0] + _WORKING_BYTES
    # Half of a worker's share is left for finished chunks that wait to be stored.
    affordable = 0.6 * engine.working_bytes / engine.workers / per_voxel
    wanted = min(max(CHUNK_VOXELS // (rows * columns), 6 * halo, 1), -(-slices // engine.workers))
    depth = int(np.clip(affordable // (rows * columns) - 2 * halo, min(max(3 * halo, 1), wanted), wanted))
    rows = int(np.clip(affordable // ((depth + 2 * halo) * columns) - 2 * halo, max(4 * halo, 8), rows + 2 * halo))
    return depth, rows, (depth + 2 * halo) * min(rows + 2 * halo, image.grid.shape[1]) * columns * per_voxel


def _even_parts(low: int, high: int, longest: int) -> list[tuple[int, int]]:
    edges = np.linspace(low, high, -(-(high - low) // longest) + 1).round().astype(int).tolist()
    return list(pairwise(edges))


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
        fit = model.fit_voxels(
            VoxelCurves(masked_curves(voxels, mask, rows), timing, Layout(mask, layout.spacing_mm, layout.core))
        )
        core = mask[layout.core]
        for name, whole in maps.items():
            values = fit.status if name == "status" else fit.values[name]
            if len(values) < core.size:
                values, found = whole[:, rows].copy(), values
                values[core] = found
            whole[:, first:last] = values.reshape(core.shape)[:, first - rows.start : last - rows.start]
    return maps
