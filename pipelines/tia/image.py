"""A therapy study that comes as scans: from their files to maps and regional curves."""

from collections.abc import Sequence

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Scaled
from tracermap.pipelines.contours import read_fitting_mask
from tracermap.pipelines.ct import density_layer
from tracermap.pipelines.engine.image import Segment, TimedImage
from tracermap.pipelines.engine.mapping import fit_image
from tracermap.pipelines.engine.masking import masked
from tracermap.pipelines.engine.placement import Tissue
from tracermap.pipelines.engine.previews import tia_preview
from tracermap.pipelines.engine.sampling import draw_sample
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.checks import MASKS, Outcome, note_check
from tracermap.pipelines.results.maps import STATUS, Map, View
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TIA, TiaImageDetails, TiaResult
from tracermap.pipelines.running import attributed_to, delivery_for
from tracermap.pipelines.sources import as_image
from tracermap.pipelines.tia.alignment import placed, register, stacked
from tracermap.pipelines.tia.curves import fit_curves
from tracermap.pipelines.tia.earlier_cycle import EarlierCycle, with_own_kinetics
from tracermap.pipelines.tia.earlier_scans import coarse_scans
from tracermap.pipelines.tia.fitting import prepare_model
from tracermap.pipelines.tia.later_cycle import Fitted, with_earlier_cycle
from tracermap.pipelines.tia.masking import holding_any_tissue, scan_weights
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.outlines import WideGrid, read_outlines
from tracermap.pipelines.tia.partial_volume import corrected_columns, corrected_readings
from tracermap.pipelines.tia.regions import outlined_readings, reading_rows, region_curves, undivided_readings
from tracermap.pipelines.tia.result import FromScans, tia_result
from tracermap.pipelines.tia.rows import map_columns
from tracermap.pipelines.tia.scans import read_scans


def from_scans(
    options: TiaOptions, engine: Engine, record: Record, chosen: Sequence[Source] = (), first_ct: Sequence[Source] = ()
) -> TiaResult:
    """`chosen` and `first_ct` are series that were picked from a patient's folder."""
    contours, registration = options.contours, options.registration
    scans = read_scans(chosen or options.source, options.times, options.reading, options.predict, engine, record)
    first, grid = scans[0].series, scans[0].grid
    delivery, injected = delivery_for(options.products, first, engine), first.injected_activity() / 1e6
    record.note(injected_mbq=injected)
    earlier = EarlierCycle.open(options, first.timeline.nuclide, record)
    cts = [as_image(source, options.reading.affine) for source in registration.ct]
    alignments = register(scans, registration.register, cts, engine, record)
    stack, places = stacked(scans, alignments, engine), placed(scans, alignments, record)
    wide = WideGrid.around(places)
    outlines = read_outlines(contours.regions, contours.regions_on, places, wide, record)
    drawn = [outline.region for outline in outlines]
    mask = read_fitting_mask(contours.mask, next(iter(contours.regions_on), None), places, record)

    hours, totals = np.array([(scan.hours, scan.fraction) for scan in scans]).T
    timed = TimedImage(first.source, grid, stack, [Segment(slice(0, grid.shape[0]), Schedule(hours))])
    weights = scan_weights(hours, first.timeline.decay_rate * 3600)
    image = masked(timed, mask, weights, engine, gaps_allowed=True, rule=holding_any_tissue)
    tissue = Tissue(image, shows_body=False)
    tissue.require_under(drawn, "--regions")
    tissue.require_under([] if mask is None else [Region.of("mask", 1, mask)], "--mask")
    if drawn or mask is not None:
        note_check(record, MASKS, Outcome.PASSED)
    model = prepare_model(draw_sample(image), first.timeline, first.tracer, options, record)
    if outlines:
        measured = outlined_readings(stack, outlines, wide.grid, scans, [each.warp for each in alignments], record)
    else:
        measured = undivided_readings(image, totals, has_own_mask=mask is not None)
    regions, view = measured.regions, View.around(grid, image.mask)
    curves = region_curves(regions, hours, measured.fractions, injected)

    with attributed_to(first.source):
        fitted = Fitted(fit_image(image, model, engine), fit_curves(curves, model))
    if earlier is not None:
        fitted = with_earlier_cycle(
            fitted, earlier, image, regions, curves, model, registration.register, engine, record
        )
    layers = {each.name: Map(each, grid, fitted.maps[each.name]) for each in (*model.outputs, STATUS)}
    layers[TIA.name] = Map(TIA, grid, Scaled(fitted.maps["tiac"], injected))
    layers |= density_layer(first, scans[0].given_as, first_ct or cts, engine, record)

    columns = [
        # The maps lack what lies beyond the first scan.
        row | ({"tiac_voxel_sum_h": np.nan, "volume_ml": volume} if volume > row["volume_ml"] else {})
        for row, volume in zip(
            map_columns(layers, regions, mask is not None), measured.volumes_ml.tolist(), strict=True
        )
    ]
    tables = {"curves": reading_rows(regions, hours, measured.fractions, injected)}
    beside = []
    if contours.resolution != "off" and any(region.size for region in drawn):
        corrected = corrected_readings(stack, grid, measured, contours.resolution, record)
        corrected_curves = region_curves(regions, hours, corrected.fractions, injected)
        fits = fit_curves(corrected_curves, model)
        if fitted.lent is not None:
            gains = np.nansum(corrected.fractions, axis=0) / (np.nansum(measured.fractions, axis=0) + 1e-300)
            lent = fitted.lent.corrected(regions, gains, model)
            fits = with_own_kinetics(corrected_curves, fits, lent, model.study.decay_rate)
        beside = corrected_columns(corrected, fits)
        tables["curves_pvc"] = reading_rows(regions, hours, corrected.fractions, injected)
    elif contours.resolution not in ("auto", "off"):
        record.ignore("resolution", "There are no regions to correct")

    borrowed = [fit.values for fit in fitted.regions] if earlier else []
    preview = tia_preview(image, view, layers, model, injected, borrowed) if delivery.report else None
    kept = coarse_scans(stack, fitted.maps["tiac"], grid, view.box) if len(scans) > 1 else None
    details = TiaImageDetails(injected, places, view, drawn, mask is not None, preview, kept)
    added = FromScans(layers, tables, columns, details, measured.statuses, beside)
    return tia_result(curves, fitted.regions, first.timeline, model, options, added, delivery, record)
