"""A result's maps, and the coarse pictures of them that a report shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.imaging.formats import nifti
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import box_of
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.status import Status

STATUS = Quantity("status", "code", "Status")
MAP_LEVELS, SCAN_LEVELS = 64, 12
_LONGEST_SIDE = 112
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
        return nifti.display_window(
            np.concatenate([values.ravel()[::stride].copy() for *_, values in self.voxels.pieces()])
        )


@dataclass(frozen=True)
class View:
    """The part of a grid that a report shows, thinned so that even a total-body image stays small."""

    grid: Grid
    box: tuple[slice, ...]

    @classmethod
    def around(cls, grid: Grid, mask: Array) -> Self:
        spans = zip(box_of(mask), grid.shape, strict=True)
        return cls(grid, tuple(slice(max(span.start - _MARGIN, 0), min(span.stop + _MARGIN, n)) for span, n in spans))

    @property
    def indices(self) -> list[Array]:
        return [np.unique(np.linspace(b.start, b.stop - 1, _LONGEST_SIDE).round().astype(int)) for b in self.box]

    def thinned(self, voxels: Voxels, frame: int = 0) -> Array:
        z, y, x = self.indices
        parts = [(part, z[(z >= part.start) & (z < part.stop)] - part.start) for part in voxels.piece_slices()]
        return np.concatenate([voxels.read_frame(frame, part)[np.ix_(own, y, x)] for part, own in parts if len(own)])


@dataclass(frozen=True)
class Shades:
    """A view's voxels as small whole numbers."""

    codes: Array
    window: tuple[float, float]

    @classmethod
    def of_map(cls, layer: Map, view: View) -> Self:
        """From 1 to `MAP_LEVELS` across the map's window, and 0 where it has no value."""
        (low, high), values = layer.window, view.thinned(layer.voxels)
        codes = np.where(np.isfinite(values), 1 + np.clip((values - low) / (high - low), 0, 1) * (MAP_LEVELS - 1), 0)
        return cls(codes.astype(np.uint8), layer.window)

    @classmethod
    def of_scan(cls, voxels: Voxels, frame: int, view: View) -> Self:
        """Below `SCAN_LEVELS`, by the root of the activity, which shows both body and lesions."""
        root = np.sqrt(np.maximum(np.nan_to_num(view.thinned(voxels, frame)), 0))
        top = float(np.percentile(root, 99.8)) or 1.0
        return cls(np.minimum(root / top * SCAN_LEVELS, SCAN_LEVELS - 1).astype(np.uint8), (0.0, top**2))


class Preview:
    """The shades of an image that is not among a result's maps. They are taken when first drawn or saved."""

    def __init__(self, take: Callable[[], Shades]) -> None:
        self._take = take

    @cached_property
    def shades(self) -> Shades:
        return self._take()
