"""`tia`: read therapy scans or a table, prepare the model once, and apply it to the curves and the voxels."""

from tracermap.imaging.errors import InputError
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaResult
from tracermap.pipelines.running import attributed_to, deliver, delivery_for
from tracermap.pipelines.sources import refuse_for_table
from tracermap.pipelines.tables import hints_of, note_unused_hints
from tracermap.pipelines.tia.curves import by_schedule, fit_curves
from tracermap.pipelines.tia.earlier_cycle import EarlierCycle
from tracermap.pipelines.tia.fitting import prepare_model
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.result import FromScans, tia_result
from tracermap.pipelines.tia.table import read_table, table_among


def run(request: Request[TiaOptions]) -> TiaResult:
    return deliver(request, compute)


def compute(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    if options.release_limit and options.predict:
        raise InputError(
            "--release-limit",
            "a surrogate's readings do not say what the therapy's will be. Leave out either it or --predict.",
        )
    table = table_among(require(options.source, "the scans or table"), options.times)
    if table is not None:
        return _from_table(table, options, engine, record)
    from tracermap.pipelines.tia.folder import from_sources  # a table must not wait for the libraries of scans

    note_unused_hints(record, hints_of(options.tables, None))
    return from_sources(options, engine, record)


def _from_table(table: Source, options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    contours, reading = options.contours, options.reading
    refuse_for_table(mask=contours.mask, regions=contours.regions or None, ct=options.registration.ct or None)
    refuse_for_table(calibration=reading.calibration, series=reading.series, orientation=reading.orientation)
    refuse_for_table(injection=options.choosing.injection, without=options.choosing.without or None)
    refuse_for_table(
        regions_on=contours.regions_on or None,
        resolution=None if isinstance(contours.resolution, str) else contours.resolution,
    )
    delivery = delivery_for(options.products, None, engine)
    curves, timeline, tracer = read_table(table, options, record)
    sample = [group for _, group in by_schedule([curve.unscaled or curve for curve in curves])]
    model = prepare_model(sample, timeline, tracer, options, record)
    earlier = EarlierCycle.open(options, timeline.nuclide, record)
    with attributed_to(timeline.facts.source):
        fits = fit_curves(curves, model)
    if earlier is not None:
        fits = earlier.helped(curves, fits, earlier.by_name(curves), model.study.decay_rate, record)
    return tia_result(curves, fits, timeline, model, options, FromScans(), delivery, record)
