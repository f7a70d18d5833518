"""A population's input function, for the time that a patient's own blood does not cover."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.inputs.curve import Curve

_NEAREST_MIN = 20.0
"""The scale is that of the first so many minutes that were measured, since curves part as they go on."""
_MOST_DRIFT = 1.4
"""The factor by which the ratio to the population may change in half an hour."""
_EARLY_AREA_SD = 0.1
"""Between people, of the area before a late scan over the level during it."""


@dataclass(frozen=True)
class Following:
    """A population's curve, times its ratio to the patient's."""

    curve: Curve
    scale: float
    """The ratio before the first measurement."""

    @classmethod
    def of(cls, population: Curve, time: Array, ratio: Array) -> Self:
        """`ratio` is the patient's over the population's, at each of the times."""
        scale = float(np.mean(ratio[time <= time[0] + _NEAREST_MIN]))
        if not (scale > 0 and np.isfinite(ratio).all()):
            raise ModelError("it or the population's curve is zero where the two should meet.", "population_input")
        knots = np.union1d(population.time, time)
        # The patient's own level takes over during the minutes before the first measurement.
        ratios = np.interp(knots, np.r_[0.8 * time[0], time], np.r_[scale, ratio])
        return cls(Curve(knots, population(knots) * ratios), scale)


def require_alike(time: Array, ratio: Array) -> None:
    """A late scan shows no bolus. All that tells blood from tissue is that it falls as the population's does."""
    if len(time) < 2 or ratio.min() <= 0:
        return
    drift = np.exp(abs(np.polyfit(time, np.log(ratio), 1)[0]) * min(np.ptp(time), 30))
    if drift > _MOST_DRIFT:
        raise ModelError(
            f"its curve does not fall as the population's does: their ratio changes {drift:.1f} times. Check that it "
            "is blood, and that the population had this tracer and is corrected for decay.",
            "blood",
            "population_input",
        )


def borrowed_deviation(curve: Curve, first: float, last: float, end: float) -> float:
    """The relative deviation of the input's area, if it was borrowed between those two minutes."""
    time = np.linspace(0, end, 2000)
    values = curve(time)
    return float(_EARLY_AREA_SD * values[(time >= first) & (time < last)].sum() / values.sum())
