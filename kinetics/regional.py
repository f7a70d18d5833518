"""Fits of regional curves, in which every value has a standard deviation and every curve its prediction."""

from functools import partial

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.noise import RATES, FrameNoise
from tracermap.kinetics.core.uncertainty import Values, resample
from tracermap.kinetics.study import PetModel, PetStudy

_NUISANCE = ("vb", "delay_s")
_RATIOS = ("dvr", "suvr")


def fit_regions(model: PetModel, curves: Curves[Frames]) -> tuple[Fit, Array]:
    """The fit, and the curves (frames, regions) that it predicts."""
    fit = model.fit(curves)
    predicted = model.predict(fit, curves)
    names = [q.name for q in model.outputs if not q.name.endswith("_sd") and q.name not in _NUISANCE]
    if lacking := [name for name in names if f"{name}_sd" not in fit.values]:
        fit = fit.with_values(_deviations(model, curves, frame_noise(model.study, curves.timing), fit.values, lacking))
    return fit, predicted


def input_deviations(model: PetModel) -> dict[str, float]:
    """The relative deviation that the input's noise gives to each estimate, unless the model has counted it."""
    given, main = model.study.input, model.outputs[0]
    if (reference := given.frame_means) is None or main.name not in _RATIOS or main.sd in model.outputs:
        return dict(given.relative_sd)
    # A ratio to the reference is as uncertain as the reference would be, were it any other region.
    frames = reference.timing
    noise = FrameNoise.of(frames, reference.values[:, 0], given.curve.convolved(RATES, frames))
    (deviation,) = _deviations(model, reference, noise, {main.name: np.ones(1)}, [main.name]).values()
    return {main.name: float(np.nan_to_num(deviation[0]))}


def frame_noise(study: PetStudy, frames: Frames) -> FrameNoise:
    return FrameNoise.of(frames, study.level(frames), study.input.curve.convolved(RATES, frames))


def _deviations(model: PetModel, curves: Curves[Frames], noise: FrameNoise, values: Values, names: list[str]) -> Values:
    sizes = np.outer(noise.pattern, noise.scale(curves.values))
    found = resample(partial(model.refit, curves), curves.values, sizes, values, names)
    return {f"{name}_sd": np.where(np.isfinite(values[name]), found[name], np.nan) for name in names}
