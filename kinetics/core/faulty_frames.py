"""Frames that are partly wrong, found from the curves alone.

After the first minutes the logarithm of a curve is smooth in log time. It is modelled as a cubic spline plus noise,
averaged over the spline's stiffness and over patterns of noise. A frame is faulty if the curve is far more probable
with a free factor in that frame, the factor is large, and the curve goes on after the frame as it did before.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg

from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames

SMOOTH_FROM = 1.5
"""Minutes. Frames that start earlier are not looked at."""
_SETTLING, _LATE_START = 1.5, 10.0
"""Minutes: how long a curve is followed before a frame is judged, unless the scan starts as late as the second."""
_ARRIVED, _FADED = 0.1, 0.02
"""Of the curve's height. Before the first and below the second, its logarithm is not smooth."""
_FEWEST_FRAMES, _MOST_FAULTS, _SUSPECTS = 8, 3, 6
_LEAST_OFFSET = 0.06
"""In logarithms, so that a fault of 8% passes with the error of its estimate."""
_OFFSET_RANGE, _LEAST_NOISE, _LEAST_DEVIATIONS = 0.2, 0.003, 4
_CARBON_DECAY = 0.034
"""Per minute. A table need not name its nuclide, and with C-11 its last frames are by far the noisiest."""
_ROUGHNESS = np.geomspace(0.1, 1e6, 11)
"""The spline's variance over that of the noise."""
_ALONE, _POOLED, _REAL_CHANGE = 8.0, 4.5, 2.0
"""The log odds needed by one curve of hundreds, by the mean of many curves, and by a step that explains a frame."""
_VERY_NOISY = 0.1
_QUIET, _NOISY_ODDS = 0.015, 3.0
"""Only noise above the first can mimic a fault, so from there each e-fold of it needs more odds."""


@dataclass(frozen=True)
class Fault:
    """A frame that is wrong in some curves.

    Attributes
    ----------
    frame : int
        Its index.
    factor : float
        What was measured, over what the other frames predict.
    curves : tuple of int
        The indices of the curves that have it.
    """

    frame: int
    factor: float
    curves: tuple[int, ...]


def can_be_checked(frames: Frames) -> bool:
    """Whether enough frames lie after the first minutes to show a smooth curve."""
    return bool(np.count_nonzero(frames.start >= SMOOTH_FROM) >= _FEWEST_FRAMES)


