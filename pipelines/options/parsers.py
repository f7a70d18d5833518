"""From what users write to typed values. Each parser takes the value, and the name of the option to blame."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from tracermap.imaging import nuclides
from tracermap.imaging.dates import parse_moment
from tracermap.imaging.errors import InputError
from tracermap.imaging.units import Calibration, factor_to, quantity, split_quantity
from tracermap.pipelines.options.declaration import Parser

_MOST_TIMES = 200
_LONGEST_LABEL = 200
_GLUCOSE_UNITS = {"mmol/l": 1.0, "mm": 1.0, "mg/dl": 10 / 180.156, "g/l": 1000 / 180.156}


def anything(value: Any, source: str) -> Any:
    """Data in memory, which its reader checks."""
    return value


def one(value: Any, source: str) -> Any:
    """A path or a name, or from Python an object in memory."""
    if isinstance(value, list | tuple):
        raise InputError(source, "it takes one value, not a list. Give one.")
    return str(value) if isinstance(value, int | float) else value


def text(value: Any, source: str) -> str:
    return str(one(value, source))


def label(value: Any, source: str) -> str:
    words = " ".join(text(value, source).split())
    if not 0 < len(words) <= _LONGEST_LABEL or not words.isprintable():
        raise InputError(source, f"it takes 1 to {_LONGEST_LABEL} printable characters. Write it like 'P07, cycle 2'.")
    return words


def switch(value: Any, source: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(source, f"{value!r} is not true or false. Write one of them, without quotes.")
    return value


def choice(*words: str) -> Parser:
    def parse(value: Any, source: str) -> str:
        word = {True: "on", False: "off"}[value] if isinstance(value, bool) else str(value).lower()
        if word not in words:
            raise InputError(source, f"{value!r} is not one of {', '.join(words)}. Choose among them.")
        return word

    return parse


def number(kind: type = float, *, positive: bool = True) -> Parser:
    def parse(value: Any, source: str) -> Any:
        found, unit = split_quantity(text(value, source)) or (math.nan, "")
        if unit or not abs(found) < 1e6 or kind(found) != found or (positive and found <= 0):
            what = f"{'positive ' if positive else ''}{'whole ' if kind is int else ''}number"
            raise InputError(source, f"{value!r} is not a {what}. Give one.")
        return kind(found)

    return parse


def in_units(units: str, *, positive: bool = True) -> Parser:
    return lambda value, source: quantity(text(value, source), units, source, positive=positive)


def assignment(units: Mapping[str, str], *, positive: bool) -> Parser:
    """NAME=VALUE, where each name has its own units."""

    def parse(value: Any, source: str) -> tuple[str, float]:
        name, equals, amount = (part.strip() for part in text(value, source).partition("="))
        if not equals or name.lower() not in units:
            raise InputError(
                source, f"{value!r} is not NAME=VALUE with one of the names {', '.join(units)}. Correct it."
            )
        return name.lower(), quantity(amount, units[name.lower()], source, positive=positive)

    return parse


def or_words(words: Mapping[str, Any], otherwise: Parser) -> Parser:
    def parse(value: Any, source: str) -> Any:
        word = str(value).lower()
        return words[word] if word in words else otherwise(value, source)

    return parse


def blood_fraction(value: Any, source: str) -> float | Literal["auto"]:
    if text(value, source).lower() == "auto":
        return "auto"
    if not 0 <= (found := _share(value)) < 0.95:
        raise InputError(source, f"{value!r} is not auto or a fraction below 1. Write it like 0.05 or 5%.")
    return found


def fraction(value: Any, source: str) -> float:
    if not 0 < (found := _share(text(value, source))) <= 1:
        raise InputError(source, f"{value!r} is not a fraction above 0 and up to 1. Write it like 0.05 or 5%.")
    return found


def _share(value: Any) -> float:
    found, unit = split_quantity(value) or (math.nan, "")
    return found * (factor_to(unit or "1", "1") or math.nan)


def glucose(value: Any, source: str) -> float:
    """In mmol/L."""
    found, unit = split_quantity(text(value, source)) or (0.0, "")
    if (factor := _GLUCOSE_UNITS.get(unit.lower().replace(" ", ""))) is None:
        raise InputError(source, f"{value!r} is not a number with a fitting unit. Write it like 5.5mmol/L or 99mg/dL.")
    if not 1 <= found * factor <= 40:
        raise InputError(source, f"{value!r} is not between 1 and 40 mmol/L (18 and 720 mg/dL). Check its unit.")
    return found * factor


def nuclide(value: Any, source: str) -> nuclides.Nuclide:
    if (found := nuclides.by_name(text(value, source))) is None:
        raise InputError(source, f"{value!r} is not known. Use one of {', '.join(n.name for n in nuclides.NUCLIDES)}.")
    return found


def calibration(value: Any, source: str) -> Calibration:
    found, unit = split_quantity(text(value, source)) or (0.0, "")
    if found > 0 and (factor := factor_to(unit, "Bq/mL") or factor_to(unit, "Bq/mL/count")):
        return Calibration(found * factor, is_sensitivity=False)
    if found > 0 and (factor := factor_to(unit, "cps/Bq") or factor_to(unit, "counts/s/Bq")):
        return Calibration(found * factor, is_sensitivity=True)
    raise InputError(source, f"{value!r} is not understood. Write it like 12.5Bq/mL/count or 9.4cps/MBq.")


def moment(value: Any, source: str) -> float | datetime:
    """A date and time, or seconds from the start of the scan."""
    if (parts := split_quantity(text(value, source))) and (factor := factor_to(parts[1], "s")):
        return parts[0] * factor
    return parse_moment(value, source)


def orientation(value: Any, source: str) -> str:
    axes = text(value, source).strip().upper()
    if len(axes) != 3 or not all({*axes} & {*pair} for pair in ("LR", "AP", "SI")):
        raise InputError(source, f"{value!r} is not one each of L or R, A or P, and S or I. Write it like LAS.")
    return axes


def hours(value: Any, source: str) -> tuple[float, ...]:
    words = value if isinstance(value, list | tuple) else [value]
    words = ",".join(map(str, words)).replace(";", ",").split(",")
    found = tuple(quantity(word, "h", source, positive=False) for word in words[:_MOST_TIMES])
    if min(found) < 0 or len(words) > _MOST_TIMES:
        raise InputError(
            source, f"it takes up to {_MOST_TIMES} times, none before the injection. Write it like 4h,24h,96h."
        )
    return found
