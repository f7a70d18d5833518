"""Recordings of the same blood must agree. An autosampler is brought to the manual samples, or the run stops."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.inputs.recording import ACTIVITIES, Recording, Samples, without_wild_samples

_MISCALIBRATED = 1.6
"""Beyond this factor a unit is wrong, not a calibration."""
_SAMPLE_SD, _TIMING_SD = 0.03, 0.25
"""The least error of a manual sample, and the minutes by which the tubing may set the two clocks apart."""
_MOST_SCATTER, _WIDEST_RATIO = 0.2, 20
_NOTABLE = 0.1
_WINDOW = 0.25
"""Minutes on either side of a manual sample, over which the autosampler is averaged."""
_MANUAL_STEP = 0.4
"""Minutes. No autosampler waits as long between samples."""
_CLOSE = 1.25
"""Within this factor in time, a manual sample after an autosampler has stopped can still calibrate it."""
_BRIDGED, _MOST_STEP = 2.5, 1.3
"""How far past its end an autosampler's tail is carried on, as a factor in time, and how far off it may then be."""


def screened(recordings: Sequence[Recording]) -> tuple[list[Recording], list[str], list[str]]:
    """The recordings without wild samples and in agreement, with notes and warnings of what that took."""
    checked = [(each, []) if each.is_continuous else without_wild_samples(each) for each in recordings]
    warnings, notes = [warning for _, found in checked for warning in found], []
    manual, continuous = ([each for each, _ in checked if _is_automatic(each) == kind] for kind in (False, True))
    for recording in manual + continuous:
        _require_one_unit(recording)
    for one, other in [*combinations(manual, 2), *combinations(continuous, 2)]:
        _require_same_blood(one, other)
    for index, name in [(n, name) for n, each in enumerate(continuous) for name in ACTIVITIES if name in each.columns]:
        recording = continuous[index]
        dense, drawn = recording.samples(name), _together(manual, name)
        if "aif" not in recording.columns:  # a finished input is taken as its maker joined it
            _check_own_junction(dense)
        if (ratio := _ratio(dense, drawn, is_calibrated=recording.is_calibrated)) is None:
            continue
        corrected = recording.columns[name] / np.interp(recording.time, dense[0], ratio)
        continuous[index] = replace(recording, columns=recording.columns | {name: corrected}, is_calibrated=True)
        first, last = ratio[np.argmax(dense[1])], ratio[-1]
        reading = f"{first:.3g} times" if first == last else f"from {first:.3g} times at the peak to {last:.3g} times"
        is_notable = recording.is_calibrated and max(abs(first - 1), abs(last - 1)) > _NOTABLE
        sentence = f"The autosampler read {reading} the manual samples, and was brought to them."
        notes.append(sentence if recording.is_calibrated else "The autosampler was calibrated by the manual samples.")
        warnings += [sentence] * bool(is_notable)
    if not all(each.is_calibrated for each in manual + continuous):
        raise ModelError(
            "the autosampler's counts are not calibrated. Add manual samples of whole blood from while it ran.", "blood"
        )
    return manual + continuous, notes, warnings


def _is_automatic(recording: Recording) -> bool:
    """Some autosamplers sum their counts over five or ten seconds."""
    steps = np.diff(np.unique(recording.time[np.isfinite(recording.time)]))
    return recording.is_continuous or (len(steps) >= 60 and np.quantile(steps, 0.9) < 11 / 60)


def _require_one_unit(recording: Recording) -> None:
    plasma, blood = (recording.columns.get(name, np.zeros(len(recording.time))) for name in ("plasma", "whole_blood"))
    if (both := (plasma > 0) & (blood > 0)).any():
        require_possible_ratio(float(np.median(plasma[both] / blood[both])))


