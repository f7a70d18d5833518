"""What the first pass of a bolus looks like in frames, and which of several vessels is the artery."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames

FIRST_PASS_MIN = 4.0
"""By then a bolus has peaked and mixed, also after a slow injection."""
_LATEST_START_MIN, _ARRIVED = 0.25, 0.3
"""A scan that starts later, with this share of its peak already there, has missed the rise."""
_LEAST_FALL, _FALL_MIN = 1.35, 4.0
"""Within so many minutes of its peak, blood falls by at least this factor, even in frames of 2 min."""
_SAME_TIME_MIN = 3 / 60
_UNDILUTED = 1.55
"""The vein that brings the bolus has this much more area than any vessel after the heart."""
_STUCK, _AS_SHARP = 1.5, 0.85
"""Mixed blood is the same everywhere. A vessel that stays so much brighter than another, whose bolus is about as
sharp, holds some of the injection."""
_BESIDE_MM = 10.0
"""The venae cavae lie to the right of the descending aorta."""


def misses_bolus(frames: Frames, means: Array) -> bool:
    """Whether the tracer had arrived before the scan began."""
    is_there = frames.start[0] > _LATEST_START_MIN and means[0] > _ARRIVED * means.max()
    return bool(is_there or frames.start[0] > FIRST_PASS_MIN)


def has_bolus(frames: Frames, means: Array) -> bool:
    """Whether a curve peaks in the first minutes and then falls, as blood does and most tissue does not."""
    peak = int(np.argmax(means))
    later = np.interp(frames.mid[peak] + _FALL_MIN, frames.mid, means)
    return bool(frames.start[peak] < FIRST_PASS_MIN and means[peak] > _LEAST_FALL * later > 0)


def first_pass_weights(frames: Frames, means: Array) -> Array:
    """Those that sum the frames into the picture where a vessel with this curve stands out most."""
    peak = int(np.argmax(means))
    over = np.maximum.accumulate((np.arange(len(means)) > peak) & (means < 0.7 * means[peak]))
    weights = np.where(over | (means < 0.2 * means[peak]), 0, means * frames.duration)
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Passage:
    """A bolus in one vessel."""

    arrival: float
    """The minute when it reaches half its peak."""
    area: float
    """Of the first minutes, over the level after them. So it does not depend on how much of the vessel is resolved."""
    mixed: float
    """That level."""
    length_mm: float
    right_mm: float

    @classmethod
    def of(cls, frames: Frames, means: Array, length_mm: float, right_mm: float) -> Self:
        rise = np.maximum.accumulate(means[: int(np.argmax(means)) + 1])
        arrival = np.interp(rise[-1] / 2, np.r_[0, rise], np.r_[frames.start[0], frames.mid[: len(rise)]])
        early = frames.start < FIRST_PASS_MIN / 2
        mixed = np.interp(FIRST_PASS_MIN * np.linspace(0.7, 1.3, 7), frames.mid, means).mean()
        return cls(
            float(arrival), float(frames.duration[early] @ means[early] / mixed), float(mixed), length_mm, right_mm
        )

    def feeds(self, other: "Passage") -> bool:
        """Whether this is a vein that takes the bolus to the heart, before it comes to the other vessel."""
        if self.arrival > other.arrival + _SAME_TIME_MIN or self.length_mm > 2 * other.length_mm:
            return False
        if self.mixed > _STUCK * other.mixed and other.area > _AS_SHARP * self.area:
            return True
        is_like_cava = self.right_mm > other.right_mm + _BESIDE_MM
        return self.arrival < other.arrival - _SAME_TIME_MIN and (is_like_cava or self.area > _UNDILUTED * other.area)


def artery_among(vessels: Sequence[Passage]) -> int:
    """Of those that do not feed the heart, the longest of the first. Veins that drain the body come later."""
    rest = [index for index, one in enumerate(vessels) if not any(one.feeds(other) for other in vessels)]
    first = min(vessels[index].arrival for index in rest)
    earliest = [index for index in rest if vessels[index].arrival <= first + 1.5 * _SAME_TIME_MIN]
    return max(earliest, key=lambda index: vessels[index].length_mm)
