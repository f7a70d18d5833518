"""Which voxels of an image are fitted."""

from collections.abc import Callable

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import Store, Voxels
from tracermap.kinetics.core.curves import Timing
from tracermap.pipelines.engine.image import CHUNK_VOXELS, MaskedImage, TimedImage
from tracermap.pipelines.engine.scheduler import Engine

_DROPPED_ACTIVITY, _BACKGROUND_LEVEL = 0.002, 0.003

MaskRule = Callable[[TimedImage[Timing], Voxels, Array], Callable[[slice, Array], Array]]
"""From an image, its summed picture and a spread of that picture's values, to a test of some slices' summed values."""


def holding_activity(image: TimedImage[Timing], summed: Voxels, spread: Array) -> Callable[[slice, Array], Array]:
    """The `MaskRule` that conserves activity: it drops only what holds almost none."""
    threshold = _background_level(spread)
    return lambda _, values: values > threshold


def masked(
    image: TimedImage[Timing],
    given: Array | None,
    weights: Array,
    engine: Engine,
    *,
    gaps_allowed: bool,
    rule: MaskRule[Timing] = holding_activity,
) -> MaskedImage[Timing]:
    """Without a given mask, the rule makes one. `weights` sum the frames into one picture of the activity."""
    grid = image.grid
    engine.reserve(2 * grid.size)
    summed, spread = _summed(image, weights, engine, gaps_allowed)
    is_kept = rule(image, summed, spread) if given is None else None
    mask, missing = np.empty(grid.shape, bool), np.zeros(grid.shape, bool)
    for slices in summed.piece_slices():
        values, wanted = summed.read(slices)[0], True if given is None else given[slices]
        finite = np.isfinite(values)
        mask[slices] = finite & (is_kept(slices, values) if is_kept else wanted)
        missing[slices][~finite & wanted] = True  # pages that stay zero take no memory
    if not mask.any():
        raise InputError(image.source, "it has no activity inside the mask. Check the image and --mask.")
    return MaskedImage(
        image.source, grid, image.voxels, image.segments, mask, missing if missing.any() else None, summed
    )


def _summed(image: TimedImage[Timing], weights: Array, engine: Engine, gaps_allowed: bool) -> tuple[Store, Array]:
    """The weighted sum of the frames, and some of its values from all over the image."""
    grid, spread = image.grid, []
    store, stride = engine.store((1, *grid.shape)), 2 * (grid.size // 600_000) + 1
    step = max(8 * CHUNK_VOXELS // (grid.shape[1] * grid.shape[2] * image.voxels.shape[0]), 1)
    for first in range(0, grid.shape[0], step):
        block = image.voxels.read(slice(first, first + step))
        summed = np.einsum("t,t...->...", weights.astype(np.float32), block)
        if gaps_allowed and (holes := ~np.isfinite(summed)).any():
            incomplete = block[:, holes]
            known = np.isfinite(incomplete)
            summed[holes] = np.where(known.any(axis=0), weights @ np.where(known, incomplete, 0), np.nan)
        store.write(0, first, summed)
        spread.append(summed.ravel()[::stride].copy())
    return store, np.concatenate(spread)


def _background_level(values: Array) -> float:
    """Below it lies under 0.2% of the activity, and only voxels far dimmer than where the activity is."""
    ordered = np.sort(values[(values > 0) & (values < np.inf)])
    if not len(ordered):
        return 0.0
    share = np.cumsum(ordered, dtype=float)
    dropped, typical = ordered[np.searchsorted(share, np.array([_DROPPED_ACTIVITY, 0.5]) * share[-1])]
    return float(min(dropped * 0.999, _BACKGROUND_LEVEL * typical))
