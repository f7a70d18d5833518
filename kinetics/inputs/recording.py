"""One file of blood samples, and the checks of such files against themselves and each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

Samples = tuple[Array, Array]
"""Times and values."""

_AUTOSAMPLER_STEP = 2.5 / 60
_AUTOSAMPLER_SAMPLES = 60
_WILD, _MISCALIBRATED, _NOTABLE = 3.0, 1.6, 0.2


@dataclass(frozen=True)
class Recording:
    """One file of decay-corrected samples, in any order. A missing cell is NaN."""

    time: Array
    columns: dict[str, Array]
    """Any of `plasma`, `whole_blood`, `parent_fraction` and `aif`, the finished input."""
    dispersion: float = 0.0
    """The time constant of an autosampler's tubing, where its effect is still in the data."""

    def samples(self, column: str) -> Samples:
        values = self.columns.get(column, np.full(len(self.time), np.nan))
        known = np.isfinite(values) & np.isfinite(self.time)
        return averaged(self.time[known], values[known], self.time[known])

    @property
    def is_continuous(self) -> bool:
        steps = np.diff(np.unique(self.time))
        return len(steps) >= _AUTOSAMPLER_SAMPLES and np.median(steps) <= _AUTOSAMPLER_STEP


def averaged(time: Array, value: Array, group: Array) -> Samples:
    _, index, count = np.unique(group, return_inverse=True, return_counts=True)
    return np.bincount(index, time) / count, np.bincount(index, value) / count


def screened(recordings: Sequence[Recording]) -> tuple[list[Recording], list[str]]:
    """The recordings without wild manual samples, and warnings of those and of autosamplers that disagree."""
    checked = [_without_wild_samples(each) for each in recordings if not each.is_continuous]
    manual, warnings = [each for each, _ in checked], [warning for _, found in checked for warning in found]
    continuous = [each for each in recordings if each.is_continuous]
    for ratio in (_overlap(each, manual, name) for each in continuous for name in sorted(each.columns)):
        # Tracer sticks in the tubing and lifts the tail alone, so scaling the whole curve would be no cure.
        reading = f"the autosampler reads {ratio:.3g} times the manual samples"
        if not 1 / _MISCALIBRATED < ratio < _MISCALIBRATED:
            raise ModelError(f"where they overlap, {reading}. Check the units and calibration of both files.")
        if abs(ratio - 1) > _NOTABLE:
            warnings.append(f"Where they overlap, {reading}. Check its calibration.")
    return manual + continuous, warnings


def _without_wild_samples(recording: Recording) -> tuple[Recording, list[str]]:
    """After the bolus, blood changes slowly. A sample far above or below both its neighbours is a slip."""
    columns, warnings = dict(recording.columns), []
    for name in sorted(columns.keys() - {"parent_fraction"}):
        time, value = recording.samples(name)
        if len(time) < 5:
            continue
        # The last sample has one neighbour, and may lie any distance below it.
        before, after = np.r_[np.inf, value[:-1]], np.r_[value[1:], 0]
        settled = time > time[np.argmax(value > 0.3 * value[time <= max(time[-1] / 4, time[0])].max())] + 3
        high, low = value > _WILD * np.maximum(before, after), value < np.minimum(before, after) / _WILD
        for moment in time[(settled & (high | low) & (before > 0)) | (value < -0.2 * value.max())]:
            columns[name] = np.where(recording.time == moment, np.nan, columns[name])
            warnings.append(f"The {name.replace('_', ' ')} sample at {moment:.3g} min is wild, and was left out.")
    return replace(recording, columns=columns), warnings


def _overlap(autosampler: Recording, manual: list[Recording], column: str) -> float:
    """The autosampler's readings over the manual ones, after the bolus. 1 where there is nothing to compare."""
    (dense_time, dense), ratios = autosampler.samples(column), list[float]()
    for time, value in (each.samples(column) for each in manual if len(dense)):
        steady = (time > dense_time[np.argmax(dense)] + 1) & (time <= dense_time[-1]) & (value > 0)
        near = np.abs(dense_time - time[steady, None]) < 0.25
        ratios += (near @ dense / near.sum(axis=1) / value[steady]).tolist()
    return float(np.nanmedian(ratios)) if np.isfinite(ratios).any() else 1.0
