"""Measured curves, as the models take them: those of regions, and those of voxels with their places."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Timing = TypeVar("Timing")


@dataclass(frozen=True)
class Curves(Generic[Timing]):
    """Time-activity curves that were measured at the same times.

    Parameters
    ----------
    values : ndarray, shape (times, curves)
        The activity of each curve at each time.
    timing : Frames or Schedule
        The frames of a PET scan, or the times of therapy readings.
    """

    values: Array
    timing: Timing

    @property
    def count(self) -> int:
        """How many curves there are."""
        return int(self.values.shape[1])

    def with_values(self, values: Array) -> Self:
        """Make other curves with the same timing.

        Parameters
        ----------
        values : ndarray, shape (times, curves)
            The new values.

        Returns
        -------
        Curves
            A copy that holds them.
        """
        return replace(self, values=values)


@dataclass(frozen=True)
class Layout:
    """Where voxels lie: they are the true cells of `mask` (z, y, x), in order."""

    mask: Array
    spacing_mm: tuple[float, float, float]
    core: slice = field(default_factory=lambda: slice(None))
    """The slices to fit. The others are there only as neighbours."""

    @property
    def core_voxels(self) -> slice:
        first, last, _ = self.core.indices(len(self.mask))
        return slice(int(np.count_nonzero(self.mask[:first])), int(np.count_nonzero(self.mask[:last])))


@dataclass(frozen=True)
class VoxelCurves(Curves[Timing]):
    """The curves of a piece of an image, which know their neighbours."""

    layout: Layout


def voxel_patches(sample: Sequence[Curves[Timing]]) -> list[VoxelCurves[Timing]]:
    """The patches of a study's image. A table has none."""
    return [part for part in sample if isinstance(part, VoxelCurves)]
