"""Dose from maps of TIA: each cycle's on the first one's grid, and their sum."""

import os
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.dose.density import DENSEST_AIR
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region
from tracermap.imaging.series import Series
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.contours import read_fitting_mask, read_regions
from tracermap.pipelines.ct import DENSITY, density_layer
from tracermap.pipelines.dose.cycle_dose import CycleDose, Targets, cycle_dose
from tracermap.pipelines.dose.cycles import Cycle, Maps, in_all
from tracermap.pipelines.dose.deposition import check_options, choose_deposition
from tracermap.pipelines.dose.effect import Effect
from tracermap.pipelines.dose.later_cycles import carried
from tracermap.pipelines.dose.limits import by_region
from tracermap.pipelines.dose.options import LOCAL, MONTE_CARLO, DoseOptions
from tracermap.pipelines.dose.origins import SourceFiles
from tracermap.pipelines.dose.regional import tabulate
from tracermap.pipelines.dose.slabs import computed, slabs_of
from tracermap.pipelines.dose.tissue import tissue_density, with_chosen_cts
from tracermap.pipelines.engine.previews import dose_preview
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.checks import COVERAGE, checking
from tracermap.pipelines.results.dose import BED, DOSE, WEIGHTED_DOSE, DoseResult
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaImageDetails
from tracermap.pipelines.running import delivery_for


def from_maps(
    cycles: list[Cycle], method: str, rbe: float, options: DoseOptions, engine: Engine, record: Record
) -> DoseResult:
    maps = [cycle.maps for cycle in cycles if cycle.maps]
    contours, grid, image = options.contours, maps[0].grid, _details(cycles[0], maps[0])
    check_options(method, options.deposition, record)
    earlier = SourceFiles.of(cycles[0])
    first_scan, maps[0] = _from_the_export(cycles[0], maps[0], earlier, method, options, engine, record)
    delivery = delivery_for(options.products, first_scan, engine)
    effect = Effect.of(options.repair, record, has_rates=all(each.beyond_last_scan for each in maps))
    regions = _regions(image, earlier, contours.regions, contours.regions_on, record)
    mask = read_fitting_mask(contours.mask, contours.regions_on, image.scans, record)
    by_region(options.limit, [region.name for region in regions] or ["mask"], "--limit")
    depositions = [
        choose_deposition(method, options.deposition, cycle.nuclide, rbe, grid, index, engine, record)
        for index, cycle in enumerate(cycles)
    ]

    maps = _on_one_grid(
        cycles, with_chosen_cts(maps, options.deposition, method, engine, record), options, engine, record
    )
    named = [*{region.name: region for region in (*image.regions, *regions)}.values()]
    densities, sentences = zip(*(tissue_density(each, named, method, engine, record) for each in maps), strict=True)
    for sentence in sentences:
        record.step(sentence)
    if method != LOCAL and any(_details(*pair).has_own_mask for pair in zip(cycles, maps, strict=True)):
        sentences += ("Activity outside the mask that tia was given adds no dose.",)
    if method == MONTE_CARLO and not all(cycle.result for cycle in cycles):
        sentences += ("A TIA map states no uncertainty, so its deviation is only the Monte Carlo noise.",)
    known = _known_voxels(maps, mask, engine)
    counted = computed(engine, lambda is_known, mass: (is_known > 0) & (mass >= DENSEST_AIR), known, densities[0])
    regions = regions or [
        Region.of("mask", 1, _tissue_with_values(maps[0].tia, densities[0]) if mask is None else mask)
    ]
    fitted = [_has_row(region, image, cycles[0]) for region in regions]
    _warn_of_lost_corrections(regions, fitted, cycles, record)
    targets = Targets(regions, counted, image.regions, fitted, engine)

    doses = [
        cycle_dose(cycle, own, density, deposition, rbe, effect, targets)
        for cycle, own, density, deposition in zip(cycles, maps, densities, depositions, strict=True)
    ]
    shown_as = DOSE if rbe == 1 else WEIGHTED_DOSE
    layers = {
        quantity.name: Map(quantity, grid, _summed(doses, part, known, densities[0], engine))
        for quantity, part in ((shown_as, "dose"), (shown_as.sd, "variance"), (BED, "bed"))
        if all(part in dose.maps for dose in doses)
    }
    shared = [name for name in doses[0].means if all(name in dose.means for dose in doses)]
    means = {name: np.sum([dose.means[name] for dose in doses], axis=0) for name in shared}
    nuclide, injected = in_all(cycles)
    with checking(record, COVERAGE):
        table, histograms = tabulate(layers, means, targets, known, injected, record)
    of_tia = cycles[0].result if len(cycles) == 1 else None
    return DoseResult(
        record=record,
        table=table,
        tables={"dvh": histograms},
        layers=layers,
        delivery=delivery,
        method=method,
        nuclide=nuclide,
        injected_mbq=injected,
        view=image.view,
        assumptions=list(dict.fromkeys(sentences)),
        regions=regions,
        preview=dose_preview(image.view, maps[0].tia, maps[0].density, of_tia) if delivery.report else None,
    )


