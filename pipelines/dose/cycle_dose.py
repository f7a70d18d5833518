"""One cycle's maps of dose, and its regions' means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.dose.local import local_gray
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.cycles import Cycle, Maps
from tracermap.pipelines.dose.deposition import Deposited, Deposition
from tracermap.pipelines.dose.effect import Effect
from tracermap.pipelines.dose.partial_volume import corrected_tia, mass_deviation
from tracermap.pipelines.dose.slabs import computed, non_negative, total
from tracermap.pipelines.engine.image import region_sums
from tracermap.pipelines.engine.scheduler import Engine


@dataclass(frozen=True)
class Targets:
    """The regions of the table, and the voxels that count in them."""

    regions: list[Region]
    counted: Voxels
    of_tia: list[Region]
    """Those that the rows of `tia` are about."""
    fitted: list[bool]
    """For each region, whether it is one of those."""
    engine: Engine

    def means(self, voxels: Voxels) -> Array:
        masked = computed(self.engine, lambda a, b: np.where(b > 0, np.nan_to_num(a), np.nan), voxels, self.counted)
        sums, counts = region_sums(masked, self.regions)
        return np.asarray(sums[0] / counts[0])

    def column(self, cycle: Cycle, name: str) -> Array:
        """From the cycle's table, and NaN for a region that it has no row of."""
        pairs = zip(self.regions, self.fitted, strict=True)
        return np.array(
            [cycle.rows.get(each.name, {}).get(name, np.nan) if own else np.nan for each, own in pairs], float
        )


@dataclass(frozen=True)
class CycleDose:
    """All that adds over cycles, so deviations are squared."""

    maps: dict[str, Voxels]
    means: dict[str, Array]


def cycle_dose(
    cycle: Cycle, maps: Maps, density: Voxels, deposition: Deposition, rbe: float, effect: Effect | None,
    targets: Targets,
) -> CycleDose:  # fmt: skip
    engine, deposited = targets.engine, deposition.deposit(maps.tia, density, targets.regions)

    def kept_in_place(gray: float, tia: Voxels) -> Voxels:
        return computed(engine, lambda values, mass: gray * SOFT_TISSUE * non_negative(values) / mass, tia, density)

    layers, means = {"dose": deposited.dose}, {"dose": targets.means(deposited.dose)}
    of_fit = maps.deviation and deposition.spread(maps.deviation, density)
    parts = [each for each in (of_fit and computed(engine, np.square, of_fit), deposited.variance) if each]
    if parts:
        layers["variance"] = parts[0] if len(parts) == 1 else computed(engine, np.add, *parts)
    if deposited.photons:
        means["photons"] = targets.means(deposited.photons)

    # What a region's own decays leave in it has the error of its own fit, and the rest that of the study's fits.
    gray = local_gray(cycle.nuclide, rbe)
    own_share = np.minimum(targets.means(kept_in_place(gray, maps.tia)) / means["dose"], 1)
    relative = targets.column(cycle, "tiac_sd_h") / targets.column(cycle, "tiac_h")
    fit = means["dose"] * _mixed(relative, own_share, cycle)
    fit = np.where(np.isfinite(fit), fit, targets.means(of_fit) if of_fit else 0)
    if parts or np.isfinite(relative).any():
        means["variance"] = fit**2 + _noise(deposited, targets) ** 2

    alpha_excess = gray - local_gray(cycle.nuclide)
    rates, voxel_rates = _rates(maps, targets) if effect else (np.nan, maps.tia)
    corrected = targets.column(cycle, "tiac_pvc_h")
    if np.isfinite(corrected).any():
        concentrations = {name: value for name, row in cycle.rows.items() if (value := _corrected(row, cycle)) >= 0}
        measured = computed(engine, non_negative, maps.tia)
        tia = corrected_tia(measured, density, maps.grid, targets.of_tia, concentrations, engine)
        means["pvc"] = np.where(np.isfinite(corrected), targets.means(deposition.spread(tia, density)), np.nan)
        in_place = targets.means(kept_in_place(gray, tia))
        own_share = np.minimum(in_place / means["pvc"], 1)
        relative = targets.column(cycle, "tiac_pvc_sd_h") / corrected
        means["pvc_variance"] = (means["pvc"] * _mixed(relative, own_share, cycle)) ** 2
        # A contour's error is the same in every cycle, so this adds as it is.
        means["pvc_mass_error"] = means["pvc"] * own_share * mass_deviation(targets.regions, maps.grid)
        if effect:
            means["bed_pvc"] = effect.bed(means["pvc"], means["pvc"] - in_place * alpha_excess / gray, rates)

    absorbed = deposited.dose
    if rbe != 1:
        excess = kept_in_place(alpha_excess, maps.tia)
        absorbed = computed(engine, lambda dose, more: non_negative(dose - more), deposited.dose, excess)
        means["absorbed"] = targets.means(absorbed)
    if effect:
        means["bed"] = effect.bed(means["dose"], means.get("absorbed", means["dose"]), rates)
        means["dose_hours"] = means["dose"] * np.log(2) / (effect.given_rate or rates)
        layers["bed"] = computed(engine, effect.bed, deposited.dose, absorbed, voxel_rates)
    return CycleDose(layers, means)


def _corrected(row: Row, cycle: Cycle) -> float:
    """MBq·h/mL in the organ itself."""
    return float(row.get("tiac_pvc_h", np.nan) * (cycle.injected_mbq or np.nan) / (row.get("volume_ml") or np.nan))


def _mixed(relative: Array, own_share: Array, cycle: Cycle) -> Array:
    """The relative deviation of a dose that comes partly from elsewhere. The fits share their scans, so errors add."""
    pairs: Sequence[tuple[float, float]] = [
        (row.get("tiac_sd_h", np.nan), row.get("tiac_h", np.nan)) for row in cycle.rows.values()
    ]
    deviation, integral = np.sum([(0, 0), *(pair for pair in pairs if np.isfinite(pair).all())], axis=0)
    return np.asarray(own_share * relative + (1 - own_share) * deviation / integral)


def _noise(deposited: Deposited, targets: Targets) -> Array:
    if deposited.region_noise is None:
        return np.zeros(len(targets.regions))
    return np.asarray(deposited.region_noise / region_sums(targets.counted, targets.regions)[0][0])


def _rates(maps: Maps, targets: Targets) -> tuple[Array, Voxels]:
    """For regions and voxels, the rate of the one exponential that has as much of its integral beyond the last scan.

    Where there is no activity the dose comes from elsewhere, and the rate is that of the whole image.
    """
    if maps.beyond_last_scan is None:
        return np.full(len(targets.regions), np.nan), maps.tia
    overall = total(np.asarray, maps.beyond_last_scan) / total(np.asarray, maps.tia)

    def rate(beyond: Array, tia: Array) -> Array:
        share = np.where((tia > 0) & (beyond >= 0) & (beyond < tia), beyond / tia, overall)
        return np.asarray(-np.log(np.maximum(share, 1e-30)) / maps.scans[-1].hours)

    parts = maps.beyond_last_scan, maps.tia
    return rate(*map(targets.means, parts)), computed(targets.engine, rate, *parts)
