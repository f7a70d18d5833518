"""Regions drawn on any one therapy scan, carried to the first scan's grid."""

import hashlib

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import Region, union
from tracermap.imaging.registration.transforms import rebuild_transform
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan
from tracermap.pipelines.sources import open_mask


def frame_key(uid: str | None) -> str | None:
    return hashlib.sha256(uid.encode()).hexdigest()[:16] if uid else None


def read_regions(source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> list[Region]:
    regions = [] if source is None else _carried("regions", source, drawn_on, scans, record)
    if cut := [region.name for region in regions if _reaches_the_edge(region, scans[0].grid)]:
        record.warn(
            f"Only the part within the first scan counts of these regions, which reach its edge: {', '.join(cut[:20])}."
        )
    return regions


def read_fitting_mask(source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> Array | None:
    return None if source is None else union(_carried("mask", source, drawn_on, scans, record), scans[0].grid.shape)


def _carried(role: str, source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> list[Region]:
    first, scan = scans[0], _scan_of(source, drawn_on, scans)
    regions = open_mask(record, role, source, scan.grid).regions
    record.set(f"{role}_drawn_on", f"the scan at {scan.hours:.2f} h", "given" if drawn_on else "read")
    if scan is first:
        return regions
    transform = rebuild_transform(scan.transform)
    return [Region.resampled(r.name, r.label, r.inside, scan.grid.crop(r.box), first.grid, transform) for r in regions]


def _scan_of(source: Source, drawn_on: int | None, scans: list[PlacedScan]) -> PlacedScan:
    """The scan that the user names, else the one with the mask's frame of reference or grid, else the first."""
    if drawn_on is not None:
        if named := [scan for scan in scans if scan.given_as == drawn_on]:
            return named[0]
        raise InputError("--regions-on", f"there are only {len(scans)} scans. Count them from 1, in the order given.")
    mask = read_mask(source, scans[0].grid, allow_empty=True)
    same_frame = [scan for scan in scans if scan.frame_key and scan.frame_key == frame_key(mask.frame_of_reference)]
    same_grid = [scan for scan in scans if mask.grid and mask.grid.matches(scan.grid)]
    return (same_frame or same_grid or scans)[0]


def _reaches_the_edge(region: Region, grid: Grid) -> bool:
    return region.size > 0 and any(
        span.start == 0 or span.stop == n for span, n in zip(region.box, grid.shape, strict=True)
    )
