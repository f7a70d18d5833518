"""A model of a SPECT image: its compartments, each at its own level, under the camera's blur."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.compartments import Compartment
from tracermap.imaging.partial_volume.outline_fit import OutlineFit, fit_outline, voxels_alike
from tracermap.imaging.partial_volume.patches import FWHM_PER_SIGMA, Patch
from tracermap.imaging.partial_volume.transfer import Transfer
from tracermap.imaging.regions import enclosing_box
from tracermap.imaging.registration.organs import Uptake

_NOISE_FLOOR = 0.1
"""Of the background level. Below it, noise stops shrinking with the activity."""


@dataclass(frozen=True)
class BlurredRegions:
    """The compartments as one image shows them, at some resolution and with each region's activity displaced."""

    compartments: list[Compartment]
    image: Uptake
    sum_of_scans: Array
    fwhm_mm: Array
    shifts_mm: Array

    @property
    def grid(self) -> Grid:
        return self.image.picture.grid

    @property
    def sigma(self) -> Array:
        return np.asarray(self.fwhm_mm / FWHM_PER_SIGMA / self.grid.spacing)

    @cached_property
    def transfer(self) -> Transfer:
        shifts = self.shifts_mm / self.grid.spacing
        spreads = [
            each.shares.blurred(self.sigma, self.grid.shape, 0.0 if each.region is None else shifts[each.region])
            for each in self.compartments
        ]
        return Transfer(spreads, self.grid.shape)

    @cached_property
    def weights(self) -> Array:
        return np.nan_to_num(1 / (self.image.picture.values + np.float32(self.image.background)))

    @cached_property
    def levels(self) -> Array:
        return self.solve(np.where(self.weights > 0, self.sum_of_scans, np.nan), 1)[0]

    @cached_property
    def contacts(self) -> Array:
        """(compartments, compartments): how many voxels' worth of the second's spread lies within the first."""
        contacts = np.zeros(self.transfer.overlapping.shape)
        for row, column in np.argwhere(self.transfer.overlapping):
            contacts[row, column] = self.compartments[row].shares.dot(self.transfer.spreads[column])
        return contacts

    @cached_property
    def sizes(self) -> Array:
        """Each compartment's voxels."""
        return np.array([each.shares.total for each in self.compartments])

    @cached_property
    def activity(self) -> Array:
        return np.asarray(np.maximum(self.levels, 0) * self.sizes)

    def solve(self, scan: Array, scale: float) -> tuple[Array, Array]:
        """The compartments' levels and their covariance, in a scan that is about `scale` times the sum."""
        levels, covariance = self.transfer.solve_counts(scan, _NOISE_FLOOR * self.image.background * scale)
        return levels, covariance * voxels_alike(self.sigma)

    def parts_of(self, region: int) -> Array:
        """Whether each compartment belongs to a region and to no smaller one."""
        return np.array([each.region == region for each in self.compartments])

    def tissue_of(self, region: int) -> list[int]:
        return [n for n, each in enumerate(self.compartments) if each.region == region and not each.is_unoutlined]

    def contrast(self, region: int) -> float:
        """Of a region's own tissue to the median of what it borders on."""
        own = self.tissue_of(region)
        contact = self.contacts[own].sum(axis=0) * ~self.parts_of(region)
        if not contact.any():
            return 1.0
        level = np.average(self.levels[own], weights=self.sizes[own])
        around = np.quantile(self.levels, 0.5, weights=contact, method="inverted_cdf")
        return float(level / max(around, 0.05 * self.image.background))

    def fit(self, region: int) -> OutlineFit | None:
        own = self.tissue_of(region)
        box = enclosing_box(self.compartments[n].shares.box for n in own)
        outline = Patch(box, np.sum([self.compartments[n].shares.within(box) for n in own], axis=0))
        near = np.flatnonzero(self.transfer.overlapping[own].any(axis=0)).tolist()
        spreads, levels = self.transfer.spreads, np.maximum(self.levels, self.image.background).astype(np.float32)
        others = [Patch(spreads[n].box, spreads[n].values * levels[n]) for n in near if n not in own]
        shift = self.shifts_mm[region] / self.grid.spacing
        return fit_outline(outline, others, self.sum_of_scans, self.weights, self.grid, self.sigma, shift)