def require_possible_ratio(ratio: float) -> None:
    """Of plasma and whole blood. Tracers that bind to blood cells stay within the limit, and a wrong unit does not."""
    if not 1 / _WIDEST_RATIO < ratio < _WIDEST_RATIO:
        raise ModelError(
            f"plasma and whole blood differ by a factor of {max(ratio, 1 / ratio):.3g}. "
            "Check the units and calibration of both."
        )


def _together(recordings: list[Recording], name: str) -> Samples:
    time, value = np.hstack([np.empty((2, 0)), *(np.array(each.samples(name)) for each in recordings)])
    return time[np.argsort(time)], value[np.argsort(time)]


def _require_same_blood(one: Recording, other: Recording) -> None:
    for name in (*ACTIVITIES, "parent_fraction"):
        (time, value), second = one.samples(name), other.samples(name)
        if len(time) < 3 or len(second[0]) < 3:
            continue
        beside = np.interp(time, *second, left=np.nan, right=np.nan)
        steady = (time > time[np.argmax(value)] + 1) & (beside > 0) & (value > 0)
        # Two series that both hold the bolus, and differ, are of two injections.
        is_twice = abs(time[np.argmax(value)] - second[0][np.argmax(second[1])]) < 1
        if steady.sum() >= 3:
            apart = np.median(np.abs(np.log(value[steady] / beside[steady])))
            if apart > (_SAMPLE_SD if is_twice else _MOST_SCATTER):
                raise ModelError(
                    f"two series of {name.replace('_', ' ')} cover the same times and differ by {np.expm1(apart):.0%}, "
                    "so they may be of more than one subject. Give only this scan's blood.",
                    "blood",
                    "sheet",
                )


def _ratio(dense: Samples, drawn: Samples, *, is_calibrated: bool) -> Array | None:
    """The autosampler over the truth at each of its times. None where they agree, or cannot be compared."""
    time, value = dense
    if not len(time) or not len(drawn[0]):
        return None
    settled = time[np.argmax(value)] + 1
    shared = (drawn[0] > settled) & (drawn[0] <= time[-1] + _WINDOW) & (drawn[1] > 0)
    at, manual = drawn[0][shared], drawn[1][shared]
    level, slope = np.transpose([_local(dense, moment) for moment in at]) if len(at) else np.empty((2, 0))
    if not (known := np.isfinite(level)).any():
        step = _step_at_junction(dense, drawn, settled) if is_calibrated else 1.0
        is_close = np.any((drawn[0] > time[-1]) & (drawn[0] <= _CLOSE * time[-1]))
        return np.full(len(time), step) if is_close and abs(np.log(step)) > _NOTABLE else None
    at, ratio = at[known], level[known] / manual[known]
    typical = float(np.median(ratio))
    if typical <= 0 or (is_calibrated and not 1 / _MISCALIBRATED < typical < _MISCALIBRATED):
        raise ModelError(
            f"where they overlap, the autosampler reads {typical:.3g} times the manual samples. "
            "Check the units and calibration of both files."
        )
    sd = np.hypot(_SAMPLE_SD, _TIMING_SD * slope[known] / level[known])
    stuck = _stuck(dense, settled)
    fit = _best_fit(np.log(np.maximum(ratio, 0.01 * typical)), sd, np.interp(at, time, stuck), is_calibrated)
    return np.exp(fit[0] + fit[1] * stuck) if fit.any() else None


def _local(dense: Samples, moment: float) -> tuple[float, float]:
    """The autosampler's level and slope around a moment."""
    near = slice(*np.searchsorted(dense[0], [moment - 2 * _WINDOW, moment + 2 * _WINDOW]))
    time, value = dense[0][near] - moment, dense[1][near]
    if len(time) < 5:
        return np.nan, np.nan
    slope, level = np.polyfit(time, value, 1, w=np.where(np.abs(time) <= _WINDOW, 1, 0.5))
    return level, slope


