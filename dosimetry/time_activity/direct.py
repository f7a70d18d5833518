"""Integrals that need no fitted curve."""

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import LN2, Exponentials
from tracermap.dosimetry.time_activity.ml_curves import SD_PER_MEAN_DEVIATION, CurvePredictor
from tracermap.dosimetry.time_activity.study import EXTRAPOLATED, TIAC, Kind, Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves, voxel_patches
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.status import Status

_BEST_SINGLE_SCAN = 96.0
_VALID_HALF_LIVES = (0.75, 2.5)
"""Hänscheid's formula is within 10% for a reading so many effective half-lives after the injection."""
_LEAST_CHANCE_VALID = 1 / 3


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
    uses_priors = False
    outputs = (TIAC, EXTRAPOLATED)

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        hours, readings = _merged(curves)
        at_injection = {Kind.ORGAN: 0.0, Kind.BLOOD: readings[0]}.get(curves.timing.kind, 1.0)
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
        "effective half-life is 0.4 to 1.33 times t; where that was unlikely, there is no value."
    )
    citation = "Hänscheid H, Lapa C, Buck AK, Lassmann M, Werner RA. J Nucl Med 2018;59:75-81."
    outputs = (TIAC,)

    def __init__(self, study: TherapyStudy) -> None:
        super().__init__(study)
        self.predictor = CurvePredictor(study)
        # One voxel is too noisy to tell its own half-life, so the prior alone judges the time of a scan.
        unjudged = voxel_patches(study.sample) or (study.sample if self._has_one_time_each() else [])
        if unjudged and not any(self._is_valid_for_prior(curves.timing) for curves in unjudged):
            hour = _chosen_hour(unjudged[0].timing)
            low, high = (hour / ratio for ratio in reversed(_VALID_HALF_LIVES))
            raise ModelError(
                f"a reading at {hour:.1f} h is too early or too late for Hänscheid's method, which would need an "
                f"effective half-life of {low:.0f} to {high:.0f} h. Use the default, ml.",
                "method",
            )

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        """The deviation is the formula's error on the curves that the prior and all the readings allow."""
        tiac, plausible = _single_reading(curves), self.predictor.plausible_curves(curves.timing, curves.values)[0]
        deviation = SD_PER_MEAN_DEVIATION * np.mean(np.abs(plausible.integral() - tiac), axis=0)
        fit = Fit.of({"tiac": tiac, "tiac_sd": deviation})
        return fit.flag(~_is_valid(plausible, curves.timing) & (tiac > 0), Status.OUTSIDE_VALID_TIMES)

    def fit_complete_voxels(self, voxels: VoxelCurves[Schedule]) -> Fit:
        is_invalid = np.full(voxels.count, not self._is_valid_for_prior(voxels.timing))
        return Fit.of({"tiac": _single_reading(voxels)}).flag(is_invalid, Status.OUTSIDE_VALID_TIMES)

    def _has_one_time_each(self) -> bool:
        return all(curves.timing.distinct == 1 and not curves.timing.kind.is_whole_body for curves in self.study.sample)

    def _is_valid_for_prior(self, schedule: Schedule) -> bool:
        alone = Schedule(np.array([_chosen_hour(schedule)]), schedule.kind)
        return bool(_is_valid(self.predictor.plausible_curves(alone, np.ones((1, 1)))[0], alone)[0])


def _chosen_hour(schedule: Schedule) -> float:
    return float(schedule.hours[np.argmin(np.abs(np.log((schedule.hours + 1e-9) / _BEST_SINGLE_SCAN)))])


def _single_reading(curves: Curves[Schedule]) -> Array:
    hour = _chosen_hour(curves.timing)
    return np.asarray(curves.values[curves.timing.hours == hour].mean(axis=0, dtype=float) * 2 * hour / LN2)


def _is_valid(plausible: Exponentials, schedule: Schedule) -> Array:
    half_lives, (fewest, most) = _chosen_hour(schedule) * plausible.rate / LN2, _VALID_HALF_LIVES
    return np.asarray(np.mean((half_lives >= fewest) & (half_lives <= most), axis=0) >= _LEAST_CHANCE_VALID)
