"""`tia`: read therapy scans or a table, prepare the model once, and apply it to the curves and the voxels."""

from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaResult
from tracermap.pipelines.running import deliver, delivery_for
from tracermap.pipelines.sources import refuse_for_table
from tracermap.pipelines.tia.curves import by_schedule
from tracermap.pipelines.tia.fitting import prepare_model
from tracermap.pipelines.tia.image import from_scans
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.result import FromScans, tia_result
from tracermap.pipelines.tia.table import read_table, table_among


def run(request: Request[TiaOptions]) -> TiaResult:
    return deliver(request, compute)


def compute(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    table = table_among(require(options.source, "the scans or table"), options.times)
    return from_scans(options, engine, record) if table is None else _from_table(table, options, engine, record)


def _from_table(table: Source, options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    contours, reading = options.contours, options.reading
    refuse_for_table(mask=contours.mask, regions=contours.regions or None, ct=options.registration.ct or None)
    refuse_for_table(calibration=reading.calibration, series=reading.series, orientation=reading.orientation)
    delivery = delivery_for(options.products, None, engine)
    curves, timeline = read_table(table, reading, options.table, record)
    sample = [group for _, group in by_schedule(curves)]
    model = prepare_model(sample, timeline, options.method, options.model, options.prior, record)
    return tia_result(curves, timeline, model, options.method, FromScans(), delivery, record)
