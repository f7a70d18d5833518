"""The curves of an image's regions."""

from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Gathered, InMemory, Voxels
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.engine.image import MaskedImage, region_sums
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tia.curves import TimeActivityCurve
from tracermap.pipelines.tia.outlines import Outline
from tracermap.pipelines.tia.scans import Scan

FIELD_OF_VIEW = "field of view"
MOST_UNSEEN = 0.05
"""Of a region's voxels. With more outside a scan, that scan gives the region no reading."""
_USUAL_DISAGREEMENT = 0.2
"""Between a scan's own contour and the registered one, in activity."""


@dataclass(frozen=True)
class RegionReadings:
    regions: list[Region]
    """On the first scan's grid."""
    fractions: Array
    """(scans, regions): how much of the injection each region holds in each scan, or NaN."""
    volumes_ml: Array
    is_cut: Array
    """For each region, whether no scan holds all of it."""

    @property
    def statuses(self) -> list[Status]:
        """What qualifies each region's value, whatever its fit."""
        fewer = np.isnan(self.fractions).any(axis=0)
        return list(map(Status, np.select([self.is_cut, fewer], [Status.CUT_OFF, Status.FEWER_SCANS], Status.FITTED)))


def undivided_readings(image: MaskedImage[Schedule], totals: Array, *, has_own_mask: bool) -> RegionReadings:
    """Without regions there is one: the user's mask, or else each scan's whole field of view, which holds `totals`."""
    shape = image.grid.shape
    if has_own_mask:
        region = Region.of("mask", 1, image.mask)
        fractions = _fractions(image.voxels, image.grid, [region])
    else:
        region = Region(FIELD_OF_VIEW, 1, tuple(slice(0, n) for n in shape), np.broadcast_to(True, shape))
        fractions = totals[:, None]
    return RegionReadings([region], fractions, np.array([region.size * image.grid.voxel_ml]), np.zeros(1, bool))


def outlined_readings(
    stack: Voxels, outlines: list[Outline], wide: Grid, scans: list[Scan], warps: list[Warp], record: Record
) -> RegionReadings:
    """From each scan's own contour where it has one, and otherwise from the registered scan."""
    regions = [outline.region for outline in outlines]
    fractions, sizes = _fractions(stack, scans[0].grid, regions), np.array([region.size for region in regions])
    is_cut = np.array([outline.is_cut for outline in outlines])
    for index, outline in enumerate(outlines):
        if outline.whole.size > outline.region.size and not outline.is_cut:
            of_whole = _beyond_the_first(outline.whole, wide, scans, warps)
            is_cut[index] = np.isnan(of_whole).all()
            if not is_cut[index]:
                fractions[:, index], sizes[index] = of_whole, outline.whole.size
        for number, contour in outline.own.items():
            scan = scans[number]
            own = _fractions(Gathered([(scan.voxels, scan.frame)]), scan.grid, [contour]).item()
            if abs(own - fractions[number, index]) > _USUAL_DISAGREEMENT * own:
                record.warn(
                    f"At {scan.hours:.1f} h, the contour of {contour.name} holds {own / fractions[number, index]:.2f} "
                    "times what its registered contour does. The table uses that scan's own contour, and the maps "
                    "cannot. Check the contours and the registration."
                )
            fractions[number, index] = own
    if any(outline.own for outline in outlines):
        record.step("Where a scan had its own contour of a region, the region's activity was read from that.")
    return RegionReadings(regions, fractions, sizes * scans[0].grid.voxel_ml, is_cut)


def _fractions(voxels: Voxels, grid: Grid, regions: list[Region]) -> Array:
    sums, counts = region_sums(voxels, regions)
    covered = counts / np.maximum(counts.max(axis=0), 1)
    return np.where(covered >= 1 - MOST_UNSEEN, sums / covered * grid.voxel_ml, np.nan)


def _beyond_the_first(whole: Region, wide: Grid, scans: list[Scan], warps: list[Warp]) -> Array:
    """What each scan holds of a region that the first one cuts."""
    grid, fractions = wide.crop(whole.box), []
    store = InMemory(np.empty((1, *grid.shape), np.float32))
    for scan, warp in zip(scans, warps, strict=True):
        resample_frame(scan.voxels, scan.frame, scan.grid, grid, warp, store, 0)
        values = store.array[0][whole.inside]
        is_held = np.isnan(values).mean() <= MOST_UNSEEN
        fractions.append(np.nanmean(values) * len(values) * grid.voxel_ml if is_held else np.nan)
    return np.array(fractions)


def region_curves(regions: list[Region], hours: Array, readings: Array, injected_mbq: float) -> list[TimeActivityCurve]:
    return [
        TimeActivityCurve(region.name, Schedule(hours[known]), values[known], injected_mbq=injected_mbq)
        for region, values, known in zip(regions, readings.T, np.isfinite(readings.T), strict=True)
    ]


def reading_rows(regions: list[Region], hours: Array, readings: Array, injected_mbq: float) -> list[Row]:
    """The rows of `curves.tsv`, which `tia` reads back as a table."""
    return [
        {"time [h]": time}
        | {f"{region.name} [MBq]": value * injected_mbq for region, value in zip(regions, row, strict=True)}
        for time, row in zip(hours.tolist(), readings.tolist(), strict=True)
    ]
