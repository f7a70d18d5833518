"""The concentrations of compartments, each uniform, whose blurred sum best explains an image.

This is the geometric transfer matrix in its least-squares form (Sattarivand et al., Phys Med Biol 2012;57:7101). With
weights of one over the fitted image it is the Poisson estimate, which shares out all the activity that was measured, so
that a hot lesion's total depends little on its outline or on the resolution.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.least_squares import inverse
from tracermap.imaging.partial_volume.patches import Patch
from tracermap.imaging.partial_volume.products import Packed


@dataclass(frozen=True)
class Transfer:
    spreads: Sequence[Patch]
    """Each compartment at a concentration of 1, as the camera sees it."""
    shape: tuple[int, ...]

    @cached_property
    def overlapping(self) -> Array:
        """For each two compartments, whether the boxes of their spreads meet."""
        low, high = np.array([[(span.start, span.stop) for span in each.box] for each in self.spreads]).transpose(
            2, 0, 1
        )
        return np.asarray(np.all((low[:, None] < high) & (low < high[:, None]), axis=-1))

    def solve(self, images: Array, weights: Array) -> tuple[Array, Array]:
        """The concentrations (compartments, images) in images (images, z, y, x), and their covariance at unit noise.

        A voxel without a value must be 0 in the images and in the weights.
        """
        weighted, covariance = self._weighted(weights)
        return covariance @ np.hstack([weighted.dot(Packed.of_image(image)) for image in images]), covariance

    def solve_each(self, images: Iterable[Array], weights: Array, probes: Sequence[Patch]) -> tuple[Array, Array]:
        """The concentrations (images, compartments), and each probe's sum of what they leave unexplained.

        The images are taken one at a time, so that a dynamic study need not fit in memory.
        """
        weighted, covariance = self._weighted(weights)
        packed = Packed.of(probes)
        sums = [(weighted.dot(each)[:, 0], packed.dot(each)[:, 0]) for each in map(Packed.of_image, images)]
        concentrations = np.array([own for own, _ in sums]) @ covariance
        return concentrations, [probed for _, probed in sums] - concentrations @ Packed.of(self.spreads).dot(packed)

    def _weighted(self, weights: Array) -> tuple[Packed, Array]:
        """The spreads times the weights, and the inverse of the normal matrix."""
        weighted = Packed.of([Patch(each.box, each.values * weights[each.box]) for each in self.spreads])
        return weighted, inverse(weighted.dot(Packed.of(self.spreads), is_symmetric=True))

    def image(self, concentrations: Array) -> Array:
        """What the camera would see."""
        image = np.zeros(self.shape, np.float32)
        for spread, concentration in zip(self.spreads, concentrations.tolist(), strict=True):
            image[spread.box] += concentration * spread.values
        return image

    def solve_counts(self, image: Array, floor: float) -> tuple[Array, Array]:
        """The Poisson estimate for one image, in which NaN is unseen, with its covariance if noise were uncorrelated.

        `floor` is the level below which noise stops shrinking.
        """
        seen, values = np.isfinite(image), np.nan_to_num(image)
        # Weights from the image itself would favour its low voxels.
        concentrations = self.solve(values[None], seen.astype(np.float32))[0][:, 0]
        for _ in range(2):
            weights = seen / (np.maximum(self.image(np.maximum(concentrations, 0)), 0) + np.float32(floor))
            found, covariance = self.solve(values[None], weights)
            concentrations = found[:, 0]
        squares = weights * (values - self.image(concentrations)) ** 2
        return concentrations, covariance * float(np.average(squares, weights=np.abs(values) + 1e-30))
