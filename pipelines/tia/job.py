"""Read therapy scans or a table, prepare the model once, and apply it to the curves and the voxels."""

from dataclasses import dataclass, field
from itertools import pairwise
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from tracermap.dosimetry.registry import METHODS
from tracermap.dosimetry.study import Schedule, Study, TherapyModel
from tracermap.imaging.errors import InputError
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.voxels import Scaled, Voxels
from tracermap.kinetics.model import Block, Quantity
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import TiaOptions
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import (
    STATUS,
    Map,
    Result,
    blaming,
    count_statuses,
    deliver,
    dicom_source,
    status_counts,
)
from tracermap.pipelines.settings import require
from tracermap.pipelines.sources import refuse_for_table
from tracermap.pipelines.tia.curves import Curve, blocks_of, fit_curves, row_of, table_curves
from tracermap.pipelines.tia.drawn import regions_and_mask, unknown_voxels
from tracermap.pipelines.tia.scans import Scan, align, read_scans
from tracermap.pipelines.tia.trained import open_model, parse_times
from tracermap.pipelines.voxelwise import Image, Segment, region_sums

if TYPE_CHECKING:
    from tracermap.pipelines.report.page import Page

TIA = Quantity("tia", "MBq*h/mL", "TIA")
_MOST_UNSEEN = 0.05
"""Of a region's voxels. With more outside a scan, that scan gives the region no reading."""
_WHOLE = "field of view"
_MOSTLY_EXTRAPOLATED = 0.5


@dataclass
class Analysis:
    """All that the report draws on."""

    model: TherapyModel
    curves: list[Curve]
    fits: list[dict[str, float]] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)
    image: Image[Schedule] | None = None
    regions: list[Region] = field(default_factory=list)


def run(options: TiaOptions) -> Result:
    return deliver(options, compute)


def compute(options: TiaOptions, engine: Engine) -> Result:
    result = Result(Record.of("tia", options), [])
    source = require(options, "source", "the scans or table")[0]
    if isinstance(source, np.ndarray) and source.ndim < 3:
        columns = np.reshape(source, (len(source), -1)).T
        source = {"time [h]": parse_times(require(options, "times", "times="))} | {
            f"curve {n + 1}": c for n, c in enumerate(columns)
        }
    elif is_table(source):
        refuse_for_table(options, "times")
    analysis = _from_table(source, options, result) if is_table(source) else _from_scans(options, engine, result)

    record = result.record
    with blaming(options.source[0] if isinstance(options.source[0], str) else "the readings"):
        analysis.fits = fit_curves(analysis.model, analysis.curves)
    result.table = [
        row_of(curve, fit, options.method) for curve, fit in zip(analysis.curves, analysis.fits, strict=True)
    ]
    if analysis.image is not None:
        _add_voxel_sums(result, analysis.regions, analysis.image.grid.voxel_ml)
    count_statuses(record, "curves", np.bincount([row["status"] for row in result.table], minlength=2))
    if uncertain := [row["region"] for row in result.table if row.get("extrapolated", 0) > _MOSTLY_EXTRAPOLATED]:
        record.warn(
            f"Over half of the integral lies beyond the last reading for {len(uncertain)} curve(s), such as "
            f"{uncertain[0]}. A later reading would settle it."
        )

    def page(result: Result) -> "Page":
        from tracermap.pipelines.report.therapy import tia_page

        return tia_page(analysis, result)

    result.page = page
    return result


def _add_voxel_sums(result: Result, regions: list[Region], voxel_ml: float) -> None:
    """A sum that misses many of its voxels would pass for a low TIAc, so there is none."""
    status, unknown = result.layers["status"].voxels, np.zeros(len(regions))
    for _, first, codes in status.pieces():
        lost = unknown_voxels(codes, result.record)
        unknown += [np.count_nonzero(region.values(lost, first)) for region in regions] if lost.any() else 0
    totals = region_sums(result.layers["tiac"].voxels, regions)[0][0] * voxel_ml
    for row, region, total, lacking in zip(result.table, regions, totals, unknown, strict=True):
        last = {name: row.pop(name) for name in ("status", "status_text")}
        complete = lacking < _MOST_UNSEEN * region.size or region.name == _WHOLE
        row |= {"tiac_voxel_sum_h": total if complete else np.nan, "volume_ml": region.size * voxel_ml} | last


