"""The curves that a kind of patient is expected to have. `docs/therapy.md` describes the settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import LN2, CurveClass, Exponentials
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

FORMAT = 1
_MOST_FAMILIES = 32
_RANGES = {
    CurveClass.MONO: ("half_life_h",),
    CurveClass.BI: ("half_life_h", "early_half_life_h", "slow_share"),
    CurveClass.UPTAKE: ("half_life_h", "early_half_life_h"),
}


@dataclass(frozen=True)
class Family:
    """Curves of one class whose parameters are log-uniform within their ranges."""

    curve_class: CurveClass
    weight: float
    ranges: tuple[tuple[float, float], ...]
    biological: bool
    """Whether the terminal half-life leaves out physical decay."""

    def parameters(self, uniform: Array, decay_rate: float) -> Array:
        """Rows of (ln rate, ln early rate, ln slow share) from points in the unit cube, without impossible curves."""
        low, high = np.log([*self.ranges, (1, 1), (1, 1)][:3]).T
        if not self.biological:
            high[0] = min(high[0], np.log(LN2 / decay_rate))
        half_life, early_half_life, share = np.exp(low + uniform * (high - low)).T
        rate = LN2 / half_life + decay_rate * self.biological
        early_rate = 2 * rate if self.curve_class is CurveClass.MONO else LN2 / early_half_life
        possible = (early_rate >= 1.5 * rate) & (rate >= decay_rate * (1 - 1e-9))
        return np.asarray(np.log(np.column_stack([rate, early_rate, share])[possible]))


@dataclass(frozen=True)
class Prior:
    name: str
    noise: float
    """The usual relative error of one reading of a region or probe."""
    families: tuple[Family, ...]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        _only(settings, {"format", "name", "noise", "curves"})
        if str(settings.get("format", FORMAT)) != str(FORMAT):
            raise ModelError(
                f"its format is {settings['format']!r}, and this release reads {FORMAT}. Update tracermap."
            )
        curves = settings.get("curves")
        if not isinstance(curves, list) or not 0 < len(curves) <= _MOST_FAMILIES:
            raise ModelError(f"it needs 1 to {_MOST_FAMILIES} [[curves]] tables, each with a class and its ranges.")
        noise = _positive(settings.get("noise", 0.05), "noise")
        if noise > 0.5:
            raise ModelError(f"noise is {noise:g}. Give it as a fraction, such as 0.05 for 5%.")
        return cls(str(settings.get("name", "custom")), noise, tuple(map(_family, curves)))


def unit_curves(curve_class: Array, parameters: Array) -> Exponentials:
    """Curves from `Family.parameters`. Mono and bi start at 1."""
    rate, early_rate, share = np.moveaxis(np.exp(parameters), -1, 0)
    early = np.where(curve_class == CurveClass.UPTAKE, -share, np.where(curve_class == CurveClass.BI, 1 - share, 0))
    return Exponentials(share, rate, early, early_rate)


def _family(settings: Any) -> Family:
    name = str(settings.get("class", "")).upper() if isinstance(settings, dict) else ""
    if name not in CurveClass.__members__:
        raise ModelError('each [[curves]] table needs class = "mono", "bi" or "uptake".')
    curve_class, biological = CurveClass[name], "biological_half_life_h" in settings
    keys = ["biological_" * (biological and key == "half_life_h") + key for key in _RANGES[curve_class]]
    _only(settings, {"class", "weight", *keys})
    ranges = []
    for key in keys:
        if not isinstance(pair := settings.get(key), list) or len(pair) != 2:
            raise ModelError(f"a {name.lower()} curve needs {key} = [lowest, highest].")
        low, high = (_positive(value, key) for value in pair)
        if low > high or (key == "slow_share" and high >= 1):
            raise ModelError(f"{key} = {pair} is not a possible range. Put the lowest first, and keep shares below 1.")
        ranges.append((low, high))
    return Family(curve_class, _positive(settings.get("weight", 1), "weight"), tuple(ranges), biological)


def _only(settings: Mapping[str, Any], allowed: set[str]) -> None:
    if unknown := settings.keys() - allowed:
        raise ModelError(f"{min(unknown)!r} is not a setting here. Use {', '.join(sorted(allowed))}.")


def _positive(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e9:
        raise ModelError(f"{key} holds {value!r}. Give a positive number, without quotes or a unit.")
    return float(value)
