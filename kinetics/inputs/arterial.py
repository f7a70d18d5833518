"""From blood samples, as labs record them, to the arterial input function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.inputs.agreement import require_possible_ratio, screened
from tracermap.kinetics.inputs.bolus import FIRST_PASS_MIN
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.function import InputFunction, InputKind
from tracermap.kinetics.inputs.parent_fraction import ParentFraction, fit_parent_fraction
from tracermap.kinetics.inputs.plausibility import require_metabolites
from tracermap.kinetics.inputs.recording import Recording, Samples, averaged
from tracermap.kinetics.inputs.smoothing import smoothed
from tracermap.kinetics.inputs.uncertainty import relative_deviations

_LEAST_COVERAGE = 1 / 3
_LONGEST_RISE = 0.75
"""Minutes. A bolus can come and go in a longer gap."""
_MOST_PAIRS = 2000


def arterial_input(
    time: ArrayLike,
    plasma: ArrayLike,
    *,
    whole_blood: ArrayLike | None = None,
    parent_fraction: ArrayLike | None = None,
    scan_end: float | None = None,
) -> InputFunction:
    """Build an input function from arterial samples, as ``tracermap pet`` does from a blood table.

    Activities are decay-corrected to injection, and in the units of the tissue curves. NaN marks a missing sample.

    Parameters
    ----------
    time : array_like, shape (samples,)
        Minutes from injection, in any order.
    plasma : array_like, shape (samples,)
        The activity of plasma.
    whole_blood : array_like, shape (samples,), optional
        The activity of whole blood. Without it, plasma stands in for it in the blood-volume term.
    parent_fraction : array_like, shape (samples,), optional
        The share of the plasma's activity that is parent tracer, from 0 to 1. Without it, all counts as parent.
    scan_end : float, optional
        The minute until which the input is needed, if that is after the last sample. It then gets a fitted tail.

    Returns
    -------
    InputFunction
        Parent tracer in plasma, with whole blood beside it. Its `warnings` say what needs attention.

    Raises
    ------
    ModelError
        If the samples cannot be right, or missed the bolus.
    """
    minutes = np.asarray(time, float)
    given = {"plasma": plasma, "whole_blood": whole_blood, "parent_fraction": parent_fraction}
    columns = {name: np.asarray(values, float) for name, values in given.items() if values is not None}
    if minutes.ndim != 1 or not minutes.size or any(values.shape != minutes.shape for values in columns.values()):
        raise ModelError("each column of blood needs one value for each time. Fill the gaps with NaN.")
    return input_from_recordings([Recording(minutes, columns)], scan_end or float(np.nanmax(minutes)))


def input_from_recordings(
    recordings: Sequence[Recording],
    scan_end: float,
    plasma_ratio: float | None = None,
    *,
    straight_aif: bool = False,
    metabolised: bool | None = None,
) -> InputFunction:
    """Merge the recordings into curves that last until `scan_end`.

    `straight_aif` joins a finished input by lines. `metabolised` is None where that is not known of the tracer.
    """
    recordings, notes, warnings = screened(_with_sparse_parent_as_fraction(recordings))
    as_measured, parent = _samples(recordings), None
    straight = straight_aif and "aif" in as_measured
    smooth = [smoothed(recording) for recording in recordings]
    if not straight:
        recordings = [each.recording for each in smooth]
        if noise := max(each.noise for each in smooth):
            notes.append(f"The blood samples had about {noise:.1%} noise, and were smoothed after the peak.")
    samples = _samples(recordings)
    if metabolised:
        require_metabolites(samples)
    if any(recording.dispersion for recording in recordings):
        notes.append("Dispersion in the autosampler was removed.")
    if "aif" in samples:
        measured = samples["aif"]
    else:
        measured = _plasma(recordings, samples, plasma_ratio)
        if lacks_plasma(samples):
            notes.append("Where only whole blood was measured, plasma was taken from the ratio of the two.")
    total = plasma = _continuous(measured, scan_end, straight=straight)
    notes.append(
        f"The input's samples were joined {'by straight lines' if straight else 'smoothly, without overshoot'}."
    )
    if "aif" not in samples:
        parent = metabolite_correction(samples, scan_end, notes, warnings, metabolised=metabolised)
        plasma = total if parent is None else Curve(total.time, total.value * parent(total.time))
    elif samples.keys() & {"plasma", "parent_fraction"}:
        notes.append("The finished input was used, and not the plasma or parent fraction beside it.")
    if measured[0][-1] < 0.9 * scan_end:
        warnings.append(f"Blood ends at {measured[0][-1]:.0f} of {scan_end:.0f} min; the rest is a fitted tail.")
    ratios = _merged(recordings, "plasma_ratio")
    if "whole_blood" not in samples and len(ratios[0]) and "aif" not in samples:
        blood = Curve(total.time, total.value / np.interp(total.time, *ratios))
    else:
        blood = _whole_blood(samples, total)
        if "whole_blood" not in samples:
            notes.append("No whole blood was given, so plasma stands in for it in the blood-volume term.")
        elif len(ratios[0]) and (plasma_ratio or not lacks_plasma(samples)):
            warnings.append("The blood's ratios of plasma to whole blood were not needed, and were not used.")
    deviations = relative_deviations(plasma, smooth, parent, scan_end)
    return InputFunction(
        InputKind.PLASMA,
        plasma,
        blood,
        as_measured,
        parent,
        notes=tuple(notes),
        warnings=tuple(warnings),
        relative_sd=deviations,
    )


def metabolite_correction(
    samples: Mapping[str, Samples], scan_end: float, notes: list[str], warnings: list[str], *, metabolised: bool | None
) -> ParentFraction | None:
    """The parent fraction, if there are samples of it. What there is to say is added to the notes or warnings."""
    if "parent_fraction" not in samples:
        sentence = "The blood has no parent fraction, so all plasma activity counts as unmetabolised tracer."
        (warnings if metabolised is None else notes).append(sentence)
        return None
    parent = fit_parent_fraction(*_thinned(*samples["parent_fraction"]), scan_end)
    notes.append(f"The parent fraction was described by the {parent.model} model.")
    if np.ptp(np.r_[1, parent.fraction]) > 0.1 and (not parent.parameters or parent.time[-1] < scan_end / 2):
        warnings.append(
            f"The parent fraction rests on {len(parent.time)} sample(s), up to {parent.time[-1]:.0f} min. "
            "DV depends on it."
        )
    return parent


def manual_samples(recordings: Sequence[Recording]) -> dict[str, Samples]:
    """Each column of a few samples. The parent's concentration in them gives their parent fraction."""
    recordings = _with_sparse_parent_as_fraction(recordings, always=True)
    ratios = _merged(recordings, "plasma_ratio")
    return _samples(recordings) | ({"plasma_ratio": ratios} if len(ratios[0]) else {})