def _details(cycle: Cycle, maps: Maps) -> TiaImageDetails:
    """A bare map is its own first scan."""
    if cycle.result and cycle.result.image:
        return cycle.result.image
    return TiaImageDetails(cycle.injected_mbq or 0, maps.scans, maps.view, [], False)


def _from_the_export(
    cycle: Cycle, maps: Maps, earlier: SourceFiles, method: str, options: DoseOptions, engine: Engine, record: Record
) -> tuple[Series | None, Maps]:
    """The first scan, if it is needed, and the maps with the CT of its export, if they lack one."""
    like, given, dicom_out = options.like, options.deposition, options.products.wants_dicom
    lacks_ct = method == MONTE_CARLO and not (given.ct or given.no_ct or maps.density)
    # tia has already looked there, unless it was release 0.1.0, whose results have no readings.
    seeks_ct = lacks_ct and (like is not None or not (cycle.result and cycle.result.readings))
    scan = None
    if dicom_out or (seeks_ct and like is not None):
        if (scan := earlier.first_scan(like, maps.grid, record)) is None:
            option = "--dicom-out" if dicom_out else "--like"
            raise InputError(option, "the scan that the TIA map lies on was not found. Give its DICOM with --like.")
    elif seeks_ct:
        with suppress(InputError):  # the files may have changed since
            scan = earlier.first_scan(None, maps.grid, record)
    elif like is not None:
        record.ignore("like", "Neither DICOM output nor a CT is needed from the first scan")
    found = density_layer(scan, maps.scans[0].given_as, earlier.cts, engine, record) if scan and seeks_ct else {}
    return scan, replace(maps, density=found[DENSITY.name].voxels) if found else maps


def _on_one_grid(
    cycles: list[Cycle], maps: list[Maps], options: DoseOptions, engine: Engine, record: Record
) -> list[Maps]:
    """Where a later cycle has no CT, or air in place of the first one's tissue, it takes the first one's density."""
    first, placed, register = maps[0], maps[:1], options.deposition.register
    if register and len(maps) == 1:
        record.ignore("register", "There is only one cycle")
    for cycle, later in zip(cycles[1:], maps[1:], strict=True):
        moved = carried(later, first, cycle.source, register or "deformable", engine, record)
        density = moved.density or first.density
        if moved.density and first.density:
            density = computed(
                engine, lambda own, other: np.where(own >= DENSEST_AIR, own, other), moved.density, first.density
            )
        placed.append(replace(moved, density=density))
    return placed


def _summed(doses: list[CycleDose], part: str, known: Voxels, density: Voxels, engine: Engine) -> Voxels:
    """Over the cycles, and NaN where any one's TIA is not known. A variance becomes a standard deviation."""

    def add(is_known: Array, mass: Array, *values: Array) -> Array:
        total = np.where(mass < DENSEST_AIR, 0, np.nan_to_num(values).sum(axis=0))
        return np.where(is_known > 0, np.sqrt(total) if part == "variance" else total, np.nan)

    return computed(engine, add, known, density, *(dose.maps[part] for dose in doses))


def _has_row(region: Region, image: TiaImageDetails, cycle: Cycle) -> bool:
    """Whether the row of that name in the table of `tia` is about these voxels."""
    return region.name in cycle.rows and any(
        (own.name, own.box, own.size) == (region.name, region.box, region.size) for own in image.regions
    )


def _warn_of_lost_corrections(regions: list[Region], fitted: list[bool], cycles: list[Cycle], record: Record) -> None:
    redrawn, in_part = list[str](), list[str]()
    for region, is_fitted in zip(regions, fitted, strict=True):
        corrected = [cycle.rows.get(region.name, {}).get("tiac_pvc_h", np.nan) >= 0 for cycle in cycles]
        if any(corrected) and not (is_fitted and all(corrected)):
            (in_part if is_fitted else redrawn).append(region.name)
    for names, cause in ((redrawn, "the contour is not the one that tia had"), (in_part, "a cycle has no tiac_pvc_h")):
        if names:
            record.warn(f"No partial-volume-corrected dose is given where {cause}: {', '.join(names[:20])}.")


def _regions(
    image: TiaImageDetails, earlier: SourceFiles, given: Source, drawn_on: int | None, record: Record
) -> list[Region]:
    """Without regions of its own, dose takes those of tia."""
    if given is not None:
        if drawn_on is None and earlier.regions_on and earlier.has_regions(given):
            drawn_on = earlier.regions_on
        return read_regions(given, drawn_on, image.scans, record)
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


def _known_voxels(maps: list[Maps], mask: Array | None, engine: Engine) -> Voxels:
    parts = [each.known for each in maps]
    known = engine.store(parts[0].shape, np.uint8)
    for slices, values in zip(known.piece_slices(), slabs_of(*parts), strict=True):
        known.write(0, slices.start, np.all(values, axis=0) & (True if mask is None else mask[slices]))
    return known


def _tissue_with_values(tia: Voxels, density: Voxels) -> Array:
    return np.concatenate([np.isfinite(values) & (mass >= DENSEST_AIR) for values, mass in slabs_of(tia, density)])
