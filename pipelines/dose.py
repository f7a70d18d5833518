"""`dose`: absorbed dose, its histograms and its regional figures, from a result of `tia`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tracermap.dosimetry import dose as physics
from tracermap.imaging import nifti
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.load import load_ct, load_scans
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region
from tracermap.imaging.resample import resample_frame
from tracermap.imaging.series import Series
from tracermap.imaging.sidecar import read_sidecars
from tracermap.imaging.tables.write import Row
from tracermap.imaging.units import factor_to, quantity
from tracermap.imaging.voxels import Scaled, Store, Voxels, staged
from tracermap.kinetics.model import Quantity
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import DoseOptions
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import Map, Result, blaming, deliver, dicom_source, load_result
from tracermap.pipelines.settings import anchored, require
from tracermap.pipelines.tia.drawn import Placement, regions_and_mask, unknown_voxels
from tracermap.pipelines.voxelwise import region_sums

if TYPE_CHECKING:
    from tracermap.pipelines.report.page import Page

DOSE = Quantity("dose", "Gy", "Absorbed dose")
_LEVELS = 201
_LARGEST_KERNEL = 2**25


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
    record.patients, record.methods, record.citations = (
        set(tia.record.patients),
        [*tia.record.methods],
        [*tia.record.citations],
    )
    record.warn(*tia.record.warnings)
    record.results |= {"injected_mbq": activity, "nuclide": tia.record.results["nuclide"]}
    result = Result(record, [], grid, dicom_source=dicom_source(options, _first_scan(tia, options)))
    record.patients |= {result.dicom_source.patient} if result.dicom_source else set()
    repair = _repair(options)
    placements = [Placement.restored(each) for each in tia.record.results["placements"]]
    regions, mask = regions_and_mask(_with_regions_of(tia, options), placements, record)
    unknown = partial(unknown_voxels, tia=tia.record)

    with blaming(source):
        deposit, reach = _local(record) if options.kernel is None else _by_kernel(options, grid, record)
    density = _density(options, grid, engine, record)
    layers: dict[str, Voxels] = {
        name: engine.stage(tia.layers[name].voxels)
        for name in ("tia", "status", "tiac_sd", "extrapolated")
        if name in tia.layers
    }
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
            gray[unknown(layers["status"].read_frame(0, slices))] = np.nan
            if density is not None:
                gray *= physics.SOFT_TISSUE / physics.density(density.read_frame(0, slices))
            store.write(0, first, gray if mask is None else np.where(mask[slices], gray, np.nan))
        result.layers[wanted.name] = Map(wanted, store)

    if not regions:
        fitted = np.concatenate([np.isfinite(values) for *_, values in layers["tia"].pieces()])
        regions = [Region.of("mask", 1, fitted if mask is None else mask)]
    known = engine.store((1, *grid.shape), np.uint8)
    for _, first, codes in layers["status"].pieces():
        known.write(0, first, ~unknown(codes) & (True if mask is None else mask[first : first + len(codes)]))
    _tabulate(result, regions, layers | {"known": known}, repair, placements[-1].hours)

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


def _local(record: Record) -> tuple[Callable[[Array], Array], int]:
    factor = np.float32(physics.local_gray(record.results["nuclide"]))
    record.step(
        "Electrons were taken to deposit their energy in the voxel where they are emitted; photons are left out.",
        "ICRP Publication 107. Nuclear decay data for dosimetric calculations. Ann ICRP 2008;38(3).",
    )
    record.results["headline"] = ["Local deposition: the dose from photons is left out."]
    if record.results["nuclide"] == "I-131":
        record.warn(
            "Two thirds of I-131's energy is in photons, which local deposition leaves out. Consider a --kernel."
        )
    return lambda tia: tia * factor, 0


def _by_kernel(options: DoseOptions, grid: Grid, record: Record) -> tuple[Callable[[Array], Array], int]:
    path = Path(options.kernel)
    own, voxels = nifti.open_nifti(path)
    units = options.kernel_units or read_sidecars(path)[0].get("Units")
    # Gy per decay is Gy/(Bq s).
    factor = factor_to(units, "Gy/(MBq*h)") or factor_to(str(units).lower().replace("decay", "Bq/s"), "Gy/(MBq*h)")
    if factor is None:
        cause = f"{units!r} is not dose per activity and time" if units else "its units are not stated"
        raise InputError(path, f"{cause}. Give them like --kernel-units 'mGy/(MBq*s)'.")
    if own.size * own.voxel_ml / min(own.voxel_ml, grid.voxel_ml) > _LARGEST_KERNEL or voxels.shape[0] > 1:
        raise InputError(
            path, f"a kernel is one volume, of at most {_LARGEST_KERNEL} voxels on the image's grid. Crop it."
        )
    kernel = staged(voxels, in_memory=True).read_frame(0).astype(float) * factor
    centre = tuple(n // 2 for n in kernel.shape)
    if not all(n % 2 for n in kernel.shape) or not kernel.min() >= 0 or not 0 < kernel.max() == kernel[centre] < np.inf:
        raise InputError(
            path, "a kernel must have odd sides, no negative values, and its peak in the central voxel. Check the file."
        )
    # Turn the kernel's axes to the image's.
    cosines = (grid.direction.T @ own.direction)[::-1, ::-1]
    order = np.abs(cosines).argmax(axis=1)
    order = order if len(set(order)) == 3 else np.arange(3)
    kernel = np.flip(kernel.transpose(order), tuple(np.flatnonzero(cosines[range(3), order] < 0).tolist()))
    kernel = physics.resample_kernel(kernel, np.array(own.spacing)[order].tolist(), grid.spacing) * grid.voxel_ml
    _check_energy(kernel.sum(), record.results["nuclide"], path)
    record.add_input("kernel", [path])
    record.step(
        "Time-integrated activity was convolved with the given voxel kernel, resampled to conserve its energy.",
        "Bolch WE et al. MIRD Pamphlet No. 17. J Nucl Med 1999;40:11S-36S.",
    )
    return lambda tia: physics.convolve(np.nan_to_num(tia), kernel), kernel.shape[0] // 2


def _check_energy(gray: float, nuclide: str, path: Path) -> None:
    """A slip in the kernel's units shows as far more or less energy than the nuclide has."""
    if nuclide in physics.ELECTRON_KEV and not 0.02 < (ratio := gray / physics.local_gray(nuclide)) < 50:
        raise InputError(path, f"it deposits {ratio:.3g} times the electron energy of {nuclide}. Check --kernel-units.")


