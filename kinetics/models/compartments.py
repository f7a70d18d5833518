"""One- and two-tissue compartment models, by weighted least squares on basis functions.

Two tissues give C = a·E(α₁) + b·E(α₂), where E(α) = exp(−αt) ⊗ Cp. One tissue has only the first term.
"""

import numpy as np

from tracermap.kinetics.core.bases import Bases
from tracermap.kinetics.core.contract import Fit, Quantity
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import DV, K1, K2
from tracermap.kinetics.core.separable import Form, Solution, rate_grid
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy

_RATES = rate_grid(0.001, 3.0)


class OneTissue(PetModel):
    title = "One-tissue compartment model"
    summary = "The one-tissue compartment model was fitted to all frames by weighted least squares."
    citation = "Gunn RN, Gunn SR, Cunningham VJ. J Cereb Blood Flow Metab 2001;21:635-652."
    bids_name = "1TCM"
    inputs = (InputKind.PLASMA,)
    corrects_blood = True
    outputs: tuple[Quantity, ...] = (DV, K1, K2)

    def __init__(self, study: PetStudy) -> None:
        super().__init__(study)
        self._bases = PerTiming(self._weighted_bases)

    def fit(self, curves: Curves[Frames]) -> Fit:
        solution = self._bases(curves.timing).solve(Form.SINGLE, self.study.tissue(curves))
        k1, k2 = solution.amplitudes[0], solution.rates[0]
        return _checked({"dv": k1 / k2, "k1": k1, "k2": k2}, solution)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        terms = zip(fit.parameters["amplitudes"], fit.parameters["rates"], strict=True)
        tissue = np.sum([size * self.study.input.curve.convolved(rate, curves.timing) for size, rate in terms], axis=0)
        return self.study.with_blood(tissue, curves.timing)

    def _weighted_bases(self, frames: Frames) -> Bases:
        frames.require(len(self.outputs))
        weights = frames.fit_weights(self.study.level(frames))
        return Bases.weighted(_RATES, self.study.input.curve.convolved(_RATES, frames), weights)


class TwoTissue(OneTissue):
    title = "Two-tissue compartment model"
    summary = "The reversible two-tissue compartment model was fitted to all frames by weighted least squares."
    bids_name = "2TCM"
    outputs = (DV, K1, K2, Quantity("k3", "1/min", "k3"), Quantity("k4", "1/min", "k4"))

    def fit(self, curves: Curves[Frames]) -> Fit:
        bases, tissue = self._bases(curves.timing), self.study.tissue(curves)
        both = bases.solve(Form.SUM, tissue)
        # Noise can fake a trace of trapped tracer, which would cost the whole DV. It must pass an F-test at 0.1%.
        significant = 1 - 0.001 ** (2 / max(len(tissue) - 4, 1))
        solution = both.or_else(bases.solve(Form.SINGLE, tissue), np.where(both.at_bound[0], significant, 1e-6))
        (slow, fast), (a, b) = solution.rates, solution.amplitudes
        k2 = (a * slow + b * fast) / (a + b)
        k4 = np.where(b > 0, slow * fast / k2, np.nan)  # one tissue explains the curve, so there is no k4
        k3 = np.where(b > 0, slow + fast - k2 - k4, 0)
        return _checked({"dv": a / slow + b / fast, "k1": a + b, "k2": k2, "k3": k3, "k4": k4}, solution)


def _checked(values: dict[str, Array], solution: Solution) -> Fit:
    fit = Fit.of(values, amplitudes=solution.amplitudes, rates=solution.rates).require_positive("dv")
    fit = fit.flag(np.logical_or.reduce(solution.at_bound), Status.RATE_AT_BOUND)
    # At the slowest rate DV is only that bound's reciprocal. The influx constants still stand.
    trapped = solution.rates[0] <= _RATES[1] * 1.0001
    return fit.with_values({"dv": np.where(trapped, np.nan, fit.values["dv"])})
