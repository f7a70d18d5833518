"""Whether masks lie on the tissue. One from another space, scan or orientation gives plausible wrong numbers.

Ventricles, lungs and background regions are cold, and a generous outline takes in air, so dimness alone proves nothing.
A mask is refused where it lies outside the patient, or where the image shows its very shape in another place.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.regions import Region, box_of
from tracermap.pipelines.engine import anatomy_match
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.outline import AIR_LEVEL, binned, body_outline, cell_shape, clear_curves, tissue_level

_COLD_NAME = re.compile(
    r"b(ac)?k?g(round|r?d)?(?![a-z])|(?<![a-z])(air|room|outside|noise|blank|csf)|lung|ventric|trachea"
)
_EMPTY_LEVEL = 0.01
"""Of the median tissue. Below it, a therapy scan holds not even scatter."""
_STICKING_OUT, _OF_A_REFERENCE, _MOSTLY, _NEARLY_ALL = 0.25, 0.35, 0.5, 0.9
"""Shares of a region that lie in air. An outline that is a few millimetres off has a tenth."""
_HARDLY_ANY = 0.01
"""Of the patient's activity."""
_ANATOMICAL_REGIONS, _ANATOMICAL_SHARE, _INSIDE = 4, 0.15, 0.95
"""So many regions, or this share of the body, follow the anatomy. One small outline may be generous on purpose."""
_SAME_SHAPE = 0.8
"""The correlation from which a mask is the shape that the image shows."""
_FAR_MM, _HELD_IF_FAR, _HELD_IF_NEAR = 15.0, 0.9, 0.6
"""Breathing and registration leave about a centimetre. The shares are of the activity that the mask could hold."""
_NEAREST_VOXELS, _ATLAS = 2, 8
_CONTRAST, _UNEVEN = 0.6, 0.25
"""What the shift leaves must hold under this share of what it gains, and regions that straddle organs vary by more."""
_SAME_ORGAN = 0.25
"""A single region that overlaps its better place by less may be the cold twin of a hot organ."""
_POINTS, _MOST_CELLS = 4000, 150_000
_WAY_OUT = "Register it to this image, and check its orientation and that it belongs to this scan."


