"""The regions of a therapy study, which may be drawn on one scan or on each, and may reach beyond the first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.masks import Mask, read_mask
from tracermap.imaging.regions import Region
from tracermap.pipelines.contours import named_scan, scans_like, warp_of
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan
from tracermap.pipelines.sources import open_mask

_FURTHEST_BEYOND_MM = 400.0
"""No organ that the first scan cuts reaches further than this beyond it."""
_FURTHEST_APART_MM = 40.0
"""Registered contours whose centres lie further apart, and which do not touch, are not of one organ."""


@dataclass(frozen=True)
class Outline:
    region: Region
    """On the first scan's grid."""
    whole: Region
    """On the wider grid that holds all scans."""
    is_cut: bool
    """Whether it was only drawn as far as the edge of a scan."""
    own: dict[int, Region]
    """If it was drawn on several scans: each whole contour on its own scan's grid, by that scan's index."""


@dataclass(frozen=True)
class WideGrid:
    """The first scan's grid, continued as far as any scan reaches."""

    first: Grid
    margin: Array

    @classmethod
    def around(cls, scans: list[PlacedScan]) -> Self:
        first = scans[0].grid
        corners = [first.to_index(warp_of(scan, first).to_target(scan.grid.corners)) for scan in scans]
        beyond = np.maximum(-np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1)) + 1 - first.shape)
        return cls(first, np.ceil(np.clip(beyond, 0, _FURTHEST_BEYOND_MM / np.array(first.spacing))).astype(int))

    @property
    def grid(self) -> Grid:
        return self.first.padded(self.margin)

    @property
    def box(self) -> tuple[slice, ...]:
        """Where the first scan lies in it."""
        return tuple(map(slice, self.margin.tolist(), (self.margin + self.first.shape).tolist()))


@dataclass(frozen=True)
class _Drawing:
    scan: int
    source: str
    own: Region
    whole: Region
    is_in_view: bool
    """Whether its own scan holds all of it."""
    is_cut: bool


def read_outlines(
    sources: Sequence[Source], drawn_on: Sequence[int], scans: list[PlacedScan], wide: WideGrid, record: Record
) -> list[Outline]:
    """Regions of one name in several files are one organ, drawn on several scans."""
    places = _scans_of(sources, drawn_on, scans)
    drawings = defaultdict(list)
    for source, index in sorted(zip(sources, places, strict=True), key=lambda pair: pair[1]):
        for drawing in _drawings(source, index, scans, wide, record):
            drawings[_key(drawing.own) if len(sources) > 1 else drawing.own.name].append(drawing)
    if places:
        times = ", ".join(f"{scans[index].hours:.2f} h" for index in places)
        record.set("regions_drawn_on", f"the scan{'s' * (len(places) > 1)} at {times}", "given" if drawn_on else "read")
    return [_outline(each, wide) for each in drawings.values()]


def _key(region: Region) -> str:
    return region.name.casefold()


def _scans_of(sources: Sequence[Source], drawn_on: Sequence[int], scans: list[PlacedScan]) -> list[int]:
    """The index of each file's scan: the one that the user names, the one it resembles, or its place in the order."""
    if len(drawn_on) not in (0, 1, len(sources)):
        raise InputError(
            "--regions-on",
            f"it is given {len(drawn_on)} times for {len(sources)} files. Give it once, or for each.",
        )
    if drawn_on:
        chosen = [named_scan(number, scans) for number in np.broadcast_to(drawn_on, len(sources)).tolist()]
    else:
        masks = [read_mask(source, scans[0].grid, allow_empty=True) for source in sources]
        files_with = Counter(name for mask in masks for name in {_key(region) for region in mask.regions})
        chosen = []
        for number, mask in enumerate(masks, start=1):
            alike = scans_like(mask, scans)
            is_one_of_a_set = len(masks) == len(scans) and any(files_with[_key(each)] > 1 for each in mask.regions)
            chosen.append(next((scan for scan in alike if is_one_of_a_set and scan.given_as == number), alike[0]))
    return [[scan.given_as for scan in scans].index(scan.given_as) for scan in chosen]


def _drawings(source: Source, index: int, scans: list[PlacedScan], wide: WideGrid, record: Record) -> list[_Drawing]:
    grid, warp = scans[index].grid, warp_of(scans[index], wide.first)
    mask = open_mask(record, "regions", source, grid)
    margin = np.ceil(np.max(wide.margin * wide.first.spacing) / np.array(grid.spacing)).astype(int) + 1
    margin = np.where(_edges_reached(mask, grid), margin, 0)
    # Contours from a CT may go on beyond the scan that the CT belongs to.
    goes_on = margin.any() and not (mask.grid and mask.grid.matches(grid))
    drawn_grid = grid.padded(margin) if goes_on else grid
    drawn = read_mask(source, drawn_grid).regions if goes_on else mask.regions
    return [
        _Drawing(
            index,
            mask.source,
            own,
            warp.carry_region(whole, drawn_grid, wide.grid),
            not own.reaches_the_edge(grid.shape),
            own.reaches_the_edge(grid.shape) and whole.size <= own.size,
        )
        for own, whole in zip(mask.regions, drawn, strict=True)
    ]


def _edges_reached(mask: Mask, grid: Grid) -> list[bool]:
    """For each axis. An empty region may lie wholly outside."""
    sides = zip(*(region.box for region in mask.regions), strict=True)
    return [any(s.start == 0 or s.stop == n for s in spans) for spans, n in zip(sides, grid.shape, strict=True)]


def _outline(drawings: list[_Drawing], wide: WideGrid) -> Outline:
    """The earliest whole contour stands for the region in the maps."""
    main = min(drawings, key=lambda each: (not each.whole.size, each.is_cut))
    for earlier, later in pairwise(drawings):
        if earlier.scan == later.scan:
            raise InputError(
                later.source,
                f"it and {earlier.source} both have a region {later.own.name!r} on the same scan. Say which scan each "
                "was drawn on with --regions-on, or give the regions different names.",
            )
    for other in drawings:
        if other is not main:
            _require_same_organ(main, other, wide.grid)
    own = {each.scan: each.own for each in drawings if each.own.size and each.is_in_view}
    whole = replace(main.whole, name=drawings[0].own.name)
    return Outline(whole.within(wide.box), whole, main.is_cut, own if len(drawings) > 1 else {})


def _require_same_organ(main: _Drawing, other: _Drawing, grid: Grid) -> None:
    if not (other.whole.size and main.whole.size):
        return
    apart = float(np.linalg.norm((main.whole.centre - other.whole.centre) * grid.spacing))
    shared = other.whole.within(main.whole.box)
    if apart > _FURTHEST_APART_MM and not (shared.inside & main.whole.inside[shared.box]).any():
        raise InputError(
            other.source,
            f"its region {main.own.name!r} lies {apart:.0f} mm from that of {main.source} after registration, so they "
            "are not one organ. Give them different names, or check --regions-on.",
        )
