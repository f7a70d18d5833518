"""Logan's plot and its multilinear rearrangements, with blood or a reference region."""

from typing import ClassVar

import numpy as np

from tracermap.kinetics import automatic
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit
from tracermap.kinetics.regression import Arrangement, late_terms, regress_curves
from tracermap.kinetics.study import PetModel, Study


class Logan(PetModel):
    title = "Logan"
    summary = "The slope of Logan's plot was taken by unweighted least squares over the frames from t*."
    citation = "Logan J et al. J Cereb Blood Flow Metab 1990;10:740-747, and with a reference region 1996;16:834-840."
    bids_name = "Logan"
    straight_aif = True
    arrangement: ClassVar[Arrangement] = Arrangement.LOGAN

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        study.typical.timing.require_early_start()
        self.outputs = (study.target, study.target.sd)
        self.k2_ref = np.inf
        if study.blood is None:
            self.k2_ref = self.estimated["k2_ref"] = automatic.k2_ref(study)
        self.t_star = self.estimated["t_star"] = automatic.t_star(study, self.k2_ref)

    def fit(self, block: Block[Frames]) -> Fit:
        late, terms, delivered, weights = self.design(block.timing, self._design)
        tissue, name = self.study.tissue(block), self.study.target.name
        slope, error, time = regress_curves(self.arrangement, tissue, terms, delivered, weights)
        fit = Fit.of({name: slope, f"{name}_sd": error})
        if block.layout is None:
            fitted = np.full(tissue.shape, np.nan)
            fitted[late] = (np.outer(delivered, slope) - terms[len(late) :] @ tissue) / time
            fit.fitted = self.study.measured(fitted, block.timing)
        return fit.require_positive(name)

    def plot(self, block: Block[Frames]) -> tuple[Array, Array]:
        """The points of Logan's plot, for every frame."""
        tissue = self.study.tissue(block)
        return self._delivered(block.timing)[:, None] / tissue, block.timing.integration @ tissue / tissue

    def _delivered(self, frames: Frames) -> Array:
        return np.asarray(self.study.input.integral_means(frames) + self.study.input.means(frames) / self.k2_ref)

    def _design(self, frames: Frames) -> tuple[Array, Array, Array, Array]:
        late = frames.after(self.t_star, 3)
        weighted = self.arrangement is Arrangement.MA1 and frames.weight is not None
        weights = frames.weight[late] if weighted and frames.weight is not None else np.ones(len(late))
        return late, late_terms(frames, late), self._delivered(frames)[late], weights


class Ma0(Logan):
    title = "MA0"
    summary = (
        "The tissue's integral was regressed on the input's integral and the tissue curve over the frames from t*."
    )
    bids_name = "MA0"
    arrangement = Arrangement.MA0


class Ma1(Logan):
    title = "MA1"
    summary = "The tissue curve was regressed on its own integral and the input's over the frames from t*."
    citation = "Ichise M, Toyama H, Innis RB, Carson RE. J Cereb Blood Flow Metab 2002;22:1271-1281."
    bids_name = "MA1"
    arrangement = Arrangement.MA1


class Mrtm2(Ma1):
    title = "MRTM2"
    summary = "The multilinear reference tissue model, with one k2' for the study, was fitted to the frames from t*."
    citation = "Ichise M et al. J Cereb Blood Flow Metab 2003;23:1096-1112."
    bids_name = "MRTM2"
    needs = ("reference",)
