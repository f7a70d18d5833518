"""Logan's plot and its multilinear rearrangements, with blood or a reference region.

From t* on, ∫C = DV·X − b·C. With blood, X is ∫Cp. With a reference region R it is ∫R + R/k2′, and DV becomes DVR.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tracermap.kinetics.core.contract import Fit, Setting
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import K2_REF, T_STAR
from tracermap.kinetics.core.regression import Arrangement, late_terms, regress_curves
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.srtm import estimate_k2_ref
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy

_SETTLED = 0.01
_LATEST_SHARE = 0.4
_FEWEST_FRAMES = 5


@dataclass(frozen=True)
class _Regressors:
    late: Array
    """The indices of the frames from t*."""
    terms: Array
    """From `late_terms`."""
    delivered: Array
    """X in those frames."""
    weights: Array


class Logan(PetModel):
    title = "Logan"
    summary = "The slope of Logan's plot was taken by unweighted least squares over the frames from t*."
    citation = "Logan J et al. J Cereb Blood Flow Metab 1990;10:740-747, and with a reference region 1996;16:834-840."
    options = (T_STAR, K2_REF)
    straight_aif = True
    graphical = True
    arrangement: ClassVar[Arrangement] = Arrangement.LOGAN

    def __init__(self, study: PetStudy, *, t_star: float | None = None, k2_ref: float | None = None) -> None:
        super().__init__(study)
        study.typical.timing.require_early_start()
        self.outputs = (study.input.kind.distribution_volume,)
        if study.input.kind is InputKind.REFERENCE:
            self.k2_ref = estimate_k2_ref(study) if k2_ref is None else k2_ref
            of_reference = {"k2_ref": Setting(self.k2_ref if np.isfinite(self.k2_ref) else "none", "/min", "k2′")}
        else:
            self.k2_ref, of_reference = np.inf, {}
        self.t_star = estimate_t_star(study, self.k2_ref) if t_star is None else t_star
        self.settings = {"t_star": Setting(self.t_star, "min", "t*"), **of_reference}
        self._regressors = PerTiming(self._late_regressors)

    def fit(self, curves: Curves[Frames]) -> Fit:
        late, tissue, name = self._regressors(curves.timing), self.study.tissue(curves), self.outputs[0].name
        slope, b = regress_curves(self.arrangement, tissue, late.terms, late.delivered, late.weights)
        return Fit.of({name: slope}, slope=slope, b=b).require_positive(name)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        regressors, tissue = self._regressors(curves.timing), self.study.tissue(curves)
        integrals = regressors.terms[len(regressors.late) :] @ tissue
        predicted = np.full(tissue.shape, np.nan)
        predicted[regressors.late] = np.outer(regressors.delivered, fit.parameters["slope"]) - integrals
        return self.study.with_blood(predicted / fit.parameters["b"], curves.timing)

    def plot(self, curves: Curves[Frames]) -> tuple[Array, Array]:
        """The points of Logan's plot, X/C and ∫C/C, for every frame."""
        tissue, frames = self.study.tissue(curves), curves.timing
        return _delivered(self.study, frames, self.k2_ref)[:, None] / tissue, frames.integration @ tissue / tissue

    def _late_regressors(self, frames: Frames) -> _Regressors:
        late = frames.after(self.t_star, 3)
        own_weights = frames.weight if self.arrangement is Arrangement.MA1 else None
        weights = np.ones(len(late)) if own_weights is None else own_weights[late]
        return _Regressors(late, late_terms(frames, late), _delivered(self.study, frames, self.k2_ref)[late], weights)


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
    inputs = (InputKind.REFERENCE,)


def estimate_t_star(study: PetStudy, k2_ref: float = np.inf) -> float:
    """The earliest start from which Logan's slope is within 1% of what any later start gives, up to 40% of the scan."""
    frames, curves = study.typical.timing, study.tissue(study.typical)
    frames.require(3)
    latest = int(np.searchsorted(frames.start, _LATEST_SHARE * frames.end[-1], "right")) - 1
    last = min(latest, len(frames) - _FEWEST_FRAMES)
    first = min(int(np.searchsorted(frames.start, 2.0)), max(last, 0))
    delivered = _delivered(study, frames, k2_ref)
    slopes = []
    for start in range(first, max(last, first) + 1):
        late = np.arange(start, len(frames))
        terms = late_terms(frames, late)
        slopes.append(regress_curves(Arrangement.LOGAN, curves, terms, delivered[late], np.ones(len(late)))[0])
    drift = [np.max(np.median(np.abs(np.array(slopes[i:]) / slope - 1), axis=1)) for i, slope in enumerate(slopes)]
    return float(frames.start[first + np.argmax(~(np.array(drift) > _SETTLED))])


def _delivered(study: PetStudy, frames: Frames, k2_ref: float) -> Array:
    """X in each frame. An infinite k2′ drops its term."""
    return np.asarray(study.input.curve.integral_means(frames) + study.input.curve.means(frames) / k2_ref)
