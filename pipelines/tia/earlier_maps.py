"""`--previous` for voxels: the maps that follow from the earlier cycle's curve at each place.

Kinetics change slowly from place to place, so they are compared on a coarse grid. The maps keep all the detail of this
cycle's scans, and are multiplied by what the earlier kinetics change there.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tracermap.dosimetry.time_activity.fits import best_known_noise
from tracermap.dosimetry.time_activity.own_kinetics import Kinetics, carried_over
from tracermap.dosimetry.time_activity.study import Schedule, complete_parts
from tracermap.dosimetry.time_activity.voxel_noise import NOISE_REACH, local_variance
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region, box_of, grown
from tracermap.imaging.registration.warp import Warp
from tracermap.imaging.voxels import Store, Voxels
from tracermap.kinetics.core.curves import Curves, Layout
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.tia.alignment import binned_stack
from tracermap.pipelines.tia.curves import CurveFit
from tracermap.pipelines.tia.earlier_cycle import WEIGHT
from tracermap.pipelines.tia.earlier_scans import EarlierScans, coarse_grid

_COARSE_NOISE = 0.02
_SHAPE_SD, _EXTRAPOLATION_SD = 0.05, 0.2
"""Of an earlier curve's integral, and of the part of that which lies beyond its last scan."""
_AT_ONCE = 20_000
_CHANGED = ("tiac", "tiac_sd", "extrapolated")


class Change(NamedTuple):
    """What the earlier kinetics say of some voxels. Where their weight is zero, the rest means nothing."""

    weight: Array
    factor: Array
    """The TIAc that they give, over that without them."""
    relative_sd: Array
    extrapolated: Array


ChangeOfSlab = Callable[[slice], Change]


def by_voxel(
    earlier: EarlierScans, maps: Mapping[str, Store], image: MaskedImage[Schedule], decay: float
) -> ChangeOfSlab:
    """`maps` were fitted to the image without the earlier cycle."""
    box = grown(box_of(image.mask), np.full(3, 3), image.grid.shape)
    factors, coarse = coarse_grid(image.grid, box)
    plain, plain_sd = (binned_stack(maps[name], box, factors, missing=0)[0] for name in ("tiac", "tiac_sd"))
    inside = plain > 0
    before, after = earlier.on(coarse)[:, inside], binned_stack(image.voxels, box, factors)[:, inside]
    own_sd, found = plain_sd[inside] / plain[inside], np.zeros((4, np.count_nonzero(inside)))
    for part in (slice(first, first + _AT_ONCE) for first in range(0, len(own_sd), _AT_ONCE)):
        curves = Curves(before[:-1, part], Schedule(earlier.hours)), Curves(after[:, part], image.segments[0].timing)
        found[:, part] = _carried(*curves, before[-1, part], own_sd[part], decay)
    # Activity weighs the interpolation, so that a lesion's kinetics are not diluted by the tissue around it.
    (weight, tiac, relative_sd, extrapolated), sums = found, np.zeros((5, *coarse.shape), np.float32)
    sums[:, inside] = (
        plain[inside],
        weight * plain[inside],
        *(weight * tiac * each for each in (1, relative_sd, extrapolated)),
    )
    sums = np.pad(sums, [(0, 0), *[(1, 1)] * 3])

    def of_slab(slices: slice) -> Change:
        part = image.grid.crop((slices,))
        total, weighted, lent, *others = (
            Warp().sample(each, coarse.padded(1), part, spline=False, outside=0) for each in sums
        )
        return Change(
            weighted / (total + 1e-30), lent / (weighted + 1e-30), *(each / (lent + 1e-30) for each in others)
        )

    return of_slab


def _carried(earlier: Curves[Schedule], later: Curves[Schedule], integral: Array, own_sd: Array, decay: float) -> Array:
    """For each place: the earlier curve's weight, its TIAc now, the relative deviation, and the extrapolated share."""
    found = np.zeros((4, later.count))
    for known, part in complete_parts(earlier):
        if part.timing.distinct < 2:
            continue
        shapes = best_known_noise(part.timing.hours, part.values, decay, _COARSE_NOISE, counting=True).curves
        values = shapes.values(part.timing.hours[-1])
        kinetics = Kinetics(shapes, np.hypot(_SHAPE_SD, _EXTRAPOLATION_SD * values["extrapolated"]))
        # The earlier map knew the prior, which tells what few scans do not show.
        unseen = integral[known] / values["tiac"]
        for members, readings in complete_parts(later.with_values(later.values[:, known])):
            carried, weight = carried_over(kinetics.select(members), readings, decay, own_sd[known[members]])
            own = carried.curves.values(readings.timing.hours[-1])
            columns = np.array([weight, own["tiac"] * unseen[members], carried.relative_sd, own["extrapolated"]])
            found[:, known[members]] = np.where(np.isfinite(columns).all(axis=0) & (columns[1] > 0), columns, 0)
    return found


def by_region(regions: list[Region], plain: list[CurveFit], helped: list[CurveFit], grid: Grid) -> ChangeOfSlab:
    """Without earlier scans, a region's voxels share its curve. Of two regions, the smaller has the say."""
    order = sorted((n for n, fit in enumerate(helped) if fit.values[WEIGHT]), key=lambda n: -regions[n].size)

    def of_slab(slices: slice) -> Change:
        fields = np.zeros((4, slices.stop - slices.start, *grid.shape[1:]), np.float32)
        for index in order:
            part, values = regions[index].within(_slab_box(slices, grid)), helped[index].values
            change = 1, values["tiac"] / plain[index].values["tiac"], values["tiac_sd"] / values["tiac"]
            fields[:, *part.box][:, part.inside] = np.c_[[*change, values["extrapolated"]]]
        return Change(*fields)

    return of_slab


def changed_maps(maps: Mapping[str, Store], change: ChangeOfSlab, grid: Grid, engine: Engine) -> dict[str, Store]:
    changed = {name: engine.store(maps[name].shape) for name in _CHANGED}
    for slices in maps["tiac"].piece_slices():
        plain, plain_sd, beyond = (maps[name].read_frame(0, slices) for name in _CHANGED)
        weight, factor, relative_sd, extrapolated = change(slices)
        own, noise = plain * factor, factor**2 * _voxel_noise(maps["tiac"], slices, grid)
        variance = weight * ((own * relative_sd) ** 2 + noise) + (1 - weight) * (
            plain_sd**2 + weight * (own - plain) ** 2
        )
        total = 1 - weight + weight * factor
        share = ((1 - weight) * beyond + weight * factor * extrapolated) / total
        for name, values in zip(_CHANGED, (plain * total, np.sqrt(variance), share), strict=True):
            changed[name].write(0, slices.start, values)
    return {**maps, **changed}


def _voxel_noise(tiac: Voxels, slices: slice, grid: Grid) -> Array:
    """As a variance, from the map's own roughness."""
    around = slice(max(slices.start - NOISE_REACH, 0), slices.stop + NOISE_REACH)
    values = tiac.read_frame(0, around)
    known, variance = np.isfinite(values), np.zeros_like(values)
    variance[known] = local_variance(values[known], Layout(known, grid.spacing))
    return variance[slices.start - around.start :][: slices.stop - slices.start]


def _slab_box(slices: slice, grid: Grid) -> tuple[slice, ...]:
    return slices, *(slice(0, n) for n in grid.shape[1:])
