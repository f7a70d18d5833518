"""Convolution with a voxel dose kernel."""

from collections.abc import Sequence

import numpy as np

from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.dose.local import GRAY_PER_KEV
from tracermap.dosimetry.dose.transport.interactions import energy_absorption
from tracermap.dosimetry.nuclear_data import emissions
from tracermap.kinetics.core.curves import Array

_NEAR_CM = 3.0
"""Every electron stops within this, and few photons do."""
_MOST_BUILD_UP = 1.5
_LEAST_SHARE, _MOST_SHARE = 0.82, 1.1
"""Room for a cropped kernel and for other decay data. Lu-177 has 0.8 of what I-131 deposits so near."""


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


def energy_fault(kernel: Array, spacing: Sequence[float], nuclide: str) -> str | None:
    """How a soft-tissue kernel, in Gy per MBq·h/mL, differs from the nuclide's. It may leave out photons."""
    emitted, kev = emissions(nuclide), kernel * SOFT_TISSUE / GRAY_PER_KEV
    offsets = np.ix_(*[(np.arange(n) - n // 2) * mm / 10 for n, mm in zip(kernel.shape, spacing, strict=True)])
    near = float(kev[sum(offset**2 for offset in offsets) <= _NEAR_CM**2].sum())
    photons, charged = emitted.photons, emitted.charged_kev()
    absorbed = -np.expm1(-_MOST_BUILD_UP * energy_absorption(photons.kev) * _NEAR_CM)
    if not _LEAST_SHARE * charged < near < _MOST_SHARE * (charged + absorbed @ (photons.kev * photons.per_decay)):
        return f"it deposits {near:.3g} keV near each decay, but {nuclide}'s alpha and electron energy is {charged:.4g}"
    if kev.sum() > _MOST_SHARE * (total := charged + photons.total_kev):
        return f"it deposits {kev.sum():.3g} keV for each decay, but the whole energy of {nuclide} is {total:.4g} keV"
    return None
