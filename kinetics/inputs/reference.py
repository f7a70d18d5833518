"""The input function of a reference region."""

import numpy as np
from numpy.typing import ArrayLike

from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.function import InputFunction, InputKind


def reference_input(frames: Frames, activity: ArrayLike) -> InputFunction:
    """Build an input function from the curve of a reference region.

    Parameters
    ----------
    frames : Frames
        The scan's frames.
    activity : array_like, shape (frames,)
        The region's mean in each frame, decay-corrected and in the units of the tissue curves.

    Returns
    -------
    InputFunction
        A smooth curve whose mean over each frame is the measured one.

    Raises
    ------
    ModelError
        If a frame has no value, or the region has no activity.
    """
    means = np.asarray(activity, float)
    if means.shape != (len(frames),) or not np.isfinite(means).all():
        raise ModelError(f"the reference region needs a value in each of the {len(frames)} frames. Check its curve.")
    if not frames.duration @ means > 0:
        raise ModelError("it has no activity in the reference region. Choose another.", "reference")
    no_blood = Curve(np.zeros(1), np.zeros(1))
    return InputFunction(
        InputKind.REFERENCE, Curve.with_means(frames, means), no_blood, frame_means=Curves(means[:, None], frames)
    )
