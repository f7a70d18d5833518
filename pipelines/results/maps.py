"""A result's maps, and the part of their grid that a report shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.imaging.formats import nifti
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import box_of
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.quantities import DELAY
from tracermap.kinetics.core.status import Status

STATUS = Quantity("status", "code", "Status")
_MARGIN = 3


@dataclass(frozen=True)
class Map:
    quantity: Quantity
    grid: Grid
    voxels: Voxels

    @cached_property
    def window(self) -> tuple[float, float]:
        """The range of values for a viewer to open with."""
        if self.quantity.name in ("status", "model"):
            return 0.0, float(max(Status) if self.quantity == STATUS else 3)
        stride = 2 * (self.voxels.nbytes // 1_600_000) + 1
        some = np.concatenate([values.ravel()[::stride].copy() for *_, values in self.voxels.pieces()])
        return nifti.display_window(some, is_signed=self.quantity == DELAY)


@dataclass(frozen=True)
class View:
    """The part of a grid that a report shows."""

    grid: Grid
    box: tuple[slice, ...]

    @classmethod
    def around(cls, grid: Grid, mask: Array) -> Self:
        spans = zip(box_of(mask), grid.shape, strict=True)
        return cls(grid, tuple(slice(max(span.start - _MARGIN, 0), min(span.stop + _MARGIN, n)) for span, n in spans))
