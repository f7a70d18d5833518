"""The dose to blood from I-131. The constants are from memory of the papers; `docs/dose.md` says what is checked."""

from tracermap.kinetics.core.errors import ModelError

LASSMANN = "Lassmann M et al. Eur J Nucl Med Mol Imaging 2008;35:1405-1412."
HANSCHEID = "Hänscheid H et al. Endocr Relat Cancer 2009;16:1283-1289."
FROM_BLOOD = 108e-3
"""Gy for each MBq·h in a mL of blood."""
DENSITY = 1.06
"""g/mL."""
SHARE_IN_BLOOD = 0.14
"""Of the whole body's decays, for iodide after thyroidectomy."""
SHARE_DEVIATION = 0.22
"""Relative. It makes the mean deviation from measured blood dose the 14% that was reported."""
_PLAUSIBLE_ML_PER_KG = 30, 110


def from_body(kg: float) -> float:
    """Gy to blood for each MBq·h in the whole body."""
    return float(0.0188e-3 / kg ** (2 / 3))


def blood_volume(kg: float, cm: float, sex: str) -> float:
    """In mL, by a regression on adults."""
    volume = 31.9 * cm + 26.3 * kg - 2402 if sex == "male" else 56.9 * cm + 14.1 * kg - 6460
    if not _PLAUSIBLE_ML_PER_KG[0] < volume / kg < _PLAUSIBLE_ML_PER_KG[1] or cm < 135:
        raise ModelError(
            f"the formula for an adult's blood volume does not hold at {kg:g} kg and {cm:g} cm. "
            "Check them, or add blood samples to the table.",
            "weight",
            "height",
        )
    return volume
