"""The ratio of tissue to reference over a late window."""

import numpy as np

from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.contract import Fit, Quantity, Setting
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import T_STAR
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.study import PetModel, PetStudy

_WINDOW = 20.0
"""Minutes, at the end of the scan, unless t* is given."""


class Suvr(PetModel):
    title = "SUVR"
    summary = "The mean activity over the frames from t* was divided by the reference region's."
    citation = "Lopresti BJ et al. J Nucl Med 2005;46:1959-1972."
    bids_name = "SUVR"
    inputs = (InputKind.REFERENCE,)
    options = (T_STAR,)
    outputs = (Quantity("suvr", "1", "SUVR"),)
    integrates_input = False
    graphical = True

    def __init__(self, study: PetStudy, *, t_star: float | None = None) -> None:
        super().__init__(study)
        self.reference = study.input.scanned
        frames = self.reference.timing
        last_window = float(frames.start[np.argmin(np.abs(frames.start - (frames.end[-1] - _WINDOW)))])
        self.t_star = last_window if t_star is None else t_star
        self.settings = {"t_star": Setting(self.t_star, "min", "t*")}
        self.late = frames.after(self.t_star, 1)
        self.reference_mean = float(self._window(frames) @ self.reference.values[:, 0])
        if not self.reference_mean > 0:
            raise ModelError("the reference region has no activity after t*. Choose another.", "reference")

    def fit(self, curves: Curves[Frames]) -> Fit:
        frames, window = curves.timing, self._window(curves.timing)
        reference = self.reference_mean
        if len(frames) != len(self.reference.timing):  # the curve lacks frames, so the reference must lack them too
            reference = float(window @ self.study.input.curve.means(frames))
        return Fit.of({"suvr": project(window[None] / reference, curves.values)[0]})

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        predicted = np.full(curves.values.shape, np.nan)
        if len(curves.timing) == len(self.reference.timing):
            predicted[self.late] = self.reference.values[self.late] * fit.values["suvr"]
        return predicted

    def _window(self, frames: Frames) -> Array:
        # A bed that was scanned a little before the reference's still belongs to the same pass.
        late = self.late if len(frames) == len(self.reference.timing) else frames.after(self.t_star, 1)
        weights = np.zeros(len(frames))
        weights[late] = frames.duration[late]
        return np.asarray(weights / weights.sum())
