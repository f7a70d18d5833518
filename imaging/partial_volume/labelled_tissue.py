"""A model of a PET image: its labels, and shells of what lies outside them, each at its own level under the blur."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize_scalar

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.outline_fit import fit_outline
from tracermap.imaging.partial_volume.patches import FWHM_PER_SIGMA, Patch
from tracermap.imaging.partial_volume.transfer import Transfer
from tracermap.imaging.regions import Region

SHELLS = (0.85, 1.7, 3.0)
"""Where each shell around the labels ends, in FWHM. Around a brain they are about CSF and bone, scalp, and air."""
_FITTED = 2.1
"""The voxels within so many FWHM of a label are fitted. What lies beyond the shells hardly reaches them."""
_SECTOR = 12.0
"""FWHM. The outer shells are cut into cubes of this side, since the surroundings differ from place to place. The
first is too thin for that, and is cut only where it falls apart."""
_SLIVER = 0.1
"""Of a voxel."""
_FWHM_RANGE = 2.5
"""The factor by which an estimate may differ from the guess."""
_LEAST_SHARPNESS = 0.02
"""A FWHM that is a quarter off must raise the squared misfit by this share. For a brain's labels it is 0.08 to 0.4."""
_FREE, _HOT = 0.7, 2.0
"""A label stands free if this share of its spill lands outside all labels, and is hot at this contrast."""
_MOST_GROWTH, _VARIANCE_SD = 0.25, 0.1
"""An outline may lie so many FWHM from the edge all round. The blur's variance is known to this share."""
_FLOOR = 0.3
"""Of the mean level. Below it, errors stop shrinking with the activity."""


