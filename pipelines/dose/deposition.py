"""The three ways from a map of TIA to one of dose."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from tracermap.dosimetry.dose.density import DENSEST_AIR, SOFT_TISSUE
from tracermap.dosimetry.dose.kernel import convolve
from tracermap.dosimetry.dose.local import local_gray
from tracermap.dosimetry.dose.transport.source import Source
from tracermap.dosimetry.nuclear_data import emissions
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.kernel_file import read_kernel
from tracermap.pipelines.dose.monte_carlo import DEFAULT_NOISE, roughly, to_noise
from tracermap.pipelines.dose.options import KERNEL, LOCAL, MONTE_CARLO, DepositionOptions
from tracermap.pipelines.dose.slabs import box_where, computed, cropped, non_negative, uncropped
from tracermap.pipelines.dose.transport import Transport
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.checks import NOISE, Outcome, note_check
from tracermap.pipelines.results.record import Record

_CONVOLUTION_BYTES = 40
"""For each voxel of a slab."""
_OVERSTATED = 1.25
"""A few batches tell each voxel's noise only roughly, which raises its upper percentiles by about this much."""


@dataclass(frozen=True)
class Deposited:
    """In Gy. Only transport has more than the dose."""

    dose: Voxels
    photons: Voxels | None = None
    variance: Voxels | None = None
    region_noise: Array | None = None
    """The standard deviation of each region's summed dose."""


class Deposition(Protocol):
    """Of one nuclide's energy, from maps of MBq·h/mL and g/mL."""

    def spread(self, tia: Voxels, density: Voxels) -> Voxels:
        """The dose alone, where noise in a voxel matters little."""

    def deposit(self, tia: Voxels, density: Voxels, regions: Sequence[Region]) -> Deposited:
        return Deposited(self.spread(tia, density))


def check_options(method: str, options: DepositionOptions, record: Record) -> None:
    if method != KERNEL and options.kernel is not None:
        raise InputError("--kernel", f"it contradicts --method {method}. Give one of them.")
    unused = {"kernel_units": method != KERNEL, "noise": method != MONTE_CARLO, "seed": method != MONTE_CARLO}
    for name in unused:
        if unused[name] and getattr(options, name) is not None:
            record.ignore(name, f"The method is {method}")


def choose_deposition(
    method: str, options: DepositionOptions, nuclide: str, rbe: float, grid: Grid, cycle: int, engine: Engine,
    record: Record,
) -> Deposition:  # fmt: skip
    if method == LOCAL:
        record.step("Charged particles deposited their energy in the voxel of their decay; photons are left out.")
        emitted = emissions(nuclide)
        if (share := 1 / (1 + emitted.charged_kev() / (emitted.photons.total_kev or 1e-30))) > 0.5:
            record.warn(f"{share:.0%} of {nuclide}'s energy is in photons, which local deposition leaves out.")
        return _Local(local_gray(nuclide, rbe), engine)
    if method == KERNEL:
        path = Path(require(options.kernel, "--kernel, which --method kernel needs"))
        kernel = read_kernel(path, options.kernel_units, nuclide, grid)
        record.add_input("kernel", [path])
        record.step(
            "Time-integrated activity was convolved with the given voxel kernel, resampled to conserve its energy.",
            "Bolch WE et al. MIRD Pamphlet No. 17. J Nucl Med 1999;40:11S-36S.",
        )
        return _Convolution(kernel, engine)
    record.step(
        "Photons and electrons were transported by Monte Carlo through mixtures of soft tissue and bone"
        + ", and alpha particles stayed in their voxel" * bool(emissions(nuclide).alpha_kev)
        + ". Activity outside the scan adds no dose.",
        "Schoonjans T et al. The xraylib library. Spectrochim Acta B 2011;66:776-784.",
    )
    source = Source.of(emissions(nuclide), min(grid.spacing), rbe)
    return _MonteCarlo(source, grid, options.noise or DEFAULT_NOISE, (options.seed or 0, cycle), engine, record)


@dataclass(frozen=True)
class _Local(Deposition):
    gray: float
    engine: Engine

    def spread(self, tia: Voxels, density: Voxels) -> Voxels:
        return computed(self.engine, lambda values, mass: values * (self.gray * SOFT_TISSUE) / mass, tia, density)


@dataclass(frozen=True)
class _Convolution(Deposition):
    kernel: Array
    engine: Engine

    def spread(self, tia: Voxels, density: Voxels) -> Voxels:
        store, reach, (_, count, *plane) = self.engine.store(tia.shape), len(self.kernel) // 2, tia.shape
        affordable = int(self.engine.working_bytes / _CONVOLUTION_BYTES / np.prod(np.array(plane) + 2 * reach))
        depth = max(affordable - 4 * reach, reach, 1)
        for first in range(0, count, depth):
            slices = slice(first, min(first + depth, count))
            around = slice(max(first - reach, 0), slices.stop + reach)
            gray = convolve(np.nan_to_num(tia.read_frame(0, around)), self.kernel)
            gray = gray[first - around.start :][: slices.stop - first]
            store.write(0, first, gray * SOFT_TISSUE / density.read_frame(0, slices))
        return store


@dataclass(frozen=True)
class _MonteCarlo(Deposition):
    source: Source
    grid: Grid
    noise: float
    seed: tuple[int, ...]
    engine: Engine
    record: Record

    def spread(self, tia: Voxels, density: Voxels) -> Voxels:
        transport, box = self._transport(tia, density)
        return uncropped(self.engine, roughly(transport, self.seed, self.engine), box, tia)

    def deposit(self, tia: Voxels, density: Voxels, regions: Sequence[Region]) -> Deposited:
        transport, box = self._transport(tia, density)
        within = [region.within(box) for region in regions]
        sampled, noise = to_noise(transport, self.noise, self.seed, within, self.engine)
        self.record.note(monte_carlo_noise=[*self.record.results.get("monte_carlo_noise", []), noise])
        self.record.step(f"The noise was below {noise:.2%} in 95% of the voxels above a tenth of the greatest dose.")
        note_check(self.record, NOISE, Outcome.WARNED if noise > _OVERSTATED * self.noise else Outcome.PASSED)
        if noise > _OVERSTATED * self.noise:
            self.record.warn(
                f"The Monte Carlo noise of the hottest voxels is up to {noise:.1%}, as the time for it is bounded. "
                "Regions' means are far less noisy. A lower --noise allows more time."
            )
        dose, photons, variance = (
            uncropped(self.engine, each, box, tia) for each in (sampled.dose, sampled.photons, sampled.variance)
        )
        return Deposited(dose, photons, variance, sampled.region_noise)

    def _transport(self, tia: Voxels, density: Voxels) -> tuple[Transport, tuple[slice, ...]]:
        """Within the box that holds all tissue and activity, since nothing comes back from the air around it."""
        box = box_where(lambda values, mass: (values > 0) | (mass >= DENSEST_AIR), tia, density)
        if box[0].start == box[0].stop:
            box = (slice(0, 1),) * 3
        tia, density = (cropped(self.engine, each, box) for each in (tia, density))
        activity = computed(self.engine, non_negative, tia)
        return Transport(activity, density, self.grid.spacing, self.source, self.engine), box
