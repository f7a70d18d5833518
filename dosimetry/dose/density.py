"""The density of tissue, from a CT or by assumption."""

import numpy as np

from tracermap.kinetics.core.curves import Array

SOFT_TISSUE = 1.04
"""g/mL."""
LEAST_DENSITY = 0.25
"""About that of inflated lung. In air, electrons leave the voxel, so a lower density would only inflate its dose."""


def density(hounsfield: Array) -> Array:
    """g/mL by the usual two lines, through air, water and cortical bone. Soft tissue where the CT has no value."""
    value = np.interp(hounsfield, [-1000, 0, 40, 1500, 3000], [0, 1, SOFT_TISSUE, 1.92, 2.8])
    return np.where(np.isfinite(hounsfield), np.maximum(value, LEAST_DENSITY), SOFT_TISSUE)
