"""The partial-volume-corrected curves and columns of a therapy study's regions."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.organ_totals import OrganTotals, Refusal, organ_totals
from tracermap.imaging.regions import enclosing_box, grown
from tracermap.imaging.registration.pictures import spect_binning
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.options.resolution import Resolution
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tia.alignment import binned_stack
from tracermap.pipelines.tia.curves import CurveFit
from tracermap.pipelines.tia.regions import RegionReadings

_MARGIN_MM = 60.0
_MOST_VALUES = 2e7
"""Voxels times scans that are held at once."""
_CITATION = "Sattarivand M, Kusano M, Poon I, Caldwell C. Phys Med Biol 2012;57:7101-7116."
_CUT, _NO_FIT = "it is cut by the edge of the first scan", "its corrected readings could not be fitted"


@dataclass(frozen=True)
class Corrected:
    fractions: Array
    """(scans, regions), or NaN."""
    relative_sd: Array
    reasons: list[str]
    """For each region, why it has no corrected value, or nothing."""


def corrected_readings(
    stack: Voxels, grid: Grid, measured: RegionReadings, resolution: Resolution, record: Record
) -> Corrected:
    regions = measured.regions
    box = enclosing_box(region.box for region in regions if region.size)
    box = grown(box, np.ceil(_MARGIN_MM / np.array(grid.spacing)).astype(int), grid.shape)
    factors = spect_binning(grid.crop(box), _MOST_VALUES / stack.shape[0])
    scans = binned_stack(stack, box, factors)
    given = None if isinstance(resolution, str) else np.array(resolution)
    found = organ_totals(scans, grid.crop(box).binned(factors), [r.within(box) for r in regions], factors, given)
    reasons = [
        _CUT if region.reaches_the_edge(grid.shape) or not region.size else refusal.value if refusal else ""
        for region, refusal in zip(regions, found.refusals, strict=True)
    ]
    _note(found, given is not None, [region.name for region in regions], reasons, record)
    has_value = np.isfinite(measured.fractions) & np.logical_not(list(map(bool, reasons)))
    return Corrected(np.where(has_value, found.totals, np.nan), found.relative_sd, reasons)


def corrected_columns(corrected: Corrected, fits: list[CurveFit]) -> list[Row]:
    """`fits` are those of the corrected readings."""
    rows = []
    for fit, relative_sd, reason in zip(fits, corrected.relative_sd.tolist(), corrected.reasons, strict=True):
        tiac, deviation = (fit.values.get(name, np.nan) for name in ("tiac", "tiac_sd"))
        note = reason or ("corrected" if tiac > 0 else _NO_FIT)
        rows.append(
            {"tiac_pvc_h": tiac, "tiac_pvc_sd_h": float(np.hypot(deviation, relative_sd * tiac)), "pvc_text": note}
        )
    return rows


def _note(found: OrganTotals, is_given: bool, names: list[str], reasons: list[str], record: Record) -> None:
    if found.fwhm_mm is None:
        record.warn(
            "No region has a partial-volume-corrected value: the resolution could not be estimated, since no contour "
            "follows the edge of a hot organ closely enough. Give it with --resolution."
        )
        return
    widths = "" if is_given else f"{found.fwhm_mm.mean():.1f}mm"
    if not is_given:
        record.set("resolution", widths, "estimated", relative_sd=round(found.fwhm_sd, 3))
    record.step(
        "Regions were corrected for partial volume by fitting their blurred contours, and the tissue around them, to "
        f"each registered scan{'' if is_given else f', at a resolution of {widths} that their edges showed'}.",
        _CITATION,
    )
    refused = defaultdict(list)
    for name, reason in zip(names, reasons, strict=True):
        refused[reason].append(name)
    for reason in (refusal.value for refusal in Refusal if refusal.value in refused):
        record.warn(f"No partial-volume-corrected value is given where {reason}: {', '.join(refused[reason][:20])}.")
