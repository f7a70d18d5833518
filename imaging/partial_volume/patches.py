"""Small pieces of an image, and what a camera's resolution makes of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import center_of_mass

from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.regions import Region, box_of, common_box, grown, relative

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
_REACH = 3.2
"""Standard deviations. Beyond lies under 0.1% along each axis."""


@dataclass(frozen=True)
class Patch:
    """Values within a box of a grid. All around it they are zero."""

    box: tuple[slice, ...]
    values: Array

    @classmethod
    def of_region(cls, region: Region, factors: tuple[int, ...], shape: tuple[int, ...]) -> Self:
        """The share of each voxel that a region fills, on its own grid binned by `factors` to `shape`."""
        ends = [(span.start % n, -span.stop % n) for span, n in zip(region.box, factors, strict=True)]
        shares = bin_volume(np.pad(region.inside, ends).astype(np.float32), factors)
        box = tuple(slice(span.start // n, -(-span.stop // n)) for span, n in zip(region.box, factors, strict=True))
        kept = common_box(box, tuple(slice(0, n) for n in shape))
        return cls(kept, shares[relative(kept, box)])

    @property
    def total(self) -> float:
        return float(self.values.sum(dtype=float))

    @property
    def centre(self) -> Array:
        """As (z, y, x) indices."""
        return np.asarray(np.add(center_of_mass(self.values), [span.start for span in self.box]))

    def trimmed(self) -> Self:
        used = box_of(self.values != 0)
        box = tuple(slice(at.start + span.start, at.start + span.stop) for at, span in zip(self.box, used, strict=True))
        return type(self)(box, self.values[used])

    def within(self, box: tuple[slice, ...]) -> Array:
        """The values over another box."""
        values, shared = np.zeros([span.stop - span.start for span in box], np.float32), common_box(self.box, box)
        values[relative(shared, box)] = self.values[relative(shared, self.box)]
        return values

    def dot(self, other: "Patch") -> float:
        shared = common_box(self.box, other.box)
        mine, theirs = self.values[relative(shared, self.box)], other.values[relative(shared, other.box)]
        return float(np.einsum("zyx,zyx->zy", mine, theirs).sum(dtype=float))

    def blurred(self, sigma: Array, shape: tuple[int, ...], shift: Array | float = 0.0) -> Self:
        """Under a Gaussian, and moved by `shift`, both in voxels. What is spread beyond `shape` is lost."""
        shifts = np.broadcast_to(shift, 3)
        box, values = grown(self.box, np.ceil(_REACH * sigma + np.abs(shifts)).astype(int), shape), self.values
        for before, after, width, offset in zip(self.box, box, np.maximum(sigma, 0.2), shifts, strict=True):
            distances = np.arange(after.start, after.stop) - np.arange(before.start, before.stop)[:, None]
            everywhere = np.arange(-len(distances) - 40, distances.shape[1] + 40)
            kernel = _bell(distances - offset, width) / _bell(everywhere - offset, width).sum()
            # Each product takes the first axis and puts it last, so three of them restore the order.
            values = np.tensordot(values, kernel.astype(np.float32), (0, 0))
        return type(self)(box, values)


def _bell(distance: Array, sigma: float) -> Array:
    # Far tails are cut, since subnormal numbers would slow the products many times.
    return np.where(np.abs(distance) < 6 * sigma + 0.5, np.exp(-0.5 * (distance / sigma) ** 2), 0)
