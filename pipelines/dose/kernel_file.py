"""A user's voxel dose kernel, checked and put on the image's grid."""

from pathlib import Path

import numpy as np

from tracermap.dosimetry.dose.kernel import energy_fault, resample_kernel
from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nifti
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.sidecar import read_sidecars
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import staged

_LARGEST_KERNEL = 2**25


def to_gray_per_mbq_h(units: str | None, source: object, option: str) -> float:
    """The factor for a kernel or an S value. Gy per decay is Gy/(Bq·s)."""
    factor = factor_to(units, "Gy/(MBq*h)") or factor_to(str(units).lower().replace("decay", "Bq/s"), "Gy/(MBq*h)")
    if factor is None:
        cause = f"{units!r} is not dose per activity and time" if units else "its units are not stated"
        raise InputError(source, f"{cause}. Give them like {option} 'mGy/(MBq*s)'.")
    return factor


def read_kernel(path: Path, given_units: str | None, nuclide: str, grid: Grid) -> Array:
    """Gy for 1 MBq·h/mL in the central voxel, on the image's grid."""
    own, voxels = nifti.open_nifti(path)
    factor = to_gray_per_mbq_h(given_units or read_sidecars(path)[0].get("Units"), path, "--kernel-units")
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
    if fault := energy_fault(kernel * own.voxel_ml, own.spacing, nuclide):
        raise InputError(path, f"{fault}. Give this nuclide's kernel for soft tissue, and check --kernel-units.")
    # Turn the kernel's axes to the image's.
    cosines = (grid.direction.T @ own.direction)[::-1, ::-1]
    order = np.abs(cosines).argmax(axis=1)
    order = order if len(set(order)) == 3 else np.arange(3)
    kernel = np.flip(kernel.transpose(order), tuple(np.flatnonzero(cosines[range(3), order] < 0).tolist()))
    return resample_kernel(kernel, np.array(own.spacing)[order].tolist(), grid.spacing) * grid.voxel_ml