def faults_of_columns(curves: Curves[Frames]) -> list[Fault]:
    """Find the faulty frames of curves that may have nothing to do with each other.

    A glaring fault is found in a curve alone. One that most curves share is also taken out of the noisy ones, but
    never out of a curve that shows the frame to be sound.

    Parameters
    ----------
    curves : Curves
        NaN is a missing value.

    Returns
    -------
    list of Fault
        In the order of the frames.
    """
    splines = [_Spline.of(curve, curves.timing) for curve in curves.values.T]
    found = [spline.faults(_ALONE) if spline else {} for spline in splines]
    shared = _pooled_offsets(curves, _POOLED)
    for frame, offset in shared.items():
        own = np.array([spline.offset(frame, list(shared)) if spline else (np.nan, np.nan) for spline in splines])
        is_nearer = own[:, 0] / offset > 0.5
        is_sound = ~is_nearer & (np.abs(own[:, 0] - offset) > 3 * own[:, 1])
        if np.count_nonzero(is_nearer) > np.count_nonzero(np.isfinite(own[:, 0])) / 2:
            for column in np.flatnonzero(~is_sound & np.isfinite(curves.values[frame])).tolist():
                found[column].setdefault(frame, offset)
    faults = []
    for frame in sorted({frame for offsets in found for frame in offsets}):
        columns = tuple(column for column, offsets in enumerate(found) if frame in offsets)
        factors = np.exp(sorted(found[column][frame] for column in columns))
        faults.append(Fault(frame, float(factors[len(factors) // 2]), columns))
    return faults


def faults_in_common(curves: Curves[Frames], *, one_of_many: bool) -> dict[int, float]:
    """Find the frames that are faulty in curves taken together, such as those from one part of an image.

    Parameters
    ----------
    curves : Curves
        A bright one counts for no more than a dim one, so one hot spot makes no fault.
    one_of_many : bool
        Whether many such parts are tested, which calls for more evidence.

    Returns
    -------
    dict of int to float
        For each faulty frame, what was measured over what the other frames predict.
    """
    offsets = _pooled_offsets(curves, _ALONE if one_of_many else _POOLED)
    return {frame: float(np.exp(offset)) for frame, offset in offsets.items()}


def _pooled_offsets(curves: Curves[Frames], odds: float) -> dict[int, float]:
    """Of the curves' geometric mean, in which the noisy ones count less."""
    known = np.isfinite(curves.values).sum(axis=1)
    rows = (curves.timing.start >= SMOOTH_FROM) & (known > known.max(initial=0) / 2)
    values = curves.values[rows]
    logs = np.log(values[:, np.all(values > 0, axis=0)])
    if len(logs) < _FEWEST_FRAMES or not logs.size:
        return {}
    noise = np.median(np.abs(np.diff(logs, 2, axis=0)), axis=0) + _LEAST_NOISE
    mean = np.full(len(rows), np.nan)
    mean[rows] = np.exp(np.average(logs, axis=1, weights=np.maximum(noise, np.median(noise)) ** -2.0))
    if np.abs(np.diff(np.log(mean[rows]), 2)).max() < _LEAST_OFFSET / 2:
        return {}
    spline = _Spline.of(mean, curves.timing)
    return spline.faults(odds) if spline else {}


@dataclass(frozen=True)
class _Spline:
    """One curve's logarithm under each stiffness and pattern of noise, which are its hypotheses."""

    frames: Array
    """The indices of the frames that it holds."""
    is_judged: Array
    minutes: Array
    logs: Array
    contrasts: Array
    """(patterns, contrasts, frames): combinations of frames that are independent under every stiffness."""
    precisions: Array
    """Of the contrasts, as (patterns, stiffnesses, contrasts)."""
    log_scales: Array
    """Of the Gaussian density under each hypothesis."""

    @classmethod
    def of(cls, curve: Array, timing: Frames) -> "_Spline | None":
        """None for a curve with too few late frames."""
        frames = np.flatnonzero((timing.start >= SMOOTH_FROM) & (curve > 0) & (curve < np.inf))
        if len(frames) < _FEWEST_FRAMES:
            return None
        padded = np.pad(curve[frames], 1, "reflect")
        level = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
        usable = (np.maximum.accumulate(level) > _ARRIVED * level.max()) & (level > _FADED * level.max())
        frames, level = frames[usable], level[usable]
        own = timing.select(frames)
        if len(frames) < _FEWEST_FRAMES or np.any(np.diff(own.mid) <= 0):
            return None
        is_late = usable[0] and own.start[0] > _LATE_START
        rates = [own.decay_rate] if own.decay_rate else [0, _CARBON_DECAY]
        counting = [np.exp(rate * (own.mid - own.mid[0])) / (own.duration * level) for rate in rates]
        variances = [each / np.median(each) for each in (*counting, np.ones(len(own)), level**-2.0)]
        is_judged = is_late | (own.start >= own.start[0] + _SETTLING)
        is_judged[-2:] &= usable[-1]  # a fall that goes on out of sight is no fault
        return cls(frames, is_judged, own.mid, np.log(curve[frames]), *_hypotheses(own.mid, variances))

    def faults(self, odds: float) -> dict[int, float]:
        """The offset of each faulty frame, in logarithms."""
        single, best = np.eye(len(self.frames)), self._likeliest_faults(odds)
        if not best:
            return {}
        _, (offsets,), (deviations,) = self._fit(single[None, best])
        is_large = (np.abs(offsets) > _LEAST_OFFSET) & (np.abs(offsets) > _LEAST_DEVIATIONS * deviations)
        # The logarithm of a very noisy value has a long lower tail.
        is_large &= (offsets > 0) | (deviations < _VERY_NOISY)
        return {
            int(self.frames[place]): float(offset)
            for place, offset, large in zip(best, offsets, is_large, strict=True)
            if large and self.is_judged[place] and not self._changes_at(place, best, offset)
        }

    def offset(self, frame: int, doubtful: list[int]) -> tuple[float, float]:
        """How far one of some doubtful frames lies from the others' curve, and the standard deviation of that."""
        places = np.flatnonzero(np.isin(self.frames, doubtful))
        if frame not in self.frames:
            return np.nan, np.nan
        _, offsets, deviations = self._fit(np.eye(len(self.frames))[None, places])
        own = self.frames[places] == frame
        return float(offsets[0, own][0]), float(deviations[0, own][0])

    def _likeliest_faults(self, odds: float) -> list[int]:
        """Faults hide each other, so suspects and neighbours are freed together. Each must bring its own odds."""
        places, single = range(len(self.frames)), np.eye(len(self.frames))
        sound, alone = self._fit(single[None, :0])[0][0], self._fit(single[:, None])[0]
        last_pair = self._fit(single[None, -2:])[0][0]
        if max(alone.max(), last_pair) < sound:
            return []
        suspects, best, most = np.argsort(-alone)[:_SUSPECTS].tolist(), list[int](), sound
        for count in range(1, min(_MOST_FAULTS, len(places) - _FEWEST_FRAMES + 1) + 1):
            runs = [places[first : first + count] for first in places[: len(places) - count + 1]]
            grown = [[*best, place] for place in places if len(best) == count - 1 and place not in best]
            sets = np.array([*combinations(suspects, count), *runs, *grown])
            evidence, _, deviations = self._fit(single[sets])
            evidence -= count * odds + _NOISY_ODDS * np.log(np.maximum(deviations.max(axis=1) / _QUIET, 1))
            if evidence.max() > most:
                best, most = sets[evidence.argmax()].tolist(), evidence.max()
            elif count > 1 and evidence.max() < most - odds:
                break
        return best

    def _changes_at(self, place: int, freed: list[int], offset: float) -> bool:
        """Whether the curve steps or bends there, as after a second injection or a displacement."""
        count, single = len(self.frames), np.eye(len(self.frames))
        is_last_pair = {count - 2, count - 1} <= set(freed) and place >= count - 3
        if is_last_pair:
            # No frame shows the curve going on. A rise may be an injection, and a growing loss a displacement.
            *_, before, last = self._fit(single[None, sorted(freed)])[1][0]
            if count - 3 in freed or not (before < 0 and last / before < 1.25):
                return True
        faulty = self._fit(single[None, freed])[0][0]
        elsewhere = [each for each in freed if abs(each - place) > 1]
        for changes in self._changes_near(place, count - 2 - is_last_pair):
            for kept in (elsewhere, freed):
                terms = np.concatenate([np.tile(single[kept], (len(changes), 1, 1)), changes], axis=1)
                evidence, sizes, _ = self._fit(terms)
                change = np.einsum("st,stf->sf", sizes[:, len(kept) :], changes)[:, place : place + 2]
                if np.any((evidence > faulty + _REAL_CHANGE) & (np.abs(change).max(axis=1) > abs(offset) / 2)):
                    return True
        return False

    def _changes_near(self, place: int, latest: int) -> tuple[Array, Array]:
        """Steps, bends and decaying jumps as sets of terms (sets, terms, frames): each alone, and each with a step."""
        time, alone, with_step = self.minutes, [], []
        for first in range(np.clip(place - 1, 1, latest), min(place + 2, latest) + 1):
            since = np.maximum(time - time[first - 1], 0) / (time[first] - time[first - 1])
            step, shapes = since > 0, [since / 3, *((since > 0) * np.exp((1 - since) / span) for span in (1, 3, 9))]
            alone += [[shape] for shape in (step, *shapes)]
            with_step += [[step, shape] for shape in shapes]
        return np.array(alone), np.array(with_step)

    def _fit(self, terms: Array) -> tuple[Array, Array, Array]:
        """For sets of free terms (sets, terms, frames): the log evidence, their sizes, and the deviations of those."""
        count, data = terms.shape[1], self.contrasts @ self.logs
        design = np.einsum("pcf,stf->sptc", self.contrasts, terms)[:, :, None]
        weighted = design * self.precisions[:, :, None]
        information = weighted @ design.swapaxes(-1, -2)
        # A term that the others already span has no information of its own.
        information += np.eye(count) * (1e-9 * information.max(axis=(-1, -2), keepdims=True, initial=0) + 1e-30)
        covariance, pull = np.linalg.inv(information), weighted @ data[:, None, :, None]
        sizes = (covariance @ pull)[..., 0]
        freedom = max(data.shape[1] - count, 1)
        squares = (self.precisions * data[:, None] ** 2).sum(axis=-1) - (sizes * pull[..., 0]).sum(axis=-1)
        squares = np.maximum(squares, 0) + freedom * _LEAST_NOISE**2
        # A term costs by how much the data narrow down its size.
        noise = squares / freedom
        narrowing = np.eye(count) + information * (_OFFSET_RANGE**2 / noise)[..., None, None]
        evidence = self.log_scales - (np.linalg.slogdet(narrowing)[1] + data.shape[1] * np.log(noise) - count) / 2
        total = np.logaddexp.reduce(evidence.reshape(len(terms), -1), axis=1)
        shares = np.exp(evidence - total[:, None, None])[..., None]
        mean = (shares * sizes).sum(axis=(1, 2))
        variances = np.diagonal(covariance, axis1=-1, axis2=-2) * noise[..., None]
        return total, mean, np.sqrt((shares * (variances + (sizes - mean[:, None, None]) ** 2)).sum(axis=(1, 2)))


def _hypotheses(minutes: Array, variances: list[Array]) -> tuple[Array, Array, Array]:
    """A `_Spline`'s last three fields. A power of time and an exponential washout count as perfectly smooth."""
    x = np.log(minutes / minutes[0]) / np.log(minutes[-1] / minutes[0])
    free = np.linalg.qr(np.column_stack([np.ones(len(x)), x, minutes / minutes[-1]]), "complete")[0][:, 3:]
    spline = free.T @ np.abs(x[:, None] - x) ** 3 @ free / 12
    contrasts, precisions, log_scales = [], [], []
    for variance in variances:
        noise = free.T * variance @ free
        roughness, vectors = linalg.eigh(spline, noise, check_finite=False)
        contrasts.append((free @ vectors).T)
        precisions.append(1 / (1 + np.outer(_ROUGHNESS, np.maximum(roughness, 0))))
        log_scales.append((np.log(precisions[-1]).sum(axis=1) - np.linalg.slogdet(noise)[1]) / 2)
    return np.array(contrasts), np.array(precisions), np.array(log_scales)