def _stuck(dense: Samples, settled: float) -> Array:
    """What has passed through the tubing, over what is in it. Tracer that sticks there lifts the tail by this."""
    time, value = dense
    from scipy.integrate import cumulative_trapezoid  # slow to import, and only an autosampler needs it

    passed = np.maximum(cumulative_trapezoid(value, time, initial=0), 0)
    reach = 0.1 * np.maximum(time - settled + 1, 0.2)
    before, after = np.maximum(time - reach, time[0]), np.minimum(time + reach, time[-1])
    level = (np.interp(after, time, passed) - np.interp(before, time, passed)) / (after - before)
    return np.where(
        time > settled - 1,
        np.maximum.accumulate(passed / np.maximum(level, 1e-3 * value.max()) * (time > settled - 1)),
        0,
    )


def _best_fit(log_ratio: Array, sd: Array, stuck: Array, is_calibrated: bool) -> Array:
    """The log of the calibration's error, and the drift. Each is left at zero unless the samples demand it."""
    terms = np.column_stack([np.ones(len(sd)), stuck])
    # One or two samples cannot tell a drift from a wrong calibration, which is the commoner fault.
    choices = [[], [0], [1], [0, 1]] if len(sd) > 2 else [[], [0]]
    fits = []
    for chosen in choices if is_calibrated else [each for each in choices if 0 in each]:
        coefficients = np.zeros(2)
        if chosen:
            coefficients[chosen] = np.linalg.lstsq(terms[:, chosen] / sd[:, None], log_ratio / sd)[0]
        fits.append((float(np.sum(((log_ratio - terms @ coefficients) / sd) ** 2)), len(chosen), coefficients))
    misfit, count, _ = min(fits, key=lambda fit: fit[0])
    noise = max(1, misfit / max(len(sd) - count, 1))
    if _SAMPLE_SD * np.sqrt(noise) > _MOST_SCATTER:
        raise ModelError(
            f"the autosampler and the manual samples differ by {_SAMPLE_SD * np.sqrt(noise):.0%} at random, "
            "which no calibration explains. Check the clocks and the decay correction of both files."
        )
    # A term must be worth two standard deviations.
    return min(fits, key=lambda fit: fit[0] / noise + 4 * fit[1])[2]


def _check_own_junction(samples: Samples) -> None:
    """One column may hold an autosampler's samples and then the manual ones."""
    time, value = samples
    if len(gaps := np.flatnonzero(np.diff(time) > _MANUAL_STEP)) and len(later := gaps[gaps > np.argmax(value)]):
        end = later[0] + 1
        _step_at_junction((time[:end], value[:end]), (time[end:], value[end:]), time[np.argmax(value)] + 1)


def _step_at_junction(dense: Samples, drawn: Samples, settled: float) -> float:
    """Where the manual samples begin after the autosampler has stopped, its tail must still lead to them."""
    time, value = dense
    later, tail = np.flatnonzero((drawn[0] > time[-1]) & (drawn[1] > 0)), time > max(settled, time[-1] / 2)
    if not len(later) or tail.sum() < 30 or drawn[0][later[0]] > _BRIDGED * time[-1] or value[tail].mean() <= 0:
        return 1.0
    halves = zip(*([half.mean() for half in np.array_split(each[tail], 2)] for each in dense), strict=True)
    points = np.log(np.maximum([*halves, *np.transpose(drawn)[later[:2]]], 1e-30))
    slopes = np.diff(points[:, 1]) / np.diff(points[:, 0])
    # On log axes, the slope across the gap lies between those on its two sides, or near them.
    sides = np.delete(slopes, 1)
    step = np.exp((np.clip(slopes[1], sides.min(), sides.max()) - slopes[1]) * (points[2, 0] - points[1, 0]))
    if not 1 / _MOST_STEP < step < _MOST_STEP:
        raise ModelError(
            f"the autosampler's tail leads to {step:.3g} times the first manual sample after it. "
            "Check the units and calibration of both files."
        )
    return float(step)
