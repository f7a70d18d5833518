"""Patlak's plot for irreversible tracers: C/Cp = Ki·∫Cp/Cp + V."""

from functools import partial

import numpy as np

from tracermap.kinetics.core.compiled import in_pieces, project
from tracermap.kinetics.core.contract import Fit, Quantity, Setting
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import TOLERANCE, Frames
from tracermap.kinetics.core.options import T_STAR
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy

_KI_UNITS = {InputKind.PLASMA: "mL/cm^3/min", InputKind.REFERENCE: "1/min"}


class Patlak(PetModel):
    title = "Patlak"
    summary = "The slope of Patlak's plot was taken by unweighted least squares over the frames from t*."
    citation = "Patlak CS, Blasberg RG, Fenstermacher JD. J Cereb Blood Flow Metab 1983;3:1-7, and 1985;5:584-590."
    options = (T_STAR,)

    def __init__(self, study: PetStudy, *, t_star: float | None = None) -> None:
        super().__init__(study)
        kind = study.input.kind
        ki = Quantity("ki", _KI_UNITS[kind], "Ki")
        self.outputs = (ki, Quantity("intercept", kind.distribution_volume.units, "Patlak intercept"))
        self.t_star = self._straight_from() if t_star is None else t_star
        self.settings = {"t_star": Setting(self.t_star, "min", "t*")}
        self._solvers = PerTiming(self._solver)

    def fit(self, curves: Curves[Frames]) -> Fit:
        ki, intercept = in_pieces(partial(project, self._solvers(curves.timing)), self.study.tissue(curves))
        return Fit.of({"ki": ki, "intercept": intercept})

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        frames = curves.timing
        line = self._regressors(frames) @ np.array([fit.values["ki"], fit.values["intercept"]])
        return self.study.with_blood(np.where(frames.start[:, None] >= self.t_star - TOLERANCE, line, np.nan), frames)

    def _regressors(self, frames: Frames) -> Array:
        return np.column_stack([self.study.input.curve.integral_means(frames), self.study.input.curve.means(frames)])

    def _solver(self, frames: Frames, t_star: float | None = None) -> Array:
        """The matrix that takes a curve to its slope and its intercept."""
        late = frames.after(self.t_star if t_star is None else t_star, 3)
        terms = self._regressors(frames)[late]
        if terms[:, 1].min() <= 0:
            raise ModelError(
                "the input is zero in a frame after t*, so Patlak's plot is undefined. Check t*.", "t_star"
            )
        return np.asarray(np.linalg.pinv(terms / terms[:, 1:]) / terms[:, 1] @ np.eye(len(frames))[late])

    def _straight_from(self) -> float:
        """The earliest start, from a sixth to half of the scan, after which the study's slope changes by under 2%."""
        frames, curve = self.study.typical.timing, self.study.tissue(self.study.typical).mean(axis=1)
        frames.require(3)
        usable = frames.start[: max(len(frames) - 4, 1)]
        starts = usable[(usable >= frames.end[-1] / 6) & (usable <= frames.end[-1] / 2)]
        starts = starts if len(starts) else usable[[0 if usable[0] > frames.end[-1] / 2 else -1]]
        slopes = np.array([self._solver(frames, start)[0] @ curve for start in starts])
        settled = [np.all(np.abs(slopes[index:] - slope) <= 0.02 * abs(slope)) for index, slope in enumerate(slopes)]
        return float(starts[np.argmax(settled)])
