"""Regions drawn on any one therapy scan, carried to the first scan's grid."""

import hashlib

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.masks import Mask, read_mask
from tracermap.imaging.regions import Region, union
from tracermap.imaging.registration.transforms import rebuild_transform
from tracermap.imaging.registration.warp import Warp
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan
from tracermap.pipelines.sources import open_mask


def frame_key(uid: str | None) -> str | None:
    return hashlib.sha256(uid.encode()).hexdigest()[:16] if uid else None


def read_regions(source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> list[Region]:
    regions = [] if source is None else _carried("regions", source, drawn_on, scans, record)
    if cut := [region.name for region in regions if region.reaches_the_edge(scans[0].grid.shape)]:
        record.warn(
            f"Only the part within the first scan counts of these regions, which reach its edge: {', '.join(cut[:20])}."
        )
    return regions


def read_fitting_mask(source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> Array | None:
    return None if source is None else union(_carried("mask", source, drawn_on, scans, record), scans[0].grid.shape)


def warp_of(scan: PlacedScan, first: Grid) -> Warp:
    rigid, spline = rebuild_transform(scan.transform, first)
    return Warp.of(rigid, scan.deformation or spline)


def named_scan(number: int, scans: list[PlacedScan]) -> PlacedScan:
    if named := [scan for scan in scans if scan.given_as == number]:
        return named[0]
    raise InputError("--regions-on", f"there are only {len(scans)} scans. Count them from 1, in the order given.")


def scans_like(mask: Mask, scans: list[PlacedScan]) -> list[PlacedScan]:
    """The scans that a mask may have been drawn on: those with its frame of reference, or else with its grid."""
    same_frame = [scan for scan in scans if scan.frame_key and scan.frame_key == frame_key(mask.frame_of_reference)]
    return same_frame or [scan for scan in scans if mask.grid and mask.grid.matches(scan.grid)] or scans


def _carried(role: str, source: Source, drawn_on: int | None, scans: list[PlacedScan], record: Record) -> list[Region]:
    first = scans[0].grid
    scan = named_scan(drawn_on, scans) if drawn_on else scans_like(read_mask(source, first, allow_empty=True), scans)[0]
    regions = open_mask(record, role, source, scan.grid).regions
    record.set(f"{role}_drawn_on", f"the scan at {scan.hours:.2f} h", "given" if drawn_on else "read")
    if scan is scans[0]:
        return regions
    warp = warp_of(scan, first)
    return [warp.carry_region(region, scan.grid, first) for region in regions]
