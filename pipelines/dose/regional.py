"""Each region's dose figures and histogram."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.dose.statistics import DoseVolume, biologically_effective
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.options import Repair
from tracermap.pipelines.engine.image import region_sums
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

_LEVELS = 201
_NEARLY_ALL = 0.98


@dataclass(frozen=True)
class Clearance:
    """What BED needs: how fast the activity goes, and how the tissue repairs."""

    tia: Voxels
    extrapolated: Voxels
    last_scan_h: float
    alpha_beta: float
    repair_rate: float

    def rate(self, region: Region) -> float:
        """That of the one exponential that has as much of its integral beyond the last scan."""
        parts = _parts(region, self.tia, self.extrapolated)
        sums = [np.nansum([values * share, values], axis=1, dtype=float) for values, share in parts]
        beyond, total = np.sum(sums, axis=0)
        return float(-np.log(beyond / total) / self.last_scan_h)

    def columns(self, region: Region, mean_dose: float) -> Row:
        rate = self.rate(region)
        bed = biologically_effective(np.array(mean_dose), rate, self.alpha_beta, self.repair_rate)
        return {"bed_gy": float(bed), "effective_half_life_h": float(np.log(2) / rate)}


def repair_constants(repair: Repair) -> tuple[float, float] | None:
    """α/β in Gy, and the repair rate per hour."""
    if repair.alpha_beta is None and repair.repair_half_time is None:
        return None
    alpha_beta = require(repair.alpha_beta, "--alpha-beta, which BED needs")
    return alpha_beta, float(np.log(2)) / require(repair.repair_half_time, "--repair-half-time, which BED needs")


def tabulate(
    layers: Mapping[str, Map],
    known: Voxels,
    regions: list[Region],
    injected_mbq: float,
    clearance: Clearance | None,
    record: Record,
) -> tuple[list[Row], list[Row]]:
    """The rows of `regions.tsv` and of `dvh.tsv`."""
    dose = layers["dose"]
    highest = max(float(np.nanmax(values, initial=0)) for *_, values in dose.voxels.pieces())
    levels = np.linspace(0, 1, _LEVELS) ** 2 * (highest * 1.001 or 1)
    deviations = region_sums(layers["dose_sd"].voxels, regions)[0][0] if "dose_sd" in layers else None
    table, histograms = [], {"dose_gy": levels}
    for index, region in enumerate(regions):
        doses = _sorted_doses(region, dose.voxels, known)
        row: Row = {"region": region.name, "volume_ml": region.size * dose.grid.voxel_ml}
        if len(doses) < _NEARLY_ALL * region.size:
            share = len(doses) / region.size
            record.warn(f"{region.name} has a dose in only {share:.0%} of its voxels; its figures are of those.")
        if len(doses):
            volume, mean = DoseVolume(doses), float(doses.mean(dtype=float))
            row |= {"mean_dose_gy": mean, "gy_per_gbq": mean / injected_mbq * 1000}
            row |= {f"d{percent}_gy": volume.covering(percent) for percent in (98, 50, 2)}
            row |= {} if deviations is None else {"mean_voxel_sd_gy": float(deviations[index] / len(doses))}
            row |= clearance.columns(region, mean) if clearance else {}
            histograms[region.name] = volume.percent_above(levels)
        table.append(row)
    if clearance:
        record.step(
            "BED is that of each region's mean dose, delivered at an exponentially falling rate.",
            "Dale RG. Br J Radiol 1985;58:515-528.",
        )
    return table, [dict(zip(histograms, row, strict=True)) for row in np.transpose(list(histograms.values())).tolist()]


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
