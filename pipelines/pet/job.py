"""`pet`: read a study, prepare the model once, and apply it to the regions and the voxels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from tracermap.imaging.regions import Region
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.function import InputKind
from tracermap.pipelines.engine.mapping import fit_image
from tracermap.pipelines.engine.masking import masked
from tracermap.pipelines.engine.outline import within_body
from tracermap.pipelines.engine.previews import pet_preview
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.pet.anatomy import open_anatomy, register_anatomy
from tracermap.pipelines.pet.arrival import check_arrival, field_curve
from tracermap.pipelines.pet.attention import minor_regions, organ_shares
from tracermap.pipelines.pet.blood_sources import Blood, read_blood_sources, with_column, with_table
from tracermap.pipelines.pet.corrected import corrected_results
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.faulty_frames import image_without_faults
from tracermap.pipelines.pet.fitting import FittedStudy, choose_input, fit_study, logan_plot
from tracermap.pipelines.pet.goodness import fit_rows
from tracermap.pipelines.pet.image import image_curves, stays_in_suv, timed_image
from tracermap.pipelines.pet.image_input import read_image_input
from tracermap.pipelines.pet.motion import correct_motion
from tracermap.pipelines.pet.options import PetOptions
from tracermap.pipelines.pet.outlines import read_outlines
from tracermap.pipelines.pet.partial_volume import correct_curves
from tracermap.pipelines.pet.reference_table import is_reference_table, with_reference_table
from tracermap.pipelines.pet.rows import map_columns, region_rows
from tracermap.pipelines.pet.stability import stability_rows
from tracermap.pipelines.pet.table import read_table, table_among
from tracermap.pipelines.pet.unused import check_input_options, check_source_options
from tracermap.pipelines.results import checks
from tracermap.pipelines.results.base import Delivery
from tracermap.pipelines.results.checks import Outcome
from tracermap.pipelines.results.maps import STATUS, Map, View
from tracermap.pipelines.results.pet import PetImageDetails, PetResult
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import StatusCounts, count_statuses
from tracermap.pipelines.running import attributed_to, deliver, delivery_for
from tracermap.pipelines.sources import open_study, refuse_for_table
from tracermap.pipelines.tables import hints_of, note_unused_hints, with_frames_read


def run(request: Request[PetOptions]) -> PetResult:
    return deliver(request, compute)


def compute(options: PetOptions, engine: Engine, record: Record) -> PetResult:
    kind = choose_input(
        options.method, has_blood=bool(options.arterial.blood), has_reference=options.reference is not None
    )
    check_input_options(options, kind, record)
    if options.faulty_frames != "drop":
        checks.note_check(record, checks.FRAMES, Outcome.OFF, "--faulty-frames is keep.")
    hints = hints_of(options.tables, options.computing.memory)
    options = replace(options, reading=with_frames_read(options.reading, hints, record))
    table = table_among(require(options.source, "the image or table"), options.reading.frames)
    arterial = options.arterial if kind is InputKind.PLASMA else replace(options.arterial, blood=())
    blood = read_blood_sources(arterial, options.reading, hints, record)
    if table is None:
        return _from_image(options, kind, blood, hints, engine, record)
    return _from_table(table, options, kind, blood, hints, engine, record)


def _from_table(
    table: Source,
    options: PetOptions,
    kind: InputKind,
    blood: Blood,
    hints: Hints,
    engine: Engine,
    record: Record,
) -> PetResult:
    masks, reading = options.masks, options.reading
    refuse_for_table(mask=masks.mask, regions=masks.regions, calibration=reading.calibration, series=reading.series)
    refuse_for_table(orientation=reading.orientation, anat=options.anatomy.anat)
    check_source_options(options, kind, None, record)
    delivery = delivery_for(options.products, None, engine)
    is_apart, drop = is_reference_table(options.reference), options.faulty_frames == "drop"
    column = None if is_apart else options.reference
    curves = read_table(table, reading, column, options.end, hints, record, blood=blood, drop_faulty=drop)
    curves = with_reference_table(curves, options, blood, hints, record) if is_apart else curves
    if blood.is_of_a_table:
        blood = with_table(blood, curves, reading, hints, record)
    elif blood.vessel is not None:
        blood = with_column(blood, curves, record)
    note_unused_hints(record, hints)
    fitted = _fit(curves, curves.sample[0], kind, blood, options, record)
    rows = region_rows(fitted, {})
    counts = count_statuses({}, "regions", rows, record, minor_rows=minor_regions(curves, rows))
    return _result(fitted, options, kind, blood, rows, counts, {}, None, delivery, record)


def _from_image(
    options: PetOptions, kind: InputKind, blood: Blood, hints: Hints, engine: Engine, record: Record
) -> PetResult:
    series = open_study(options.source, options.reading)
    check_source_options(options, kind, series, record, reads_vessel=blood.is_drawn or blood.is_automatic)
    for name in ("activity", "weight"):
        if kind is InputKind.REFERENCE and stays_in_suv(series) and getattr(options.reading, name) is not None:
            record.ignore(name, "Ratios to a reference region are the same in SUV")
    delivery = delivery_for(options.products, series, engine)
    scanned = timed_image(series, options.end, engine, record)
    anatomy = None if options.anatomy.anat is None else open_anatomy(options.anatomy.anat, series, record)
    still, motion = correct_motion(scanned, options.motion, engine, record)
    registered = register_anatomy(anatomy, series, still, engine, record) if anatomy else None
    outlines = read_outlines(
        options.masks, options.reference, blood.vessel if blood.is_drawn else None, series.grid, registered, record
    )
    durations = still.segments[0].timing.duration
    image = masked(still, outlines.mask(series.grid), durations, engine, gaps_allowed=False, rule=within_body)
    outlines.require_on(image)
    if outlines.regions or outlines.mask_regions or outlines.reference:
        checks.note_check(record, checks.MASKS, Outcome.PASSED)
    if options.faulty_frames == "drop":
        image = image_without_faults(image, series.timeline, record)
    regions = outlines.regions or [Region.of("mask", 1, image.mask), *filter(None, [outlines.reference])]
    curves = image_curves(series, image, regions, outlines.reference)
    resolution, correction = options.anatomy.resolution, None
    if resolution != "off" and outlines.labels:
        correction = correct_curves(image, outlines, resolution, engine, record)
    if blood.is_of_a_table:
        blood = with_table(blood, curves, options.reading, hints, record)
    elif blood.vessel is not None:
        fwhm = None if isinstance(resolution, str) else resolution
        scanned_blood, shown = read_image_input(image, outlines.vessel, blood.vessel_name, fwhm, record)
        blood = replace(blood, scanned=scanned_blood, shown=shown)
    note_unused_hints(record, hints)
    fitted = _fit(curves, field_curve(still), kind, blood, options, record)
    with attributed_to(series.source):
        stores = fit_image(image, fitted.voxel_model, engine)
    layers = {each.name: Map(each, image.grid, stores[each.name]) for each in (*fitted.voxel_model.outputs, STATUS)}
    columns = map_columns(fitted, layers, regions)
    if correction:
        refit = partial(_refit, kind, blood, options)
        corrected, maps = corrected_results(correction, image, fitted, layers, refit, engine, record)
        columns, layers = corrected | columns, layers | maps
    rows = region_rows(fitted, columns)
    view, main = View.around(image.grid, image.mask), layers[fitted.model.outputs[0].name]
    preview = pet_preview(image, view, main, fitted.model, curves.scale) if delivery.report else None
    details = PetImageDetails(
        view, regions, outlines.reference, motion, registered.found if registered else None, preview
    )
    shares, minor = organ_shares(image, stores["status"]), minor_regions(curves, rows)
    # The mean of a whole head or body is no organ's curve.
    minor[0] |= not outlines.regions and not outlines.mask_regions
    counts = count_statuses(layers, "regions", rows, record, organ_shares=shares, minor_rows=minor)
    return _result(fitted, options, kind, blood, rows, counts, layers, details, delivery, record)


def _fit(
    curves: PetCurves, field: Curves[Frames], kind: InputKind, blood: Blood, options: PetOptions, record: Record
) -> FittedStudy:
    """`field` is all that was in view. A delay that is given says how late the tracer arrives there."""
    fitted = fit_study(curves, kind, blood, options.method, record)
    if options.arterial.delay not in (None, "auto"):
        checks.note_check(record, checks.ARRIVAL, Outcome.OFF, "--delay was given.")
    elif check_arrival(field, curves.timeline, fitted.input.measured if kind is InputKind.PLASMA else None):
        checks.note_check(record, checks.ARRIVAL, Outcome.PASSED)
    return fitted


def _refit(kind: InputKind, blood: Blood, options: PetOptions, curves: PetCurves) -> FittedStudy:
    return fit_study(curves, kind, blood, options.method, Record("pet"))


def _result(
    fitted: FittedStudy,
    options: PetOptions,
    kind: InputKind,
    blood: Blood,
    rows: list[Row],
    status_counts: StatusCounts,
    layers: Mapping[str, Map],
    image: PetImageDetails | None,
    delivery: Delivery,
    record: Record,
) -> PetResult:
    method, refit = options.method, partial(_refit, kind, blood, options)
    judging = {"fits": fit_rows(fitted), "stability": stability_rows(fitted, refit, is_image=image is not None)}
    return PetResult(
        record=record,
        table=rows,
        tables=fitted.input.tables | {name: rows for name, rows in judging.items() if rows},
        layers=layers,
        delivery=delivery,
        status_counts=status_counts,
        method=method.name,
        title=fitted.model.title,
        quantity=fitted.model.outputs[0],
        settings={**fitted.model.settings, **fitted.input.settings},
        input_function=fitted.input.measured,
        fits=fitted.region_fits,
        in_becquerel=fitted.curves.scale == "Bq/mL",
        logan=logan_plot(fitted, method) if delivery.report else None,
        image=image,
        image_input=blood.shown,
    )
