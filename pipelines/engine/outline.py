"""The outline of the head or body in a reconstructed dynamic image, whose air is not zero."""

from collections.abc import Callable

import numpy as np

from tracermap.imaging.grid import Array, Grid, bin_volume
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import TimedImage

_CELL_MM, _MOST_CELLS = 4.0, 1_000_000
AIR_LEVEL, _EMPTY_LEVEL = 0.1, 0.003
"""Of the median tissue. Fat and lung have a third of it or more, and reconstructed air about a twentieth."""
_HEAD_ML, _AIR_ACTIVITY = 4000, 0.1
"""The patient fills at least a head's volume, and the air holds at most this share of the activity."""
_ABOVE_AIR, _SPECK_ML = 4, 10
_CLEAR_FRAMES, _FEWEST_CLEAR_FRAMES, _CLEAR_NOISE = 12, 5, 0.05


def within_body(image: TimedImage[Frames], summed: Voxels, spread: Array) -> Callable[[slice, Array], Array]:
    """Air is what is far dimmer than tissue, is not enclosed by it, and has no clear curve.

    Parameters
    ----------
    image : TimedImage
        The frames.
    summed : Voxels
        One picture of their activity.
    spread : ndarray
        Values from all over that picture.

    Returns
    -------
    callable
        From some slices and their summed values to whether each voxel is tissue.
    """
    grid = image.grid
    level, factors = tissue_level(spread, grid), cell_shape(grid)
    body = body_outline(binned(summed, factors), level, grid.voxel_ml * float(np.prod(factors)))
    cell_z, cell_y, cell_x = (np.arange(length) // factor for length, factor in zip(grid.shape, factors, strict=True))

    def is_tissue(slices: slice, values: Array) -> Array:
        inside = body[cell_z[slices]][:, cell_y][:, :, cell_x] & (values != 0)
        dim = np.flatnonzero(~inside & (values > _EMPTY_LEVEL * level))
        np.put(inside, clear_curves(image.voxels, slices, dim), True)
        return np.asarray(inside)

    return is_tissue


def tissue_level(values: Array, grid: Grid) -> float:
    """The median of all that is not air, counted by volume so that a hot bladder or brain does not set it."""
    ordered = np.sort(values[(values > 0) & (values < np.inf)])
    if not len(ordered):
        return 0.0
    activity = np.cumsum(ordered, dtype=float)
    head = int(len(values) * min(_HEAD_ML / (grid.size * grid.voxel_ml), 0.5))
    first = max(min(int(np.searchsorted(activity, _AIR_ACTIVITY * activity[-1])), len(ordered) - 1 - head), 0)
    # The level and the air define each other. Each step moves the same way, so this ends.
    while True:
        level = ordered[(first + len(ordered)) // 2]
        first, previous = int(np.searchsorted(ordered, AIR_LEVEL * level)), first
        if first == previous:
            return float(level)


def cell_shape(grid: Grid) -> tuple[int, ...]:
    side = max(_CELL_MM, 10 * (grid.size * grid.voxel_ml / _MOST_CELLS) ** (1 / 3))
    return tuple(max(round(side / size), 1) for size in grid.spacing)


def binned(summed: Voxels, factors: tuple[int, ...]) -> Array:
    parts = []
    for slices in summed.piece_slices(factors[0]):
        values = summed.read_frame(0, slices)
        padding = [(0, -length % factor) for length, factor in zip(values.shape, factors, strict=True)]
        parts.append(bin_volume(np.pad(np.where(np.isfinite(values), values, 0), padding, "edge"), factors))
    return np.concatenate(parts)


def body_outline(cells: Array, level: float, cell_ml: float) -> Array:
    """The bright cells without specks of noise, and all that they enclose in any plane, such as a cut lung."""
    from scipy import ndimage

    smooth, most = ndimage.gaussian_filter(cells, 0.5), AIR_LEVEL * level
    # Where the air is dark, dimmer tissue stands out from it: the scalp around a very bright brain.
    air = np.median(smooth[smooth <= most]) if smooth.min() <= most else 0
    parts, count = ndimage.label(smooth > np.clip(_ABOVE_AIR * air, most / 2, most))
    kept = np.bincount(parts.ravel(), minlength=count + 1) * cell_ml > _SPECK_ML
    kept[parts[cells > 0.5 * level]] = True
    kept[0] = False
    body = kept[parts]
    gaps = ndimage.label(~np.any([_filled(body, axis) for axis in range(3)], axis=0))[0]
    # Air reaches a corner of the image. A dim organ that a crop has cut usually does not.
    corners = gaps[np.ix_(*[[0, -1]] * 3)]
    return np.isin(gaps, corners[corners > 0], invert=True)


def _filled(body: Array, axis: int) -> Array:
    """With its holes filled in each plane across the axis. Labelling is much quicker than `binary_fill_holes`."""
    from scipy import ndimage

    planes = np.pad(np.moveaxis(body, axis, 0), [(0, 0), (1, 1), (1, 1)])
    in_plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    gaps = ndimage.label(~planes, in_plane)[0]
    return np.asarray(np.moveaxis(gaps[:, 1:-1, 1:-1] != gaps[:, :1, :1], 0, axis))


def clear_curves(voxels: Voxels, slices: slice, places: Array) -> Array:
    """Those of the places, flat indices into the slices, whose last frames are positive and lie on a smooth curve."""
    frames = range(voxels.shape[0])[-_CLEAR_FRAMES:]
    if len(frames) < _FEWEST_CLEAR_FRAMES:
        return places[:0]
    # The second difference of independent values has six times their variance.
    most = 6 * _CLEAR_NOISE**2 * (len(frames) - 2)
    logs, roughness = np.zeros((0, len(places)), np.float32), np.zeros(len(places), np.float32)
    for frame in frames:
        if not len(places):
            break
        logs = np.vstack([logs[-2:], np.log(np.take(voxels.read_frame(frame, slices), places))])
        if len(logs) == 3:
            roughness += (logs[0] - 2 * logs[1] + logs[2]) ** 2
            smooth = roughness < most
            places, logs, roughness = places[smooth], logs[:, smooth], roughness[smooth]
    return places
