"""A therapy study that comes as scans: from their files to maps and regional curves."""

from functools import partial
from pathlib import Path

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.voxels import Scaled
from tracermap.pipelines.contours import read_fitting_mask, read_regions
from tracermap.pipelines.engine.image import Segment, TimedImage
from tracermap.pipelines.engine.mapping import fit_image
from tracermap.pipelines.engine.masking import masked
from tracermap.pipelines.engine.sampling import draw_sample
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.maps import STATUS, Map, Preview, Shades, View
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TIA, SourceFiles, TiaImageDetails, TiaResult
from tracermap.pipelines.running import attributed_to, delivery_for
from tracermap.pipelines.sources import as_image
from tracermap.pipelines.tia.alignment import placed, register, stacked
from tracermap.pipelines.tia.fitting import prepare_model
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.regions import reading_rows, region_curves, region_readings
from tracermap.pipelines.tia.result import FromScans, tia_result
from tracermap.pipelines.tia.rows import map_columns
from tracermap.pipelines.tia.scans import read_scans

_MOST_PREVIEWS = 17


def from_scans(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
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
    added = FromScans(
        layers,
        {"curves": reading_rows(regions, hours, readings, injected)},
        map_columns(layers, regions, mask is not None),
        TiaImageDetails(injected, places, view, drawn, mask is not None, _source_files(options), previews),
    )
    curves = region_curves(regions, hours, readings, injected)
    return tia_result(curves, first.timeline, model, options.method, added, delivery, record)


def _source_files(options: TiaOptions) -> SourceFiles:
    def absolute(source: Source) -> str | None:
        return str(Path(source).absolute()) if isinstance(source, str) else None

    scans = [path for path in map(absolute, options.source) if path]
    return SourceFiles(scans, options.reading.series, absolute(options.contours.regions), options.contours.regions_on)
