"""Numbers and units as a reader would write them."""

import math
from typing import Any

import numpy as np

MISSING = "n/a"
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SPELLINGS = {"^3": "³", "*": "·", "umol": "µmol", "uSv": "µSv", "100g": "100 g", "{BED}": ""}
_PLAIN_POWERS = range(-4, 7)


def unit_text(units: str) -> str:
    """Nothing for a ratio."""
    for plain, printed in _SPELLINGS.items():
        units = units.replace(plain, printed)
    return "" if units == "1" else units


def titled(title: str, units: str) -> str:
    return f"{title} ({unit_text(units)})" if unit_text(units) else title


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)


def number(value: Any, digits: int = 3) -> str:
    """To so many significant digits. A whole number keeps all of its own."""
    if not is_number(value):
        return MISSING
    if isinstance(value, int | np.integer) or value == 0:
        return _signed(str(int(value)))
    power = _power(float(f"{value:.{digits}g}"))
    return _written([value], power, power - digits + 1)


def with_deviation(value: Any, deviation: Any) -> str:
    """The deviation has two digits and the value ends in the same place, but has from three to five of its own."""
    if not is_number(value) or not is_number(deviation) or deviation <= 0:
        return number(value, 4)
    power = _power(value or deviation)
    last = _power(deviation) - 1
    if last <= power:
        last = max(min(last, power - 2), power - 4)
    # A deviation that would round to nothing must not look exact.
    return _written([value, max(deviation, 10.0**last)], max(power, last), last)


def spread(values: Any) -> str:
    """The median and, if there are several values, the range of the middle 90%."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    if not len(finite):
        return MISSING
    low, middle, high = map(number, np.percentile(finite, [5, 50, 95]))
    return middle if len(finite) == 1 else f"{middle} ({low} to {high})"


def tick_text(value: float) -> str:
    """A round number, without trailing zeros."""
    if value == 0 or _power(value) in _PLAIN_POWERS[1:-1]:
        return _signed(f"{value + 0.0:.6g}")
    mantissa, power = f"{value:.3e}".split("e")
    return f"{_signed(f'{float(mantissa):g}')}×10{str(int(power)).translate(_RAISED)}".removeprefix("1×")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _power(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _signed(text: str) -> str:
    return text.replace("-", "−")


def _written(values: list[float], power: int, last: int) -> str:
    """`last` is the power of ten of the last digit."""
    if power in _PLAIN_POWERS:
        return " ± ".join(_signed(f"{value:z.{max(-last, 0)}f}") for value in values)
    text = " ± ".join(_signed(f"{value / 10.0**power:z.{max(power - last, 0)}f}") for value in values)
    return f"{f'({text})' if len(values) > 1 else text}×10{str(power).translate(_RAISED)}"
