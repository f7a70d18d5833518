"""A few curves of little noise that stand for a PET study, for estimating what its curves share."""

from collections.abc import Sequence

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames

_FEW_CURVES = 16
"""So few curves stand for themselves."""


def brightest(sample: Sequence[Curves[Frames]]) -> Curves[Frames]:
    """Of the parts of a study that differ in timing, the one with most activity at its end."""
    return max(sample, key=lambda part: float(part.values[-1].sum()))


def means_by_area(curves: Curves[Frames]) -> Curves[Frames]:
    """Means of curves of like size. Area hardly depends on any one frame's noise, so the means are unbiased."""
    area = curves.timing.duration @ curves.values
    return _group_means(curves, area, area, 4)


def means_by_activity(curves: Curves[Frames]) -> tuple[Curves[Frames], Array]:
    """Curves that span the study from its dimmest tissue to its hottest, and how many curves each stands for."""
    area = np.maximum(curves.timing.duration @ curves.values, 0)
    ranked = np.argsort(area)
    if isinstance(curves, VoxelCurves):
        # Each group of voxels holds the same activity.
        share = np.cumsum(area[ranked]) / area.sum()
        groups = [each for each in np.split(ranked, np.searchsorted(share, np.arange(1, 12) / 12)) if len(each)]
    else:
        groups = list(np.unique(ranked[np.linspace(0, curves.count - 1, 32).round().astype(int)])[:, None])
    means = [curves.values[:, group].mean(axis=1, dtype=float) for group in groups]
    return Curves(np.column_stack(means), curves.timing), np.array([len(group) for group in groups])


def means_by_retention(curves: Curves[Frames]) -> Curves[Frames]:
    """Means of curves that retain the tracer alike. Half of the frames rank them, so the other half stays unbiased."""
    frames = curves.timing
    used = frames.duration * (np.arange(len(frames)) % 2)
    late = frames.mid > (frames.start[0] + frames.end[-1]) / 3
    retention = (used * late) @ curves.values / (np.abs(used @ curves.values) + 1e-30)
    return _group_means(curves, frames.duration @ curves.values, retention, 8)


def _group_means(curves: Curves[Frames], area: Array, rank: Array, count: int) -> Curves[Frames]:
    if curves.count <= _FEW_CURVES:
        return Curves((curves.values[:, area > 0] if np.any(area > 0) else curves.values).astype(float), curves.timing)
    ranked = np.argsort(rank)
    ranked = ranked[area[ranked] >= min(0.5 * np.quantile(area, 0.9), area.max())]  # the dim are background and rim
    groups = np.array_split(ranked, min(count, len(ranked)))
    means = [curves.values[:, group].mean(axis=1, dtype=float) for group in groups]
    return Curves(np.column_stack(means), curves.timing)
