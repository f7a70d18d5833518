"""Time-activity curves of one to three exponentials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from tracermap.kinetics.core.curves import Array

LN2 = float(np.log(2))
_NEVER = 1e30
"""The half-life that stands in for that of a phase which a curve lacks."""
_AS_DECAY = 1.01
"""A rate within this factor of the physical one is that of decay alone."""


class CurveClass(IntEnum):
    MONO = 1
    BI = 2
    UPTAKE = 3
    TRI = 4

    @property
    def parameters(self) -> int:
        return {CurveClass.MONO: 2, CurveClass.BI: 4, CurveClass.UPTAKE: 3, CurveClass.TRI: 6}[self]


FITTED_CLASSES = (CurveClass.MONO, CurveClass.BI, CurveClass.UPTAKE)
"""Those that least squares can fit to a few readings. Three phases need a prior."""


@dataclass(frozen=True)
class Exponentials:
    """amplitude·exp(−rate·t) + early_amplitude·exp(−early_rate·t), and any middle phase, for many curves at once.

    The early amplitude is zero for mono, positive for bi and tri, and minus the other for uptake. Only tri has a middle
    amplitude. Rates are effective ones.
    """

    amplitude: Array
    rate: Array
    early_amplitude: Array
    early_rate: Array
    middle_amplitude: Array
    middle_rate: Array

    @classmethod
    def of_two(cls, amplitude: Array, rate: Array, early_amplitude: Array, early_rate: Array) -> Self:
        return cls(amplitude, rate, early_amplitude, early_rate, np.zeros_like(amplitude), early_rate)

    @property
    def phases(self) -> list[tuple[Array, Array]]:
        middle = [(self.middle_amplitude, self.middle_rate)] if self.middle_amplitude.any() else []
        return [(self.amplitude, self.rate), (self.early_amplitude, self.early_rate), *middle]

    def __call__(self, hours: Array) -> Array:
        """Shaped (times, *curves)."""
        return self.at(np.reshape(hours, (-1,) + (1,) * self.rate.ndim))

    def at(self, hours: Array) -> Array:
        """Each curve at a time of its own."""
        return np.asarray(sum(amplitude * np.exp(-rate * hours) for amplitude, rate in self.phases))

    def integral(self, start: float = 0.0) -> Array:
        return np.asarray(sum(a / rate * (np.exp(-rate * start) if start else 1) for a, rate in self.phases))

    @property
    def peak_hours(self) -> Array:
        rising = (self.early_amplitude < 0) & (self.early_rate > self.rate)
        return np.where(
            rising, np.log(self.early_rate / self.rate) / np.where(rising, self.early_rate - self.rate, 1), 0
        )

    @property
    def curve_class(self) -> Array:
        signs = [self.middle_amplitude > 0, self.early_amplitude > 0, self.early_amplitude < 0]
        return np.select(signs, [CurveClass.TRI, CurveClass.BI, CurveClass.UPTAKE], CurveClass.MONO)

    def only_decay(self, decay_rate: float) -> Array:
        """Which curves have no biology to speak of."""
        return np.asarray((self.early_amplitude == 0) & (self.rate < _AS_DECAY * decay_rate))

    def scaled(self, factor: Array) -> Self:
        return replace(self, **{name: values * factor for name, values in vars(self).items() if "amplitude" in name})

    def select(self, chosen: Any) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def where(self, chosen: Array, other: Self) -> Self:
        return type(self)(*(np.where(chosen, mine, vars(other)[name]) for name, mine in vars(self).items()))

    def values(self, last_reading: float) -> dict[str, Array]:
        """What a model reports of these curves."""
        integral = self.integral()
        values = {
            "tiac": integral,
            "model": self.curve_class.astype(float),
            "extrapolated": self.integral(last_reading) / integral,
            "amplitude": np.array(self.amplitude),
            "effective_half_life_h": LN2 / self.rate,
            "early_amplitude": np.array(self.early_amplitude),
            "early_half_life_h": np.where(self.early_amplitude == 0, np.nan, LN2 / self.early_rate),
        }
        if (has_middle := self.middle_amplitude > 0).any():
            values["middle_amplitude"] = np.where(has_middle, self.middle_amplitude, np.nan)
            values["middle_half_life_h"] = np.where(has_middle, LN2 / self.middle_rate, np.nan)
        return values

    @classmethod
    def from_values(cls, values: Mapping[str, Array]) -> Self:
        absent = np.full_like(values["amplitude"], np.nan)
        early_rate, middle_rate = (
            LN2 / np.fmin(values.get(f"{phase}_half_life_h", absent), _NEVER) for phase in ("early", "middle")
        )
        late = values["amplitude"], LN2 / values["effective_half_life_h"]
        middle = np.fmax(values.get("middle_amplitude", absent), 0), middle_rate
        return cls(*late, values["early_amplitude"], early_rate, *middle)
