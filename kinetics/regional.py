"""Fits of regional curves, in which every value has a standard deviation and every curve its prediction."""

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.uncertainty import propagate, residual_noise
from tracermap.kinetics.study import PetModel


def fit_regions(model: PetModel, curves: Curves[Frames]) -> tuple[Fit, Array]:
    """The fit, and the curves (frames, regions) that it predicts."""
    fit = model.fit(curves)
    predicted = model.predict(fit, curves)
    lacking = [q.name for q in model.outputs if not q.name.endswith("_sd") and f"{q.name}_sd" not in fit.values]
    if not lacking or np.isnan(predicted).all():
        return fit, predicted
    variance = curves.timing.variance(model.study.level(curves.timing))[:, None]
    noise = residual_noise(curves.values, predicted, variance, len(lacking))
    deviations = propagate(
        lambda moved: model.fit(curves.with_values(moved)).values, curves.values, noise, fit.values, lacking
    )
    return fit.with_values(deviations), predicted
