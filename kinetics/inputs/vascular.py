"""The blood's delay and volume, estimated from the tissue curves, and the check that their units agree."""

from typing import Literal

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.function import InputFunction

Estimate = float | Literal["auto"]
"""A value, or the word that leaves it to the data."""

LONGEST_DELAY = 1.05
"""Minutes. Blood does not take longer than this from one artery to another."""
_RATES = np.geomspace(0.001, 1.5, 36)
_DELAYS = np.arange(-60, 61, 6) / 60
DELAY_SD = 20 / 60
USUAL_VOLUME, USUAL_VOLUME_SD = 0.045, 0.012
"""Brain tissue's usual blood volume. It decides only where the curves are too noisy to."""
_LEAST_LIKELY, _LEAST_POSSIBLE = (0.01, 0.02), (0.0005, 0.005)
"""K1 and DV of the hottest tissue. A tracer that stays in the vessels can lie between the two."""


class ScaleError(ModelError):
    """Tissue and blood are not in the same units."""


def shows_bolus(frames: Frames) -> bool:
    """Whether the scan saw the first pass, which is all that tells of delay and blood volume."""
    return bool(np.sum(frames.start < 4) >= 3)


def left_to_data(delay: Estimate | None, volume: Estimate | None, *, by_default: bool) -> frozenset[str]:
    """The names of those that `align_blood` estimates."""
    wanted = {"delay": delay, "blood_volume": volume}
    return frozenset(name for name, value in wanted.items() if value == "auto" or (value is None and by_default))


def align_blood(
    typical: Curves[Frames],
    blood: InputFunction,
    delay: Estimate | None,
    volume: Estimate | None,
    *,
    by_default: bool,
    units_confirmed: bool = True,
) -> tuple[float, float]:
    """The delay in minutes and the blood volume. One that is None is estimated `by_default`, and is otherwise zero.

    Unless the blood's units are confirmed, a K1 that is merely unlikely stops the run too.
    """
    if delay in (None, "auto"):
        _check_clocks(typical, blood)
    _check_scale(typical, blood, units_confirmed=units_confirmed)
    estimated = left_to_data(delay, volume, by_default=by_default)
    given_delay = None if "delay" in estimated else float(delay or 0)
    given_volume = None if "blood_volume" in estimated else float(volume or 0)
    if given_delay is not None and given_volume is not None:
        return given_delay, given_volume
    found = _estimate(typical, blood, given_delay, given_volume)
    if given_delay is None and abs(found[0]) > LONGEST_DELAY:
        raise ModelError(
            f"blood and tissue rise over {abs(found[0]) * 60:.0f} s apart, so their clocks disagree. "
            "Check the injection time, or give the delay.",
            "delay",
        )
    return found


def _estimate(
    typical: Curves[Frames], blood: InputFunction, delay: float | None, volume: float | None
) -> tuple[float, float]:
    """Fill in whichever is None by fitting the mean curve with a non-negative sum of exponentials plus blood."""
    frames, curve = typical.timing, typical.values.mean(axis=1)
    if not shows_bolus(frames):
        return delay or 0.0, USUAL_VOLUME if volume is None else volume
    scale = 1 / np.sqrt(frames.variance(curve)) / np.abs(curve).max()
    freedom = max(len(frames) - 7, 2)

    def solve(shift: float) -> tuple[float, float]:
        arrived = blood.delayed(shift)
        tissue = arrived.curve.convolved(_RATES, frames) * scale[:, None]
        tissue /= np.linalg.norm(tissue, axis=0) + 1e-300
        vessels, target = arrived.whole_blood.means(frames) * scale, curve * scale
        share = _volume(tissue, vessels, target, freedom) if volume is None else volume
        residual = nnls(tissue, target - share * vessels, maxiter=2000)[1]
        surprise = (shift / DELAY_SD) ** 2 + (volume is None) * _volume_surprise(share)
        return float(freedom * np.log(residual**2 + 1e-30) + surprise), share

    if delay is None:
        coarse = _DELAYS[np.argmin([solve(shift)[0] for shift in _DELAYS])]
        bounds = (coarse - 0.1, coarse + 0.1)
        delay = float(minimize_scalar(lambda d: solve(d)[0], bounds=bounds, options={"xatol": 5e-4}).x)
    return delay, solve(delay)[1]


def _volume_surprise(share: float) -> float:
    """Minus twice the log of a prior with long tails, so that a well-perfused organ can still show itself."""
    return float(5 * np.log1p(((share - USUAL_VOLUME) / USUAL_VOLUME_SD) ** 2 / 4))


def _volume(tissue: Array, vessels: Array, target: Array, freedom: int) -> float:
    def cost(share: float) -> float:
        residual = nnls(tissue, target - share * vessels, maxiter=2000)[1]
        return float(freedom * np.log(residual**2 + 1e-30) + _volume_surprise(share))

    return float(minimize_scalar(cost, bounds=(0, 0.5), options={"xatol": 3e-4}).x)


def _check_clocks(typical: Curves[Frames], blood: InputFunction) -> None:
    """Stop where the tissue fills a minute or more before the bolus, or stays empty long after it."""
    frames, curve, plasma = typical.timing, typical.values.mean(axis=1), blood.curve
    bolus = plasma.time[np.argmax(plasma.value >= plasma.value.max() / 2)]
    level = curve[frames.start < max(bolus, frames.start[0]) + 10].max()
    early, late = curve[frames.end < bolus - 1], curve[(frames.start > bolus + 1.5) & (frames.end < bolus + 4)]
    if level > 0 and (early.max(initial=0) > 0.3 * level or late.min(initial=level) < 0.03 * level):
        raise ModelError(
            f"the bolus passes at {bolus * 60:.0f} s, over a minute from when the tissue fills, so their clocks "
            "disagree. Check the injection time, or give the delay.",
            "delay",
        )


def _check_scale(typical: Curves[Frames], blood: InputFunction, *, units_confirmed: bool) -> None:
    """Stop where tissue and blood are so far apart that K1 or DV would be impossible."""
    frames = typical.timing
    curve = typical.values[:, np.argmax(frames.duration @ typical.values)]
    delivered = blood.curve.integral_means(frames)
    peak = blood.curve.time[np.argmax(blood.curve.value)]
    arrived = (frames.mid > min(peak + 1, frames.mid[-1] / 2)) & (delivered > 0)
    if not arrived.any():
        raise ModelError("no tracer has reached the blood by the end of the scan. Check the time units of both.")
    # Tissue over delivered tracer cannot exceed K1, and tissue over plasma approaches DV.
    k1 = float(np.max(curve[arrived] / delivered[arrived]))
    dv = float(frames.duration @ curve / (frames.duration @ blood.curve.means(frames)))
    least_k1, least_dv = _LEAST_POSSIBLE if units_confirmed else _LEAST_LIKELY
    if k1 > 4 or dv > 300 or dv < least_dv or (k1 < least_k1 and frames.start[0] < 3):
        kind = "an unlikely" if _LEAST_POSSIBLE[0] <= k1 <= 4 and _LEAST_POSSIBLE[1] <= dv <= 300 else "an impossible"
        raise ScaleError(f"tissue and blood imply {kind} K1 of {k1:.3g} mL/cm³/min and DV of {dv:.3g} mL/cm³.")
