"""The delay, blood volume and noise of regional curves. Each curve's come from that curve alone."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.rate_table import RATES
from tracermap.kinetics.inputs.vascular import DELAY_SD, USUAL_VOLUME, USUAL_VOLUME_SD
from tracermap.kinetics.study import PerTiming, PetStudy
from tracermap.kinetics.vessels.arrival import Arrival, Expected, Terms, fit_arrival
from tracermap.kinetics.vessels.delays import DelayTable

_REACH = 8
_RATE_COUNT, _TRAPPED_RATE_COUNT = 16, 64
"""Ki and K1 of a precise curve need finer steps of the rate than delay and blood volume do."""
_LEAST_NOISE = 3e-3
"""As a share of the curve. A delay that lies between the table's misses a noise-free curve by as much."""
_FOR_COUNTING = 8.0
"""The log odds that noise is counting noise, before a curve is seen."""
_SPANNED_RATES, _MOST_SPANNED = (0.003, 1.5), 8


@dataclass(frozen=True)
class RegionNoise:
    """Both are (frames, curves)."""

    level: Array
    """The curves without their noise."""
    variance: Array


class RegionVessels:
    def __init__(self, study: PetStudy) -> None:
        self.study = study
        self.tables = PerTiming(self._table)
        self._terms, self._trapped_terms = PerTiming(self._reversible), PerTiming(self._trapped)

    def arrival(self, curves: Curves[Frames], *, trapped: bool = False) -> Arrival:
        frames, study = curves.timing, self.study
        terms = (self._trapped_terms if trapped else self._terms)(frames)
        free = study.own_volume(frames)
        volume, volume_sd = (USUAL_VOLUME, USUAL_VOLUME_SD) if free else (study.blood_volume, 0.0)
        expected = Expected(1 / (1 + (terms.delays / DELAY_SD) ** 2), volume, volume_sd)
        scale = 1 / np.sqrt(frames.variance(curves.values))
        least = _LEAST_NOISE**2 * np.mean((curves.values * scale) ** 2, axis=0)
        # What the best fit leaves is the noise, and it includes what the model cannot describe.
        rss = fit_arrival(terms, curves.values, scale, least, expected, 3).rss
        noise = np.maximum(rss / max(len(frames) - (5 if trapped else 7), 1), least)
        return fit_arrival(terms, curves.values, scale, noise, expected, _REACH)

    def _table(self, frames: Frames) -> DelayTable:
        return DelayTable.of(self.study.measured, frames, None if self.study.own_delay(frames) else self.study.delay)

    def _reversible(self, frames: Frames) -> Terms:
        return Terms.of(self.tables(frames), _RATE_COUNT, trapped=False)

    def _trapped(self, frames: Frames) -> Terms:
        return Terms.of(self.tables(frames), _TRAPPED_RATE_COUNT, trapped=True)


def region_noise(curves: Curves[Frames], convolved: Array, blood: Array) -> RegionNoise:
    """The noise is what no mixture of `convolved` (curves, frames, RATES) and `blood` (curves, frames) explains."""
    frames = curves.timing
    rates = np.searchsorted(RATES, np.geomspace(*_SPANNED_RATES, min(_MOST_SPANNED, len(frames) - 4)))
    terms = np.concatenate([convolved[..., rates], blood[..., None]], axis=2)
    if len(frames) > 2 * _MOST_SPANNED:
        terms = np.concatenate([terms, np.gradient(blood, frames.mid, axis=1)[..., None]], axis=2)
    freedom = len(frames) - terms.shape[2]

    def fitted(pattern: Array) -> tuple[Array, Array, Array]:
        """The curves without noise, their variance, and the restricted likelihood of such noise."""
        spread = np.sqrt(pattern)
        axes, sizes = np.linalg.qr(terms / spread.T[..., None])
        smooth = np.einsum("cft,ct->fc", axes, np.einsum("cft,fc->ct", axes, curves.values / spread)) * spread
        scale = np.sum((curves.values - smooth) ** 2 / pattern, axis=0) / freedom
        volume = np.log(np.abs(np.diagonal(sizes, axis1=1, axis2=2)) + 1e-300).sum(axis=1) + np.log(spread).sum(axis=0)
        return smooth, pattern * scale, -freedom / 2 * np.log(scale + 1e-300) - volume

    level = fitted(frames.variance(curves.values))[0]  # weights from the noisy curve would favour its low frames
    counting = frames.variance(level)
    # Large regions have so many counts that their noise is rather a share of each frame, from motion and calibration.
    relative = np.maximum(level / (level.max(axis=0) + 1e-300), 0.03) ** 2 * np.where(counting < 1e6, 1, 1e6)
    fits = [fitted(counting), fitted(relative)]
    is_relative = fits[1][2] > fits[0][2] + _FOR_COUNTING
    return RegionNoise(*(np.where(is_relative, fits[1][part], fits[0][part]) for part in (0, 1)))


def later(level: Array, frames: Frames) -> Array:
    """How curves (frames, n) change for each minute that they come later."""
    origin = min(frames.start[0], 0) - 1e-3
    return np.asarray(-np.gradient(np.r_[0 * level[:1], level], np.r_[origin, frames.mid], axis=0)[1:])
