"""Deformable registration of emission images, in which each organ and lesion is followed as a whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import box_of, grown
from tracermap.imaging.registration.organ_matching import Motion, match_organ
from tracermap.imaging.registration.organs import Organ, Uptake, find_organs
from tracermap.imaging.registration.pictures import Picture, spect_binning
from tracermap.imaging.registration.transforms import Deformation
from tracermap.imaging.registration.warp import Warp
from tracermap.imaging.voxels import Voxels

_MOST_VOXELS = 4e6
_MARGIN_MM = 30.0
_CLAIMED_MM = 8.0
"""A move of less cannot take a lesion on to another."""
_NODE_MM = 9.0
_BLEND_MM = 6.0
"""One organ's motion passes into the next one's over about twice this."""
_BODY_LEVELS = (0.1, 3.0)
"""Of the background level: the tissue that shows the body's outline, without the slopes around hot organs."""
_SLOPE_MM, _MOST_SPILL = 8.0, 0.05
"""Those slopes reach as far as a blur of this deviation spreads this much of the background level."""


def emission_picture(voxels: Voxels, frame: int, grid: Grid) -> Picture:
    """A scan at about the detail that SPECT holds. Slices of padding are missing, so that no organ ends there."""
    picture = Picture.binned(voxels, frame, grid, spect_binning(grid, _MOST_VOXELS))
    has_values = picture.values.any(axis=(1, 2), keepdims=True)
    return Picture(np.where(has_values, picture.values, np.float32(np.nan)), picture.grid)


def follow_organs(first: Picture, later: Sequence[tuple[Picture, Warp]]) -> Iterator[Deformation | None]:
    """What each later picture's rigid warp leaves over, if anything has moved by more than chance explains.

    Each is matched with the sum of those before it, so a lesion that the first scan hardly shows is followed too.
    """
    whole = Uptake.of(first)
    in_body = whole.picture.values > whole.background / 2
    box = grown(box_of(in_body), np.ceil(_MARGIN_MM / np.array(first.grid.spacing)).astype(int), first.grid.shape)
    grid, total = first.grid.crop(box), first.values[box]
    organs: list[Organ] = []
    for number, (picture, rigid) in enumerate(later, start=1):
        template = Uptake.of(Picture(total, grid))
        posed = Picture(rigid.carry_activity(picture.values, picture.grid, grid, spline=False), grid)
        organs = _kept_apart(find_organs(template), organs, grid)
        deformation = _deformation(organs, template, Uptake.smoothed(posed, template.smoothing_mm))
        yield deformation
        if number < len(later):
            aligned = Warp(rigid.matrix, deformation).carry_activity(picture.values, picture.grid, grid, spline=False)
            # Where a scan does not reach, the sum so far stands in for it, lest its edge pass for an organ's.
            seen = np.isfinite(aligned + total)
            total = total + np.where(seen, aligned, total * (aligned[seen].sum() / (total[seen].sum() + 1e-30)))


def _kept_apart(organs: list[Organ], earlier: list[Organ], grid: Grid) -> list[Organ]:
    """Neighbours that an earlier sum told apart stay two, though their uptake has since become alike."""
    owners, parts = _owners(organs, grid), defaultdict(list)
    for organ in earlier:
        parts[int(np.argmax(np.bincount(owners[organ.box][organ.core])))].append(organ)
    return [part for n, organ in enumerate(organs, start=1) for part in (parts[n] if len(parts[n]) > 1 else [organ])]


def _owners(organs: list[Organ], grid: Grid) -> Array:
    """Each voxel's organ, counting from 1. The rest of the body is 0."""
    owners = np.zeros(grid.shape, np.int16)
    for number, organ in enumerate(organs, start=1):
        owners[organ.box][organ.inside] = number
    return owners