def _density(options: DoseOptions, grid: Grid, engine: Engine, record: Record) -> Store | None:
    """The CT on the dose's grid, in HU."""
    if not options.ct:
        record.step(f"Tissue density was taken as {physics.SOFT_TISSUE} g/mL.")
        return None
    if len(options.ct) > 1:
        raise InputError("--ct", "dose takes one CT. Give the first scan's.")
    ct, store = load_ct(options.ct[0]), engine.store((1, *grid.shape))
    record.patients.add(ct.patient)
    record.add_input("ct", ct.files)
    resample_frame(engine.stage(ct.voxels), 0, ct.grid, grid, None, store, 0, spline=False)
    covered = sum(np.count_nonzero(np.isfinite(values)) for *_, values in store.pieces()) / grid.size
    if min(np.nanmin(values, initial=np.inf) for *_, values in store.pieces()) > -200 and _is_mostly_dense(store):
        raise InputError(
            ct.source, "it has no air, and its tissue is near 1000, so it is not in HU. Subtract its offset."
        )
    if not covered:
        raise InputError(ct.source, "it lies outside the TIA map. Give the CT of the first scan.")
    record.step(
        f"Density came from the CT, but not below {physics.LEAST_DENSITY} g/mL, and was that of soft tissue outside it."
    )
    return store


def _is_mostly_dense(hounsfield: Voxels) -> bool:
    counts = [
        np.histogram(values[np.isfinite(values)], [-200, 100, 800, 1300])[0] for *_, values in hounsfield.pieces()
    ]
    soft, _, dense = np.sum(counts, axis=0)
    return bool(dense > 0.05 * soft)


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