class Tissue:
    """Where an image shows the patient. `shows_body` is false for therapy scans, in which most tissue may be cold."""

    def __init__(self, image: MaskedImage[Any], *, shows_body: bool) -> None:
        self._image, self._shows_body, self._factors = image, shows_body, cell_shape(image.grid)
        self._air_level = AIR_LEVEL if shows_body else _EMPTY_LEVEL

    def require_under(self, regions: Sequence[Region], source: object, *, is_reference: bool = False) -> None:
        """Refuse `source`, whose regions these are, unless they lie on the tissue."""
        judged = [r for r in regions if r.size and (is_reference or not _COLD_NAME.search(r.name.lower()))]
        if not judged or not self._level > 0:
            return
        shares, sizes = np.array([self._share_in_air(region) for region in judged]), [region.size for region in judged]
        share = float(np.average(shares, weights=sizes))
        if share > _OF_A_REFERENCE if is_reference else self._is_outside(judged, shares, share):
            naming = "" if is_reference else " A region that is meant to be empty may be named background."
            raise InputError(
                source, f"it does not lie on the tissue: {share:.0%} of it is in empty space. {_WAY_OUT}{naming}"
            )
        if not is_reference and (place := self._displacement(judged) or self._better_place(judged)):
            raise InputError(source, f"it does not lie on the tissue: the image shows its shape {place}. {_WAY_OUT}")

    @cached_property
    def _cells(self) -> Array:
        return binned(self._image.summed, self._factors)

    @cached_property
    def _level(self) -> float:
        return tissue_level(self._cells.ravel()[:: 2 * (self._cells.size // 300_000) + 1], self._image.grid)

    @cached_property
    def _body(self) -> Array:
        return body_outline(self._cells, self._level, self._image.grid.voxel_ml * float(np.prod(self._factors)))

    def _share_in_air(self, region: Region) -> float:
        points = _points(region)
        if self._image.missing is not None:
            points = points[:, ~self._image.missing[*points]]
        cells = tuple(points // np.array(self._factors)[:, None])
        values = self._cells[cells] / self._level
        if not (in_air := values < self._air_level).any():
            return 0.0
        in_air &= ~self._body[cells]
        if self._shows_body and in_air.mean() > _STICKING_OUT and np.median(values[in_air]) > 2 * _EMPTY_LEVEL:
            # Tissue that is far dimmer than the rest still has a smooth curve, which air has not.
            (z, y, x), (_, rows, columns) = points[:, in_air], self._image.grid.shape
            places = ((z - z.min()) * rows + y) * columns + x
            with np.errstate(all="ignore"):
                clear = clear_curves(self._image.voxels, slice(z.min(), z.max() + 1), places)
            return (len(places) - len(clear)) / len(values)
        return float(in_air.mean())

    def _coarse(self, cells: Array, regions: list[Region], most: int = _MOST_CELLS) -> tuple[Array, Array, Array]:
        """Cells that are few enough to try every shift, the regions on them, and a cell's size in voxels."""
        coarser = [max(min(round((cells.size / most) ** (1 / 3)), n // 8), 1) for n in cells.shape]
        cells, factors = bin_volume(cells, tuple(coarser)), np.multiply(self._factors, coarser)
        return cells, _on_cells(regions, factors, cells.shape), factors

    def _is_outside(self, regions: list[Region], shares: Array, share: float) -> bool:
        """`shares` of each region, and `share` of all, are in air. So is most of a wide box around a small patient."""
        if share <= _STICKING_OUT:
            return False
        is_tissue = self._body | (self._cells >= self._air_level * self._level)
        activity, mask, _ = self._coarse(self._cells * is_tissue, regions)
        held = activity[mask].sum() / activity.sum()
        most_regions = self._shows_body and len(regions) > 2 and min(share, float(np.mean(shares > _MOSTLY))) > _MOSTLY
        if (shares.min() > _NEARLY_ALL and held < _HARDLY_ANY) or (most_regions and held < _MOSTLY):
            return True
        # Regions that follow the anatomy would lie wholly within the patient, if they were shifted together.
        tissue = self._coarse(is_tissue.astype(np.float32), [])[0]
        is_anatomical = len(regions) >= _ANATOMICAL_REGIONS or mask.sum() > _ANATOMICAL_SHARE * tissue.sum()
        return bool(is_anatomical and _held_by_shift(mask, tissue).max() > _INSIDE * mask.sum() > 0)

    def _displacement(self, regions: list[Region]) -> str | None:
        """How far away the image shows the regions' shape, if they would hold clearly more activity there."""
        (cells, mask, factors), spacing = self._coarse(self._cells, regions), np.array(self._image.grid.spacing)
        # One picture shows the outline of all tissue, and the other the brightest organs that would fill the mask.
        bright = float(np.quantile(cells, 1 - mask.mean() / 2))
        for floor, ceiling in ((0, self._level), (self._level * (bright > 2 * self._level), bright)):
            picture = np.minimum(cells, ceiling)
            if (shift := _best_shift(mask, np.maximum(picture - floor, 0))) is None:
                continue
            moved, millimetres = _moved(mask, shift), float(np.linalg.norm(shift * factors * spacing))
            held = picture[mask].sum() / picture[moved].sum()
            left, gained = picture[mask & ~moved].mean(), picture[moved & ~mask].mean()
            is_off = held < (_HELD_IF_FAR if millimetres >= _FAR_MM else _HELD_IF_NEAR) and left < _CONTRAST * gained
            is_resolved = np.linalg.norm(shift * factors) > _NEAREST_VOXELS * max(max(factors) / 2, 1)
            is_same_organ = len(regions) > 1 or (mask & moved).sum() > _SAME_ORGAN * mask.sum()
            in_air = left < self._air_level * self._level
            if is_off and is_resolved and is_same_organ and (in_air or not self._may_be_meant(regions, mask)):
                return f"{millimetres:.0f} mm away"
        return None

    def _better_place(self, regions: list[Region]) -> str | None:
        """For a map of the anatomy. Boxes are not that, and a few small outlines may be anywhere."""
        drawn = sorted((r for r in regions if r.inside.mean() < _NEARLY_ALL), key=lambda region: -region.size)
        size, tissue = sum(r.size for r in drawn), np.sum(self._cells > self._level / 2) * np.prod(self._factors)
        if 2 * size <= sum(r.size for r in regions) or (len(drawn) < _ANATOMICAL_REGIONS and size < _MOSTLY * tissue):
            return None
        cells, _, factors = self._coarse(self._cells, [], anatomy_match.MOST_CELLS)
        most = anatomy_match.MOST_REGIONS - 1
        masks = [_on_cells(group, factors, cells.shape) for group in [*([r] for r in drawn[:most]), drawn[most:]]]
        # Where regions overlap, the smaller one counts.
        masks = [mask & ~np.any([np.zeros_like(mask), *masks[n + 1 :]], axis=0) for n, mask in enumerate(masks)]
        return anatomy_match.better_place(cells, masks, factors * np.array(self._image.grid.spacing))

    def _may_be_meant(self, regions: list[Region], mask: Array) -> bool:
        """A box may be put anywhere, and a few regions that are each even may lie on dim organs of their own."""
        if mask[box_of(mask)].mean() > _NEARLY_ALL:
            return True
        values = [self._cells[*(_points(region) // np.array(self._factors)[:, None])] for region in regions]
        variation = [each.std() / max(each.mean(), self._air_level * self._level) for each in values]
        return len(regions) < _ATLAS and bool(np.average(variation, weights=[r.size for r in regions]) < _UNEVEN)


def _points(region: Region) -> Array:
    """Evenly spread voxels of a region, as (3, n) indices."""
    stride = max(int((region.size / _POINTS) ** (1 / 3)), 1)
    stride = stride if region.inside[::stride, ::stride, ::stride].any() else 1  # a thin sheet may lie between them
    points = np.array(np.nonzero(region.inside[::stride, ::stride, ::stride])) * stride
    return np.asarray(points + np.array([[span.start] for span in region.box]))


def _on_cells(regions: list[Region], factors: Array, shape: tuple[int, ...]) -> Array:
    """The cells whose middle voxel belongs to a region."""
    mask = np.zeros(shape, bool)
    for region in regions:
        middles = [np.arange(n) * factor + factor // 2 for n, factor in zip(shape, factors, strict=True)]
        within = [(each >= span.start) & (each < span.stop) for each, span in zip(middles, region.box, strict=True)]
        own = [each[kept] - span.start for each, kept, span in zip(middles, within, region.box, strict=True)]
        mask[np.ix_(*within)] |= region.inside[np.ix_(*own)]
    return mask


def _held_by_shift(mask: Array, picture: Array) -> Array:
    """The picture's sum within the mask, for every shift of the mask. Negative shifts wrap round."""
    from scipy import fft  # slow to import, and convert loads this module

    padded = [fft.next_fast_len(2 * n - 1, real=True) for n in mask.shape]
    spectrum = fft.rfftn(picture, padded) * np.conj(fft.rfftn(mask.astype(np.float32), padded))
    return np.asarray(fft.irfftn(spectrum, padded))


def _moved(mask: Array, shift: Array) -> Array:
    places, moved = np.argwhere(mask) + shift, np.zeros_like(mask)
    moved[*places[np.all((places >= 0) & (places < mask.shape), axis=1)].T] = True
    return moved


def _best_shift(mask: Array, picture: Array) -> Array | None:
    """The shift in cells that makes the mask the picture's shape, if there is one and it gains activity."""
    count, spread = int(mask.sum()), float(picture.std())
    if not 0 < count < mask.size or not spread > 0:
        return None

    def is_same_shape(held: float, cells: int) -> bool:
        return bool(held - cells * picture.mean() > _SAME_SHAPE * spread * np.sqrt(cells * (mask.size - cells)))

    most = np.partition(picture.ravel(), -count)[-count:].sum()
    if picture[mask].sum() >= _HELD_IF_FAR * most or not is_same_shape(most, count):
        return None
    held = _held_by_shift(mask, picture)
    padded = np.array(held.shape)
    # Of places that are equally good, the nearest counts.
    shifts = (np.argwhere(held >= 0.995 * held.max()) + padded // 2) % padded - padded // 2
    shift: Array = shifts[np.argmin(np.linalg.norm(shifts, axis=1))]
    moved = _moved(mask, shift)
    is_found = moved.sum() > _MOSTLY * count and (moved & ~mask).any()
    return shift if is_found and is_same_shape(picture[moved].sum(), int(moved.sum())) else None
