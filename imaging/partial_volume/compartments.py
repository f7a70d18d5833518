"""An image divided into compartments that may each be taken as uniform.

Regions may overlap, and seldom cover all that is hot. So the smaller of two regions keeps what they share. Hot
structures that nobody outlined are set apart, and so is the tissue around each region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects, label

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.patches import Patch
from tracermap.imaging.regions import Region, common_box, grown, relative
from tracermap.imaging.registration.organs import Organ

_SURROUND_MM = 25.0
_LEAST_SURROUND_ML = 8.0
_MOST_PARTS = 60
_MUCH_LARGER = 8.0
"""Times the volume. Such a region is the tissue around another region or structure, not a rival outline of it."""
_LESION_ML = 60.0
"""A structure that looks no larger may be a mere point, and may lie beside its contour rather than under it."""


@dataclass(frozen=True)
class Compartment:
    shares: Patch
    """How much of each voxel it fills."""
    region: int | None
    """The index of the smallest region that it belongs to."""
    membership: Array
    """For each region, the part of this compartment that lies in it."""
    is_unoutlined: bool = False
    """Whether it is a hot structure that has no region of its own."""


def divide(
    regions: Sequence[Region], factors: tuple[int, ...], grid: Grid, organs: Sequence[Organ]
) -> tuple[list[Compartment], Array]:
    """The compartments, and for each region the offset in mm of the lesion that it outlines, if it outlines one.

    `grid` is that of the regions binned by `factors`, and the organs lie on it.
    """
    parts, offsets = _own_parts(regions, factors, grid.shape), np.zeros((len(regions), 3))
    free = np.ones(grid.shape, np.float32)
    for part in parts:
        free[part.shares.box] -= part.shares.values
    outside = Compartment(Patch(tuple(slice(0, n) for n in grid.shape), free.clip(0, 1)), None, np.zeros(len(regions)))
    wholes, pieces = [*parts, outside], []
    sizes = np.array([*(part.shares.total for part in parts), np.inf])
    for organ in reversed(organs):
        core = Patch(organ.box, organ.core.astype(np.float32))
        is_larger, is_lesion = sizes > _MUCH_LARGER * core.total, core.total * grid.voxel_ml < _LESION_ML
        rivals = [part for part, larger in zip(parts, is_larger, strict=False) if not larger]
        with_rim = Patch(organ.box, organ.inside.astype(np.float32))
        within = [part for part in rivals if part.shares.dot(with_rim) > part.shares.total / 2]
        if is_lesion and len(within) == 1:
            offsets[within[0].region] = (core.centre - within[0].shares.centre) * grid.spacing
        is_outlined = bool(within) if is_lesion else sum(p.shares.total for p in within) > core.total / _MUCH_LARGER
        if not (is_outlined or sum(part.shares.dot(core) for part in rivals) > core.total / 2):
            pieces += [replace(piece, is_unoutlined=True) for piece in _cut_out(wholes, is_larger, core, 0.5)]
    reach, least = np.ceil(_SURROUND_MM / np.array(grid.spacing)).astype(int), _LEAST_SURROUND_ML / grid.voxel_ml
    for part, size in zip(parts, sizes, strict=False):
        box = grown(part.shares.box, reach, grid.shape)
        if size * _MUCH_LARGER < grid.size:
            near = distance_transform_edt(part.shares.within(box) == 0, grid.spacing) < _SURROUND_MM
            pieces += _cut_out(wholes, sizes > _MUCH_LARGER * size, Patch(box, near), least)
    filled = [each for each in (*wholes, *pieces) if each.shares.total > 1e-3]
    return [replace(each, shares=each.shares.trimmed()) for each in filled], offsets


def separate_parts(region: Region) -> list[Region]:
    """Such as the two kidneys, or each lesion of a label for all of them. Many fragments stay one."""
    labels, count = label(region.inside, np.ones((3, 3, 3)))
    if not 1 < count <= _MOST_PARTS:
        return [region] * bool(count)
    origin = np.array([span.start for span in region.box])
    return [
        Region.of(region.name, region.label, labels[box] == number, (origin + [s.start for s in box]).tolist())
        for number, box in enumerate(find_objects(labels), start=1)
    ]


def _own_parts(regions: Sequence[Region], factors: tuple[int, ...], shape: tuple[int, ...]) -> list[Compartment]:
    """From the smallest region to the largest, what no smaller one holds."""
    order = [index for index in np.argsort([r.size for r in regions], kind="stable").tolist() if regions[index].size]
    own, parts = {index: regions[index].inside.copy() for index in order}, []
    for position, index in enumerate(order):
        region, membership = regions[index], np.eye(1, len(regions), index)[0]
        size = int(np.count_nonzero(own[index]))
        for other in order[position + 1 :]:
            shared = common_box(region.box, regions[other].box)
            mine, theirs = own[index][relative(shared, region.box)], relative(shared, regions[other].box)
            if mine.size:
                membership[other] = np.count_nonzero(mine & regions[other].inside[theirs]) / max(size, 1)
                own[other][theirs] &= ~mine
        shares = Patch.of_region(replace(region, inside=own.pop(index)), factors, shape)
        parts += [Compartment(shares, index, membership)] if shares.total else []
    return parts


def _cut_out(wholes: list[Compartment], chosen: Array, mask: Patch, least_voxels: float) -> list[Compartment]:
    """What the chosen compartments have within a mask, which is taken from them."""
    pieces = []
    for whole in (whole for whole, is_chosen in zip(wholes, chosen, strict=True) if is_chosen):
        shared = common_box(whole.shares.box, mask.box)
        left = whole.shares.values[relative(shared, whole.shares.box)]
        piece = Patch(shared, left * mask.values[relative(shared, mask.box)])
        if piece.total > least_voxels:
            left -= piece.values
            pieces.append(replace(whole, shares=piece))
    return pieces
