"""When a fitted curve falls below a limit for good."""

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.ml import Learned
from tracermap.dosimetry.time_activity.ml_curves import SD_PER_MEAN_DEVIATION
from tracermap.dosimetry.time_activity.regional import reading_noise
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.uncertainty import propagate

_HALVINGS = 20


def hours_above(curves: Exponentials, limit: Array) -> Array:
    """The time of the last crossing, or 0 for a curve that never reaches the limit."""
    low = curves.peak_hours
    is_reached = curves.at(low) > limit
    # No curve lasts longer than it would if all of it cleared at the terminal rate.
    high = np.log(sum(np.maximum(amplitude, 0) for amplitude, _ in curves.phases) / limit) / curves.rate
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_above = curves.at(middle) > limit
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    return np.where(is_reached, high, 0 * curves.amplitude)


def release_times(model: TherapyModel, curves: Curves[Schedule], limit: Array) -> tuple[Array, Array]:
    """Each curve's hours from injection, and their standard deviation. They are NaN where a method fits no curve."""
    if isinstance(model, Learned):
        drawn = hours_above(model.plausible_curves(curves), limit)
        hours = np.median(drawn, axis=0)
        return hours, SD_PER_MEAN_DEVIATION * np.mean(np.abs(drawn - hours), axis=0)

    def crossing(readings: Array) -> dict[str, Array]:
        values = model.fit(curves.with_values(readings)).values
        if "amplitude" not in values:
            return {"release": np.full(readings.shape[1], np.nan)}
        return {"release": hours_above(Exponentials.from_values(values), np.resize(limit, readings.shape[1]))}

    found, noise = crossing(curves.values), reading_noise(model, curves, model.fit(curves))
    return found["release"], propagate(crossing, curves.values, noise, found, ["release"])["release_sd"]
