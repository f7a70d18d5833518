"""One-tissue curves with a DV of 1, from which all shapes are made, for either kind of input."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.neighbourhood import Basis
from tracermap.kinetics.core.rate_table import RATES, CurveAtRate, interpolate_rates
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.study import PerTiming, PetStudy
from tracermap.kinetics.vessels.delays import DelayTable
from tracermap.kinetics.vessels.regions import RegionVessels, later
from tracermap.kinetics.vessels.voxels import basis_with_blood


@dataclass(frozen=True)
class FromPlasma:
    """The curve of rate α is α·(exp(−αt) ⊗ Cp). A `lag` is in minutes after the study's delay."""

    vessels: RegionVessels
    settings: PooledSettings
    least_observed = 0.0

    @property
    def tables(self) -> PerTiming[Frames, DelayTable]:
        return self.vessels.tables

    @property
    def ideal_mismatch(self) -> float:
        return self.settings.ideal_mismatch_plasma

    @property
    def least_mismatch(self) -> float:
        return self.settings.least_mismatch

    @property
    def spill_sd(self) -> float:
        """What blood and adjacent tissue that holds metabolites add to a voxel's value."""
        return self.settings.spill_dv

    def unit_curves(self, frames: Frames, lag: float) -> Array:
        """Shaped (frames, RATES)."""
        return np.asarray(self._at(frames, lag).convolved[0] * RATES)

    def blood(self, frames: Frames, lag: float, level: Array) -> Array:
        return np.asarray(self._at(frames, lag).blood[0])

    def _at(self, frames: Frames, lag: float) -> DelayTable:
        return self.tables(frames).at(np.array([self.vessels.study.delay + lag]))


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

    @property
    def blood_share(self) -> float:
        """The likely share of blood in the reference's area, which grows as the reference clears faster."""
        slow, fast, share = np.exp(self.shape[0]), np.exp(self.shape[1]), expit(self.shape[2])
        return float(self.settings.blood_minutes * (share * slow + (1 - share) * fast))

    @property
    def spill_sd(self) -> float:
        return self.settings.spill_of_blood * self.blood_share

    def added_sd(self, dvr: Array) -> Array:
        """From the reference's uncertain kinetics, and from the blood that dilutes every contrast with it."""
        return np.asarray(np.hypot(dvr * self.log_sd, (dvr - 1) * self.blood_share))

    def unit_curves(self, frames: Frames, lag: float) -> Array:
        convolved = interpolate_rates(self.input.curve.convolved(RATES, frames), RATES)
        return curves_from_reference(self.input.curve.means(frames), convolved, RATES, self.shape)

    def blood(self, frames: Frames, lag: float, level: Array) -> Array:
        """The bolus, as the tissue's upslope shows it."""
        fading = np.exp(-frames.mid / self.settings.bolus_minutes)
        return np.asarray(self.settings.bolus_height * np.gradient(level, frames.mid) * fading)


Tissue = FromPlasma | FromReference


def basis_for(study: PetStudy, tissue: Tissue, frames: Frames) -> Basis:
    if isinstance(tissue, FromPlasma):
        return basis_with_blood(study, tissue.tables, frames)
    level, (slowest, fastest) = study.level(frames), tissue.settings.spanned_rates
    unit = tissue.unit_curves(frames, 0)[:, (slowest < RATES) & (fastest > RATES)]
    return Basis.spanning(
        np.column_stack([unit, tissue.blood(frames, 0, level), later(level[:, None], frames)]), level, frames
    )


def curves_from_reference(reference: Array, convolved: CurveAtRate, rates: Array, shape: Array) -> Array:
    """Curves (points, rates) with a DVR of 1, from the reference (points) and its convolutions."""
    slow, fast, share = np.exp(shape[0]), np.exp(shape[1]), expit(shape[2])
    zero = slow * fast / (share * slow + (1 - share) * fast)
    if np.abs(rates / zero - 1).min() < 2e-3:  # the two terms below cancel where a rate equals it
        zero *= 1.004
    first = (slow - zero) * (fast - zero) / (rates - zero) * convolved(np.log(zero))[:, None]
    second = (slow - rates) * (fast - rates) / (zero - rates) * convolved(np.log(rates)).T
    return np.asarray((reference[:, None] + first + second) * rates * zero / (slow * fast))
