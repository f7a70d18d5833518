"""The input function without an arterial line: whole blood from the scan, a few manual samples, and a population."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.agreement import screened
from tracermap.kinetics.inputs.arterial import manual_samples, metabolite_correction, power_tail
from tracermap.kinetics.inputs.bolus import FIRST_PASS_MIN, has_bolus, misses_bolus
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.function import InputFunction, InputKind
from tracermap.kinetics.inputs.parent_fraction import ParentFraction
from tracermap.kinetics.inputs.plausibility import require_metabolites
from tracermap.kinetics.inputs.population import Following, borrowed_deviation, require_alike
from tracermap.kinetics.inputs.recording import Recording, Samples
from tracermap.kinetics.inputs.uncertainty import relative_deviations

_LONG_GAP_MIN = 5.0
"""A longer pause between frames is filled with the population's shape, if there is one."""
_MIXED_MIN, _AFTER_SCAN_MIN = 3.0, 15.0
"""A sample sets the scale from so long after the peak, when veins are like arteries, to so long after the scan."""
_RATIO_LAG_MIN = 5.0
"""Plasma and cells exchange tracer over at least this long."""
_SAMPLE_SD = 0.03
_NOTABLE_SCALE, _WIDEST_SCALE = 1.2, (1 / 3, 10.0)
_LEAST_COVERAGE = 1 / 3

_Factor = Callable[[Array], Array]


@dataclass(frozen=True)
class ScannedBlood:
    """Whole blood as frame means, decay-corrected to injection."""

    frames: Frames
    means: Array
    relative_sd: float
    """Of their scale."""
    is_resolved: bool = True
    """Whether the vessel is wide enough for that scale to be used without samples."""

    @property
    def unseen(self) -> tuple[float, float] | None:
        """The minutes between which a population would help: before a late scan, or in its longest pause."""
        frames, gaps = self.frames, np.r_[self.frames.start[1:] - self.frames.end[:-1], 0]
        if misses_bolus(frames, self.means):
            return 0.0, float(frames.start[0])
        last = int(np.argmax(gaps))
        return (float(frames.end[last]), float(frames.start[last + 1])) if gaps[last] > _LONG_GAP_MIN else None


@dataclass
class _Account:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    """Independent relative deviations of the input's level."""


def image_input(
    scanned: ScannedBlood,
    recordings: Sequence[Recording],
    population: InputFunction | None,
    scan_end: float,
    plasma_ratio: float | None,
    *,
    metabolised: bool | None,
) -> InputFunction:
    """Whole blood from the scan. The recordings set its scale, its ratio to plasma and the parent fraction."""
    (samples, account), frames = _screened(recordings, metabolised), scanned.frames
    if "aif" in samples:
        raise ModelError(
            "a finished input cannot scale the scan's blood. Give it alone, or give the samples' plasma and parent "
            "fraction.",
            "blood",
        )
    blood = _whole_blood(scanned, population, scan_end, account)
    peak = blood.time[np.argmax(blood.value)]
    period = max(peak + _MIXED_MIN, frames.start[0] - _AFTER_SCAN_MIN), frames.end[-1] + _AFTER_SCAN_MIN
    whole, (time, plasma) = (_between(samples, name, *period) for name in ("whole_blood", "plasma"))
    ratio = _stated_ratio(samples, plasma_ratio)
    if not len(whole[0]) and ratio:
        whole = time, plasma / ratio(time)
    if len(whole[0]):
        is_expected = scanned.is_resolved
        blood = Curve(blood.time, blood.value * _scale(whole, blood, "whole blood", account, is_expected=is_expected))
    elif len(time):
        _scale((time, plasma), blood, "plasma", account, is_expected=False)
    else:
        _trust_scale(scanned, account, has_samples=bool(samples.keys() & {"whole_blood", "plasma"}))
    if ratio is None and not len(time):
        raise _no_plasma()
    values = blood.value * (ratio or _trend(time, plasma / blood(time)))(blood.time)
    parent = metabolite_correction(samples, scan_end, account.notes, account.warnings, metabolised=metabolised)
    curve = Curve(blood.time, values if parent is None else values * parent(blood.time))
    return _finished(curve, blood, samples, parent, scan_end, account)


