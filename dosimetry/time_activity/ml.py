"""ML1+ML2 for real studies: ML1 picks the class of curve and ML2 its parameters, after training on the schedule."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.fits import best_known_noise
from tracermap.dosimetry.time_activity.ml_curves import CurvePredictor
from tracermap.dosimetry.time_activity.ml_voxels import VoxelPredictor
from tracermap.dosimetry.time_activity.study import (
    CLASS,
    EXTRAPOLATED,
    ML_PAPER,
    TIAC,
    Schedule,
    TherapyModel,
    TherapyStudy,
)
from tracermap.kinetics.core.contract import Fit, Setting
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves, voxel_patches
from tracermap.kinetics.core.status import Status

_VOXEL_MISFIT = 25.0
_EXTRAPOLATION_SD = 0.3
"""The relative error of what a free fit puts beyond the last scan."""
_RARE_MISFIT = 0.002
"""How often the usual noise gives a chi-square that counts as a poor fit."""
_UNUSUAL = 1 / 3
"""The tails' probability from which a curve is flagged. The broad prior shares such curves, so it is under a half."""


class Learned(TherapyModel):
    title = "ML1+ML2"
    summary = (
        "A classifier (ML1) chose a curve of one to three phases or of uptake, and a regressor (ML2) gave its "
        "parameters, both trained on curves simulated for the study's schedule from a prior with wide tails."
    )
    citation = ML_PAPER
    outputs = (TIAC, TIAC.sd, CLASS, EXTRAPOLATED)

    def __init__(self, study: TherapyStudy) -> None:
        super().__init__(study)
        self.curves, self.voxels = CurvePredictor(study), None
        if patches := voxel_patches(study.sample):
            self.voxels = VoxelPredictor.learn(self.curves, patches)
            self.halo = self.voxels.reach
            if patches[0].timing.distinct > 1:
                self.summary += (
                    " Each voxel had edge-aware help from its neighbours, at the noise that the scans showed."
                )
        priors = ", ".join(sorted({study.priors[curves.timing.kind].name for curves in study.sample}))
        self.settings = {"prior_used": Setting(priors, origin="read")}

    def fit_complete_voxels(self, voxels: VoxelCurves[Schedule]) -> Fit:
        assert self.voxels is not None
        values, misfit, curves = self.voxels.predict(voxels)
        outside, hours = misfit > _VOXEL_MISFIT + 2 * len(curves), voxels.timing.hours
        if outside.any():
            free = best_known_noise(hours, curves[:, outside], self.study.decay_rate, 0.05, counting=True)
            found = free.curves.values(hours[-1])
            # Nothing but the bounds restrains this fit, so what it extrapolates is in doubt.
            found["tiac_sd"] = found["tiac"] * np.hypot(_EXTRAPOLATION_SD * found["extrapolated"], 0.15)
            for name, value in values.items():
                value[outside] = found[name]
        return Fit.of(values).flag(outside, Status.OUTSIDE_PRIOR)

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        schedule, usual = curves.timing, _usual_misfit(curves.timing)
        values, unusual, misfit = self._estimates(schedule, curves.values, schedule.hours[-1])
        for index in np.flatnonzero(misfit > 2.5 * usual):
            if tamed := self._without_wild_reading(schedule, curves.values[:, index], misfit[index]):
                found, unusual[index] = self._estimates(*tamed, schedule.hours[-1])[0], True
                for name in values.keys() | found.keys():
                    values.setdefault(name, np.full(curves.count, np.nan))[index] = found.get(name, [np.nan])[0]
                misfit[index] = 0
        outside = unusual | self._slower_than_decay(curves)
        return Fit.of(values).flag(misfit > usual, Status.POOR_FIT).flag(outside, Status.OUTSIDE_PRIOR)

    def plausible_curves(self, curves: Curves[Schedule]) -> Exponentials:
        """Equally likely curves (draws, curves), for the deviation of anything that follows from a curve."""
        schedule = curves.timing
        drawn, misfit = self.curves.plausible_curves(schedule, curves.values)
        for index in np.flatnonzero(misfit > 2.5 * _usual_misfit(schedule)):
            if tamed := self._without_wild_reading(schedule, curves.values[:, index], misfit[index]):
                drawn = self.curves.plausible_curves(*tamed)[0].where(np.arange(curves.count) == index, drawn)
        return drawn

    def _estimates(self, schedule: Schedule, readings: Array, last: float) -> tuple[dict[str, Array], Array, Array]:
        """The values, whether each curve may well be of the tails, and its misfit."""
        prediction = self.curves.predict(schedule, readings)
        values = prediction.curves.values(last)
        values |= {"tiac_sd": values["tiac"] * prediction.relative_sd, "model_probability": prediction.probability}
        return values, prediction.tail_probability > _UNUSUAL, prediction.misfit

    def _without_wild_reading(self, schedule: Schedule, curve: Array, misfit: float) -> tuple[Schedule, Array] | None:
        """One wild reading shows as a curve that fits once that reading is left out."""
        if len(curve) <= 4 or curve.max() <= 0:
            return None
        without = self.curves.misfits_without_each(schedule, curve)
        kept = np.arange(len(curve)) != np.argmin(without)
        is_wild = without.min() < min(_usual_misfit(schedule), misfit / 5)
        return (replace(schedule, hours=schedule.hours[kept]), curve[kept, None]) if is_wild else None

    def _slower_than_decay(self, curves: Curves[Schedule]) -> Array:
        """Curves whose tail no nuclide could have. Decay-corrected readings look like this."""
        hours, values, noise = curves.timing.hours, curves.values, self.study.priors[curves.timing.kind].noise
        earlier = np.searchsorted(hours, hours[-1] / 4)
        allowed = values[earlier] * np.exp(-self.study.decay_rate * (hours[-1] - hours[earlier])) * (1 + 3.5 * noise)
        return np.asarray((values[-1] > allowed) & (values[-1] > 0.2 * values.max(axis=0)) & (hours[earlier] > 12))


def _usual_misfit(schedule: Schedule) -> float:
    return float(chdtri(max(len(schedule.hours) - 2, 1), _RARE_MISFIT))
