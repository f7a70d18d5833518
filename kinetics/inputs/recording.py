"""One series of blood samples, and the check of its samples against each other."""

from dataclasses import dataclass, replace

import numpy as np

from tracermap.kinetics.core.curves import Array

Samples = tuple[Array, Array]
"""Times and values."""

_AUTOSAMPLER_STEP = 2.5 / 60
_AUTOSAMPLER_SAMPLES = 60
_WILD = 3.0
ACTIVITIES = ("aif", "plasma", "whole_blood")


@dataclass(frozen=True)
class Recording:
    """One file of decay-corrected samples, in any order. A missing cell is NaN."""

    time: Array
    columns: dict[str, Array]
    """Any of `plasma`, `whole_blood`, `parent_fraction`, `plasma_ratio` and `aif`, the finished input."""
    dispersion: float = 0.0
    """The time constant of an autosampler's tubing, where its effect is still in the data."""
    is_calibrated: bool = True
    """An autosampler's raw counts are not, and take their scale from the manual samples."""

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


def without_wild_samples(recording: Recording) -> tuple[Recording, list[str]]:
    """After the bolus, blood changes slowly. A sample far above or below both its neighbours is a slip."""
    columns, warnings = dict(recording.columns), []
    for name in sorted(columns.keys() & set(ACTIVITIES)):
        time, value = recording.samples(name)
        if len(time) < 5:
            continue
        # Blood never empties, so a zero after the bolus stands for a sample that was not measured.
        if (unmeasured := (value == 0) & (time > time[np.argmax(value)]) & (value.max() > 0)).any():
            columns[name] = np.where(np.isin(recording.time, time[unmeasured]), np.nan, columns[name])
            warnings.append(
                f"{unmeasured.sum()} {name.replace('_', ' ')} samples after the peak are zero, and were left out."
            )
            time, value = time[~unmeasured], value[~unmeasured]
        # The last sample has one neighbour, and may lie any distance below it.
        before, after = np.r_[np.inf, value[:-1]], np.r_[value[1:], 0]
        settled = time > time[np.argmax(value > 0.3 * value[time <= max(time[-1] / 4, time[0])].max())] + 3
        high, low = value > _WILD * np.maximum(before, after), value < np.minimum(before, after) / _WILD
        for moment in time[(settled & (high | low) & (before > 0)) | (value < -0.2 * value.max())]:
            columns[name] = np.where(recording.time == moment, np.nan, columns[name])
            warnings.append(f"The {name.replace('_', ' ')} sample at {moment:.3g} min is wild, and was left out.")
    return replace(recording, columns=columns), warnings
