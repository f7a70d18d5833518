"""A PET model and a therapy model, written against tracermap's public interface alone."""

import numpy as np
from numpy.typing import NDArray

from tracermap.dosimetry import TIAC, Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics import Curves, Fit, Frames, InputKind, ModelOption, PetModel, PetStudy, Quantity, Setting

Array = NDArray[np.float64]


class FractionalUptake(PetModel):
    """The fractional uptake rate: late activity over the integral of the input."""

    title = "Fractional uptake rate"
    summary = "The activity at the end of the scan was divided by the integral of the input."
    bids_name = "FUR"
    inputs = (InputKind.PLASMA,)
    options = (ModelOption("window", "How much of the scan's end to use, such as 20min.", 10.0, units="min"),)
    outputs = (Quantity("fur", "1/min", "FUR"),)

    def __init__(self, study: PetStudy, *, window: float) -> None:
        super().__init__(study)
        self.start = study.typical.timing.end[-1] - window
        self.settings = {"window": Setting(window, "min", "The window")}

    def fit(self, curves: Curves[Frames]) -> Fit:
        frames = curves.timing
        late = frames.after(self.start, at_least=1)
        delivered = frames.duration[late] @ self.study.input.curve.integral_means(frames)[late]
        return Fit.of({"fur": frames.duration[late] @ self.study.tissue(curves)[late] / delivered})

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        frames = curves.timing
        tissue = np.outer(self.study.input.curve.integral_means(frames), fit.values["fur"])
        return self.study.with_blood(np.where(frames.mid[:, None] > self.start, tissue, np.nan), frames)


class KnownHalfLife(TherapyModel):
    """One exponential whose effective half-life is known, scaled to the readings."""

    title = "A known half-life"
    summary = "An exponential of a given effective half-life was scaled to the readings, and integrated."
    options = (ModelOption("half_life", "The effective half-life, such as 52h.", 52.0, units="h"),)
    outputs = (TIAC, Quantity("initial", "1/mL", "Initial uptake"))

    def __init__(self, study: TherapyStudy, *, half_life: float) -> None:
        super().__init__(study)
        self.rate = np.log(2) / half_life

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        initial = np.exp(self.rate * curves.timing.hours) @ curves.values / len(curves.values)
        return Fit.of({"tiac": initial / self.rate, "initial": initial})

    def predict(self, fit: Fit, curves: Curves[Schedule]) -> Array:
        return np.outer(np.exp(-self.rate * curves.timing.hours), fit.values["initial"])
