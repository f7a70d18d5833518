"""Quantities as people type them, such as `7.4GBq`, `kbq/cc` or `0.149/min`.

A general units library would take cps for Bq and Gy for Sv, and would not forgive letter case. These few are enough.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

from tracermap.imaging.errors import InputError

_CURIE = 3.7e10
_SPELLINGS: dict[str, dict[str, float]] = {
    "time": {
        "ms": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "wk week weeks": 604800,
    },
    "activity": {
        "bq dps": 1, "dpm": 1 / 60, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9,
        "nci": _CURIE * 1e-9, "uci": _CURIE * 1e-6, "mci": _CURIE * 1e-3, "ci": _CURIE,
    },
    "length": {"mm": 1, "cm": 10},
    "volume": {"ml cc ccm cm3": 1, "l": 1e3, "ul mm3": 1e-3},
    "mass": {"g": 1e-3, "kg": 1, "lb lbs": 0.45359237},
    "dose": {"gy": 1, "cgy": 1e-2, "mgy": 1e-3, "ugy": 1e-6},
    "equivalent dose": {"sv": 1e6, "msv": 1e3, "usv": 1, "nsv": 1e-3, "mrem mr": 10, "urem ur": 0.01},
    "counts": {"count counts cnts cts": 1, "kcounts kcts": 1e3},
    "count rate": {"cps": 1, "kcps": 1e3, "cpm": 1 / 60},
    "injected": {"fia": 1, "%ia %id": 0.01},
    "SUV": {"suv suvbw suvmean": 1},
    "bytes": {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "mib": 2**20, "gib": 2**30},
    "": {"1 fraction unitless arbitrary ratio": 1, "% percent": 0.01},
}  # fmt: skip
_ATOMS = {
    name: (kind, factor)
    for kind, group in _SPELLINGS.items()
    for names, factor in group.items()
    for name in names.split()
}
_PLAIN = str.maketrans({"µ": "u", "μ": "u", "³": "3", "⁻": "-", "¹": "1", "^": None, "(": " ", ")": " "})
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Unit:
    factor: float
    dimensions: frozenset[tuple[str, int]]


@dataclass(frozen=True)
class Calibration:
    """How an image's counts become Bq/mL."""

    value: float
    is_sensitivity: bool
    """Whether the value is in counts per second and Bq. Otherwise it is in Bq/mL per count."""


@dataclass(frozen=True)
class Concentration:
    """A unit of activity in tissue or blood."""

    scale: str
    """Bq/mL, SUV or FIA/mL. Only the injected activity and the body's weight lead from one to another."""
    factor: float
    per_gram: bool = False


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit | None:
    if "mBq" in text:  # a thousand million times less than MBq, and more often a slip than meant
        return None
    plain = normalize("NFKC", text.translate(_PLAIN)).lower().translate(_PLAIN)
    plain = re.sub(r"%\s+", "%", plain).replace("bqml", "bq/ml").replace(" per ", "/")
    plain = re.sub(r"%(of )?(inj\w*\.?|admin\w*) (activity|dose)", "%ia", plain)
    factor, dimensions = 1.0, Counter[str]()
    for index, side in enumerate(plain.split("/")):
        if index and (count := re.match(r" ?([1-9]\d{0,3}) ?(?=[a-z])", side)):  # as in counts/60 s
            factor, side = factor / int(count[1]), side[count.end() :]
        for word in re.findall(r"[^\s*·×.]+", side):
            power = -1 if index or word.endswith("-1") else 1
            if (atom := _ATOMS.get(word.removesuffix("-1"))) is None:
                return None
            factor *= atom[1] ** power
            dimensions[atom[0]] += power
    return Unit(factor, frozenset((kind, n) for kind, n in dimensions.items() if kind and n)) if plain.strip() else None


def factor_to(text: str | None, target: str) -> float | None:
    """What turns a value in `text` into one in `target`, if they measure the same thing."""
    given, wanted = parse_unit(text or ""), parse_unit(target)
    assert wanted is not None
    return given.factor / wanted.factor if given and given.dimensions == wanted.dimensions else None


def concentration(text: str | None) -> Concentration | None:
    if factor := factor_to(text, "SUV") or factor_to(text, "g/mL"):
        return Concentration("SUV", factor)
    for scale in ("Bq/mL", "FIA/mL"):
        for target in (scale, scale.replace("mL", "g")):
            if factor := factor_to(text, target):
                return Concentration(scale, factor, per_gram=target != scale)
    return None


def split_quantity(text: object) -> tuple[float, str] | None:
    found = _QUANTITY.fullmatch(str(text))
    # 7,400 could be seven thousand or seven.
    if not found or re.fullmatch(r"[1-9]\d{0,2},\d{3}", found[1]):
        return None
    return float(found[1].replace(",", ".")), found[2]


def quantity(text: object, target: str, option: str, *, positive: bool = True) -> float:
    """An option's value in `target` units."""
    number, unit = split_quantity(text) or (None, "")
    if number is None or (factor := factor_to(unit, target)) is None:
        example = f"{1 if number is None else number:g}{target.removeprefix('1')}"
        cause = "has no unit" if number is not None and not unit else "is not a number with a fitting unit"
        raise InputError(option, f"{text!r} {cause}. Write it like {example}.")
    if abs(number) > 1e30 or (positive and number <= 0):
        raise InputError(option, f"{text!r} is out of range. Give a finite value{' above zero' * positive}.")
    return number * factor
