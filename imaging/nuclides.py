"""Nuclides by name or half-life."""

import re
from dataclasses import dataclass

_MINUTE, _HOUR, _DAY = 60, 3600, 86400


@dataclass(frozen=True)
class Nuclide:
    name: str
    element: str
    half_life: float
    """Seconds."""


NUCLIDES = (
    Nuclide("C-11", "carbon", 20.39 * _MINUTE),
    Nuclide("N-13", "nitrogen", 9.965 * _MINUTE),
    Nuclide("O-15", "oxygen", 122.24),
    Nuclide("F-18", "fluorine", 109.77 * _MINUTE),
    Nuclide("P-32", "phosphorus", 14.263 * _DAY),
    Nuclide("Sc-44", "scandium", 3.97 * _HOUR),
    Nuclide("Sc-47", "scandium", 3.3492 * _DAY),
    Nuclide("Cu-64", "copper", 12.7 * _HOUR),
    Nuclide("Cu-67", "copper", 61.83 * _HOUR),
    Nuclide("Ga-67", "gallium", 3.2612 * _DAY),
    Nuclide("Ga-68", "gallium", 67.71 * _MINUTE),
    Nuclide("Ge-68", "germanium", 270.95 * _DAY),
    Nuclide("Rb-82", "rubidium", 1.273 * _MINUTE),
    Nuclide("Y-86", "yttrium", 14.74 * _HOUR),
    Nuclide("Zr-89", "zirconium", 78.41 * _HOUR),
    Nuclide("Y-90", "yttrium", 64.1 * _HOUR),
    Nuclide("Tc-99m", "technetium", 6.015 * _HOUR),
    Nuclide("In-111", "indium", 2.8047 * _DAY),
    Nuclide("I-123", "iodine", 13.27 * _HOUR),
    Nuclide("I-124", "iodine", 4.176 * _DAY),
    Nuclide("I-131", "iodine", 8.0207 * _DAY),
    Nuclide("Sm-153", "samarium", 46.5 * _HOUR),
    Nuclide("Tb-155", "terbium", 5.32 * _DAY),
    Nuclide("Tb-161", "terbium", 6.906 * _DAY),
    Nuclide("Ho-166", "holmium", 26.8 * _HOUR),
    Nuclide("Lu-177", "lutetium", 6.647 * _DAY),
    Nuclide("Re-186", "rhenium", 3.7183 * _DAY),
    Nuclide("Re-188", "rhenium", 17.004 * _HOUR),
    Nuclide("Pb-203", "lead", 51.873 * _HOUR),
    Nuclide("At-211", "astatine", 7.214 * _HOUR),
    Nuclide("Pb-212", "lead", 10.64 * _HOUR),
    Nuclide("Ra-223", "radium", 11.43 * _DAY),
    Nuclide("Ac-225", "actinium", 10.0 * _DAY),
)


def by_name(text: str) -> Nuclide | None:
    """From any usual spelling: C11, 11C, [18F], ^99m^Technetium, 177 Lutetium."""
    plain = re.sub(r"[^a-z0-9]", "", text.lower())
    for nuclide in NUCLIDES:
        symbol, mass = nuclide.name.lower().split("-")
        spellings = {a + b for word in (symbol, nuclide.element) for a, b in ((word, mass), (mass, word))}
        if plain in spellings or mass + nuclide.element in plain:
            return nuclide
    return None


def by_half_life(seconds: float) -> Nuclide | None:
    nearest = min(NUCLIDES, key=lambda nuclide: abs(nuclide.half_life / seconds - 1))
    return nearest if abs(nearest.half_life / seconds - 1) < 0.015 else None
