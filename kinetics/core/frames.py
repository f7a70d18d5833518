"""The timing of a dynamic scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

TOLERANCE = 0.5 / 60
"""Headers round their times, so half a second makes no difference to which frames are chosen."""
_LATEST_START = 3.0
"""Minutes. The area under a curve that starts later cannot be guessed."""


@dataclass(frozen=True, eq=False)
class Frames:
    """The frames of a dynamic scan. A frame's value is the curve's mean over it.

    Parameters
    ----------
    start, end : array_like, shape (frames,)
        Each frame's limits in minutes from injection, in ascending order.
    weight : array_like, shape (frames,), optional
        Your own weights for the fits. Without them, frames are weighted by their counting noise.
    decay_rate : float
        The nuclide's decay constant per minute. It only shapes the noise, since curves arrive decay-corrected.
    """

    start: Array
    end: Array
    weight: Array | None = None
    decay_rate: float = 0.0

    def __post_init__(self) -> None:
        for name in ("start", "end", "weight"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(values, float))
        shapes = {values.shape for values in (self.start, self.end, self.weight) if values is not None}
        if len(shapes) > 1 or self.start.ndim != 1 or not np.all((self.end > self.start) & np.isfinite(self.duration)):
            raise ModelError("each frame needs one start and a later end. Give them as two lists of equal length.")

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
        """The middle of each frame, in minutes."""
        return np.asarray((self.start + self.end) / 2)

    @property
    def duration(self) -> Array:
        """The length of each frame, in minutes."""
        return self.end - self.start

    def select(self, chosen: Array) -> Self:
        """Keep some of the frames.

        Parameters
        ----------
        chosen : ndarray
            Their indices, or a mask.

        Returns
        -------
        Frames
            Those frames.
        """
        weight = None if self.weight is None else self.weight[chosen]
        return replace(self, start=self.start[chosen], end=self.end[chosen], weight=weight)

    def after(self, t_star: float, at_least: int) -> Array:
        """Find the frames that start at or after a time.

        Parameters
        ----------
        t_star : float
            The time in minutes.
        at_least : int
            With fewer such frames, a `ModelError` is raised.

        Returns
        -------
        ndarray
            Their indices.
        """
        late = np.flatnonzero(self.start >= t_star - TOLERANCE)
        if len(late) < at_least:
            raise ModelError(
                f"{len(late)} of its {len(self)} frames start at or after t* = {t_star:g} min, and this method needs "
                f"{at_least}. Give an earlier t*, or a scan with more frames.",
                "t_star",
            )
        return late

    def require(self, count: int) -> None:
        """Raise a `ModelError` if there are too few frames.

        Parameters
        ----------
        count : int
            The fewest that will do.
        """
        if len(self) < count:
            raise ModelError(f"it has {len(self)} frame(s), and this method needs {count}. Give a dynamic scan.")

    def require_early_start(self) -> None:
        """Raise a `ModelError` if the scan missed the first minutes after injection."""
        if self.start[0] > _LATEST_START:
            raise ModelError(
                f"its first frame starts {self.start[0]:.1f} min after injection, and this method needs the curve from "
                "the start. Check the injection time, or use pooled or patlak with blood, or suvr.",
                "injected_at",
                "method",
            )

    def variance(self, curve: Array) -> Array:
        """Compute each frame's counting noise, after equation 20 of Guo et al.

        Parameters
        ----------
        curve : ndarray, shape (frames,) or (frames, curves)
            The decay-corrected activity.

        Returns
        -------
        ndarray, shaped like `curve`
            The variance, scaled to a median of 1. It is vast for a frame whose weight is 0.
        """
        peak = np.max(curve, axis=0)
        level = np.where(peak > 0, np.maximum(curve, 0.1 * peak), 1).T
        variance = level * np.exp(self.decay_rate * (self.mid - self.mid[0])) / self.duration
        variance /= np.median(variance, axis=-1, keepdims=True)
        return np.asarray(variance if self.weight is None else np.where(self.weight > 0, variance, 1e6)).T

    def fit_weights(self, curve: Array) -> Array:
        """Choose the weights for least squares: the user's own, or else those of counting noise.

        Parameters
        ----------
        curve : ndarray, shape (frames,)
            The decay-corrected activity.

        Returns
        -------
        ndarray, shape (frames,)
            The weights.
        """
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