def lacks_plasma(samples: Mapping[str, Samples]) -> bool:
    """Whether the input rests on whole blood at some time, and so on the ratio of plasma to it."""
    if "aif" in samples or "whole_blood" not in samples:
        return False
    return "plasma" not in samples or not np.isin(samples["whole_blood"][0], samples["plasma"][0]).all()


def _with_sparse_parent_as_fraction(recordings: Sequence[Recording], *, always: bool = False) -> Sequence[Recording]:
    """The parent's concentration in a few samples is no input function, but gives their parent fraction."""
    (time, parent), plasma = _merged(recordings, "aif"), _merged(recordings, "plasma")
    if not len(time) or len(plasma[0]) <= (0 if always else 2 * len(time)):
        return recordings
    total = np.interp(time, *plasma)
    known = total > 0.005 * plasma[1].max()
    rest = [replace(r, columns={k: v for k, v in r.columns.items() if k != "aif"}) for r in recordings]
    return [*rest, Recording(time[known], {"parent_fraction": parent[known] / total[known]})]


def _samples(recordings: Sequence[Recording]) -> dict[str, Samples]:
    merged = {name: _merged(recordings, name) for name in ("aif", "plasma", "whole_blood", "parent_fraction")}
    return {name: pair for name, pair in merged.items() if len(pair[0])}


def _merged(recordings: Sequence[Recording], column: str) -> Samples:
    """An autosampler's samples stand where it ran, and manual ones elsewhere."""
    parts = [(recording, *recording.samples(column)) for recording in recordings]
    dense = [_undispersed(t, v, r.dispersion) for r, t, v in parts if r.is_continuous and len(t) > 1]
    time = np.concatenate([t for r, t, _ in parts if not r.is_continuous or len(t) == 1] + [np.empty(0)])
    value = np.concatenate([v for r, t, v in parts if not r.is_continuous or len(t) == 1] + [np.empty(0)])
    for dense_time, dense_value in dense:
        shared = (time >= dense_time[0]) & (time <= dense_time[-1])
        time, value = np.r_[time[~shared], dense_time], np.r_[value[~shared], dense_value]
    return averaged(time, value, time)


def _undispersed(time: Array, value: Array, dispersion: float) -> Samples:
    """Undo exponential dispersion, and average an autosampler's noisy tail into steps of 3% of the time."""
    value = value + dispersion * np.gradient(value, time)
    settled = time[np.argmax(value)] + 1
    if settled <= 0:
        return time, value
    steps = settled + np.floor(np.log(np.maximum(time, settled) / settled) / 0.03)
    return averaged(time, value, np.where(time < settled, time, steps))


