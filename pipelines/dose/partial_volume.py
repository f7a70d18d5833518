"""The TIA map as it would be without the camera's blur, as far as the regions' corrected TIAc tell."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region, grown, relative
from tracermap.imaging.voxels import Store, Voxels
from tracermap.pipelines.dose.slabs import boxed_slabs, computed, edited_slabs
from tracermap.pipelines.engine.scheduler import Engine

_BLUR_MM = 6.0
"""The standard deviation of a SPECT camera's blur. It only decides where the spilt activity is taken from."""
_MOST_BLURRED_VOXELS = 2**23
"""A region with a larger box is most of the body, and spills a negligible share."""
_CONTOUR_SD_MM = 0.5
"""How far a good contour lies inside or outside its organ, on average over its surface."""


def corrected_tia(
    tia: Voxels, density: Voxels, grid: Grid, regions: Sequence[Region], concentrations: Mapping[str, float],
    engine: Engine,
) -> Voxels:  # fmt: skip
    """Each region in `concentrations` holds its own mean MBq·h/mL, and what it had spilt is taken from its
    surroundings, so that no decay counts twice.

    Every gram of a region gets as many decays, so lung or air within its contour does not inflate its dose. A region
    within another keeps its own, and the rest of the outer one gets what is left.
    """
    store, filled = computed(engine, np.asarray, tia), computed(engine, np.zeros_like, tia)
    own = sorted((region for region in regions if region.name in concentrations), key=lambda region: region.size)
    for region in own:
        measured = sum(slab[region.inside[part]].sum(dtype=float) for part, slab in boxed_slabs(region.box, store))
        _remove_spill(store, grid, region, concentrations[region.name] * region.size - measured)
    for region in own:
        left, mass = concentrations[region.name] * region.size, 0.0
        for part, slab, done, grams in boxed_slabs(region.box, store, filled, density):
            left -= slab[region.inside[part] & (done > 0)].sum(dtype=float)
            mass += grams[region.inside[part] & (done == 0)].sum(dtype=float)
        slabs = edited_slabs(region.box, store), edited_slabs(region.box, filled), boxed_slabs(region.box, density)
        for (part, slab), (_, done), (_, grams) in zip(*slabs, strict=True):
            free = region.inside[part] & (done == 0)
            slab[free], done[free] = grams[free] * (max(left, 0) / (mass or np.inf)), 1
    return store


def mass_deviation(regions: Sequence[Region], grid: Grid) -> Array:
    """Relative, for each region, as for a sphere of its volume."""
    radii_mm = np.cbrt(np.array([region.size for region in regions]) * grid.voxel_ml * 3000 / (4 * np.pi))
    return np.asarray(3 * _CONTOUR_SD_MM / radii_mm)


def _remove_spill(store: Store, grid: Grid, region: Region, spilt: float) -> None:
    from scipy.ndimage import gaussian_filter

    sigma = _BLUR_MM / np.array(grid.spacing)
    box = grown(region.box, np.ceil(3 * sigma).astype(int), grid.shape)
    if spilt <= 0 or grid.crop(box).size > _MOST_BLURRED_VOXELS:
        return
    inside = np.zeros(grid.crop(box).shape, np.float32)
    inside[relative(region.box, box)] = region.inside
    spill = gaussian_filter(inside, sigma, mode="constant") * (1 - inside)
    spill *= spilt / (spill.sum(dtype=float) or np.inf)
    for part, slab in edited_slabs(box, store):
        slab[...] = np.maximum(slab - spill[part], 0)
