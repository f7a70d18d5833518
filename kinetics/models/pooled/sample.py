"""The curves that speak for a study, and their separation into tissue and blood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import ReducedCurves
from tracermap.kinetics.models.pooled.projection import Arrived
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.vessels.voxels import VoxelVessels

Sample = list[tuple[Arrived, ReducedCurves]]
"""Curves of tissue alone, in random order."""


@dataclass(frozen=True)
class Separated:
    """Pooled curves without their blood."""

    tissue: ReducedCurves
    groups: list[tuple[Arrived, Array]]
    """The indices of the curves that share each delay."""
    volume: Array
    delay: Array


def separate(
    vessels: VoxelVessels | None, frames: Frames, pooled: ReducedCurves, settings: PooledSettings
) -> Separated:
    """Without blood there is nothing to separate."""
    if vessels is None:
        return Separated(pooled, [(Arrived(frames), np.arange(len(pooled)))], *np.zeros((2, len(pooled))))
    arrival = vessels.arrival(frames, pooled)
    steps = np.rint(np.nan_to_num(arrival.delay - vessels.study.delay) / settings.delay_step).astype(int)
    groups = [(Arrived(frames, step), np.flatnonzero(steps == step)) for step in np.unique(steps).tolist()]
    return Separated(vessels.without_blood(frames, pooled, arrival), groups, arrival.volume, arrival.delay)


def bright_voxels(
    patches: Sequence[VoxelCurves[Frames]], pooled: list[ReducedCurves], settings: PooledSettings
) -> list[Array]:
    """Which voxels of each patch are of the organ. Scalp and bone may be bright late, but take up little at first."""
    amplitudes = [each.coordinates[0] for each in pooled]
    early = [patch.values[: len(patch.values) // 2].mean(axis=0) for patch in patches]
    bright = [amplitude > 0 for amplitude in amplitudes]
    for levels in (amplitudes, early):
        # The level at which half of the activity lies hardly depends on how much air and scalp the mask holds.
        ordered = np.sort(np.maximum(np.concatenate(levels), 0))
        share = np.cumsum(ordered, dtype=float)
        dimmest = settings.bright_share * ordered[np.searchsorted(share, share[-1] / 2)]
        bright = [chosen & (level > dimmest) for chosen, level in zip(bright, levels, strict=True)]
    return bright


def random_subset(
    timings: list[Frames], curves: list[ReducedCurves], usable: list[Array], size: int
) -> list[tuple[Frames, ReducedCurves]]:
    if not (count := sum(map(np.count_nonzero, usable))):
        raise ModelError("none of its curves rises above zero. Check the mask and the units.")
    sample = []
    for frames, each, chosen in zip(timings, curves, usable, strict=True):
        order = np.random.default_rng(0).permutation(np.flatnonzero(chosen))
        if len(order):
            sample.append((frames, each.select(order[: 1 + size * len(order) // count])))
    return sample


def by_delay(
    vessels: VoxelVessels | None, pooled: list[tuple[Frames, ReducedCurves]], settings: PooledSettings
) -> Sample:
    """The tissue curves of the few commonest delays. Each further one would cost as much time as the first."""
    sample = []
    for frames, curves in pooled:
        parts = separate(vessels, frames, curves, settings)
        groups = sorted(parts.groups, key=lambda group: -len(group[1]))[: settings.sampled_delays]
        sample += [(key, parts.tissue.select(chosen)) for key, chosen in groups if 8 * len(chosen) > len(groups[0][1])]
    return sample