def _plasma(recordings: Sequence[Recording], samples: dict[str, Samples], given_ratio: float | None) -> Samples:
    """Total plasma activity at every time when plasma or whole blood was measured."""
    if "whole_blood" not in samples:
        if "plasma" not in samples:
            raise ModelError("it has no plasma_radioactivity, whole_blood_radioactivity or AIF column. Add one.")
        return samples["plasma"]
    blood_time, blood = samples["whole_blood"]
    ratios = _merged(recordings, "plasma_ratio")
    stated = given_ratio or (np.interp(blood_time, *ratios) if len(ratios[0]) else None)
    if "plasma" not in samples:
        if stated is None:
            raise ModelError(
                "it has whole blood but no plasma. Add the manual samples, or give the plasma-to-blood ratio.",
                "blood",
                "plasma_ratio",
            )
        return blood_time, blood * stated
    time, plasma = samples["plasma"]
    extra = ~np.isin(blood_time, time)
    if not extra.any():
        return time, plasma
    # Both readings of one tube give the ratio best; the merged curve serves when there are no such pairs.
    tubes = [r for r in recordings if {"plasma", "whole_blood"} <= r.columns.keys()]
    paired = _merged(tubes, "whole_blood") if tubes else (blood_time, blood)
    if stated is None:
        ratio = _ratio((time, plasma), paired if len(paired[0]) else (blood_time, blood), blood_time[extra])
    else:
        ratio = np.broadcast_to(stated, blood.shape)[extra]
    both = np.r_[time, blood_time[extra]]
    return averaged(both, np.r_[plasma, blood[extra] * ratio], both)


def _ratio(top: Samples, bottom: Samples, at: Array) -> Array:
    """One curve over another at times `at`, lightly smoothed, from where both stand clear of zero."""
    below = np.interp(top[0], *bottom, left=np.nan, right=np.nan)
    sound = (below > 0.005 * bottom[1].max()) & (top[1] > 0.005 * top[1].max())
    if not sound.any():
        raise ModelError("plasma and whole blood were never measured together. Give their ratio.", "plasma_ratio")
    time, ratio = top[0][sound], (top[1] / np.where(sound, below, 1))[sound]
    require_possible_ratio(float(np.median(ratio)))
    time, ratio = _thinned(time, ratio)
    nearness = np.exp(-0.5 * ((time[:, None] - time) / 1.5) ** 2)
    return np.asarray(np.interp(at, time, nearness @ ratio / nearness.sum(axis=1)))


def _thinned(time: Array, value: Array) -> Samples:
    """For the steps whose memory grows with the square of the samples."""
    return averaged(time, value, np.arange(len(time)) * _MOST_PAIRS // len(time))


def _whole_blood(samples: dict[str, Samples], plasma: Curve) -> Curve:
    if "whole_blood" not in samples:
        return plasma
    time, value = samples["whole_blood"]
    if "aif" in samples or "plasma" not in samples or len(time) >= len(samples["plasma"][0]):
        return _continuous((time, value), max(time[-1], min(plasma.time[-1], time[-1] / _LEAST_COVERAGE) - 2))
    return Curve(plasma.time, plasma.value * _ratio((time, value), samples["plasma"], plasma.time))


def _continuous(samples: Samples, end: float, *, straight: bool = False) -> Curve:
    time, value = samples
    if len(time) and time[0] > FIRST_PASS_MIN and value.max() > 0:
        raise ModelError(
            f"its first sample is at {time[0]:.3g} min, so the peak was missed. Check the time column's unit, or add "
            "the early samples or a population's curve.",
            "blood",
            "population_input",
        )
    if len(time) < 4 or value.max() <= 0:
        raise ModelError(f"{len(time)} sample(s), peaking at {value.max():g}, make no input function. Check the file.")
    if time[-1] < _LEAST_COVERAGE * end:
        raise ModelError(
            f"the blood ends at {time[-1]:.3g} min and the scan at {end:.3g} min, too far to extrapolate. "
            "Check the time column's unit, add the manual samples, or shorten the scan.",
            "blood",
            "end",
        )
    peak = int(np.argmax(value))
    if time[peak] - (time[peak - 1] if peak else 0) > _LONGEST_RISE and value[:peak].max(initial=0) < 0.2 * value[peak]:
        raise ModelError(
            f"the highest sample, at {time[peak]:.3g} min, has no rise before it, so the peak was missed. "
            "Check the time column's unit, or add the early samples.",
            "blood",
        )
    if time[0] > 0:
        time, value = np.r_[0, time], np.r_[0, value]
    tail_time = np.linspace(time[-1], max(end, time[-1]) + 2, 12)[1:]
    return (Curve if straight else Curve.through)(
        np.r_[time, tail_time], np.r_[value, power_tail(time, value, tail_time)]
    )


def power_tail(time: Array, value: Array, at: Array) -> Array:
    """A power law through the late samples. An exponential falls too fast, since clearance keeps slowing."""
    falling = np.flatnonzero((time > time[np.argmax(value)]) & (value > 0))
    late = falling[-max(3, int(np.sum(time[falling] >= time[-1] / 3))) :]
    if len(late) < 2:
        return np.full(len(at), value[-1])
    exponent = np.polyfit(np.log(time[late]), np.log(value[late]), 1)[0]
    return np.asarray(value[-1] * (at / time[-1]) ** min(exponent, 0))
