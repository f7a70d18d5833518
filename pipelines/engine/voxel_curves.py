"""The curves that a report's viewer shows: the image's own in blocks of voxels, and the model's fits to typical ones.

A model gives maps, not a curve for each voxel, and a page has no room for those either. So the model fits a few dozen
typical curves, and the viewer blends the two that, at a voxel's own value of the main map, follow its points best.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Fit, Model
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage, Segment
from tracermap.pipelines.results.maps import Map, View
from tracermap.pipelines.results.preview import CurveBlocks, Lattice, ModelCurves, VoxelCurves, rounded

_MOST_VALUES = 2_200_000
"""Times and blocks. They take about 3.5 MB of the page."""
_TYPICAL_CURVES, _MOST_SAMPLED, _MOST_TIMINGS = 32, 3000, 8
_PROPORTIONAL = ("dv", "dvr", "ki", "suvr", "tiac")
"""The main maps that grow with the curve. Under any other, the viewer shows only the measured points."""


def voxel_curves(
    image: MaskedImage[Any],
    view: View,
    main: Map,
    model: Model[Any],
    label: str,
    factor: float,
    known: Fit | None = None,
) -> VoxelCurves:
    """`factor` takes the image's values to the units that `label` names. `known` replaces the typical curves' fits."""
    segments = [segment for segment in image.segments if image.mask[segment.slices].any()]
    fitted = np.unique(np.linspace(0, len(segments) - 1, _MOST_TIMINGS).round().astype(int))
    cells_per_voxel = _MOST_VALUES / image.voxels.shape[0] / np.count_nonzero(image.mask)
    blocks, models = [], dict[int, ModelCurves]()
    for index, segment in enumerate(segments):
        first, last = max(segment.slices.start, view.box[0].start), min(segment.slices.stop, view.box[0].stop)
        box = (slice(first, last), *view.box[1:])
        lattice = Lattice.over(box, image.grid.spacing, cells_per_voxel * image.mask[box].size)
        inside, curves, levels = _block_means(image, main.voxels, box, lattice)
        times, weights = _times_and_weights(segment, curves)
        if index in fitted and main.quantity.name in _PROPORTIONAL:
            typical = _typical(curves[:, np.isfinite(levels)], weights, _TYPICAL_CURVES // min(len(fitted), 2))
            if found := _fitted(model, Curves(typical, segment.timing), main.quantity.name, known):
                models[index] = replace(found, curves=found.curves * factor)
        packed = [(rounded(values, 7) >> 16).astype("<u2") for values in (curves * np.float32(factor), levels)]
        blocks.append(CurveBlocks(lattice, last - 1, inside, times, weights, packed[0], packed[1], None))
    if models:
        nearest = np.abs(np.subtract.outer(np.arange(len(blocks)), list(models))).argmin(axis=1).tolist()
        blocks = [replace(each, model=own) for each, own in zip(blocks, nearest, strict=True)]
    unit = "min" if isinstance(segments[0].timing, Frames) else "h"
    return VoxelCurves(blocks, list(models.values()), f"Time ({unit})", label, main.quantity.title)


def _block_means(
    image: MaskedImage[Any], main: Voxels, box: tuple[slice, ...], lattice: Lattice
) -> tuple[Array, Array, Array]:
    """Which cells hold any of the mask, their curves (times, cells), and their means of the main map."""
    depth = max(2**21 // (image.grid.shape[1] * image.grid.shape[2] * lattice.step[0]), 1) * lattice.step[0]
    parts = []
    for first in range(box[0].start, box[0].stop, depth):
        slices = slice(first, min(first + depth, box[0].stop))
        mask = image.mask[slices, box[1], box[2]]
        shares = _binned(np.float32(1), mask, lattice)
        inside = shares > 0
        frames = (image.voxels.read_frame(frame, slices)[:, box[1], box[2]] for frame in range(image.voxels.shape[0]))
        curves = np.array([_binned(values, mask, lattice)[inside] for values in frames]) / shares[inside]
        values = main.read_frame(0, slices)[:, box[1], box[2]]
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            levels = _binned(values, known, lattice)[inside] / _binned(np.float32(1), known, lattice)[inside]
        parts.append((inside, curves, levels))
    insides, all_curves, all_levels = zip(*parts, strict=True)
    return np.concatenate(insides), np.concatenate(all_curves, axis=1), np.concatenate(all_levels)


def _binned(values: Array | np.float32, where: Array, lattice: Lattice) -> Array:
    """Means over whole cells, in which the other voxels count as zero."""
    padded = np.zeros(-(-np.array(where.shape) // lattice.step) * lattice.step, np.float32)
    np.copyto(padded[tuple(map(slice, where.shape))], values, where=where)
    return bin_volume(padded, lattice.step)


def _times_and_weights(segment: Segment[Any], curves: Array) -> tuple[Array, Array]:
    mean = np.abs(np.nan_to_num(curves[:, :: curves.shape[1] // _MOST_SAMPLED + 1], posinf=0)).mean(axis=1, dtype=float)
    if isinstance(segment.timing, Frames):
        return segment.timing.mid, segment.timing.fit_weights(mean)
    return segment.timing.hours, 1 / np.maximum(mean / (mean.max() or 1), 0.01)


def _typical(curves: Array, weights: Array, count: int) -> Array:
    """The means of groups of like shape. Bright blocks are drawn more often, so that a small lesion gets a group."""
    areas = np.fmax(weights @ curves, 0) if curves.size else np.zeros(1)
    if not 0 < (total := np.cumsum(areas))[-1] < np.inf:
        return curves[:, :0]
    drawn = np.unique(np.searchsorted(total, (np.arange(_MOST_SAMPLED) + 0.5) / _MOST_SAMPLED * total[-1]))
    shapes = (curves[:, drawn] / areas[drawn]).T * np.sqrt(weights)

    def scatter(group: Array) -> float:
        """Noise scatters the shapes of dim blocks, which would otherwise take most of the groups."""
        return float(shapes[group].var(axis=0).sum() * np.sqrt(len(group) - 1) * areas[drawn[group]].mean())

    groups, scatters = [np.arange(len(drawn))], [1.0]
    while len(groups) < count and max(scatters) > 0:
        widest = int(np.argmax(scatters))
        centred = shapes[groups[widest]] - shapes[groups[widest]].mean(axis=0)
        side = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        if side.all() or not side.any():
            scatters[widest] = 0
            continue
        halves = [groups[widest][side], groups[widest][~side]]
        groups[widest : widest + 1] = halves
        scatters[widest : widest + 1] = [scatter(half) for half in halves]
    return np.column_stack([curves[:, drawn[group]].mean(axis=1, dtype=float) for group in groups])


def _fitted(model: Model[Any], typical: Curves[Any], name: str, known: Fit | None) -> ModelCurves | None:
    if not typical.count:
        return None
    try:
        fit = known or model.fit(typical)
    except ModelError:
        return None
    if isinstance(timing := typical.timing, Schedule):
        end = timing.hours.max() * max(4 / timing.distinct, 1.3)
        times = np.union1d(end * np.linspace(0, 1, 48) ** 2, timing.hours)
        curves = model.predict(
            fit, Curves(np.full((len(times), len(fit.status)), np.nan), replace(timing, hours=times))
        )
    else:
        times, curves = timing.mid, model.predict(fit, typical)
    levels = fit.values.get(name, np.full(len(fit.status), np.nan))
    usable = np.isfinite(levels) & (levels != 0) & np.isfinite(curves).any(axis=0)
    tails = np.nan_to_num(fit.values["extrapolated"][usable]) if "extrapolated" in fit.values else None
    return ModelCurves(times, curves.T[usable], levels[usable], tails) if usable.any() else None
