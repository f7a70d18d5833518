"""Blood samples with their noise taken out, as far as the curve's smoothness and the other column show it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.inputs.recording import Recording
from tracermap.kinetics.inputs.spline import Spline, fit_spline

_PEAK_WIDTH = 0.5
"""Minutes. On a log axis that starts this long before the peak, a bolus falls almost in a straight line."""
_RATIO_LAG = 5.0
"""Minutes. Plasma and cells exchange tracer and metabolites over at least this long."""
_NEW_BOLUS = 1.4
"""A fall and then a sudden, lasting rise, both by this factor, are another injection."""
_FEWEST_PAIRS = 6
_MOST_SAMPLES = 200
_SPARSE_STEP, _SPARSE_SHARE = 10 / 60, 0.03
"""In a dense recording, manual samples stand apart by so many minutes, and by this share of their time."""


@dataclass(frozen=True)
class Smoothed:
    """A recording after smoothing, and the relative noise that was found in it, which is zero if none was."""

    recording: Recording
    noise: float
    errors: dict[str, tuple[Array, Array]]
    """For each column of activity, its times and the covariance of its logs."""


def smoothed(recording: Recording) -> Smoothed:
    """Smooth the activities on log axes. The rise, the peak and any other real feature are left as measured."""
    logs = {name: _logs(recording, name) for name in ("aif", "plasma", "whole_blood")}
    time = _times(recording)
    fits = {}
    if np.sum(np.isfinite(logs["plasma"] + logs["whole_blood"])) >= _FEWEST_PAIRS:
        fits = _fit_together(time, logs["plasma"], logs["whole_blood"])
    for name in logs.keys() - fits.keys():
        known = np.isfinite(logs[name])
        if known.any():
            fits[name] = known, _fit_activity(time[known], logs[name][known], np.zeros(known.sum()))
    columns, noise = dict(recording.columns), 0.0
    for name, (known, fit) in fits.items():
        if fit.noise.any():
            changed = np.isin(recording.time, time[np.isfinite(logs[name])]) & np.isfinite(columns[name])
            # A mean of logs lies below the log of the mean, by half the variance that was taken out.
            value = np.exp(fit.value + (fit.noise**2 - np.diag(fit.covariance)) / 2)
            columns[name] = np.where(changed, np.interp(recording.time, time[known], value), columns[name])
            noise = max(noise, float(np.median(fit.noise)))
    errors = {name: _errors(recording, name, time[known], fit) for name, (known, fit) in fits.items()}
    return Smoothed(replace(recording, columns=columns), noise, errors)


def _errors(recording: Recording, column: str, time: Array, fit: Spline) -> tuple[Array, Array]:
    """The samples before the smoothed ones are an autosampler's or hold no tracer, and so count as exact."""
    sampled = recording.samples(column)[0]
    before = sampled[sampled < time[0]][-1:]
    return np.r_[before, time], np.pad(fit.covariance, (len(before), 0))


def _times(recording: Recording) -> Array:
    """The times of the samples to smooth. An autosampler's are so many that every integral averages their noise."""
    time = np.unique(recording.time[np.isfinite(recording.time)])
    if recording.is_continuous or len(time) > _MOST_SAMPLES:
        return np.asarray(time[1:][np.diff(time) > np.maximum(_SPARSE_STEP, _SPARSE_SHARE * time[1:])])
    return time


def _logs(recording: Recording, column: str) -> Array:
    """A column's logs at `_times`. NaN marks a sample that is missing, or that came before the tracer did."""
    time, (sampled, value) = _times(recording), recording.samples(column)
    logs = np.full(len(time), np.nan)
    arrived = np.maximum.accumulate(value) > 0.05 * value.max(initial=0)
    usable = arrived & (value > 0) & np.isin(sampled, time)
    logs[np.searchsorted(time, sampled[usable])] = np.log(value[usable])
    return logs


def _fit_activity(time: Array, logs: Array, least_noise: Array) -> Spline:
    """Each bolus has its own log axis, and its own spline."""
    starts = [0]
    for index in range(2, len(time) - 1):
        rise = logs[index : index + 2].min() - logs[index - 2 : index].max()
        if rise > np.log(_NEW_BOLUS) and logs[index - 1] < logs[starts[-1] : index].max() - np.log(_NEW_BOLUS):
            starts.append(index)
    parts = np.split(np.arange(len(time)), starts[1:])
    fits = [_fit_bolus(time[part], logs[part], least_noise[part]) for part in parts]
    return Spline(
        np.concatenate([fit.value for fit in fits]),
        block_diag(*(fit.covariance for fit in fits)),
        np.concatenate([fit.noise for fit in fits]),
    )


def _fit_bolus(time: Array, logs: Array, least_noise: Array) -> Spline:
    # The first peak, since an infusion may rise higher.
    highest = np.array([logs[(time >= moment) & (time <= moment + 1)].max() for moment in time])
    peak = int(np.argmax(logs >= highest))
    since = time - time[peak]
    position = np.sign(since) * np.log1p(np.abs(since) / _PEAK_WIDTH)
    return fit_spline(position, logs, first=peak + 1, least_noise=least_noise)


def _fit_together(time: Array, plasma: Array, blood: Array) -> dict[str, tuple[NDArray[np.bool_], Spline]]:
    """The ratio of the two changes slowly, so their mean is the same curve with less noise."""
    paired, known = np.isfinite(plasma + blood), np.isfinite(plasma) | np.isfinite(blood)
    position = np.log1p(np.maximum(time, 0) / _RATIO_LAG) + 1e-3 * np.minimum(time, 0)
    ratio = fit_spline(position[paired], (plasma - blood)[paired])
    spread = np.array([np.interp(position[known], position[paired], unit) for unit in np.eye(paired.sum())]).T
    half = spread @ ratio.value / 2
    level = np.nanmean([plasma[known] - half, blood[known] + half], axis=0)
    mean = _fit_activity(time[known], level, spread @ ratio.noise / 2)
    covariance = mean.covariance + spread @ ratio.covariance @ spread.T / 4
    noise = np.hypot(mean.noise, spread @ ratio.noise / 2)
    return {
        "plasma": (known, Spline(mean.value + half, covariance, noise)),
        "whole_blood": (known, Spline(mean.value - half, covariance, noise)),
    }