def _repair(options: DoseOptions) -> tuple[float, float] | None:
    """α/β in Gy, and the repair rate per hour."""
    if options.alpha_beta is None and options.repair_half_time is None:
        return None
    alpha_beta = quantity(require(options, "alpha_beta", "--alpha-beta, which BED needs"), "Gy", "--alpha-beta")
    half_time = require(options, "repair_half_time", "--repair-half-time, which BED needs")
    return alpha_beta, float(np.log(2)) / quantity(half_time, "h", "--repair-half-time")


def _parts(region: Region, *layers: Voxels) -> Iterator[list[Array]]:
    """The region's values in each layer, a slab at a time."""
    for slices in layers[0].piece_slices():
        if slices.stop > region.box[0].start and slices.start < region.box[0].stop:
            yield [region.values(layer.read_frame(0, slices), slices.start) for layer in layers]


def _sorted_doses(region: Region, dose: Voxels, known: Voxels) -> Array:
    doses, count = np.empty(region.size, np.float32), 0
    for values, is_known in _parts(region, dose, known):
        kept = np.nan_to_num(values[is_known > 0])
        doses[count : count + len(kept)], count = kept, count + len(kept)
    doses[:count].sort()
    return doses[:count]


def _clearance(region: Region, tia: dict[str, Voxels], last_scan: float) -> float:
    """The rate of the one exponential that has as much of its integral beyond the last scan."""
    parts = _parts(region, tia["tia"], tia["extrapolated"])
    beyond, total = np.sum(
        [np.nansum([values * share, values], axis=1, dtype=float) for values, share in parts], axis=0
    )
    return float(-np.log(beyond / total) / last_scan)


def _tabulate(
    result: Result, regions: list[Region], tia: dict[str, Voxels], repair: tuple[float, float] | None, last_scan: float
) -> None:
    assert result.grid is not None
    record, dose = result.record, result.layers["dose"].voxels
    if repair and "extrapolated" not in tia:
        raise InputError(
            "--alpha-beta", "BED needs a clearance rate, which a single-scan TIA lacks. Use another --method in tia."
        )
    highest = max(float(np.nanmax(values, initial=0)) for *_, values in dose.pieces())
    levels = np.linspace(0, 1, _LEVELS) ** 2 * (highest * 1.001 or 1)
    deviations = region_sums(result.layers["dose_sd"].voxels, regions)[0][0] if "dose_sd" in result.layers else None
    histograms = {"dose_gy": levels}
    for index, region in enumerate(regions):
        doses = _sorted_doses(region, dose, tia["known"])
        row: Row = {"region": region.name, "volume_ml": region.size * result.grid.voxel_ml}
        result.table.append(row)
        if len(doses) < 0.98 * region.size:
            record.warn(
                f"{region.name} has a dose in only {len(doses) / region.size:.0%} of its voxels; "
                "its figures are of those."
            )
        if not len(doses):
            continue
        volume, mean = physics.DoseVolume(doses), float(doses.mean(dtype=float))
        row |= {"mean_dose_gy": mean, "gy_per_gbq": mean / record.results["injected_mbq"] * 1000}
        row |= {f"d{percent}_gy": volume.covering(percent) for percent in (98, 50, 2)}
        if deviations is not None:
            row["mean_voxel_sd_gy"] = float(deviations[index] / len(doses))
        if repair:
            rate = _clearance(region, tia, last_scan)
            row |= {
                "bed_gy": float(physics.biologically_effective(np.array(mean), rate, *repair)),
                "effective_half_life_h": float(np.log(2) / rate),
            }
            record.step(
                "BED is that of each region's mean dose, delivered at an exponentially falling rate.",
                "Dale RG. Br J Radiol 1985;58:515-528.",
            )
        histograms[region.name] = volume.percent_above(levels)
    result.tables["dvh"] = [
        dict(zip(histograms, row, strict=True)) for row in np.transpose(list(histograms.values())).tolist()
    ]
