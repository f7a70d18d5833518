"""Where the energy of each decay goes, and the density of the tissue that takes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracermap.dosimetry.dose.density import LEAST_DENSITY, SOFT_TISSUE, density
from tracermap.dosimetry.dose.kernel import convolve, resample_kernel
from tracermap.dosimetry.dose.local import local_gray
from tracermap.dosimetry.nuclear_data import ELECTRON_KEV
from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nifti
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.load import load_ct
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.sidecar import read_sidecars
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import Store, Voxels, staged
from tracermap.pipelines.dose.options import DepositionOptions
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record

_LARGEST_KERNEL = 2**25
_CONVOLUTION_BYTES = 40
"""For each voxel of a slab."""


@dataclass(frozen=True)
class Deposition:
    name: str
    spread: Callable[[Array], Array]
    """From a slab of TIA in MBq·h/mL to its dose in soft tissue."""
    reach: int
    """How many slices away a decay adds dose."""


def choose_deposition(options: DepositionOptions, nuclide: str | None, grid: Grid, record: Record) -> Deposition:
    if options.kernel is None:
        return _local(str(nuclide), record)
    kernel = _read_kernel(Path(options.kernel), options.kernel_units, grid)
    _check_energy(kernel.sum(), str(nuclide), Path(options.kernel))
    record.add_input("kernel", [Path(options.kernel)])
    record.step(
        "Time-integrated activity was convolved with the given voxel kernel, resampled to conserve its energy.",
        "Bolch WE et al. MIRD Pamphlet No. 17. J Nucl Med 1999;40:11S-36S.",
    )
    return Deposition("kernel", lambda tia: convolve(np.nan_to_num(tia), kernel), kernel.shape[0] // 2)


def dose_map(tia: Voxels, deposition: Deposition, hounsfield: Voxels | None, known: Voxels, engine: Engine) -> Store:
    """In Gy, and NaN where the voxels are not `known`."""
    store, reach, (_, count, *plane) = engine.store(tia.shape), deposition.reach, tia.shape
    affordable = int(engine.working_bytes / _CONVOLUTION_BYTES / np.prod(np.array(plane) + 2 * reach)) - 4 * reach
    depth = max(affordable, reach) if reach else 8
    for first in range(0, count, depth):
        slices = slice(first, min(first + depth, count))
        around = slice(max(first - reach, 0), slices.stop + reach)
        gray = deposition.spread(tia.read_frame(0, around))[first - around.start :][: slices.stop - first]
        if hounsfield is not None:
            gray *= SOFT_TISSUE / density(hounsfield.read_frame(0, slices))
        store.write(0, first, np.where(known.read_frame(0, slices) > 0, gray, np.nan))
    return store


def _local(nuclide: str, record: Record) -> Deposition:
    factor = np.float32(local_gray(nuclide))
    record.step(
        "Electrons were taken to deposit their energy in the voxel where they are emitted; photons are left out.",
        "ICRP Publication 107. Nuclear decay data for dosimetric calculations. Ann ICRP 2008;38(3).",
    )
    if nuclide == "I-131":
        record.warn(
            "Two thirds of I-131's energy is in photons, which local deposition leaves out. Consider a --kernel."
        )
    return Deposition("local", lambda tia: tia * factor, 0)


def _read_kernel(path: Path, given_units: str | None, grid: Grid) -> Array:
    """Gy for 1 MBq·h/mL in the central voxel, on the image's grid."""
    own, voxels = nifti.open_nifti(path)
    units = given_units or read_sidecars(path)[0].get("Units")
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
    return resample_kernel(kernel, np.array(own.spacing)[order].tolist(), grid.spacing) * grid.voxel_ml


def _check_energy(gray: float, nuclide: str, path: Path) -> None:
    """A slip in the kernel's units shows as far more or less energy than the nuclide has."""
    if nuclide in ELECTRON_KEV and not 0.02 < (ratio := gray / local_gray(nuclide)) < 50:
        raise InputError(path, f"it deposits {ratio:.3g} times the electron energy of {nuclide}. Check --kernel-units.")


def hounsfield_map(cts: Sequence[Source], grid: Grid, engine: Engine, record: Record) -> Store | None:
    """The CT on the dose's grid, in HU."""
    if not cts:
        record.step(f"Tissue density was taken as {SOFT_TISSUE} g/mL.")
        return None
    if len(cts) > 1:
        raise InputError("--ct", "dose takes one CT. Give the first scan's.")
    ct, store = load_ct(cts[0]), engine.store((1, *grid.shape))
    record.patients.add(ct.patient)
    record.add_input("ct", ct.files)
    resample_frame(engine.stage(ct.voxels), 0, ct.grid, grid, Warp(), store, 0, spline=False)
    covered = sum(np.count_nonzero(np.isfinite(values)) for *_, values in store.pieces()) / grid.size
    if min(np.nanmin(values, initial=np.inf) for *_, values in store.pieces()) > -200 and _is_mostly_dense(store):
        raise InputError(
            ct.source, "it has no air, and its tissue is near 1000, so it is not in HU. Subtract its offset."
        )
    if not covered:
        raise InputError(ct.source, "it lies outside the TIA map. Give the CT of the first scan.")
    record.step(
        f"Density came from the CT, but not below {LEAST_DENSITY} g/mL, and was that of soft tissue outside it."
    )
    return store


def _is_mostly_dense(hounsfield: Voxels) -> bool:
    counts = [
        np.histogram(values[np.isfinite(values)], [-200, 100, 800, 1300])[0] for *_, values in hounsfield.pieces()
    ]
    soft, _, dense = np.sum(counts, axis=0)
    return bool(dense > 0.05 * soft)
