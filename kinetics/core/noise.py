"""The noise of PET curves, from the part of their later frames that no smooth curve can reach."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.compiled import LANES
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames

RATES = np.geomspace(0.001, 0.5, 16)
"""Per minute."""
_BOLUS = 3.0
"""Minutes. Until then a curve bends too sharply to tell its noise."""
_FEWEST_FRAMES = 12
_MOST_TERMS = 7
"""So many follow noise-free curves to about 0.1%."""


@dataclass(frozen=True)
class FrameNoise:
    """Counting noise gives the pattern over the frames, and each curve's own roughness the scale."""

    pattern: Array
    """Each frame's standard deviation at a scale of 1."""
    used: Array
    """The indices of the frames that show the scale."""
    smooth: Array
    """Orthonormal rows that span the smooth curves in those frames, once they are divided by the pattern."""

    @classmethod
    def of(cls, frames: Frames, level: Array, responses: Array) -> Self:
        """`level` is the study's mean curve, and `responses` are the input's convolutions at `RATES`.

        Smooth curves are sums of exponentials and of those, which follow an infusion or a second injection.
        """
        pattern = np.sqrt(replace(frames, weight=None).variance(level))
        sound = np.arange(len(frames)) if frames.weight is None else np.flatnonzero(frames.weight > 0)
        used = sound[-max(int(np.sum(frames.start[sound] >= _BOLUS)), _FEWEST_FRAMES) :]
        shapes = np.c_[np.exp(-np.outer(frames.mid[used] - frames.mid[used[0]], RATES)), responses[used]]
        shapes /= pattern[used, None]
        shapes /= np.linalg.norm(shapes, axis=0) + 1e-300
        terms = min(max(len(used) // 2, 1 + (len(used) > 2)), _MOST_TERMS)
        return cls(pattern, used, np.ascontiguousarray(np.linalg.svd(shapes, full_matrices=False)[0].T[:terms]))

    @property
    def freedom(self) -> int:
        return len(self.used) - len(self.smooth)

    def scale(self, curves: Array) -> Array:
        """What multiplies the pattern for each of (frames, curves). It is NaN if there are too few frames to tell."""
        return np.asarray(self.scale_and_sums(curves, np.empty((0, len(curves))))[0])

    def scale_and_sums(self, curves: Array, sums: Array) -> Array:
        """Rows: the scale, and then `sums @ curves`. Maps need both, and reading the curves is much of the cost."""
        weight, rows = np.zeros(len(curves), curves.dtype), np.zeros((len(self.smooth), len(curves)))
        weight[self.used], rows[:, self.used] = self.pattern[self.used] ** -2, self.smooth / self.pattern[self.used]
        result = _sums(curves, weight, np.r_[sums, rows].astype(curves.dtype), len(sums))
        result[0] = np.sqrt(result[0] / (self.freedom or np.nan))
        return result


@compiled
def _sums(curves: Array, weight: Array, rows: Array, kept: int) -> Array:
    """The weighted sum of squares that the later rows leave unexplained, and then the sums by the `kept` first rows."""
    frames, count = curves.shape
    result = np.empty((1 + kept, count), curves.dtype)
    local = np.zeros((frames + 3, LANES), curves.dtype)
    padded = np.zeros((len(rows), frames + 3), curves.dtype)
    padded[:, :frames] = rows
    total, along = np.empty(LANES, curves.dtype), np.empty(LANES, curves.dtype)
    for first in range(0, count, LANES):
        width = min(LANES, count - first)
        total[:] = 0
        for frame in range(frames):
            source, w = curves[frame, first:], weight[frame]
            for lane in range(width):
                local[frame, lane] = source[lane]
                total[lane] += w * source[lane] * source[lane]
        for row in range(len(rows)):
            along[:] = 0
            for f in range(0, frames, 4):
                a, b, c, d = padded[row, f], padded[row, f + 1], padded[row, f + 2], padded[row, f + 3]
                if a != 0 or b != 0 or c != 0 or d != 0:
                    for lane in range(LANES):
                        along[lane] += (
                            a * local[f, lane]
                            + b * local[f + 1, lane]
                            + c * local[f + 2, lane]
                            + d * local[f + 3, lane]
                        )
            if row < kept:
                target = result[1 + row, first:]
                for lane in range(width):
                    target[lane] = along[lane]
            else:
                for lane in range(LANES):
                    total[lane] -= along[lane] * along[lane]
        target = result[0, first:]
        for lane in range(width):
            target[lane] = abs(total[lane])  # rounding can take an exact curve's below zero
    return result
