"""The part of an image that a correction works on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tracermap.imaging.grid import Array, Grid, bin_volume
from tracermap.imaging.partial_volume.patches import Patch
from tracermap.imaging.regions import Region, common_box, relative
from tracermap.imaging.registration.pictures import binning
from tracermap.imaging.voxels import Voxels

_BEYOND = 0.4
"""Of the margin. So much of it may lie beyond the image, whose edge holds spill from the tissue there."""


@dataclass(frozen=True)
class Window:
    """A box that may reach beyond the image, binned if it is large."""

    image: Grid
    box: tuple[slice, ...]
    factors: tuple[int, ...]

    @classmethod
    def around(cls, box: tuple[slice, ...], image: Grid, margin_mm: float, most_voxels: int) -> Self:
        margin = margin_mm / np.array(image.spacing)
        beyond, (low, high) = np.ceil(_BEYOND * margin), np.transpose([(span.start, span.stop) for span in box])
        low, high = (
            np.maximum(np.floor(low - margin), -beyond),
            np.minimum(np.ceil(high + margin), image.shape + beyond),
        )
        factors = binning(replace(image, shape=tuple((high - low).astype(int).tolist())), most_voxels)
        high += (low - high) % factors
        return cls(image, tuple(map(slice, low.astype(int).tolist(), high.astype(int).tolist())), factors)

    @property
    def grid(self) -> Grid:
        return self.subdivided(self.image, (1, 1, 1))

    def subdivided(self, image: Grid, parts: tuple[int, ...]) -> Grid:
        """Its voxels, each cut into so many along each axis. `image` is the image's grid, in any coordinates."""
        steps, affine = np.divide(self.factors, parts), image.affine.copy()
        affine[:3, :3] *= steps[::-1]
        affine[:3, 3] = image.to_world([span.start for span in self.box] + (steps - 1) / 2)
        shape = np.array([span.stop - span.start for span in self.box]) // self.factors * parts
        return replace(image, shape=tuple(shape.tolist()), affine=affine)

    @property
    def seen(self) -> tuple[slice, ...]:
        """Its part of the image."""
        return common_box(self.box, tuple(slice(0, n) for n in self.image.shape))

    def read(self, voxels: Voxels, frame: int) -> Array:
        """NaN beyond the image."""
        (z, y, x), step, parts = self.box, 16 * self.factors[0], []
        for first in range(z.start, z.stop, step):
            slab = (slice(first, min(first + step, z.stop)), y, x)
            values, seen = np.full([s.stop - s.start for s in slab], np.nan, np.float32), common_box(slab, self.seen)
            if seen[0].stop > seen[0].start:
                values[relative(seen, slab)] = voxels.read_frame(frame, seen[0])[:, seen[1], seen[2]]
            parts.append(bin_volume(values, self.factors))
        return np.concatenate(parts)

    def shares(self, region: Region) -> Array:
        """How much of each of its voxels a region of the image fills."""
        inside = Patch(region.box, region.inside).within(self.box)
        return bin_volume(inside, self.factors)

    def placed(self, values: Array, slices: slice, outside: float) -> Array:
        """Values on its grid, as some whole slices of the image."""
        slab = (slices, *(slice(0, n) for n in self.image.shape[1:]))
        seen, whole = common_box(slab, self.box), np.full([s.stop - s.start for s in slab], outside, values.dtype)
        own = [np.arange(s.start, s.stop) // n for s, n in zip(relative(seen, self.box), self.factors, strict=True)]
        whole[relative(seen, slab)] = values[np.ix_(*own)]
        return whole
