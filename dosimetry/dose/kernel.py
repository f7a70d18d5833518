"""Convolution with a voxel dose kernel."""

from collections.abc import Sequence

import numpy as np

from tracermap.kinetics.core.curves import Array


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
