"""Fits of one class of curve, and the choice between classes by AICc or the F-test."""

from typing import ClassVar

import numpy as np
from scipy.special import fdtrc

from tracermap.dosimetry.registry import UNWEIGHTED
from tracermap.dosimetry.time_activity.exponentials import FITTED_CLASSES, CurveClass
from tracermap.dosimetry.time_activity.fits import CurveFit, fit_classes
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.status import Status

_GLATTING = "Glatting G, Kletting P, Reske SN, Hohl K, Ring C. Med Phys 2007;34:4285-4292."


class Mono(TherapyModel):
    title = "A mono-exponential fit"
    summary = "One exponential was fitted by least squares, no slower than physical decay, and integrated."
    citation = "Siegel JA et al. MIRD Pamphlet No. 16. J Nucl Med 1999;40:37S-61S."
    curve_class: ClassVar[CurveClass] = CurveClass.MONO
    fewest_readings = 2
    uses_priors = False
    options = (UNWEIGHTED,)

    def __init__(self, study: TherapyStudy, *, unweighted: bool = False) -> None:
        super().__init__(study)
        self.weighted = not unweighted

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        return self.choose(curves, counting=False)

    def fit_complete_voxels(self, voxels: VoxelCurves[Schedule]) -> Fit:
        return self.choose(voxels, counting=True)

    def choose(self, curves: Curves[Schedule], *, counting: bool) -> Fit:
        """With `counting`, a reading's error grows as its root. Otherwise it is a share of the reading."""
        return self.as_fit(self.fit_each([self.curve_class], curves, counting)[self.curve_class], curves)

    def fit_each(
        self, classes: list[CurveClass], curves: Curves[Schedule], counting: bool
    ) -> dict[CurveClass, CurveFit]:
        hours, decay_rate = curves.timing.hours, self.study.decay_rate
        return fit_classes(classes, hours, curves.values, decay_rate, weighted=self.weighted, counting=counting)

    @staticmethod
    def as_fit(best: CurveFit, curves: Curves[Schedule]) -> Fit:
        return Fit.of(best.curves.values(curves.timing.hours[-1])).flag(best.at_bound, Status.RATE_AT_BOUND)


class Bi(Mono):
    title = "A bi-exponential fit"
    summary = "Two positive exponentials were fitted by least squares, no slower than physical decay, and integrated."
    curve_class = CurveClass.BI
    fewest_readings = 4


class Uptake(Mono):
    title = "An uptake-and-washout fit"
    summary = "A difference of two exponentials was fitted by least squares, bounded by physical decay, and integrated."
    curve_class = CurveClass.UPTAKE
    fewest_readings = 3


class Aicc(Mono):
    title = "Selection by AICc"
    summary = (
        "Each class of curve that the points allow was fitted by least squares, and that of least AICc integrated."
    )
    citation = _GLATTING
    fewest_readings = 4
    spare_points: ClassVar[int] = 2
    """Beyond a class's parameters, for its criterion to be defined."""

    def choose(self, curves: Curves[Schedule], *, counting: bool) -> Fit:
        count = len(curves.values)
        classes = [
            c
            for c in FITTED_CLASSES
            if c.parameters <= min(count - self.spare_points, curves.timing.distinct)
            and (c is not CurveClass.UPTAKE or not curves.timing.kind.is_whole_body)
        ]
        fits = self.fit_each(classes, curves, counting)
        # Below the rounding of the solver, residuals say nothing, and the simpler curve should win.
        size = count if self.weighted else np.sum(curves.values.astype(float) ** 2, axis=0)
        rss = np.array([fit.rss + 1e-10 * size for fit in fits.values()])
        support = self.support(rss, np.array([[c.parameters] for c in classes]), count)
        best = fits[CurveClass.MONO]
        for index, fit in enumerate(fits.values()):
            best = fit.where(np.argmax(support, axis=0) == index, best)
        result = self.combine(self.as_fit(best, curves), list(fits.values()), support)
        return result.flag(np.full(len(best.rss), len(classes) == 1), Status.ONLY_MONO_TESTABLE)

    def support(self, rss: Array, parameters: Array, count: int) -> Array:
        """Akaike weights: equations 2 and 3 of the paper."""
        aicc = (
            count * np.log(rss / count) + 2 * parameters + 2 * parameters * (parameters + 1) / (count - parameters - 1)
        )
        weight = np.exp(-(aicc - aicc.min(axis=0)) / 2)
        return np.asarray(weight / weight.sum(axis=0))

    def combine(self, best: Fit, fits: list[CurveFit], support: Array) -> Fit:
        return best


class AiccWeighted(Aicc):
    title = "Averaging by AICc"
    summary = "Each class of curve that the points allow was fitted, and their integrals averaged by Akaike weights."

    def combine(self, best: Fit, fits: list[CurveFit], support: Array) -> Fit:
        return best.with_values({"tiac": np.nansum(support * [fit.curves.integral() for fit in fits], axis=0)})


class FTest(Aicc):
    title = "Selection by the F-test"
    summary = "The mono-exponential fit was kept unless an F-test at p < 0.05 favoured two exponentials."
    spare_points = 1

    def support(self, rss: Array, parameters: Array, count: int) -> Array:
        """Equation 4 of the paper, for each richer class against mono."""
        extra, left = parameters[1:] - parameters[0], count - parameters[1:]
        p = fdtrc(extra, left, np.maximum((rss[0] - rss[1:]) / extra / (rss[1:] / left), 0))
        return np.asarray(-np.r_[np.full((1, rss.shape[1]), 0.05), np.nan_to_num(p, nan=1.0)])
