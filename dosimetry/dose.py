"""Absorbed dose from time-integrated activity, and the figures that summarise it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.model import Array, ModelError

SOFT_TISSUE = 1.04
"""g/mL."""
LEAST_DENSITY = 0.25
"""About that of inflated lung. In air, electrons leave the voxel, so a lower density would only inflate its dose."""
ELECTRON_KEV = {"Lu-177": 147.9, "I-131": 191.9, "Y-90": 933.1}
"""Mean energy of electrons per decay (ICRP 107)."""

_JOULES_PER_KEV = 1.602176634e-16
_DECAYS_PER_MBQ_H = 3.6e9


def local_gray(nuclide: str) -> float:
    """Gy in soft tissue per MBq·h/mL, when electrons stay where they are emitted and photons are left out."""
    if nuclide not in ELECTRON_KEV:
        raise ModelError(f"local deposition is known for {', '.join(ELECTRON_KEV)}, not {nuclide}. Give a --kernel.")
    return _DECAYS_PER_MBQ_H * ELECTRON_KEV[nuclide] * _JOULES_PER_KEV / (SOFT_TISSUE * 1e-3)


def density(hounsfield: Array) -> Array:
    """g/mL by the usual two lines, through air, water and cortical bone. Soft tissue where the CT has no value."""
    value = np.interp(hounsfield, [-1000, 0, 40, 1500, 3000], [0, 1, SOFT_TISSUE, 1.92, 2.8])
    return np.where(np.isfinite(hounsfield), np.maximum(value, LEAST_DENSITY), SOFT_TISSUE)


def resample_kernel(kernel: Array, spacing: Sequence[float], new_spacing: Sequence[float]) -> Array:
    """The dose to each voxel per decay in the central one, on another grid, with the same total energy.

    A new source voxel's decays are shared among the old voxels that it overlaps, and the energy that each old voxel
    then receives among the new voxels that it overlaps.
    """
    for axis, (old, new) in enumerate(zip(spacing, new_spacing, strict=True)):
        if abs(new / old - 1) < 1e-3:
            continue
        half = kernel.shape[axis] // 2
        reach = int(np.ceil((half + 1) * old / new)) + 1
        offsets = (np.arange(-reach, reach + 1) * new)[:, None] - np.arange(-half, half + 1) * old
        wide = max(old, new)
        # Onto a coarser grid this is linear sharing. Onto a finer one the old voxel's box is kept, not widened.
        share = (
            np.maximum(1 - np.abs(offsets) / wide, 0)
            if new > old
            else np.clip((old + new) / 2 - np.abs(offsets), 0, new)
        )
        kernel = np.moveaxis(np.tensordot(share / share.sum(axis=0) * old / new, kernel, (1, axis)), 0, axis)
    return kernel


def convolve(source: Array, kernel: Array) -> Array:
    from scipy.signal import fftconvolve

    return np.asarray(np.maximum(fftconvolve(source, kernel.astype(source.dtype), mode="same"), 0))


def biologically_effective(dose: Array, rate: float, alpha_beta: float, repair_rate: float) -> Array:
    """BED for a dose rate that falls exponentially at `rate` (Dale, Br J Radiol 1985;58:515)."""
    return np.asarray(dose * (1 + dose / alpha_beta * rate / (rate + repair_rate)))


@dataclass(frozen=True)
class DoseVolume:
    """The doses of a region's voxels, in ascending order."""

    doses: Array

    def covering(self, percent: float) -> float:
        """The least dose in the hottest `percent` of the volume: D98 for 98."""
        place = (1 - percent / 100) * (len(self.doses) - 1)
        return float(np.interp(place % 1, [0, 1], np.resize(self.doses[int(place) : int(place) + 2], 2)))

    def percent_above(self, levels: Array) -> Array:
        return np.asarray(100 * (1 - np.searchsorted(self.doses, levels.astype(self.doses.dtype)) / len(self.doses)))
