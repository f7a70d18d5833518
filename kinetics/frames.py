"""The timing of a dynamic scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.kinetics.model import Array, ModelError

TOLERANCE = 0.5 / 60
"""Headers round their times, so half a second makes no difference to which frames are chosen."""
_LATEST_START = 3.0


@dataclass(frozen=True, eq=False)
class Frames:
    """Frame limits in minutes from injection. A frame's value is the curve's mean over it."""

    start: Array
    end: Array
    weight: Array | None = None
    """The user's own weights, where a table has them."""
    decay_rate: float = 0.0
    """The nuclide's, per minute. It only shapes the noise: curves arrive corrected."""

    def __len__(self) -> int:
        return len(self.start)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frames) and self._identity == other._identity

    @cached_property
    def _identity(self) -> bytes:
        return bytes(np.r_[self.start, self.end, self.decay_rate, () if self.weight is None else self.weight].data)

    @property
    def mid(self) -> Array:
        return np.asarray((self.start + self.end) / 2)

    @property
    def duration(self) -> Array:
        return self.end - self.start

    def select(self, chosen: Array) -> Self:
        weight = None if self.weight is None else self.weight[chosen]
        return replace(self, start=self.start[chosen], end=self.end[chosen], weight=weight)

    def after(self, t_star: float, at_least: int) -> Array:
        """Indices of the frames that start at or after t*."""
        late = np.flatnonzero(self.start >= t_star - TOLERANCE)
        if len(late) < at_least:
            raise ModelError(
                f"{len(late)} of its {len(self)} frames start at or after t* = {t_star:g} min, and this method needs "
                f"{at_least}. Give an earlier --t-star, or a scan with more frames."
            )
        return late

    def require(self, count: int) -> None:
        if len(self) < count:
            raise ModelError(f"it has {len(self)} frame(s), and this method needs {count}. Give a dynamic scan.")

    def require_early_start(self) -> None:
        if self.start[0] > _LATEST_START:
            raise ModelError(
                f"its first frame starts {self.start[0]:.1f} min after injection, and this method needs the curve from "
                "the start. Check the injection time (--injected-at), or use --method pooled or patlak with blood, "
                "or suvr."
            )

    def variance(self, curve: Array) -> Array:
        """Each frame's counting noise up to one factor, after equation 20 of Guo et al. No weight means no say."""
        level = np.maximum(curve, 0.1 * np.max(curve)) if np.max(curve) > 0 else np.ones(len(self))
        variance = level * np.exp(self.decay_rate * (self.mid - self.mid[0])) / self.duration
        variance /= np.median(variance)
        return np.asarray(variance if self.weight is None else np.where(self.weight > 0, variance, 1e6))

    def fit_weights(self, curve: Array) -> Array:
        return 1 / self.variance(curve) if self.weight is None else self.weight

    @cached_property
    def integration(self) -> Array:
        """The matrix that takes frame means of a curve to frame means of its integral since injection."""
        count, mid, duration = len(self), self.mid, self.duration
        identity = np.eye(count)
        areas = identity * duration[:, None]
        gaps = np.zeros((count, count))
        gaps[0, 0] = max(self.start[0], 0) ** 2 / (2 * max(mid[0], TOLERANCE))
        for frame in range(1, count):
            before, after = self.end[frame - 1], self.start[frame]
            share = ((before + after) / 2 - mid[frame - 1]) / (mid[frame] - mid[frame - 1])
            gaps[frame, frame - 1 : frame + 1] = (after - before) * np.array([1 - share, share])
        # Within a frame the integral is a parabola, whose mean depends on the curve's slope.
        slope = np.asarray(np.gradient(identity, mid, axis=0)) if count > 1 else np.zeros((1, 1))
        return np.asarray(np.cumsum(areas + gaps, axis=0) - areas / 2 - slope * duration[:, None] ** 2 / 12)