def _deformation(organs: list[Organ], template: Uptake, scan: Uptake) -> Deformation | None:
    owners = _owners(organs, template.picture.grid)
    spacing = np.array(template.picture.grid.spacing)
    level = template.picture.values / template.background
    # The slope around a bladder that has since emptied would pass for an edge of the body that has moved.
    spill = gaussian_filter(np.where(owners > 0, np.nan_to_num(level), 0), _SLOPE_MM / spacing, truncate=3)
    body = np.argwhere((owners == 0) & (level > _BODY_LEVELS[0]) & (level < _BODY_LEVELS[1]) & (spill < _MOST_SPILL))
    motions = [match_organ(body, owners > 0, template, scan, Motion.none(), may_be_far=False)]
    motions += _motions(organs, owners, template, scan, motions[0])
    if not any(motion.offset.any() for motion in motions):
        return None
    # The tissue ahead of an organ makes way, or it would show the organ a second time.
    for number, organ in enumerate(organs, start=1):
        voxels = organ.voxels()
        ahead = (motions[number].at(voxels * spacing) - motions[0].at(voxels * spacing)) / spacing
        for share in (0.5, 1):
            path = tuple(np.clip(np.rint(voxels + share * ahead).astype(int), 0, np.array(owners.shape) - 1).T)
            owners[path] = np.where(owners[path] == 0, number, owners[path])
    return _blended(motions, owners, template, scan.background)


def _motions(organs: list[Organ], owners: Array, template: Uptake, scan: Uptake, of_body: Motion) -> list[Motion]:
    """The dimmest come first, so that a lesion is sought from where the liver around it has gone."""
    spacing = np.array(template.picture.grid.spacing)

    def matched(index: int, around: Motion, *, may_be_far: bool) -> Motion:
        neighbours = (owners > 0) & (owners != index + 1)
        return match_organ(organs[index].voxels(), neighbours, template, scan, around, may_be_far=may_be_far)

    motions: list[Motion] = []
    hosts = []
    for index, organ in enumerate(organs):
        hosts.append([of_body, *motions][np.argmax(np.bincount(owners[organ.box].ravel())[: index + 1])])
        motions.append(matched(index, hosts[index], may_be_far=True))
    # A lesion that has faded may have been matched with its neighbour. Of two in one place, the nearer has the claim.
    cores = [organ.voxels(core=True) * spacing for organ in organs]
    centres = np.reshape([core.mean(axis=0) for core in cores], (-1, 3))
    moves = np.reshape([motion.at(centre) for motion, centre in zip(motions, centres, strict=True)], (-1, 3))
    own = [np.linalg.norm(move - host.at(centre)) for move, host, centre in zip(moves, hosts, centres, strict=True)]
    for index in np.flatnonzero(np.greater(own, _CLAIMED_MM)).tolist():
        landed = centres[index] + moves[index]
        rivals = [n for n, each in enumerate(organs) if own[n] < own[index] and each.level > organs[index].level / 3]
        if any(np.linalg.norm(cores[n] + moves[n] - landed, axis=1).min() < spacing.max() for n in rivals):
            motions[index] = matched(index, hosts[index], may_be_far=False)
    return motions


def _blended(motions: list[Motion], owners: Array, template: Uptake, background: float) -> Deformation:
    """One smooth field. Activity weights the blend, so the change from one motion to another falls in cold tissue."""
    grid = template.picture.grid
    factors = np.clip(np.rint(_NODE_MM / np.array(grid.spacing)), 1, np.array(grid.shape) - 1).astype(int)
    nodes = tuple(slice(None, None, factor) for factor in factors)
    owner = owners[nodes]
    places = np.moveaxis(np.indices(owner.shape), 0, -1) * (factors * grid.spacing)
    offsets, strains = np.array([m.offset for m in motions]), np.array([m.strain for m in motions])
    shifts = offsets[owner] + np.einsum("zyxij,zyxj->zyxi", strains[owner], places)
    weights = (np.nan_to_num(template.picture.values[nodes]) + template.background)[..., None].astype(float)
    sigma = _BLEND_MM / (factors * grid.spacing)
    sums, totals = (gaussian_filter(v, sigma, mode="nearest", axes=(0, 1, 2)) for v in (shifts * weights, weights))
    in_world = (sums / totals)[..., ::-1] @ grid.direction.T
    affine = grid.affine @ np.diag([*factors[::-1], 1])
    return Deformation(Grid(owner.shape, affine), in_world.astype(np.float16), background)
