"""Local deposition: charged particles stay where they are emitted, and photons are left out."""

from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.nuclear_data import emissions

GRAY_PER_KEV = 3.6e9 * 1.602176634e-16 * 1e3
"""The dose from 1 MBq·h in a gram, for each keV that a decay leaves there."""


def local_gray(nuclide: str, rbe: float = 1) -> float:
    """Gy in soft tissue per MBq·h/mL."""
    return GRAY_PER_KEV * emissions(nuclide).charged_kev(rbe) / SOFT_TISSUE
