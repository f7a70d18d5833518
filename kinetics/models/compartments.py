"""One- and two-tissue compartment models, by weighted least squares on basis functions."""

import numpy as np

from tracermap.kinetics.bases import Bases
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Block, Fit, Quantity, Status
from tracermap.kinetics.separable import Form, Solution, rate_grid
from tracermap.kinetics.study import DV, K1, K2, PetModel, Study

_RATES = rate_grid(0.001, 3.0)


class OneTissue(PetModel):
    title = "One-tissue compartment model"
    summary = "The one-tissue compartment model was fitted to all frames by weighted least squares."
    citation = "Gunn RN, Gunn SR, Cunningham VJ. J Cereb Blood Flow Metab 2001;21:635-652."
    bids_name = "1TCM"
    needs = ("blood",)
    corrects_blood = True

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.outputs = (DV, K1, K2)

    def fit(self, block: Block[Frames]) -> Fit:
        solution = self.design(block.timing, self._bases).solve(Form.SINGLE, self.study.tissue(block))
        k1, k2 = solution.amplitudes[0], solution.rates[0]
        return self._finish(Fit.of({"dv": k1 / k2, "k1": k1.copy(), "k2": k2.copy()}), solution, block)

    def _bases(self, frames: Frames) -> Bases:
        frames.require(len(self.outputs))
        weights = frames.fit_weights(self.study.level(frames))
        return Bases.weighted(_RATES, self.study.input.convolved(_RATES, frames), weights)

    def _finish(self, fit: Fit, solution: Solution, block: Block[Frames]) -> Fit:
        if block.layout is None:
            pairs = zip(solution.amplitudes, solution.rates, strict=True)
            tissue = np.sum([size * self.study.input.convolved(rate, block.timing) for size, rate in pairs], axis=0)
            fit.fitted = self.study.measured(tissue, block.timing)
        # At the slowest rate DV is only that bound's reciprocal. The influx constants still stand.
        trapped = solution.rates[0] <= _RATES[1] * 1.0001
        fit.require_positive("dv").flag(np.logical_or.reduce(solution.at_bound), Status.RATE_AT_BOUND)
        fit.values["dv"][trapped] = np.nan
        return fit


class TwoTissue(OneTissue):
    title = "Two-tissue compartment model"
    summary = "The reversible two-tissue compartment model was fitted to all frames by weighted least squares."
    bids_name = "2TCM"

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.outputs = (DV, K1, K2, Quantity("k3", "1/min", "k3"), Quantity("k4", "1/min", "k4"))

    def fit(self, block: Block[Frames]) -> Fit:
        bases, tissue = self.design(block.timing, self._bases), self.study.tissue(block)
        both = bases.solve(Form.SUM, tissue)
        # Noise can fake a trace of trapped tracer, which would cost the whole DV. It must pass an F-test at 0.1%.
        significant = 1 - 0.001 ** (2 / max(len(tissue) - 4, 1))
        solution = both.or_else(bases.solve(Form.SINGLE, tissue), np.where(both.at_bound[0], significant, 1e-6))
        (slow, fast), (a, b) = solution.rates, solution.amplitudes
        k2 = (a * slow + b * fast) / (a + b)
        k4 = np.where(b > 0, slow * fast / k2, np.nan)  # one tissue explains the curve, so there is no k4
        k3 = np.where(b > 0, slow + fast - k2 - k4, 0)
        values = {"dv": a / slow + b / fast, "k1": a + b, "k2": k2, "k3": k3, "k4": k4}
        return self._finish(Fit.of(values), solution, block)
