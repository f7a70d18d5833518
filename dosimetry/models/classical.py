"""Fits of one class of curve, and the choice between classes by AICc or the F-test."""

from typing import ClassVar

import numpy as np
from scipy.special import fdtrc

from tracermap.dosimetry.curves import CurveClass
from tracermap.dosimetry.fits import CurveFit, fit_classes
from tracermap.dosimetry.study import Kind, Schedule, TherapyModel
from tracermap.kinetics.model import Array, Block, Fit, Status

_GLATTING = "Glatting G, Kletting P, Reske SN, Hohl K, Ring C. Med Phys 2007;34:4285-4292."


class Mono(TherapyModel):
    title = "A mono-exponential fit"
    summary = "One exponential was fitted by least squares, no slower than physical decay, and integrated."
    citation = "Siegel JA et al. MIRD Pamphlet No. 16. J Nucl Med 1999;40:37S-61S."
    curve_class: ClassVar[CurveClass] = CurveClass.MONO
    fewest_readings = 2

    def fit_complete(self, block: Block[Schedule]) -> Fit:
        return self.report(self.fit_each([self.curve_class], block)[self.curve_class], block)

    def fit_each(self, classes: list[CurveClass], block: Block[Schedule]) -> dict[CurveClass, CurveFit]:
        study, voxels = self.study, block.layout is not None
        return fit_classes(
            classes, block.timing.hours, block.curves, study.decay_rate, weighted=study.weighted, counting=voxels
        )

    @staticmethod
    def report(best: CurveFit, block: Block[Schedule]) -> Fit:
        return Fit.of(best.curves.values(block.timing.hours[-1])).flag(best.at_bound, Status.RATE_AT_BOUND)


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

    def fit_complete(self, block: Block[Schedule]) -> Fit:
        count = len(block.curves)
        classes = [
            c
            for c in CurveClass
            if c.parameters <= min(count - self.spare_points, block.timing.distinct)
            and (c is not CurveClass.UPTAKE or block.timing.kind is Kind.ORGAN)
        ]
        fits = self.fit_each(classes, block)
        # Below the rounding of the solver, residuals say nothing, and the simpler curve should win.
        size = np.sum(block.curves.astype(float) ** 2, axis=0) if not self.study.weighted else count
        rss = np.array([fit.rss + 1e-10 * size for fit in fits.values()])
        support = self.support(rss, np.array([[c.parameters] for c in classes]), count)
        best = fits[CurveClass.MONO]
        for index, fit in enumerate(fits.values()):
            best = fit.where(np.argmax(support, axis=0) == index, best)
        result = self.combine(self.report(best, block), list(fits.values()), support)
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
        best.values["tiac"] = np.nansum(support * [fit.curves.integral() for fit in fits], axis=0)
        return best


class FTest(Aicc):
    title = "Selection by the F-test"
    summary = "The mono-exponential fit was kept unless an F-test at p < 0.05 favoured two exponentials."
    spare_points = 1

    def support(self, rss: Array, parameters: Array, count: int) -> Array:
        """Equation 4 of the paper, for each richer class against mono."""
        extra, left = parameters[1:] - parameters[0], count - parameters[1:]
        p = fdtrc(extra, left, np.maximum((rss[0] - rss[1:]) / extra / (rss[1:] / left), 0))
        return np.asarray(-np.r_[np.full((1, rss.shape[1]), 0.05), np.nan_to_num(p, nan=1.0)])
