"""The curves of an image's regions."""

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.engine.image import MaskedImage, region_sums
from tracermap.pipelines.tia.curves import TimeActivityCurve

FIELD_OF_VIEW = "field of view"
MOST_UNSEEN = 0.05
"""Of a region's voxels. With more outside a scan, that scan gives the region no reading."""


def region_readings(
    image: MaskedImage[Schedule], drawn: list[Region], totals: Array, *, has_own_mask: bool
) -> tuple[list[Region], Array]:
    """The table's regions, and the fraction of the injection that each holds in each scan (scans, regions).

    Without regions or a mask, the one region is each scan's whole field of view, which holds `totals`.
    """
    shape = image.grid.shape
    if not drawn and not has_own_mask:
        whole = Region(FIELD_OF_VIEW, 1, tuple(slice(0, n) for n in shape), np.broadcast_to(True, shape))
        return [whole], totals[:, None]
    regions = drawn or [Region.of("mask", 1, image.mask)]
    sums, counts = region_sums(image.voxels, regions)
    covered = counts / np.maximum(counts.max(axis=0), 1)
    return regions, np.where(covered >= 1 - MOST_UNSEEN, sums / covered * image.grid.voxel_ml, np.nan)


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