def population_input(
    recordings: Sequence[Recording],
    population: InputFunction,
    scan_end: float,
    plasma_ratio: float | None,
    *,
    metabolised: bool | None,
) -> InputFunction:
    """The population's curve, brought to a few late samples."""
    (samples, account), parent = _screened(recordings, metabolised), None
    drawn = {name: _between(samples, name, FIRST_PASS_MIN, np.inf) for name in ("aif", "plasma", "whole_blood")}
    if (name := next((name for name, (time, _) in drawn.items() if len(time)), None)) is None:
        raise ModelError(f"it has no sample after {FIRST_PASS_MIN:g} min to scale the population's curve to.", "blood")
    (time, value), stated = drawn[name], _stated_ratio(samples, plasma_ratio)
    if name == "whole_blood":
        if stated is None:
            raise _no_plasma()
        value = value * stated(time)
    total = value
    if name != "aif":
        parent = metabolite_correction(samples, scan_end, account.notes, account.warnings, metabolised=metabolised)
        value = value if parent is None else value * parent(time)
    require_alike(time, value / population.curve(time))
    plasma = Following.of(population.curve, time, _trend(time, value / population.curve(time))(time)).curve
    of_blood = drawn["whole_blood"] if len(drawn["whole_blood"][0]) else (time, total / (stated(time) if stated else 1))
    ratio = _trend(of_blood[0], of_blood[1] / population.whole_blood(of_blood[0]))(of_blood[0])
    account.notes.append(f"The input is a population's curve, scaled to {len(time)} sample(s) from {time[0]:.0f} min.")
    account.errors += [borrowed_deviation(plasma, 0, time[0], scan_end), _SAMPLE_SD / np.sqrt(len(time))]
    blood = Following.of(population.whole_blood, of_blood[0], ratio).curve
    return _finished(plasma, blood, samples, parent, scan_end, account)


def shows_rise(recordings: Sequence[Recording]) -> bool:
    """Whether samples begin early enough to need no population."""
    samples = manual_samples(recordings)
    activities = [samples[name] for name in ("aif", "plasma", "whole_blood") if name in samples]
    return any(np.sum((time < FIRST_PASS_MIN / 2) & (value > 0)) > 2 for time, value in activities)


def uses_given_ratio(recordings: Sequence[Recording]) -> bool:
    """The samples' own ratio of plasma to whole blood comes before the user's."""
    samples = manual_samples(recordings)
    return "aif" not in samples and _stated_ratio(samples, None) is None


def _whole_blood(scanned: ScannedBlood, population: InputFunction | None, end: float, account: _Account) -> Curve:
    frames, means, unseen = scanned.frames, scanned.means, scanned.unseen
    is_late = unseen is not None and unseen[0] == 0
    if is_late and population is None:
        raise ModelError(
            f"the scan began {frames.start[0]:.3g} min after injection, so it missed the bolus. Give a population's "
            "curve for the time before.",
            "population_input",
        )
    if not is_late and not has_bolus(frames, means):
        raise ModelError(
            "it holds no bolus: its curve does not peak in the first minutes and then fall, as blood does. Choose the "
            "aorta or the left ventricle.",
            "blood",
        )
    if frames.end[-1] < _LEAST_COVERAGE * end:
        raise ModelError(f"its curve ends at {frames.end[-1]:.3g} min and the scan at {end:.3g} min.", "end")
    if unseen is None or population is None:
        curve = _with_means(frames, means)
        if unseen:
            account.warnings.append(f"The input is interpolated from {unseen[0]:.0f} to {unseen[1]:.0f} min.")
    else:
        late = frames.end >= unseen[0]
        time, ratio = frames.mid[late], means[late] / population.whole_blood.means(frames.select(late))
        if is_late:
            require_alike(time, ratio)
        curve = Following.of(population.whole_blood, time, ratio).curve
        if not is_late:
            early = _with_means(frames.select(frames.end <= unseen[0]), means[frames.end <= unseen[0]])
            knots = np.r_[early.time, curve.time[curve.time > early.time[-1]]]
            curve = Curve(knots, np.r_[early.value, curve(knots[len(early.time) :])])
        account.errors.append(borrowed_deviation(curve, *unseen, end))
        account.notes.append(f"From {unseen[0]:.0f} to {unseen[1]:.0f} min the input is a population's curve, scaled.")
    account.notes.append("Whole blood was read from the scan, as a smooth curve with the measured mean in each frame.")
    after = np.linspace(curve.time[-1], max(end, curve.time[-1]) + _AFTER_SCAN_MIN, 12)[1:]
    tail = power_tail(np.r_[frames.mid, curve.time[-1]], np.r_[means, curve.value[-1]], after)
    return Curve(np.r_[curve.time, after], np.r_[curve.value, tail])


