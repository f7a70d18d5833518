"""ML1+ML2 for real studies: ML1 picks the class of curve and ML2 its parameters, after training on the schedule."""

from functools import partial

import numpy as np
from scipy.special import chdtri

from tracermap.dosimetry import ml_curves
from tracermap.dosimetry.fits import best_known_noise, relative_variance
from tracermap.dosimetry.ml_voxels import VoxelPredictor
from tracermap.dosimetry.study import CLASS, EXTRAPOLATED, ML_PAPER, TIAC, Schedule, Study, TherapyModel
from tracermap.dosimetry.training import FOR_CURVES, FOR_VOXELS, Prototypes, Size
from tracermap.kinetics.model import Array, Block, Fit, Status
from tracermap.kinetics.uncertainty import propagate

_VOXEL_MISFIT = 25.0
_CLEARLY_BETTER = 12.0
"""The fall in chi-square at which a free fit overrules the prior."""
_FALLBACK_DOUBT = 0.3


class Learned(TherapyModel):
    title = "ML1+ML2"
    summary = (
        "A classifier (ML1) chose a mono-exponential, bi-exponential or uptake curve and a regressor (ML2) gave its "
        "parameters, both trained on curves simulated for the study's schedule; in images the noise and the mix of "
        "curves were estimated from the scans, with edge-aware help from neighbouring voxels."
    )
    citation = ML_PAPER
    outputs = (TIAC, TIAC.sd, CLASS, EXTRAPOLATED)

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.estimated["prior"] = ", ".join(sorted({study.priors[block.timing.kind].name for block in study.sample}))
        if study.sample[0].layout is not None:
            self.voxels = VoxelPredictor(self._trained(study.sample[0].timing, FOR_VOXELS), study.sample)
            self.halo = self.voxels.pooling.reach
            self.estimated["model_error"] = round(2 * self.voxels.mismatch, 3)

    def fit_complete(self, block: Block[Schedule]) -> Fit:
        return self._fit_curves(block) if block.layout is None else self._fit_voxels(block)

    def _trained(self, schedule: Schedule, size: Size) -> Prototypes:
        study = self.study
        return Prototypes.trained(study.store, study.priors[schedule.kind], study.decay_rate, schedule.hours, size)

    def _fit_voxels(self, block: Block[Schedule]) -> Fit:
        values, misfit, curves = self.voxels.predict(block)
        outside, hours = misfit > _VOXEL_MISFIT + 2 * len(curves), block.timing.hours
        if outside.any():
            free = best_known_noise(hours, curves[:, outside], self.study.decay_rate, 0.05, counting=True)
            found = free.curves.values(hours[-1])
            # Nothing but the bounds restrains this fit, so what it extrapolates is in doubt.
            found["tiac_sd"] = found["tiac"] * np.hypot(_FALLBACK_DOUBT * found["extrapolated"], 0.15)
            for name, value in values.items():
                value[outside] = found[name]
        return Fit.of(values).flag(outside, Status.OUTSIDE_PRIOR)

    def _fit_curves(self, block: Block[Schedule]) -> Fit:
        schedule, count = block.timing, len(block.curves)
        prototypes, noise = self._trained(schedule, FOR_CURVES), self.study.priors[schedule.kind].noise
        predict = partial(ml_curves.predict, prototypes, noise, decay_rate=self.study.decay_rate)
        prediction = predict(schedule, block.curves)
        values = prediction.curves.values(schedule.hours[-1])
        values |= {"tiac_sd": values["tiac"] * prediction.relative_sd, "model_probability": prediction.probability}
        outside = np.zeros(len(prediction.misfit), bool)
        usual = chdtri(max(count - 2, 1), 0.002)
        too_slow = self._slower_than_decay(block, noise)
        for index in np.flatnonzero((too_slow | (prediction.misfit > usual)) & (block.curves.max(axis=0) > 0)):
            if schedule.distinct < 2:
                break
            curve, misfit = block.curves[:, [index]], prediction.misfit[index]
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

    def _slower_than_decay(self, block: Block[Schedule], noise: float) -> Array:
        """Curves whose tail no nuclide could have. Decay-corrected readings look like this."""
        hours, curves = block.timing.hours, block.curves
        earlier = np.searchsorted(hours, hours[-1] / 4)
        allowed = curves[earlier] * np.exp(-self.study.decay_rate * (hours[-1] - hours[earlier])) * (1 + 3.5 * noise)
        return np.asarray((curves[-1] > allowed) & (curves[-1] > 0.2 * curves.max(axis=0)) & (hours[earlier] > 12))

    def _weighted_fit(self, hours: Array, curve: Array, kept: Array, noise: float) -> tuple[dict[str, Array], float]:
        """The values of the best free fit to the kept readings, and its chi-square."""
        fit = partial(best_known_noise, hours[kept], decay_rate=self.study.decay_rate, noise=noise, counting=False)
        best = fit(curve[kept])
        values, chi_square = best.curves.values(hours[-1]), float(best.rss[0]) / noise**2
        error = noise * np.sqrt(relative_variance(curve[kept], counting=False) * max(chi_square / kept.sum(), 1))
        values |= propagate(lambda moved: {"tiac": fit(moved).curves.integral()}, curve[kept], error, values, ["tiac"])
        return values, chi_square
