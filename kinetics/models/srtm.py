"""The simplified reference tissue model, with k2' free in every curve or fixed for the study."""

import numpy as np

from tracermap.kinetics import automatic
from tracermap.kinetics.bases import REFERENCE_RATES, Bases, ReferenceBases, reference_tissue_fit
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, ModelError, Quantity, Status
from tracermap.kinetics.separable import Form
from tracermap.kinetics.study import DVR, K2, PetModel, Study


class Srtm(PetModel):
    title = "SRTM"
    summary = "The simplified reference tissue model was fitted to all frames by weighted least squares."
    citation = "Lammertsma AA, Hume SP. NeuroImage 1996;4:153-158; Gunn RN et al. NeuroImage 1997;6:279-287."
    bids_name = "SRTM"
    needs = ("reference",)
    outputs = (DVR, Quantity("r1", "1", "R1"), K2)

    def fit(self, block: Block[Frames]) -> Fit:
        design = self.design(block.timing, lambda frames: ReferenceBases.of(self.study, frames))
        return reference_tissue_fit(self.study, block, design)


class Srtm2(Srtm):
    title = "SRTM2"
    summary = "The simplified reference tissue model, with one k2' for the study, was fitted by weighted least squares."
    citation = "Wu Y, Carson RE. J Cereb Blood Flow Metab 2002;22:1440-1452."
    bids_name = "SRTM2"

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.k2_ref = self.estimated["k2_ref"] = automatic.k2_ref(study)
        if np.isinf(self.k2_ref):
            raise ModelError("SRTM2 cannot do without k2'. Give a rate or auto for --k2-ref.")

    def fit(self, block: Block[Frames]) -> Fit:
        solution = self.design(block.timing, self._bases).solve(Form.SINGLE, block.curves)
        r1, rate = solution.amplitudes[0], solution.rates[0]
        fitted = r1 * self._curves(rate, block.timing) if block.layout is None else None
        fit = Fit.of({"dvr": r1 * self.k2_ref / rate, "r1": r1, "k2": r1 * self.k2_ref}, fitted)
        return fit.require_positive("dvr").flag(solution.at_bound[0], Status.RATE_AT_BOUND)

    def _curves(self, rates: Array, frames: Frames) -> Array:
        reference = self.study.input
        return np.asarray(reference.means(frames)[:, None] + (self.k2_ref - rates) * reference.convolved(rates, frames))

    def _bases(self, frames: Frames) -> Bases:
        weights = frames.fit_weights(self.study.level(frames))
        return Bases.weighted(REFERENCE_RATES, self._curves(REFERENCE_RATES, frames), weights)
