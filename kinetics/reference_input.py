"""One-tissue curves built from a reference region instead of blood. `docs/methods.md` derives them.

The reference has two tissues of its own, with a shape that the scan determines only weakly. That shape is therefore
averaged over by likelihood.
"""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array
from tracermap.kinetics.separable import Form, rate_grid, solve
from tracermap.kinetics.shapes import Response

_SMOOTH_FROM = 4.0
_LEAST_SCATTER = 0.0015
_FREEDOM = 6
_NEARLY_ONE_TISSUE = 2.5


@dataclass(frozen=True)
class ReferenceShape:
    shape: Array
    """(ln β₁, ln β₂, logit share), as in `shapes`."""
    doubt: float = 0.0
    """The standard deviation that its uncertainty adds to ln DVR."""


USUAL = ReferenceShape(np.array([np.log(0.022), np.log(0.2), 0.8]))


def denoised(frames: Frames, curve: Array) -> Array:
    """The washout as a polynomial in log-log axes, of the degree that AICc picks. Its noise would reach every voxel."""
    late = (frames.start >= _SMOOTH_FROM) & (curve > 0)
    count = int(late.sum())
    if count < 8:
        return curve
    time, level = np.log(frames.mid[late]), np.log(curve[late])
    weight = curve[late] / np.sqrt(frames.variance(curve)[late])
    fits = [np.polynomial.Legendre.fit(time, level, n, w=weight)(time) for n in range(3, min(10, count - 3))]
    aicc = [
        count * np.log(np.sum((weight * (fit - level)) ** 2) + 1e-300) + 2 * k * count / (count - k - 1)
        for k, fit in enumerate(fits, start=4)
    ]
    result = curve.astype(float)
    result[late] = np.exp(fits[np.argmin(aicc)])
    return result


def unit_curves(reference: Array, convolve: Response, rates: Array, shape: Array) -> Array:
    """Curves (rows, rates) with a DVR of 1, from the reference (rows) and its convolutions."""
    slow, fast, share = np.exp(shape[0]), np.exp(shape[1]), 1 / (1 + np.exp(-shape[2]))
    zero = slow * fast / (share * slow + (1 - share) * fast)
    zero *= 1 + 4e-3 * (np.abs(rates / zero - 1).min() < 2e-3)  # the two terms below cancel at rate = zero
    first = (slow - zero) * (fast - zero) / (rates - zero) * convolve(np.log(zero))[:, None]
    second = (slow - rates) * (fast - rates) / (zero - rates) * convolve(np.log(rates)).T
    return np.asarray((reference[:, None] + first + second) * rates * zero / (slow * fast))


def choose_shape(reference: Array, convolve: Response, curves: Array) -> ReferenceShape:
    """The reference shape that gives `curves` the DVRs they have on average over all likely shapes."""
    rates = rate_grid(0.004, 2.5)
    size = np.sum(curves**2, axis=0)
    candidates, misfit, log_dvr = _candidates(), [], []
    for shape in candidates:
        bases = unit_curves(reference, convolve, rates, shape)
        best = solve(Form.SUM, rates, bases, curves).or_else(solve(Form.SINGLE, rates, bases, curves))
        misfit.append(best.rss / size)
        log_dvr.append(np.log(np.maximum(best.amplitudes.sum(axis=0), 1e-3)))
    # The reference's errors are common to all curves, so together they count for little more than one would.
    scatter = np.array(misfit) + _LEAST_SCATTER**2
    # Tissue that no shape explains is fed by another input, such as metabolites in the scalp, and has no say.
    alike = scatter.min(axis=0) <= 6 * np.median(scatter.min(axis=0))
    scatter, dvrs = scatter[:, alike].mean(axis=1), np.array(log_dvr)[:, alike]
    weight = (scatter.min() / scatter) ** (_FREEDOM / 2)
    weight /= weight.sum()
    distance = np.mean(np.abs(dvrs[:, None] - dvrs), axis=2) @ weight + 1e-6
    likely = np.flatnonzero(weight >= 0.3 * weight.max())
    central = likely[np.argmin(distance[likely])]
    weight *= candidates[:, 2] < _NEARLY_ONE_TISSUE
    if weight.sum() < 0.5:
        return ReferenceShape(candidates[central], float(distance[central]))
    weight *= np.exp(-((distance / distance[central]) ** 2) / 30)
    return ReferenceShape(weight @ candidates / weight.sum(), float(distance[central]))


def _candidates() -> Array:
    """Shapes that reference regions have: mostly two tissues, and one in four nearly one."""
    rng = np.random.default_rng(1)
    shapes = rng.normal(USUAL.shape, [0.6, 0.6, 0.9], (256, 3))
    shapes[::4] = rng.normal([np.log(0.08), np.log(0.5), 3.0], [0.6, 0.6, 1.0], (64, 3))
    return np.asarray(shapes[shapes[:, 1] > shapes[:, 0] + 0.5])
