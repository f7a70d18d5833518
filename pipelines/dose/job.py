"""`dose`: absorbed dose, its histograms and its regional figures, from a result of `tia`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tracermap.dosimetry import dose as physics
from tracermap.imaging.errors import InputError
from tracermap.imaging.load import load_scans
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region
from tracermap.imaging.series import Series
from tracermap.imaging.voxels import Scaled, Voxels
from tracermap.kinetics.model import Quantity
from tracermap.pipelines.dose.deposition import hounsfield_map, kernel_deposition, local_deposition
from tracermap.pipelines.dose.figures import repair_constants, tabulate
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import DoseOptions
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import Map, Result, blaming, deliver, dicom_source, load_result
from tracermap.pipelines.settings import anchored, require
from tracermap.pipelines.tia.drawn import Placement, regions_and_mask, unknown_voxels

if TYPE_CHECKING:
    from tracermap.pipelines.report.page import Page

DOSE = Quantity("dose", "Gy", "Absorbed dose")


def run(options: DoseOptions) -> Result:
    return deliver(options, compute)


def compute(options: DoseOptions, engine: Engine) -> Result:
    record, given = Record.of("dose", options), require(options, "dataset", "the folder that tia wrote")
    tia, source = (given, "the result") if isinstance(given, Result) else (load_result(given), given)
    if "tia" not in tia.layers or tia.grid is None:
        raise InputError(source, "it has no TIA map. Give the folder that tia wrote for scans, not for a table.")
    if not isinstance(given, Result):
        record.add_input("tia", [Path(given, "run.json"), Path(given, "tia.nii.gz")])
    grid, activity = tia.grid, tia.record.results["injected_mbq"]
    record.patients |= tia.record.patients
    record.methods, record.citations = [*tia.record.methods], [*tia.record.citations]
    record.warn(*tia.record.warnings)
    record.results |= {"injected_mbq": activity, "nuclide": tia.record.results["nuclide"]}
    result = Result(record, [], grid, dicom_source=dicom_source(options, _first_scan(tia, options)))
    record.patients |= {result.dicom_source.patient} if result.dicom_source else set()
    repair = repair_constants(options)
    placements = [Placement.restored(each) for each in tia.record.results["placements"]]
    regions, mask = regions_and_mask(_with_regions_of(tia, options), placements, record)

    with blaming(source):
        deposit, reach = (
            local_deposition(record) if options.kernel is None else kernel_deposition(options, grid, record)
        )
    hounsfield = hounsfield_map(options, grid, engine, record)
    layers: dict[str, Voxels] = {
        name: engine.stage(tia.layers[name].voxels)
        for name in ("tia", "status", "tiac_sd", "extrapolated")
        if name in tia.layers
    }
    known = engine.store((1, *grid.shape), np.uint8)
    for _, first, codes in layers["status"].pieces():
        wanted_here = True if mask is None else mask[first : first + len(codes)]
        known.write(0, first, ~unknown_voxels(codes, tia.record) & wanted_here)
    sources = {DOSE: layers["tia"]} | ({DOSE.sd: Scaled(layers["tiac_sd"], activity)} if "tiac_sd" in layers else {})
    for wanted, voxels in sources.items():
        store = engine.store((1, *grid.shape))
        depth = max(
            int(engine.working_bytes / 40 / np.prod(np.array(grid.shape[1:]) + 2 * reach)) - 4 * reach, reach, 1
        )
        for first in range(0, grid.shape[0], depth if reach else 8):
            slices = slice(first, min(first + (depth if reach else 8), grid.shape[0]))
            around = slice(max(first - reach, 0), slices.stop + reach)
            gray = deposit(voxels.read_frame(0, around))[first - around.start :][: slices.stop - first]
            if hounsfield is not None:
                gray *= physics.SOFT_TISSUE / physics.density(hounsfield.read_frame(0, slices))
            store.write(0, first, np.where(known.read_frame(0, slices) > 0, gray, np.nan))
        result.layers[wanted.name] = Map(wanted, store)

    if not regions:
        fitted = np.concatenate([np.isfinite(values) for *_, values in layers["tia"].pieces()])
        regions = [Region.of("mask", 1, fitted if mask is None else mask)]
    tabulate(result, regions, layers | {"known": known}, repair, placements[-1].hours)

    def page(result: Result) -> "Page":
        from tracermap.pipelines.report.therapy import dose_page

        return dose_page(result, regions, Map(tia.layers["tia"].quantity, layers["tia"]))

    result.page = page
    return result


def _with_regions_of(tia: Result, options: DoseOptions) -> DoseOptions:
    """Without regions of its own, dose takes those of tia, if their file is still there."""
    earlier, drawn_on = (tia.record.settings.get(name, {}).get("value") for name in ("regions", "regions_on"))
    given = anchored("regions", options.regions, Path())
    if (
        earlier
        and (given is None or (isinstance(given, str) and given == earlier))
        and os.path.exists(split_choice(earlier)[0])
    ):
        return replace(options, regions=earlier, regions_on=options.regions_on or drawn_on)
    return options


def _first_scan(tia: Result, options: DoseOptions) -> Series | None:
    if not options.dicom_out:
        return None
    paths = [options.like] if options.like else tia.record.settings["source"]["value"]
    series = tia.record.settings.get("series", {}).get("value") if not options.like else None
    scans = [scan for path in paths if Path(path).exists() for scan in load_scans(path, series)]
    matching = [scan for scan in scans if tia.grid and scan.grid.matches(tia.grid)]
    if not matching:
        raise InputError("--dicom-out", "the scan that the TIA map lies on was not found. Give its DICOM with --like.")
    return min(matching, key=lambda scan: str(scan.timeline.zero))
