"""ML1+ML2 for real studies: ML1 picks the class of curve and ML2 its parameters, after training on the schedule."""

from functools import partial

import numpy as np
from scipy.special import chdtri

from tracermap.dosimetry.time_activity import ml_curves
from tracermap.dosimetry.time_activity.fits import best_known_noise, relative_variance
from tracermap.dosimetry.time_activity.ml_training import FOR_CURVES, FOR_VOXELS, Prototypes, Size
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
from tracermap.kinetics.core.uncertainty import propagate

_VOXEL_MISFIT = 25.0
_CLEARLY_BETTER = 12.0
"""The fall in chi-square at which a free fit overrules the prior."""
_EXTRAPOLATION_SD = 0.3
"""The relative error of what a free fit puts beyond the last scan."""


class Learned(TherapyModel):
    title = "ML1+ML2"
    summary = (
        "A classifier (ML1) chose a mono-exponential, bi-exponential or uptake curve and a regressor (ML2) gave its "
        "parameters, both trained on curves simulated for the study's schedule; in images the noise and the mix of "
        "curves were estimated from the scans, with edge-aware help from neighbouring voxels."
    )
    citation = ML_PAPER
    outputs = (TIAC, TIAC.sd, CLASS, EXTRAPOLATED)

    def __init__(self, study: TherapyStudy) -> None:
        super().__init__(study)
        priors = ", ".join(sorted({study.priors[curves.timing.kind].name for curves in study.sample}))
        patches = voxel_patches(study.sample)
        self.voxels = VoxelPredictor.learn(self._trained(patches[0].timing, FOR_VOXELS), patches) if patches else None
        self.halo = self.voxels.pooling.reach if self.voxels else 0
        of_images = {"model_error": Setting(round(2 * self.voxels.mismatch, 3))} if self.voxels else {}
        self.settings = {"prior_used": Setting(priors, origin="read"), **of_images}
        if "microspheres" in priors and min(curves.timing.distinct for curves in study.sample) == 1:
            self.warnings = (
                "With one reading, Y-90 was taken to stay in place, as microspheres do. Another agent needs its prior.",
            )

    def _trained(self, schedule: Schedule, size: Size) -> Prototypes:
        study = self.study
        return Prototypes.trained(study.cache, study.priors[schedule.kind], study.decay_rate, schedule.hours, size)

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
        schedule, count = curves.timing, len(curves.values)
        prototypes, noise = self._trained(schedule, FOR_CURVES), self.study.priors[schedule.kind].noise
        predict = partial(ml_curves.predict, prototypes, noise, decay_rate=self.study.decay_rate)
        prediction = predict(schedule, curves.values)
        values = prediction.curves.values(schedule.hours[-1])
        values |= {"tiac_sd": values["tiac"] * prediction.relative_sd, "model_probability": prediction.probability}
        outside = np.zeros(len(prediction.misfit), bool)
        usual = chdtri(max(count - 2, 1), 0.002)
        too_slow = self._slower_than_decay(curves, noise)
        for index in np.flatnonzero((too_slow | (prediction.misfit > usual)) & (curves.values.max(axis=0) > 0)):
            if schedule.distinct < 2:
                break
            curve, misfit = curves.values[:, [index]], prediction.misfit[index]
            kept = np.ones(count, bool)
            if count > 4 and misfit > 2.5 * usual:
                # One wild reading shows as a curve that fits the prior once that reading is left out.
                trials = [np.arange(count) != dropped for dropped in range(count)]
                without = [predict(Schedule(schedule.hours[k], schedule.kind), curve[k]).misfit[0] for k in trials]
                kept = trials[np.argmin(without)] if min(without) < min(usual, misfit / 5) else kept
            found, residual = self._weighted_fit(schedule.hours, curve, kept, noise)
            # A free fit that explains the readings no better has only fewer restraints to offer.
            if too_slow[index] or misfit > max(
                residual + _CLEARLY_BETTER, (2 if misfit > 2.5 * usual else 4) * residual
            ):
                outside[index] = True
                for name, value in values.items():
                    value[index] = found.get(name, [np.nan])[0]
        return Fit.of(values).flag(outside, Status.OUTSIDE_PRIOR).flag(prediction.misfit > usual, Status.POOR_FIT)

    def _slower_than_decay(self, curves: Curves[Schedule], noise: float) -> Array:
        """Curves whose tail no nuclide could have. Decay-corrected readings look like this."""
        hours, values = curves.timing.hours, curves.values
        earlier = np.searchsorted(hours, hours[-1] / 4)
        allowed = values[earlier] * np.exp(-self.study.decay_rate * (hours[-1] - hours[earlier])) * (1 + 3.5 * noise)
        return np.asarray((values[-1] > allowed) & (values[-1] > 0.2 * values.max(axis=0)) & (hours[earlier] > 12))

    def _weighted_fit(self, hours: Array, curve: Array, kept: Array, noise: float) -> tuple[dict[str, Array], float]:
        """The values of the best free fit to the kept readings, and its chi-square."""
        fit = partial(best_known_noise, hours[kept], decay_rate=self.study.decay_rate, noise=noise, counting=False)
        best = fit(curve[kept])
        values, chi_square = best.curves.values(hours[-1]), float(best.rss[0]) / noise**2
        error = noise * np.sqrt(relative_variance(curve[kept], counting=False) * max(chi_square / kept.sum(), 1))
        values |= propagate(lambda moved: {"tiac": fit(moved).curves.integral()}, curve[kept], error, values, ["tiac"])
        return values, chi_square
