"""A ward's probe readings after I-131, as a nurse would type them."""

from datetime import datetime, timedelta

import numpy as np

from tracermap.imaging.tables.write import Row

PATIENTS = {"A": (1.0, 13.0, 0.0), "B": (1.0, 21.0, 0.0), "C": (0.93, 12.0, 90.0)}
"""The share that leaves the body early, its effective half-life in hours, and that of the rest."""
INJECTED_MBQ = 3700.0
_HOURS = (0.1, 7, 23, 31, 47, 71, 143)
_DOSE_RATE, _BACKGROUND = 190.0, 0.15
"""µSv/h at 1 m."""
_INJECTION = datetime(2025, 3, 3, 10, 0)


def retained(patient: str, hours: float) -> float:
    share, early, late = PATIENTS[patient]
    return float(share * 0.5 ** (hours / early) + (1 - share) * 0.5 ** (hours / (late or early)))


def true_tiac(patient: str) -> float:
    share, early, late = PATIENTS[patient]
    return float((share * early + (1 - share) * late) / np.log(2))


def readings(seed: int = 0) -> list[Row]:
    rng, rows = np.random.default_rng(seed), []
    for patient in PATIENTS:
        for hours in _HOURS:
            views = _DOSE_RATE * retained(patient, hours) * np.array([1.06, 0.94]) * rng.normal(1, 0.03, 2)
            front, back = (float(f"{each + _BACKGROUND:.3g}") for each in views)
            rows.append(
                {
                    "patient": patient,
                    "injection time": f"{_INJECTION:%Y-%m-%d %H:%M}",
                    "injected activity [MBq]": INJECTED_MBQ,
                    "date": f"{_INJECTION + timedelta(hours=hours):%Y-%m-%d}",
                    "time": f"{_INJECTION + timedelta(hours=hours):%H:%M}",
                    "anterior [µSv/h]": front,
                    "posterior [µSv/h]": back,
                    "background [µSv/h]": _BACKGROUND,
                }
            )
    return rows