def _with_means(frames: Frames, means: Array) -> Curve:
    """Before a steep rise, the smooth curve would dip below zero."""
    curve = Curve.with_means(frames, np.maximum(means, 0))
    return Curve(curve.time, np.maximum(curve.value, 0))


def _screened(recordings: Sequence[Recording], metabolised: bool | None) -> tuple[dict[str, Samples], _Account]:
    kept, notes, warnings = screened(recordings)
    samples = manual_samples(kept)
    if metabolised:
        require_metabolites(samples)
    return samples, _Account(notes, warnings)


def _between(samples: dict[str, Samples], name: str, first: float, last: float) -> Samples:
    time, value = samples.get(name, (np.empty(0), np.empty(0)))
    kept = (time >= first) & (time <= last) & (value > 0)
    return time[kept], value[kept]


def _stated_ratio(samples: dict[str, Samples], given: float | None) -> _Factor | None:
    """Plasma over whole blood: from tubes with both, from a column of ratios, or as the user gave it."""
    if {"plasma", "whole_blood"} <= samples.keys():
        (time, plasma), (other, blood) = samples["plasma"], samples["whole_blood"]
        both, mine, theirs = np.intersect1d(time, other, return_indices=True)
        clear = (plasma[mine] > 0.02 * plasma.max()) & (blood[theirs] > 0.02 * blood.max())
        if clear.any():
            return _trend(both[clear], plasma[mine][clear] / blood[theirs][clear])
    if "plasma_ratio" in samples:
        return _trend(*samples["plasma_ratio"])
    return None if given is None else lambda time: np.full(len(time), given)


def _no_plasma() -> ModelError:
    return ModelError(
        "it is whole blood, and the model needs plasma. Give their ratio, or manual samples of plasma.",
        "plasma_ratio",
        "blood",
    )


def _trend(time: Array, ratio: Array) -> _Factor:
    """A smooth course of a ratio, with a further term for every three samples. It is level beyond them."""

    def position(moments: Array) -> Array:
        return np.asarray(np.log1p(np.maximum(np.clip(moments, time[0], time[-1]), 0) / _RATIO_LAG_MIN))

    fitted = np.polyfit(position(time) + 1, np.log(ratio), min(len(time) // 3, 3))
    return lambda moments: np.exp(np.polyval(fitted, position(moments) + 1))


def _scale(drawn: Samples, blood: Curve, what: str, account: _Account, *, is_expected: bool) -> float:
    """`is_expected` says that the scan should already agree with the samples."""
    logs = np.log(drawn[1] / blood(drawn[0]))
    scale, scatter = float(np.exp(logs.mean())), float(logs.std(ddof=1)) if len(logs) > 1 else 0.0
    if not _WIDEST_SCALE[0] < scale < _WIDEST_SCALE[1]:
        raise ModelError(
            f"the samples of {what} are {scale:.3g} times the blood in the scan. Check their units, and that the "
            "region is a vessel.",
            "blood_units",
        )
    account.errors.append(max(scatter * (what == "whole blood"), _SAMPLE_SD) / np.sqrt(len(logs)))
    sentence = f"{len(logs)} sample(s) of {what} were {scale:.3g} times the blood in the scan, and set its scale."
    is_notable = is_expected and abs(np.log(scale)) > np.log(_NOTABLE_SCALE)
    (account.warnings if is_notable else account.notes).append(sentence)
    return scale


def _trust_scale(scanned: ScannedBlood, account: _Account, *, has_samples: bool) -> None:
    if not scanned.is_resolved:
        raise ModelError(
            "the vessel is too narrow for the scan to show its blood's concentration. Add manual samples from the "
            "time of the scan, or choose a wider vessel. The scan's resolution may be enough to know.",
            "blood",
            "resolution",
        )
    account.errors.append(scanned.relative_sd)
    if has_samples:
        account.warnings.append("No sample is from the scan's time after the bolus, so none set the input's scale.")


def _finished(
    plasma: Curve,
    blood: Curve,
    samples: dict[str, Samples],
    parent: ParentFraction | None,
    end: float,
    account: _Account,
) -> InputFunction:
    relative_sd = relative_deviations(plasma, [], parent, end)
    return InputFunction(
        InputKind.PLASMA,
        plasma,
        blood,
        {name: pair for name, pair in samples.items() if name != "plasma_ratio"},
        parent,
        notes=tuple(account.notes),
        warnings=tuple(account.warnings),
        relative_sd={name: float(np.linalg.norm([sd, *account.errors])) for name, sd in relative_sd.items()},
    )
