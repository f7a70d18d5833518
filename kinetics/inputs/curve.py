"""A continuous input curve, with exact integrals and convolutions over frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames

_KNOTS = 900


@dataclass(frozen=True)
class Curve:
    """A continuous curve of straight lines between closely spaced knots.

    It is zero before the first knot, and keeps its value after the last. Call it with times to evaluate it.

    Parameters
    ----------
    time : ndarray, shape (knots,)
        Minutes from injection, in ascending order.
    value : ndarray, shape (knots,)
        The curve at those times.
    """

    time: Array
    value: Array

    @classmethod
    def through(cls, time: Array, value: Array) -> Self:
        """Join samples smoothly, without overshoot. Straight lines between sparse samples bias DV by up to 5%.

        Parameters
        ----------
        time, value : ndarray, shape (samples,)
            The samples, in ascending order of time.

        Returns
        -------
        Curve
            A shape-preserving spline through them.
        """
        from scipy.interpolate import PchipInterpolator  # slow to import, and every job loads this module

        # Knots crowd where the curve bends most: evenly in the square root of time.
        fine = time[0] + np.linspace(0, 1, _KNOTS) ** 2 * (time[-1] - time[0])
        knots = np.union1d(time, fine)
        return cls(knots, PchipInterpolator(time, value, extrapolate=True)(knots))

    @classmethod
    def with_means(cls, frames: Frames, means: Array) -> Self:
        """Find a smooth curve from injection whose mean over each frame is the measured one.

        Parameters
        ----------
        frames : Frames
            The scan's frames.
        means : ndarray, shape (frames,)
            The measured values.

        Returns
        -------
        Curve
            The curve.
        """
        origin = frames.start[0] if frames.start[0] <= 0 else max(0.0, frames.start[0] - frames.duration[0])
        time = np.r_[origin, frames.mid, frames.end[-1]]
        guess = np.r_[0.0, means]
        for _ in range(12):
            slope = (guess[-1] - guess[-2]) / (time[-2] - time[-3])
            curve = cls.through(time, np.r_[guess, guess[-1] + slope * (time[-1] - time[-2])])
            guess = np.r_[0, guess[1:] + means - curve.means(frames)]
        return curve

    def __call__(self, time: Array) -> Array:
        return np.asarray(np.interp(time, self.time, self.value, left=0.0))

    def delayed(self, minutes: float) -> Self:
        """Shift the curve in time.

        Parameters
        ----------
        minutes : float
            How much later it comes.

        Returns
        -------
        Curve
            The shifted curve.
        """
        return type(self)(self.time + minutes, self.value)

    def means(self, frames: Frames) -> Array:
        """Average the curve over each frame.

        Parameters
        ----------
        frames : Frames
            The frames.

        Returns
        -------
        ndarray, shape (frames,)
            The exact means.
        """
        time, area, _ = self._integrals(frames)
        return _mean_rate(time, area, frames)

    def integral_means(self, frames: Frames) -> Array:
        """Average the curve's integral since injection over each frame.

        Parameters
        ----------
        frames : Frames
            The frames.

        Returns
        -------
        ndarray, shape (frames,)
            The exact means, in the curve's units times minutes.
        """
        time, _, second = self._integrals(frames)
        return _mean_rate(time, second, frames)

    def convolved(self, rates: Array, frames: Frames) -> Array:
        """Average exp(−rate·t) ⊗ curve over each frame.

        Parameters
        ----------
        rates : ndarray, shape (rates,)
            Positive rates, per minute.
        frames : Frames
            The frames.

        Returns
        -------
        ndarray, shape (frames, rates)
            The exact means. Times K1, each column is the curve of one tissue compartment with that k2.
        """
        edges = np.union1d(frames.start, frames.end)
        time, left, right = self._segments(edges)
        step = np.diff(time)[:, None]
        x = step * rates
        lost = -np.expm1(-x)
        flat, kept = lost / x, 1 - lost
        ramp = np.where(x < 1e-4, 0.5 - x / 6, (1 - flat) / x)
        gained = step * (left[:, None] * flat + (right - left)[:, None] * ramp)
        at_edges = _accumulated(gained, kept)[np.searchsorted(time, edges)]
        # The convolution E obeys E' = curve - rate E, so its frame mean follows from its values at the edges.
        change = at_edges[np.searchsorted(edges, frames.end)] - at_edges[np.searchsorted(edges, frames.start)]
        return np.asarray((self.means(frames)[:, None] - change / frames.duration[:, None]) / rates)

    def _segments(self, edges: Array) -> tuple[Array, Array, Array]:
        """Knots that include the edges, and the curve at both ends of each segment between them."""
        time = np.union1d(self.time[self.time < edges[-1]], edges)
        value = self(time)
        started = time[:-1] >= self.time[0]
        return time, value[:-1] * started, value[1:] * started

    def _integrals(self, frames: Frames) -> tuple[Array, Array, Array]:
        time, left, right = self._segments(np.union1d(frames.start, frames.end))
        step = np.diff(time)
        area = np.r_[0, np.cumsum(step * (left + right) / 2)]
        second = np.r_[0, np.cumsum(step * area[:-1] + step**2 * (2 * left + right) / 6)]
        return time, area, second


@compiled
def _accumulated(gained: Array, kept: Array) -> Array:
    """The convolutions at each knot, from what they gain and the share that they keep in each segment."""
    state = np.zeros((len(gained) + 1, gained.shape[1]))
    for segment in range(len(gained)):
        for rate in range(gained.shape[1]):
            state[segment + 1, rate] = state[segment, rate] * kept[segment, rate] + gained[segment, rate]
    return state


def _mean_rate(time: Array, total: Array, frames: Frames) -> Array:
    return np.asarray((np.interp(frames.end, time, total) - np.interp(frames.start, time, total)) / frames.duration)
