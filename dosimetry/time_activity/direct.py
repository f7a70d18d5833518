"""Integrals that need no fitted curve."""

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import LN2
from tracermap.dosimetry.time_activity.study import EXTRAPOLATED, TIAC, Kind, Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.status import Status

_BEST_SINGLE_SCAN, _EARLIEST_SINGLE_SCAN = 96.0, 20.0


def _merged(curves: Curves[Schedule]) -> tuple[Array, Array]:
    """The distinct times, and the mean reading at each."""
    hours, first, count = np.unique(curves.timing.hours, return_index=True, return_counts=True)
    return hours, np.add.reduceat(curves.values.astype(float), first) / count[:, None]


class Trapezoid(TherapyModel):
    title = "The trapezoid rule"
    summary = (
        "Readings were joined by straight lines, from zero at injection for organs, with a tail at the rate between "
        "the last two readings and no slower than physical decay."
    )
    citation = "Siegel JA et al. MIRD Pamphlet No. 16. J Nucl Med 1999;40:37S-61S."
    fewest_readings = 2
    outputs = (TIAC, EXTRAPOLATED)

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        hours, readings = _merged(curves)
        at_injection = {Kind.ORGAN: 0.0, Kind.WHOLE_BODY: 1.0, Kind.RELATIVE: 1.0}[curves.timing.kind]
        measured = hours[0] * (at_injection + readings[0]) / 2 + np.trapezoid(readings, hours, axis=0)
        falling = (readings[-2] > 0) & (readings[-1] > 0)
        rate = np.log(np.where(falling, readings[-2], 1) / np.where(falling, readings[-1], 1)) / (hours[-1] - hours[-2])
        tail = np.maximum(readings[-1], 0) / np.maximum(rate, self.study.decay_rate)
        values = {"tiac": measured + tail, "extrapolated": tail / (measured + tail)}
        values["effective_half_life_h"] = np.where(tail > 0, LN2 / np.maximum(rate, self.study.decay_rate), np.nan)
        return Fit.of(values).flag((rate < self.study.decay_rate) & (tail > 0), Status.RATE_AT_BOUND)


class Hanscheid(TherapyModel):
    title = "Hänscheid's single scan"
    summary = (
        "The reading nearest to 96 h was multiplied by 2t/ln 2, which is within 10% for mono-exponential curves whose "
        "effective half-life is 0.4 to 1.33 times t."
    )
    citation = "Hänscheid H, Lapa C, Buck AK, Lassmann M, Werner RA. J Nucl Med 2018;59:75-81."
    outputs = (TIAC,)

    def __init__(self, study: TherapyStudy) -> None:
        super().__init__(study)
        if (latest := max(curves.timing.hours[-1] for curves in study.sample)) < _EARLIEST_SINGLE_SCAN:
            raise ModelError(
                f"the last reading, at {latest:.1f} h, is too early for Hänscheid's method. Use ml.", "method"
            )

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        hours, readings = _merged(curves)
        nearest = np.argmin(np.abs(np.log((hours + 1e-9) / _BEST_SINGLE_SCAN)))
        fit = Fit.of({"tiac": readings[nearest] * 2 * hours[nearest] / LN2})
        return fit.flag(np.full(len(fit.status), hours[nearest] < _EARLIEST_SINGLE_SCAN), Status.TOO_FEW_POINTS)
