"""Each region's dose figures and histogram."""

from collections.abc import Iterator

import numpy as np

from tracermap.dosimetry import dose as physics
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.imaging.units import quantity
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.options import DoseOptions
from tracermap.pipelines.result import Result
from tracermap.pipelines.settings import require
from tracermap.pipelines.voxelwise import region_sums

_LEVELS = 201


def repair_constants(options: DoseOptions) -> tuple[float, float] | None:
    """α/β in Gy, and the repair rate per hour."""
    if options.alpha_beta is None and options.repair_half_time is None:
        return None
    alpha_beta = quantity(require(options, "alpha_beta", "--alpha-beta, which BED needs"), "Gy", "--alpha-beta")
    half_time = require(options, "repair_half_time", "--repair-half-time, which BED needs")
    return alpha_beta, float(np.log(2)) / quantity(half_time, "h", "--repair-half-time")


def tabulate(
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
