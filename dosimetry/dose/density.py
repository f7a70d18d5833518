"""The density of tissue, from a CT or by assumption, and what the tissue is made of."""

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.curves import Array

SOFT_TISSUE = 1.04
"""g/mL, as are all densities here."""
LUNG = 0.26
"""Inflated lung (ICRU Report 46)."""
AIR = 0.0012
DENSEST_AIR = 0.05
"""-950 HU, the usual border between lung and air."""
LEAST_DENSITY = 0.25
"""For the methods without transport. In thinner tissue electrons leave the voxel, so its own density would inflate
its dose."""
_CORTICAL_BONE = 1.92
_DENSEST_SOFT_TISSUE = 1.08
"""About 100 HU, which the noise of a CT of the liver reaches."""


def from_hounsfield(hounsfield: Array) -> Array:
    """By the usual two lines, through air, water and cortical bone. NaN stays NaN."""
    density = np.interp(hounsfield, [-1000, 0, 40, 1500, 3000], [0, 1, SOFT_TISSUE, _CORTICAL_BONE, 2.8])
    return np.asarray(np.maximum(density, AIR), np.float32)


@compiled
def soft_and_bone(density: Array) -> Array:
    """The grams of soft tissue and of cortical bone in a mL, along a new last axis."""
    parts = np.empty((density.size, 2), np.float32)
    for index, grams in enumerate(density.ravel()):
        volume = max(grams - _DENSEST_SOFT_TISSUE, 0) / (_CORTICAL_BONE - _DENSEST_SOFT_TISSUE)
        parts[index, 1] = min(volume * _CORTICAL_BONE, grams)
        parts[index, 0] = grams - parts[index, 1]
    return parts.reshape((*density.shape, 2))
