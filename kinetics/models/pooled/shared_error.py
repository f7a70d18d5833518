"""The error that all of a study's curves share, which is mostly the input's.

No voxel can see it for noise, yet thousands would agree on whatever shape it favours. So it is measured on mean curves,
which have no noise to speak of, and taken out of every voxel.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.models.pooled.region_model import RegionModel


@dataclass(frozen=True)
class SharedError:
    minutes: Array
    ratio: Array
    """Of the measured curves to the fitted ones, at those times."""
    size: float
    """After the bolus, as a share of the curve."""

    @classmethod
    def of(cls, typical: Curves[Frames], regions: RegionModel) -> Self:
        frames, settings = typical.timing, regions.settings
        fit, posterior = regions.as_reversible(typical)
        fitted = regions.predict(fit, frames)
        # Before the tracer arrives, a ratio means nothing.
        excess = (typical.values - fitted) * fitted / (fitted**2 + (0.05 * fitted.max(axis=0)) ** 2)
        excess = np.clip(np.median(np.nan_to_num(excess), axis=1), -0.5, 1)
        size = float(np.sqrt(np.mean(excess[frames.mid >= min(settings.smooth_from, frames.mid[-1])] ** 2)))
        # Any mean of unlike tissues misses the model a little, most of all late, and that is no error of the input.
        late_share = np.interp(size, settings.shared_size_range, (0, 1))
        share = np.maximum(late_share, np.exp(-frames.mid / settings.shared_minutes))
        # A table's curves may miss it by their noise alone.
        beyond_noise = np.interp(np.median(posterior.model_error), settings.shared_error_range, (0, 1))
        return cls(frames.mid, 1 + share * excess, float(beyond_noise * late_share * size))

    def at(self, frames: Frames) -> Array:
        return np.asarray(np.interp(frames.mid, self.minutes, self.ratio))
