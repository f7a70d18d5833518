"""The ratio of tissue to reference over a late window."""

import numpy as np

from tracermap.kinetics.compiled import project
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, ModelError, Quantity
from tracermap.kinetics.study import PetModel, Study

_WINDOW = 20.0


class Suvr(PetModel):
    title = "SUVR"
    summary = "The mean activity over the frames from t* was divided by the reference region's."
    citation = "Lopresti BJ et al. J Nucl Med 2005;46:1959-1972."
    bids_name = "SUVR"
    needs = ("reference",)
    outputs = (Quantity("suvr", "1", "SUVR"),)

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        assert study.reference is not None
        self.reference, frames = study.reference, study.reference.timing
        last_window = float(frames.start[np.argmin(np.abs(frames.start - (frames.end[-1] - _WINDOW)))])
        self.t_star = self.estimated["t_star"] = last_window if study.t_star is None else study.t_star
        self.late = frames.after(self.t_star, 1)
        self.level = float(self._window(frames) @ self.reference.curves[:, 0])
        if not self.level > 0:
            raise ModelError("the reference region has no activity after t*. Check --reference.")

    def fit(self, block: Block[Frames]) -> Fit:
        ratio = project(self._window(block.timing)[None] / self.level, block.curves)[0]
        fit = Fit.of({"suvr": ratio})
        if block.layout is None and len(block.timing) == len(self.reference.timing):
            fit.fitted = np.full(block.curves.shape, np.nan)
            fit.fitted[self.late] = self.reference.curves[self.late] * ratio
        return fit

    def _window(self, frames: Frames) -> Array:
        # A bed that was scanned a little before the reference's still belongs to the same pass.
        late = self.late if len(frames) == len(self.reference.timing) else frames.after(self.t_star, 1)
        weights = np.zeros(len(frames))
        weights[late] = frames.duration[late]
        return np.asarray(weights / weights.sum())
