"""`dose`: absorbed dose, its histograms and its regional figures, from a result of `tia`."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.load import load_scans
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region
from tracermap.imaging.series import Series
from tracermap.imaging.voxels import Scaled, Voxels
from tracermap.pipelines.contours import read_fitting_mask, read_regions
from tracermap.pipelines.dose.deposition import choose_deposition, dose_map, hounsfield_map
from tracermap.pipelines.dose.options import DoseOptions
from tracermap.pipelines.dose.regional import Clearance, repair_constants, tabulate
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.dose import DOSE, DoseResult
from tracermap.pipelines.results.loading import load_result
from tracermap.pipelines.results.maps import Map, Preview, Shades
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TIA, TiaImageDetails, TiaResult, unknown_voxels
from tracermap.pipelines.running import attributed_to, deliver, delivery_for


def run(request: Request[DoseOptions]) -> DoseResult:
    return deliver(request, compute)


def compute(options: DoseOptions, engine: Engine, record: Record) -> DoseResult:
    tia, image, source = _open_tia(require(options.dataset, "the folder that tia wrote"), record)
    contours, grid = options.contours, tia.layers["tia"].grid
    first_scan = _first_scan(image, options.like, record) if options.products.dicom_out else None
    delivery, repair = delivery_for(options.products, first_scan, engine), repair_constants(options.repair)
    if repair and "extrapolated" not in tia.layers:
        raise InputError(
            "--alpha-beta", "BED needs a clearance rate, which a single-scan TIA lacks. Use another --method in tia."
        )
    regions = _regions(image, contours.regions, contours.regions_on, record)
    mask = read_fitting_mask(contours.mask, contours.regions_on, image.scans, record)
    with attributed_to(source):
        deposition = choose_deposition(options.deposition, tia.nuclide, grid, record)
    hounsfield = hounsfield_map(options.deposition.ct, grid, engine, record)

    activity = engine.stage(tia.layers["tia"].voxels)
    known = _known_voxels(tia.layers["status"].voxels, image.has_own_mask, mask, engine)
    sources = {DOSE: activity}
    if "tiac_sd" in tia.layers:
        sources[DOSE.sd] = Scaled(engine.stage(tia.layers["tiac_sd"].voxels), image.injected_mbq)
    layers = {
        quantity.name: Map(quantity, grid, dose_map(voxels, deposition, hounsfield, known, engine))
        for quantity, voxels in sources.items()
    }
    regions = regions or [Region.of("mask", 1, _with_values(activity) if mask is None else mask)]
    clearance = repair and Clearance(
        activity, engine.stage(tia.layers["extrapolated"].voxels), image.scans[-1].hours, *repair
    )
    table, histograms = tabulate(layers, known, regions, image.injected_mbq, clearance, record)
    return DoseResult(
        record=record,
        table=table,
        tables={"dvh": histograms},
        layers=layers,
        delivery=delivery,
        method=deposition.name,
        nuclide=tia.nuclide,
        injected_mbq=image.injected_mbq,
        view=image.view,
        regions=regions,
        tia=Preview(partial(Shades.of_map, Map(TIA, grid, activity), image.view)) if delivery.report else None,
    )


def _open_tia(given: Source, record: Record) -> tuple[TiaResult, TiaImageDetails, str]:
    """The result, the details of its scans, and what to call it in a message."""
    tia, source = (given, "the result") if isinstance(given, Result) else (load_result(given), str(given))
    if not isinstance(tia, TiaResult) or tia.image is None or not {"tia", "status"} <= tia.layers.keys():
        raise InputError(source, "it has no TIA map. Give the folder that tia wrote for scans, not for a table.")
    if tia is not given:
        record.add_input("tia", [Path(given, "run.json"), Path(given, "tia.nii.gz")])
    record.continue_from(tia.record)
    record.note(injected_mbq=tia.image.injected_mbq, nuclide=tia.nuclide)
    return tia, tia.image, source


def _regions(image: TiaImageDetails, given: Source, drawn_on: int | None, record: Record) -> list[Region]:
    """Without regions of its own, dose takes those of tia."""
    earlier = image.sources
    if given is not None:
        is_same_file = isinstance(given, str) and str(Path(given).absolute()) == earlier.regions
        return read_regions(given, drawn_on or (earlier.regions_on if is_same_file else None), image.scans, record)
    if image.regions and drawn_on is not None:
        raise InputError(
            "--regions-on", "the regions of tia are already in place. Give --regions too, or leave it out."
        )
    if image.regions or earlier.regions is None:
        return image.regions
    # A folder from release 0.1.0 holds only the path of its regions.
    if os.path.exists(split_choice(earlier.regions)[0]):
        return read_regions(earlier.regions, drawn_on or earlier.regions_on, image.scans, record)
    record.warn("The regions that tia used were not found, so the table has none of them. Give them with --regions.")
    return []


def _first_scan(image: TiaImageDetails, like: Source, record: Record) -> Series:
    paths, series = (image.sources.scans, image.sources.series) if like is None else ([like], None)
    scans = [scan for path in paths if os.path.exists(path) for scan in load_scans(path, series)]
    matching = [scan for scan in scans if scan.grid.matches(image.view.grid)]
    if not matching:
        raise InputError("--dicom-out", "the scan that the TIA map lies on was not found. Give its DICOM with --like.")
    first = min(matching, key=lambda scan: str(scan.timeline.zero))
    record.patients.add(first.patient)
    return first


def _known_voxels(status: Voxels, has_own_mask: bool, mask: Array | None, engine: Engine) -> Voxels:
    known = engine.store(status.shape, np.uint8)
    for _, first, codes in status.pieces():
        wanted = True if mask is None else mask[first : first + len(codes)]
        known.write(0, first, ~unknown_voxels(codes, has_own_mask) & wanted)
    return known


def _with_values(voxels: Voxels) -> Array:
    return np.concatenate([np.isfinite(values) for *_, values in voxels.pieces()])
