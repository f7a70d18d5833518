"""The TIA map as it would be without the camera's blur, as far as the regions' corrected TIAc tell."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracermap.imaging.grid import Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Store, Voxels
from tracermap.pipelines.dose.slabs import boxed_slabs, computed, paint
from tracermap.pipelines.dose.tiles import shifted, widened
from tracermap.pipelines.engine.scheduler import Engine

_BLUR_MM = 6.0
"""The standard deviation of a SPECT camera's blur. It only decides where the spilt activity is taken from."""
_MOST_BLURRED_VOXELS = 2**23
"""A region with a larger box is most of the body, and spills a negligible share."""


def corrected_tia(
    tia: Voxels, grid: Grid, regions: Sequence[Region], concentrations: Mapping[str, float], engine: Engine
) -> Voxels:
    """Each region in `concentrations` is filled evenly with its own MBq·h/mL, and what it had spilt is taken from
    its surroundings, so that no decay counts twice. A region within another keeps its own, and the rest of the outer
    one gets what is left.
    """
    store = computed(engine, np.asarray, tia)
    own = sorted((region for region in regions if region.name in concentrations), key=lambda region: region.size)
    for region in own:
        measured = sum(slab[region.inside[part]].sum(dtype=float) for slab, part in boxed_slabs(store, region.box))
        _remove_spill(store, grid, region, concentrations[region.name] * region.size - measured)
    filled = computed(engine, np.zeros_like, tia)
    for region in own:
        held, free = 0.0, region.inside.copy()
        for (slab, part), (done, _) in zip(
            boxed_slabs(store, region.box), boxed_slabs(filled, region.box), strict=True
        ):
            held += slab[region.inside[part] & (done > 0)].sum(dtype=float)
            free[part] &= done == 0
        rest = Region(region.name, region.label, region.box, free)
        paint(store, rest, max(concentrations[region.name] * region.size - held, 0) / max(rest.size, 1))
        paint(filled, rest, 1)
    return store


def _remove_spill(store: Store, grid: Grid, region: Region, spilt: float) -> None:
    from scipy.ndimage import gaussian_filter

    sigma = _BLUR_MM / np.array(grid.spacing)
    box = widened(region.box, np.ceil(3 * sigma).astype(int), grid.shape)
    if spilt <= 0 or grid.crop(box).size > _MOST_BLURRED_VOXELS:
        return
    inside = np.zeros(grid.crop(box).shape, np.float32)
    inside[shifted(region.box, np.array([part.start for part in box]))] = region.inside
    spill = gaussian_filter(inside, sigma, mode="constant") * (1 - inside)
    spill *= spilt / (spill.sum(dtype=float) or np.inf)
    for slab, part in boxed_slabs(store, box):
        slab[...] = np.maximum(slab - spill[part], 0)
