"""`tia`: read therapy scans or a table, prepare the model once, and apply it to the curves and the voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from tracermap.dosimetry.time_activity.regional import fit_regions
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.voxels import Scaled
from tracermap.pipelines.contours import read_fitting_mask, read_regions
from tracermap.pipelines.engine.image import Segment, TimedImage
from tracermap.pipelines.engine.mapping import fit_image
from tracermap.pipelines.engine.masking import masked
from tracermap.pipelines.engine.sampling import draw_sample
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.results.base import Delivery
from tracermap.pipelines.results.maps import STATUS, Map, Preview, Shades, View
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import count_statuses
from tracermap.pipelines.results.tia import TIA, Readings, SourceFiles, TiaImageDetails, TiaResult
from tracermap.pipelines.running import attributed_to, deliver, delivery_for
from tracermap.pipelines.sources import as_image, refuse_for_table
from tracermap.pipelines.tia.alignment import placed, register, stacked
from tracermap.pipelines.tia.comparison import curve_plots
from tracermap.pipelines.tia.curves import TimeActivityCurve, by_schedule, fit_each
from tracermap.pipelines.tia.fitting import prepare_model
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.regions import reading_rows, region_curves, region_readings
from tracermap.pipelines.tia.rows import curve_row, map_columns
from tracermap.pipelines.tia.scans import read_scans
from tracermap.pipelines.tia.table import read_table, table_among

_MOSTLY_EXTRAPOLATED = 0.5
_MOST_PREVIEWS = 17


@dataclass(frozen=True)
class _FromScans:
    """What scans add to a result."""

    layers: Mapping[str, Map] = field(default_factory=dict)
    tables: Mapping[str, list[Row]] = field(default_factory=dict)
    columns: list[Row] = field(default_factory=list)
    details: TiaImageDetails | None = None


def run(request: Request[TiaOptions]) -> TiaResult:
    return deliver(request, compute)


def compute(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    table = table_among(require(options.source, "the scans or table"), options.times)
    return _from_scans(options, engine, record) if table is None else _from_table(table, options, engine, record)


def _from_table(table: Source, options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    contours, reading = options.contours, options.reading
    refuse_for_table(mask=contours.mask, regions=contours.regions, ct=options.registration.ct or None)
    refuse_for_table(calibration=reading.calibration, series=reading.series)
    delivery = delivery_for(options.products, None, engine)
    curves, timeline = read_table(table, reading, options.table, record)
    sample = [group for _, group in by_schedule(curves)]
    model = prepare_model(sample, timeline, options.method, options.model, options.prior, record)
    return _result(curves, timeline, model, options.method, _FromScans(), delivery, record)


def _from_scans(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    contours, registration = options.contours, options.registration
    scans = read_scans(options.source, options.times, options.reading, engine, record)
    first, grid = scans[0].series, scans[0].grid
    delivery, injected = delivery_for(options.products, first, engine), first.injected_activity() / 1e6
    record.note(injected_mbq=injected)
    cts = [as_image(source, options.reading.affine) for source in registration.ct]
    alignments = register(scans, registration.register, cts, engine, record)
    stack, places = stacked(scans, alignments, engine), placed(scans, alignments, record)
    drawn = read_regions(contours.regions, contours.regions_on, places, record)
    mask = read_fitting_mask(contours.mask, contours.regions_on, places, record)

    hours, totals = np.array([(scan.hours, scan.fraction) for scan in scans]).T
    timed = TimedImage(first.source, grid, stack, [Segment(slice(0, grid.shape[0]), Schedule(hours))])
    image = masked(timed, mask, 1 / np.maximum(totals, 1e-3 * totals.max() + 1e-30), engine, gaps_allowed=True)
    model = prepare_model(draw_sample(image), first.timeline, options.method, options.model, options.prior, record)
    with attributed_to(first.source):
        stores = fit_image(image, model, engine)
    layers = {each.name: Map(each, grid, stores[each.name]) for each in (*model.outputs, STATUS)}
    layers[TIA.name] = Map(TIA, grid, Scaled(stores["tiac"], injected))

    regions, readings = region_readings(image, drawn, totals, has_own_mask=mask is not None)
    view, shown = View.around(grid, image.mask), min(len(scans), _MOST_PREVIEWS) if delivery.report else 0
    previews = [Preview(partial(Shades.of_scan, stack, index, view)) for index in range(shown)]
    from_scans = _FromScans(
        layers,
        {"curves": reading_rows(regions, hours, readings, injected)},
        map_columns(layers, regions, mask is not None),
        TiaImageDetails(injected, places, view, drawn, mask is not None, _source_files(options), previews),
    )
    curves = region_curves(regions, hours, readings, injected)
    return _result(curves, first.timeline, model, options.method, from_scans, delivery, record)


def _source_files(options: TiaOptions) -> SourceFiles:
    def absolute(source: Source) -> str | None:
        return str(Path(source).absolute()) if isinstance(source, str) else None

    scans = [path for path in map(absolute, options.source) if path]
    return SourceFiles(scans, options.reading.series, absolute(options.contours.regions), options.contours.regions_on)


def _result(
    curves: list[TimeActivityCurve],
    timeline: Timeline,
    model: TherapyModel,
    method: Method,
    scans: _FromScans,
    delivery: Delivery,
    record: Record,
) -> TiaResult:
    with attributed_to(timeline.facts.source):
        fits = fit_each(curves, partial(fit_regions, model), model.study.decay_rate)
    more = scans.columns or [{}] * len(curves)
    rows = [curve_row(curve, fit, model, method.name, own) for curve, fit, own in zip(curves, fits, more, strict=True)]
    counts = count_statuses(scans.layers, "curves", rows, record)
    if uncertain := [row["region"] for row in rows if row.get("extrapolated", 0) > _MOSTLY_EXTRAPOLATED]:
        record.warn(
            f"Over half of the integral lies beyond the last reading for {len(uncertain)} curve(s), such as "
            f"{uncertain[0]}. A later reading would settle it."
        )
    return TiaResult(
        record=record,
        table=rows,
        tables=scans.tables,
        layers=scans.layers,
        delivery=delivery,
        status_counts=counts,
        method=method.name,
        title=model.title,
        nuclide=timeline.nuclide,
        readings=[Readings(curve.schedule.hours.tolist(), curve.values.tolist(), curve.units) for curve in curves],
        plots=curve_plots(curves, (model, fits), method, rows) if delivery.report else [],
        image=scans.details,
    )
