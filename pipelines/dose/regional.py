"""Each region's dose figures and histogram."""

from collections.abc import Mapping

import numpy as np

from tracermap.dosimetry.dose.statistics import DoseVolume
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.cycle_dose import Targets
from tracermap.pipelines.dose.slabs import boxed_slabs, greatest
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

_LEVELS = 201
_NEARLY_ALL, _MOSTLY_TISSUE = 0.98, 0.8


def tabulate(
    layers: Mapping[str, Map], means: Mapping[str, Array], targets: Targets, known: Voxels, injected_mbq: float | None,
    record: Record,
) -> tuple[list[Row], list[Row]]:  # fmt: skip
    """The rows of `regions.tsv` and of `dvh.tsv`. `means` are the sums over cycles of those of `CycleDose`."""
    dose, mean = layers["dose"], means["dose"]
    leading = {"mean_dose_gy": mean}
    leading |= {"mean_dose_sd_gy": np.sqrt(means["variance"])} if "variance" in means else {}
    leading |= {"gy_per_gbq": mean / injected_mbq * 1000} if injected_mbq else {}
    if "pvc" in means:
        deviation = np.sqrt(means["pvc_variance"] + means["pvc_mass_error"] ** 2)
        leading |= {"mean_dose_pvc_gy": means["pvc"], "mean_dose_pvc_sd_gy": deviation}
    further = {"mean_voxel_sd_gy": targets.means(layers["dose_sd"].voxels)} if "dose_sd" in layers else {}
    further |= {"photon_share": means["photons"] / mean} if "photons" in means else {}
    further |= {"unweighted_dose_gy": means["absorbed"]} if "absorbed" in means else {}
    if "bed" in means:
        further |= {"bed_gy": means["bed"], "effective_half_life_h": means["dose_hours"] / mean}
    further |= {"bed_pvc_gy": means["bed_pvc"]} if "bed_pvc" in means else {}

    levels = np.linspace(0, 1, _LEVELS) ** 2 * (greatest(dose.voxels) * 1.001 or 1)
    table, histograms = [], {"dose_gy": levels}
    for index, region in enumerate(targets.regions):
        doses, known_voxels = _sorted_doses(region, dose.voxels, targets.counted, known)
        row: Row = {"region": region.name, "volume_ml": region.size * dose.grid.voxel_ml}
        if known_voxels < _NEARLY_ALL * region.size:
            share = known_voxels / region.size
            record.warn(f"{region.name} has a dose in only {share:.0%} of its voxels; its figures are of those.")
        if 0 < len(doses) < _MOSTLY_TISSUE * known_voxels:
            share = 1 - len(doses) / known_voxels
            record.warn(f"{share:.0%} of {region.name} is air on the CT; its figures are of the rest.")
        if len(doses):
            volume = DoseVolume(doses)
            row |= {name: float(values[index]) for name, values in leading.items()}
            row |= {f"d{percent}_gy": volume.covering(percent) for percent in (98, 50, 2)}
            row |= {name: float(values[index]) for name, values in further.items()}
            histograms[region.name] = volume.percent_above(levels)
        elif known_voxels:
            record.warn(f"{region.name} is all air on the CT, so it has no dose.")
        table.append(row)
    return table, [dict(zip(histograms, row, strict=True)) for row in np.transpose(list(histograms.values())).tolist()]


def _sorted_doses(region: Region, dose: Voxels, counted: Voxels, known: Voxels) -> tuple[Array, int]:
    """Those of the voxels that count, and how many voxels are known."""
    doses, count, known_voxels = np.empty(region.size, np.float32), 0, 0
    for part, values, counts, is_known in boxed_slabs(region.box, dose, counted, known):
        kept = np.nan_to_num(values[region.inside[part] & (counts > 0)])
        doses[count : count + len(kept)], count = kept, count + len(kept)
        known_voxels += int(np.count_nonzero(is_known[region.inside[part]]))
    doses[:count].sort()
    return doses[:count], known_voxels
