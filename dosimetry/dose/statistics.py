"""The figures that summarise a region's dose."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array


def biologically_effective(
    weighted: Array | float, absorbed: Array | float, rate: Array | float, alpha_beta: float, repair_rate: float
) -> Array:
    """BED for a dose rate that falls exponentially at `rate` (Dale, Br J Radiol 1985;58:515).

    An RBE raises only the linear term, so that takes the weighted dose.
    """
    return np.asarray(weighted + absorbed**2 / alpha_beta / (1 + repair_rate / rate))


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
