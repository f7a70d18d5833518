"""Patlak's plot for irreversible tracers: C/Cp = Ki·∫Cp/Cp + V."""

import numpy as np

from tracermap.kinetics.compiled import in_pieces, project
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, ModelError, Quantity
from tracermap.kinetics.study import PetModel, Study


class Patlak(PetModel):
    title = "Patlak"
    summary = "The slope of Patlak's plot was taken by unweighted least squares over the frames from t*."
    citation = "Patlak CS, Blasberg RG, Fenstermacher JD. J Cereb Blood Flow Metab 1983;3:1-7, and 1985;5:584-590."
    bids_name = "Patlak"

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        ki = Quantity("ki", "mL/cm^3/min" if study.blood else "1/min", "Ki")
        self.outputs = (ki, ki.sd, Quantity("intercept", "mL/cm^3" if study.blood else "1", "Patlak intercept"))
        self.t_star = self.estimated["t_star"] = self._straight_from() if study.t_star is None else study.t_star

    def fit(self, block: Block[Frames]) -> Fit:
        terms, solver, late = self.design(block.timing, lambda frames: self._design(frames, self.t_star))

        def solve(curves: Array) -> Array:
            rows = project(solver, curves)
            rows[2] = np.sqrt(sum(row * row for row in rows[2:]))
            return rows[:3]

        ki, intercept, error = in_pieces(solve, self.study.tissue(block))
        fit = Fit.of({"ki": ki, "ki_sd": error, "intercept": intercept})
        if block.layout is None:
            fitted = np.full(block.curves.shape, np.nan)
            fitted[late] = terms @ np.array([ki, intercept])
            fit.fitted = self.study.measured(fitted, block.timing)
        return fit

    def _design(self, frames: Frames, t_star: float) -> tuple[Array, Array, Array]:
        """The regressors, and a matrix that gives slope, intercept, and residuals scaled to the slope's error."""
        late = frames.after(t_star, 3)
        terms = np.column_stack([self.study.input.integral_means(frames), self.study.input.means(frames)])[late]
        if terms[:, 1].min() <= 0:
            raise ModelError("the input is zero in a frame after t*, so Patlak's plot is undefined. Check --t-star.")
        plotted = terms / terms[:, 1:]
        line = np.linalg.pinv(plotted)
        residuals = (
            np.linalg.qr(plotted, mode="complete")[0][:, 2:].T * np.linalg.norm(line[0]) / np.sqrt(len(late) - 2)
        )
        return terms, np.r_[line, residuals] / terms[:, 1] @ np.eye(len(frames))[late], late

    def _straight_from(self) -> float:
        """The earliest start, from a sixth to half of the scan, after which the study's slope changes by under 2%."""
        frames, curve = self.study.typical.timing, self.study.tissue(self.study.typical).mean(axis=1)
        frames.require(3)
        usable = frames.start[: max(len(frames) - 4, 1)]
        starts = usable[(usable >= frames.end[-1] / 6) & (usable <= frames.end[-1] / 2)]
        starts = starts if len(starts) else usable[[0 if usable[0] > frames.end[-1] / 2 else -1]]
        slopes = np.array([self._design(frames, start)[1][0] @ curve for start in starts])
        settled = [np.all(np.abs(slopes[index:] - slope) <= 0.02 * abs(slope)) for index, slope in enumerate(slopes)]
        return float(starts[np.argmax(settled)])
