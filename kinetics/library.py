"""Fitting PET curves that are already in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tracermap.kinetics.core.contract import Fit, option_values
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.typical import means_by_area
from tracermap.kinetics.derived import Derived
from tracermap.kinetics.inputs.function import InputFunction, InputKind
from tracermap.kinetics.inputs.vascular import Estimate, align_blood, left_to_data
from tracermap.kinetics.regional import fit_regions, input_deviations
from tracermap.kinetics.registry import PET_MODELS
from tracermap.kinetics.study import PetModel, PetStudy


@dataclass(frozen=True)
class PetFit:
    """What `fit` returns.

    Parameters
    ----------
    model : PetModel
        The prepared model. Its `settings` hold what it used for the whole study, such as t*.
    curves : Curves
        The curves that were fitted.
    fit : Fit
        The model's own account of the fit.
    delay : float
        The minutes by which the input was delayed.
    """

    model: PetModel
    curves: Curves[Frames]
    fit: Fit
    delay: float

    @property
    def values(self) -> Mapping[str, Array]:
        """Each estimate by name, such as ``"dv"`` and ``"dv_sd"``, with a value for each curve."""
        return self.fit.values

    @property
    def status(self) -> Array:
        """Each curve's `Status`."""
        return self.fit.status

    def predict(self, frames: Frames | None = None) -> Array:
        """Compute the curves that the fitted model expects the scanner to measure.

        Parameters
        ----------
        frames : Frames, optional
            Other frames than the measured ones, within the time that the input covers.

        Returns
        -------
        ndarray, shape (frames, curves)
            NaN in frames that the model does not describe, such as those before t*.

        Raises
        ------
        ModelError
            If other frames are asked of a graphical method, whose equation holds the measured curve.
        """
        if frames is None or frames == self.curves.timing:
            return self.model.predict(self.fit, self.curves)
        if self.model.graphical:
            raise ModelError(f"{self.model.title} predicts only the measured frames. Use a compartment model.")
        return self.model.predict(self.fit, Curves(np.full((len(frames), self.curves.count), np.nan), frames))


def fit(
    activity: ArrayLike,
    frames: Frames,
    input_function: InputFunction,
    method: str | type[PetModel] = "pooled",
    *,
    delay: Estimate | None = None,
    blood_volume: Estimate | None = None,
    **options: Any,
) -> PetFit:
    """Fit a kinetic model to the curves of one scan.

    Parameters
    ----------
    activity : array_like, shape (frames,) or (frames, curves)
        Frame means, decay-corrected to injection and in the units of the input.
    frames : Frames
        The scan's frames.
    input_function : InputFunction
        From `arterial_input` or `reference_input`.
    method : str or subclass of PetModel
        Any method of ``tracermap pet``, or a model of your own.
    delay : float or "auto", optional
        How many minutes later the blood reaches the tissue. The default is the method's own.
    blood_volume : float or "auto", optional
        The share of blood in the tissue. The default is the method's own.
    **options
        The method's options as plain numbers in its units, such as ``t_star=35``.

    Returns
    -------
    PetFit
        The estimates with their standard deviations, a status for each curve, and the predicted curves.

    Raises
    ------
    ModelError
        If the data cannot support the method.
    """
    model_class: type[PetModel] = PET_MODELS.load(method) if isinstance(method, str) else method
    values = np.asarray(activity, float)
    if values.ndim not in (1, 2) or len(values) != len(frames) or not values.size or not np.isfinite(values).all():
        raise ModelError(f"the curves need a finite value in each of the {len(frames)} frames, along their first axis.")
    if np.any(np.diff(frames.start) <= 0):
        raise ModelError("the frames are not in the order of time. Sort them, and the curves with them.")
    curves, shift, volume = Curves(values.reshape(len(frames), -1), frames), 0.0, 0.0
    with np.errstate(all="ignore"):  # a curve that fails gets a status, not a warning
        if input_function.kind is InputKind.PLASMA:
            shift, volume = align_blood(
                means_by_area(curves), input_function, delay, blood_volume, by_default=model_class.corrects_blood
            )
        elif delay or blood_volume:
            raise ModelError("delay and blood volume apply to blood, and the input is a reference region. Omit them.")
        estimated = left_to_data(delay, blood_volume, by_default=model_class.corrects_blood)
        study = PetStudy([curves], input_function.delayed(shift), volume, shift, estimated)
        model = model_class(study, **option_values(model_class, options))
        found = fit_regions(model, curves)[0]
        found = found.with_values(Derived(model, input_deviations(model)).derive(found.values))
        return PetFit(model, curves, found, shift)
