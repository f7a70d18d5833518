"""Time-activity curves of one or two exponentials."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array

LN2 = float(np.log(2))


class CurveClass(IntEnum):
    MONO = 1
    BI = 2
    UPTAKE = 3

    @property
    def parameters(self) -> int:
        return {CurveClass.MONO: 2, CurveClass.BI: 4, CurveClass.UPTAKE: 3}[self]


@dataclass(frozen=True)
class Exponentials:
    """amplitude·exp(−rate·t) + early_amplitude·exp(−early_rate·t), for many curves at once.

    The early amplitude is zero for mono, positive for bi, and minus the other for uptake. Rates are effective ones.
    """

    amplitude: Array
    rate: Array
    early_amplitude: Array
    early_rate: Array

    def __call__(self, hours: Array) -> Array:
        """Shaped (times, *curves)."""
        t = np.reshape(hours, (-1,) + (1,) * self.rate.ndim)
        return np.asarray(self.amplitude * np.exp(-self.rate * t) + self.early_amplitude * np.exp(-self.early_rate * t))

    def integral(self, start: float = 0.0) -> Array:
        late = self.amplitude * np.exp(-self.rate * start) / self.rate
        return np.asarray(late + self.early_amplitude * np.exp(-self.early_rate * start) / self.early_rate)

    @property
    def curve_class(self) -> Array:
        return np.select([self.early_amplitude > 0, self.early_amplitude < 0], [CurveClass.BI, CurveClass.UPTAKE], 1)

    def scaled(self, factor: Array) -> Self:
        return type(self)(self.amplitude * factor, self.rate, self.early_amplitude * factor, self.early_rate)

    def select(self, chosen: Array) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def where(self, chosen: Array, other: Self) -> Self:
        return type(self)(*(np.where(chosen, mine, vars(other)[name]) for name, mine in vars(self).items()))

    def values(self, last_reading: float) -> dict[str, Array]:
        """What a model reports of these curves."""
        integral = self.integral()
        return {
            "tiac": integral,
            "model": self.curve_class.astype(float),
            "extrapolated": self.integral(last_reading) / integral,
            "amplitude": np.array(self.amplitude),
            "effective_half_life_h": LN2 / self.rate,
            "early_amplitude": np.array(self.early_amplitude),
            "early_half_life_h": np.where(self.early_amplitude == 0, np.nan, LN2 / self.early_rate),
        }

    @classmethod
    def from_values(cls, values: Mapping[str, Array]) -> Self:
        early_rate = LN2 / np.nan_to_num(values["early_half_life_h"], nan=1.0)
        return cls(values["amplitude"], LN2 / values["effective_half_life_h"], values["early_amplitude"], early_rate)
