"""The simplified reference tissue model, C = R1·R + θ·(exp(−k2a·t) ⊗ R), with k2′ free or fixed for the study."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.bases import Bases
from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.contract import Fit, Quantity, Setting
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import K2_REF
from tracermap.kinetics.core.quantities import DVR, K2
from tracermap.kinetics.core.separable import Form, rate_grid
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.core.typical import brightest, means_by_retention
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy

_RATES = rate_grid(0.003, 1.0)


@dataclass(frozen=True)
class _Design:
    bases: Bases
    """The convolutions, less what the reference's own curve explains of them."""
    to_r1: Array
    """Takes a curve to the multiple of R that fits it best."""
    convolved_r1: Array
    """That multiple for each convolution."""


class _ReferenceTissue(PetModel):
    inputs = (InputKind.REFERENCE,)
    outputs = (DVR, Quantity("r1", "1", "R1"), K2)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        reference, frames, found = self.study.input.curve, curves.timing, fit.parameters
        bound = found["theta"] * reference.convolved(found["k2a"], frames)
        return np.asarray(np.outer(reference.means(frames), found["r1"]) + bound)


class Srtm(_ReferenceTissue):
    title = "SRTM"
    summary = "The simplified reference tissue model was fitted to all frames by weighted least squares."
    citation = "Lammertsma AA, Hume SP. NeuroImage 1996;4:153-158; Gunn RN et al. NeuroImage 1997;6:279-287."
    bids_name = "SRTM"

    def __init__(self, study: PetStudy) -> None:
        super().__init__(study)
        self._designs = PerTiming(self._design)

    def fit(self, curves: Curves[Frames]) -> Fit:
        design = self._designs(curves.timing)
        solution = design.bases.solve(Form.SINGLE, curves.values)
        k2a, theta = solution.rates[0], solution.amplitudes[0]
        overlap = np.interp(np.log(k2a), np.log(_RATES), design.convolved_r1)
        r1 = project(design.to_r1[None], curves.values)[0] - theta * overlap
        fit = Fit.of({"dvr": r1 + theta / k2a, "r1": r1, "k2": theta + r1 * k2a}, r1=r1, theta=theta, k2a=k2a)
        # A curve like the reference's has no rate to speak of, and none of its values depends on one.
        at_bound = solution.at_bound[0] & (np.abs(theta / k2a) > 0.01)
        return fit.require_positive("dvr").flag(at_bound, Status.RATE_AT_BOUND)

    def _design(self, frames: Frames) -> _Design:
        frames.require(4)
        reference, weights = self.study.input.curve.means(frames), frames.fit_weights(self.study.level(frames))
        convolved = self.study.input.curve.convolved(_RATES, frames)
        to_r1 = weights * reference / (weights @ reference**2)
        return _Design(Bases.weighted(_RATES, convolved, weights, reference), to_r1, to_r1 @ convolved)


class Srtm2(_ReferenceTissue):
    title = "SRTM2"
    summary = "The simplified reference tissue model, with one k2' for the study, was fitted by weighted least squares."
    citation = "Wu Y, Carson RE. J Cereb Blood Flow Metab 2002;22:1440-1452."
    bids_name = "SRTM2"
    options = (K2_REF,)
    parameter_count = 2

    def __init__(self, study: PetStudy, *, k2_ref: float | None = None) -> None:
        super().__init__(study)
        self.k2_ref = estimate_k2_ref(study) if k2_ref is None else k2_ref
        if np.isinf(self.k2_ref):
            raise ModelError("SRTM2 cannot do without k2'. Give a rate, or have it estimated.", "k2_ref")
        self.settings = {"k2_ref": Setting(self.k2_ref, "/min", "k2′")}
        self._bases = PerTiming(self._weighted_bases)

    def fit(self, curves: Curves[Frames]) -> Fit:
        solution = self._bases(curves.timing).solve(Form.SINGLE, curves.values)
        r1, k2a = solution.amplitudes[0], solution.rates[0]
        values = {"dvr": r1 * self.k2_ref / k2a, "r1": r1, "k2": r1 * self.k2_ref}
        fit = Fit.of(values, r1=r1, theta=r1 * (self.k2_ref - k2a), k2a=k2a)
        return fit.require_positive("dvr").flag(solution.at_bound[0], Status.RATE_AT_BOUND)

    def _weighted_bases(self, frames: Frames) -> Bases:
        reference = self.study.input.curve
        curves = reference.means(frames)[:, None] + (self.k2_ref - _RATES) * reference.convolved(_RATES, frames)
        return Bases.weighted(_RATES, curves, frames.fit_weights(self.study.level(frames)))


def estimate_k2_ref(study: PetStudy) -> float:
    """The reference's efflux rate by SRTM, from the curves that differ most from the reference and so show it best."""
    values = Srtm(study).fit(means_by_retention(brightest(study.sample))).values
    rate, contrast = values["k2"] / values["r1"], np.log(np.abs(values["dvr"])) ** 2
    usable = np.flatnonzero((rate > 0.005) & (rate < 3) & (contrast > 0.05**2))
    if not len(usable):
        raise ModelError("no curve differs enough from the reference to estimate k2'. Give its value.", "k2_ref")
    ranked = usable[np.argsort(rate[usable])]
    weight = np.cumsum(np.minimum(contrast[ranked], 1))
    return float(rate[ranked[np.searchsorted(weight, weight[-1] / 2)]])
