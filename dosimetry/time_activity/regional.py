"""Fits of regions and probe readings, in which every integral has a standard deviation."""

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass
from tracermap.dosimetry.time_activity.fits import relative_variance
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.uncertainty import propagate

_USUAL_NOISE = 0.05


def fit_regions(model: TherapyModel, curves: Curves[Schedule]) -> Fit:
    fit = model.fit(curves)
    if "tiac_sd" in fit.values:
        return fit
    noise = reading_noise(model, curves, fit)
    return fit.with_values(
        propagate(lambda moved: model.fit(curves.with_values(moved)).values, curves.values, noise, fit.values, ["tiac"])
    )


def reading_noise(model: TherapyModel, curves: Curves[Schedule], fit: Fit) -> Array:
    """From the residuals, with the usual 5% counting as two more, since few points say little of their own noise."""
    if "amplitude" not in fit.values:
        return _USUAL_NOISE * np.abs(curves.values)
    predicted = model.predict(fit, curves)
    variance = relative_variance(predicted, counting=False)
    used = np.array([0, *(c.parameters for c in CurveClass)])[np.nan_to_num(fit.values["model"]).astype(int)]
    squares = np.sum((curves.values - predicted) ** 2 / variance, axis=0)
    scale = (squares + 2 * _USUAL_NOISE**2) / (len(predicted) - used + 2)
    return np.asarray(np.sqrt(variance * scale))
