"""A volume of labels on its own grid, which can be laid on any other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import MOST_REGIONS, Region, box_of
from tracermap.imaging.resample import resample

_LARGEST_COUNTED = 2**24
_NOWHERE = (slice(0, 0),) * 3


@dataclass(frozen=True)
class LabelMap:
    labels: list[int]
    ranks: Array
    """Each voxel's place among the labels, counted from 1."""
    grid: Grid
    """Cropped to the labelled voxels."""

    @classmethod
    def of(cls, values: Array, grid: Grid, source: object) -> Self:
        is_binary, drawn = values.dtype == bool, values > 0
        box = box_of(drawn)
        values, drawn = values[box], drawn[box]
        found = values[drawn].astype(np.float32) if is_binary else values[drawn]
        whole = np.rint(found) if found.dtype.kind == "f" else found
        if np.any(np.abs(found - whole) > 1e-3):
            if found.max() > 1.001:
                raise InputError(
                    source, "its values are neither whole labels nor fractions, so it is an image. Give a label map."
                )
            return cls.of(values >= 0.5, grid.crop(box), source)
        labels, places = _ranked(whole)
        if len(labels) > MOST_REGIONS:
            raise InputError(
                source, f"it has more than the limit of {MOST_REGIONS} labels, so it is an image. Give a label map."
            )
        ranks = np.zeros(values.shape, np.uint16)
        ranks[drawn] = places
        return cls([1] if is_binary else labels.tolist(), ranks, grid.crop(box))

    def regions_on(self, grid: Grid) -> list[Region]:
        """One for each label, without a name. A voxel has the label that lies at its centre."""
        from scipy.ndimage import find_objects

        box = self._box_in(grid)
        part = grid.crop(box)
        if not self.ranks.size or not part.size:
            return [Region.of("", label, np.zeros((1, 1, 1), bool)) for label in self.labels]
        ranks = resample(self.ranks, self.grid, part, 0, 0)
        regions = []
        for rank, (label, own) in enumerate(zip(self.labels, find_objects(ranks, len(self.labels)), strict=True), 1):
            placed = tuple(
                slice(span.start + at.start, span.stop + at.start) for span, at in zip(own or (), box, strict=False)
            )
            regions.append(Region("", label, placed or _NOWHERE, ranks[own or _NOWHERE] == rank))
        return regions

    def _box_in(self, grid: Grid) -> tuple[slice, ...]:
        """Where the two grids have the same voxels it is exactly its own, so that nothing is resampled."""
        first = np.rint(grid.to_index(self.grid.corners[0])).astype(int).tolist()
        own = tuple(slice(max(start, 0), max(start + n, 0)) for start, n in zip(first, self.grid.shape, strict=True))
        return own if grid.crop(own).matches(self.grid) else grid.box_around(self.grid.padded(1).corners, 0)


def _ranked(values: Array) -> tuple[Array, Array]:
    """The distinct values above zero, and each value's place among them from 1. Counting is quicker than sorting."""
    if values.max(initial=0) > _LARGEST_COUNTED:
        labels = np.unique(values[values > 0])
        return labels.astype(int), np.searchsorted(labels, values, "right")
    whole, present = values.astype(np.int32), np.zeros(int(values.max(initial=0)) + 1, bool)
    present[whole] = True
    present[0] = False
    return np.flatnonzero(present), np.cumsum(present, dtype=np.int32)[whole]
