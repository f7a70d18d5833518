"""One-tissue curves with a DV of 1, from which all shapes are made, for either kind of input."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.rate_table import CurveAtRate, interpolate_rates
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.models.pooled.settings import PooledSettings

RATES = np.geomspace(2e-4, 8, 72)
"""Where the curves are tabulated, per minute. They reach past every shape of the grid."""


@dataclass(frozen=True)
class FromPlasma:
    """The curve of rate α is α·(exp(−αt) ⊗ Cp)."""

    input: InputFunction
    ideal_mismatch: float
    least_mismatch: float = 0.0
    least_observed: float = 0.0
    log_sd: float = 0.0

    def unit_curves(self, frames: Frames) -> Array:
        """Shaped (frames, RATES)."""
        return np.asarray(self.input.curve.convolved(RATES, frames) * RATES)

    def blood(self, frames: Frames, level: Array) -> Array:
        return self.input.whole_blood.means(frames)


@dataclass(frozen=True)
class FromReference:
    """The same curves from a reference region that has two tissues of its own. `docs/methods.md` derives them."""

    input: InputFunction
    shape: Array
    """The reference's ln β₁, ln β₂ and logit of its slow share."""
    log_sd: float
    """The standard deviation that the shape's uncertainty adds to ln DVR."""
    settings: PooledSettings

    @property
    def ideal_mismatch(self) -> float:
        return self.settings.ideal_mismatch_reference

    @property
    def least_mismatch(self) -> float:
        return self.settings.ideal_mismatch_reference

    @property
    def least_observed(self) -> float:
        return self.settings.least_observed_reference

    def unit_curves(self, frames: Frames) -> Array:
        convolved = interpolate_rates(self.input.curve.convolved(RATES, frames), RATES)
        return curves_from_reference(self.input.curve.means(frames), convolved, RATES, self.shape)

    def blood(self, frames: Frames, level: Array) -> Array:
        """The bolus, as the tissue's upslope shows it."""
        fading = np.exp(-frames.mid / self.settings.bolus_minutes)
        return np.asarray(self.settings.bolus_height * np.gradient(level, frames.mid) * fading)


Tissue = FromPlasma | FromReference


def curves_from_reference(reference: Array, convolved: CurveAtRate, rates: Array, shape: Array) -> Array:
    """Curves (points, rates) with a DVR of 1, from the reference (points) and its convolutions."""
    slow, fast, share = np.exp(shape[0]), np.exp(shape[1]), expit(shape[2])
    zero = slow * fast / (share * slow + (1 - share) * fast)
    if np.abs(rates / zero - 1).min() < 2e-3:  # the two terms below cancel where a rate equals it
        zero *= 1.004
    first = (slow - zero) * (fast - zero) / (rates - zero) * convolved(np.log(zero))[:, None]
    second = (slow - rates) * (fast - rates) / (zero - rates) * convolved(np.log(rates)).T
    return np.asarray((reference[:, None] + first + second) * rates * zero / (slow * fast))
