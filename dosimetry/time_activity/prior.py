"""The curves that a kind of patient is expected to have. `docs/therapy.md` describes the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tracermap.dosimetry.time_activity.exponentials import LN2, CurveClass
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

FORMAT = 1
_MOST_FAMILIES = 32
_RANGES = {
    CurveClass.MONO: ("half_life_h",),
    CurveClass.BI: ("half_life_h", "early_half_life_h", "slow_share"),
    CurveClass.UPTAKE: ("half_life_h", "early_half_life_h"),
    CurveClass.TRI: ("half_life_h", "early_half_life_h", "slow_share", "middle_half_life_h", "middle_share"),
}
_MEASURED_WITH = "nuclide_half_life_h"


@dataclass(frozen=True)
class Family:
    """Curves of one class whose parameters are log-uniform within their ranges.

    Model files find their arrays by this class's `repr`, so that is part of their format.
    """

    curve_class: CurveClass
    weight: float
    ranges: tuple[tuple[float, float], ...]
    biological: bool
    """Whether the terminal half-life leaves out physical decay."""
    included_decay: float | None = field(default=None, repr=False)
    """The decay rate that the half-lives include, where that may be another nuclide's than the study's."""
    serial_weight: float | None = field(default=None, repr=False)
    """Its weight for a curve that was measured at several times, where that differs."""


@dataclass(frozen=True)
class Prior:
    name: str
    noise: float
    """The usual relative error of one reading of a region or probe."""
    families: tuple[Family, ...]

    def families_for(self, hours: Array) -> tuple[Family, ...]:
        """With the weights that hold for a curve measured at these times."""
        is_serial = hours.min() < hours.max()
        return tuple(replace(f, weight=f.serial_weight) if is_serial and f.serial_weight else f for f in self.families)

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


def _family(settings: Any) -> Family:
    name = str(settings.get("class", "")).upper() if isinstance(settings, dict) else ""
    if name not in CurveClass.__members__:
        raise ModelError('each [[curves]] table needs class = "mono", "bi", "tri" or "uptake".')
    curve_class, biological = CurveClass[name], "biological_half_life_h" in settings
    keys = ["biological_" * (biological and key == "half_life_h") + key for key in _RANGES[curve_class]]
    _only(settings, {"class", "weight", "serial_weight", *keys, *[_MEASURED_WITH] * (not biological)})
    ranges = []
    for key in keys:
        if not isinstance(pair := settings.get(key), list) or len(pair) != 2:
            raise ModelError(f"a {name.lower()} curve needs {key} = [lowest, highest].")
        low, high = (_positive(value, key) for value in pair)
        if low > high or (key.endswith("share") and high >= 1):
            raise ModelError(f"{key} = {pair} is not a possible range. Put the lowest first, and keep shares below 1.")
        ranges.append((low, high))
    included = LN2 / _positive(settings[_MEASURED_WITH], _MEASURED_WITH) if _MEASURED_WITH in settings else None
    serial = _positive(settings["serial_weight"], "serial_weight") if "serial_weight" in settings else None
    weight = _positive(settings.get("weight", 1), "weight")
    return Family(curve_class, weight, tuple(ranges), biological, included, serial)


def _only(settings: Mapping[str, Any], allowed: set[str]) -> None:
    if unknown := settings.keys() - allowed:
        raise ModelError(f"{min(unknown)!r} is not a setting here. Use {', '.join(sorted(allowed))}.")


def _positive(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e9:
        raise ModelError(f"{key} holds {value!r}. Give a positive number, without quotes or a unit.")
    return float(value)
