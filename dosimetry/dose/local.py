"""Local deposition: electrons stay where they are emitted, and photons are left out."""

from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.nuclear_data import ELECTRON_KEV
from tracermap.kinetics.core.errors import ModelError

_JOULES_PER_KEV = 1.602176634e-16
_DECAYS_PER_MBQ_H = 3.6e9


def local_gray(nuclide: str) -> float:
    """Gy in soft tissue per MBq·h/mL."""
    if nuclide not in ELECTRON_KEV:
        raise ModelError(
            f"local deposition is known for {', '.join(ELECTRON_KEV)}, not {nuclide}. Give a kernel.", "kernel"
        )
    return _DECAYS_PER_MBQ_H * ELECTRON_KEV[nuclide] * _JOULES_PER_KEV / (SOFT_TISSUE * 1e-3)