def _prepare(sample: list[Block[Schedule]], timeline: Timeline, options: TiaOptions, record: Record) -> TherapyModel:
    decay_rate = timeline.decay_rate * 3600
    priors, library = open_model(options, timeline.nuclide, record)
    if not sample:
        raise InputError(
            timeline.facts.source, "it has no usable readings. A probe series must start within 6 h of injection."
        )
    with blaming(timeline.facts.source):
        model: TherapyModel = resolve_name(METHODS[options.method])(
            Study(sample, decay_rate, priors, not options.unweighted, library)
        )
    for name, value in model.estimated.items():
        record.set(name if name != "prior" else "prior_used", value, "estimated" if name != "prior" else "read")
    record.results["nuclide"] = timeline.nuclide
    record.step(model.summary, model.citation)
    if "microspheres" in model.estimated.get("prior", "") and min(block.timing.distinct for block in sample) == 1:
        record.warn(
            "With one reading, Y-90 was taken to stay in place, as microspheres do. For another agent give a --prior."
        )
    return model


def _from_table(source: Any, options: TiaOptions, result: Result) -> Analysis:
    if len(options.source) > 1:
        raise InputError(options.source[1], "only one table can be fitted at a time. Put all curves in one.")
    refuse_for_table(options, "mask", "regions", "ct", "calibration", "series")
    dicom_source(options, None)
    curves, timeline = table_curves(source, options, result.record)
    return Analysis(_prepare([block for _, block in blocks_of(curves)], timeline, options, result.record), curves)


def _from_scans(options: TiaOptions, engine: Engine, result: Result) -> Analysis:
    record = result.record
    scans = read_scans(options, engine, record)
    first, schedule = scans[0], Schedule(np.array([scan.hours for scan in scans]))
    grid, activity = first.grid, first.series.injected_activity() / 1e6
    result.grid, result.dicom_source = grid, dicom_source(options, first.series)
    stack = align(scans, options, engine, record)
    placements = [scan.placement for scan in scans]
    regions, mask = regions_and_mask(options, placements, record)
    record.results["placements"] = [placement.stored() for placement in placements]

    image = Image(first.series.source, grid, stack, [Segment(slice(0, grid.shape[0]), schedule)], np.empty(0))
    fractions = np.array([scan.fraction for scan in scans])
    image.set_mask(engine, mask, 1 / np.maximum(fractions, 1e-3 * fractions.max() + 1e-30), gaps_allowed=True)
    model = _prepare(image.sample(), first.series.timeline, options, record)
    stores = image.fit(engine, model)
    result.layers = {quantity.name: Map(quantity, stores[quantity.name]) for quantity in (*model.outputs, STATUS)}
    result.layers["tia"] = Map(TIA, Scaled(stores["tiac"], activity))
    count_statuses(record, "voxels", status_counts(stores["status"]))

    if regions or mask is not None:
        regions = regions or [Region.of("mask", 1, image.mask)]
        readings = _region_fractions(stack, regions, grid.voxel_ml)
    else:
        whole = Region(_WHOLE, 1, tuple(slice(0, n) for n in grid.shape), np.broadcast_to(True, grid.shape))
        regions, readings = [whole], fractions[:, None]
    known = np.isfinite(readings)
    curves = [
        Curve(region.name, Schedule(schedule.hours[known[:, n]]), readings[known[:, n], n], activity=activity)
        for n, region in enumerate(regions)
    ]
    result.tables["curves"] = [
        {"time [h]": scan.hours}
        | {f"{r.name} [MBq]": float(value) * activity for r, value in zip(regions, row, strict=True)}
        for scan, row in zip(scans, readings, strict=True)
    ]
    _record_scans(record, scans, activity)
    return Analysis(model, curves, [], scans, image, regions)


def _region_fractions(stack: Voxels, regions: list[Region], voxel_ml: float) -> Any:
    sums, counts = region_sums(stack, regions)
    seen = counts / np.maximum(counts.max(axis=0), 1)
    return np.where(seen >= 1 - _MOST_UNSEEN, sums / seen * voxel_ml, np.nan)


def _record_scans(record: Record, scans: list[Scan], activity: float) -> None:
    record.results["injected_mbq"] = activity
    record.results["scans"] = [
        {
            "time_h": scan.hours,
            "activity_mbq": scan.fraction * activity,
            "moved_mm": scan.shift_mm,
            "correlation": scan.correlation,
            "given_as": scan.given_as,
        }
        for scan in scans
    ]
    record.results["headline"] = [
        f"Scan {number} at {scan.hours:.2f} h: {scan.fraction * activity:.1f} MBq in the field of view"
        for number, scan in enumerate(scans, start=1)
    ]
    for earlier, later in pairwise(scans):
        decayed = np.exp(-earlier.series.timeline.decay_rate * 3600 * (later.hours - earlier.hours))
        if earlier.hours > 12 and later.fraction > 1.1 * decayed * earlier.fraction:
            record.warn("The activity in view falls more slowly than the nuclide decays. Check --decay-corrected-to.")