@dataclass(frozen=True)
class LabelledTissue:
    grid: Grid
    shares: list[Patch]
    """How much of each voxel each compartment fills. The labels come first, and then the pieces of the shells."""
    labels: Array
    """On a finer grid: each voxel's compartment, counted from 1, or 0 outside the labels."""
    count: int
    """Of the labels."""
    near: Array
    """The voxels to fit."""

    @classmethod
    def of(cls, parts: Sequence[Region], fine: Grid, factors: tuple[int, ...], fwhm_mm: float) -> Self:
        """From regions on a grid that is finer than the image by `factors`. Of two that overlap, the later counts."""
        grid, labels = fine.binned(factors), np.zeros(fine.shape, np.uint16)
        for number, part in enumerate(parts, start=1):
            labels[part.box][part.inside] = number
        own = [Region("", n, part.box, labels[part.box] == n) for n, part in enumerate(parts, start=1)]
        shares = [Patch.of_region(each, factors, grid.shape) for each in own]
        shells, near = surroundings(shares, grid, fwhm_mm)
        return cls(grid, shares + shells, labels, len(parts), near)

    def transfer(self, fwhm_mm: Array) -> Transfer:
        sigma = fwhm_mm / FWHM_PER_SIGMA / self.grid.spacing
        return Transfer([share.blurred(sigma, self.grid.shape) for share in self.shares], self.grid.shape)

    @cached_property
    def dominant(self) -> Array:
        """Each voxel's compartment, from 0: the label that fills most of it, or -1 where the labels fill under half."""
        most, filled = np.zeros((2, *self.grid.shape), np.float32)
        found = np.full(self.grid.shape, -1, np.int32)
        for number, share in enumerate(self.shares[: self.count]):
            found[share.box][share.values > most[share.box]] = number
            most[share.box] = np.maximum(most[share.box], share.values)
            filled[share.box] += share.values
        return np.where(filled >= 0.5, found, -1)

    def contents(self, region: Region) -> Array:
        """The share of a region on the finer grid that each label makes up."""
        counts = np.bincount(self.labels[region.box][region.inside], minlength=self.count + 1)[1:]
        return np.asarray(counts / max(counts.sum(), 1))

    def outline_errors(self, transfer: Transfer, levels: Array, image: Array, weights: Array, fwhm_mm: Array) -> Array:
        """For each label, the relative error of its level if the edge in the image is right, and not its outline.

        It is infinite where the outline is plainly not the tissue's. Only a hot label that stands free is judged:
        among neighbours, what one loses the next holds.
        """
        whole, errors = tuple(slice(0, n) for n in image.shape), np.zeros(self.count)
        outside, sigma = Patch(whole, (self.dominant < 0) * weights), fwhm_mm / FWHM_PER_SIGMA / self.grid.spacing
        for label, (share, spread) in enumerate(zip(self.shares[: self.count], transfer.spreads, strict=False)):
            spilt = Patch(spread.box, np.maximum(spread.values - share.within(spread.box), 0))
            if not spilt.dot(outside) > _FREE * spilt.total:
                continue
            near = [each for each in np.flatnonzero(transfer.overlapping[label]).tolist() if each != label]
            contact = np.array([spilt.dot(self.shares[each]) for each in near])
            if not levels[label] * contact.sum() > _HOT * max(contact @ levels[near], 0):
                continue
            sizes = np.maximum(levels, _FLOOR * levels[label]).astype(np.float32)
            others = [Patch(transfer.spreads[n].box, transfer.spreads[n].values * sizes[n]) for n in near]
            if fit := fit_outline(share, others, image, weights, self.grid, sigma, np.zeros(3)):
                free = fit.given(np.inf, _VARIANCE_SD)
                is_off = abs(free.growth_mm) > max(_MOST_GROWTH * fwhm_mm.mean(), 2.5 * free.growth_sd_mm)
                errors[label] = np.inf if is_off else abs(free.total / levels[label] / share.total - 1)
        return errors

    def resolution(self, image: Array, weights: Array, guess_mm: float) -> float | None:
        """The FWHM at which the compartments best explain an image, unless the labels follow no edge that shows it."""
        # Errors grow with the activity, and without this one hot nucleus would decide.
        level = np.maximum(ndimage.gaussian_filter(image, guess_mm / 2 / np.array(self.grid.spacing)), 0)
        weights = weights / (level / np.float32(np.average(level, weights=weights)) + np.float32(_FLOOR))

        def misfit(log_fwhm: float) -> float:
            transfer = self.transfer(np.full(3, np.exp(log_fwhm)))
            levels, _ = transfer.solve(image[None], weights)
            tried[log_fwhm] = float(np.sum(weights * (image - transfer.image(levels[:, 0])) ** 2, dtype=float))
            return tried[log_fwhm]

        tried: dict[float, float] = {}
        bounds = np.log(guess_mm) + np.log(_FWHM_RANGE) * np.array([-1, 1])
        best = minimize_scalar(misfit, bounds=bounds, options={"xatol": 0.03}).x
        places = np.array(sorted(tried, key=lambda place: abs(place - best))[:5])
        curvature, slope, _ = np.polyfit(places - best, [tried[place] / tried[best] for place in places], 2)
        if not curvature * np.log(1.25) ** 2 > _LEAST_SHARPNESS or np.abs(bounds - best).min() < 0.05:
            return None
        return float(np.exp(best + np.clip(-slope / curvature / 2, -0.03, 0.03)))


def surroundings(
    shares: Sequence[Patch], grid: Grid, fwhm_mm: float, sector: float = _SECTOR
) -> tuple[list[Patch], Array]:
    """The pieces of the shells around some compartments, and the voxels that they all explain."""
    outside = np.ones(grid.shape, np.float32)
    for share in shares:
        outside[share.box] -= share.values
    depth = ndimage.distance_transform_edt(outside > 0.5, grid.spacing) / fwhm_mm
    counts = [max(round(n * size / fwhm_mm / sector), 1) for n, size in zip(grid.shape, grid.spacing, strict=True)]
    z, y, x = np.ix_(*(np.arange(n) * count // n for n, count in zip(grid.shape, counts, strict=True)))
    shell = np.digitize(depth, SHELLS)
    apart, count = ndimage.label(shell == 0)
    pieces = np.where(shell == 0, apart, count + shell + len(SHELLS) * ((z * counts[1] + y) * counts[2] + x))
    pieces[(shell == len(SHELLS)) | (outside < 1e-3)] = 0
    boxes = enumerate(ndimage.find_objects(pieces), start=1)
    patches = [Patch(box, outside[box] * (pieces[box] == number)) for number, box in boxes if box]
    return [patch for patch in patches if patch.total > _SLIVER], depth < _FITTED
