"""Where the energy of each decay goes, and the density of the tissue that takes it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tracermap.dosimetry import dose as physics
from tracermap.imaging import nifti
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.load import load_ct
from tracermap.imaging.resample import resample_frame
from tracermap.imaging.sidecar import read_sidecars
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import Store, Voxels, staged
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import DoseOptions
from tracermap.pipelines.record import Record

_LARGEST_KERNEL = 2**25


def local_deposition(record: Record) -> tuple[Callable[[Array], Array], int]:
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


def kernel_deposition(options: DoseOptions, grid: Grid, record: Record) -> tuple[Callable[[Array], Array], int]:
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


def hounsfield_map(options: DoseOptions, grid: Grid, engine: Engine, record: Record) -> Store | None:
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
