"""A vessel's blood, from the voxels at its middle, without what spills out of them and in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.labelled_tissue import surroundings
from tracermap.imaging.partial_volume.patches import FWHM_PER_SIGMA, Patch
from tracermap.imaging.partial_volume.transfer import Transfer

_CORE, _CORE_ML, _LEAST_CORE = 0.95, 8.0, 0.8
"""The voxels that are averaged lie this deep, against the deepest. So many mL are taken if they lie fairly deep."""
_WIDER, _WIDE_VESSEL = 1.2, 0.95
"""Iterative reconstruction blurs a vessel more as its contrast fades, so each frame may mix in a blur this much wider.
Only in a vessel with this recovery can that be told from less blood."""
_SECTOR = 4.0
"""FWHM. Spine, heart, lung and liver all border on the aorta, a few centimetres from each other."""
_EDGE_LEVELS, _WIDTHS = (0.3, 0.85), (0.6, 1.8)
"""The limits of the edge's level, as a share of the vessel's, and of the FWHM, as a share of the guess."""
GROWTH, _ALIKE = 2.0, 0.25
"""A mask grows by up to so many FWHM, into what is within this share of its level."""
_BRIGHTER = 1.6
"""Times the vessel's level."""
_NEAR, _FITTED = 0.7, 1.5
"""FWHM from the mask: within which what is bright belongs to the vessel, and within which its shape is fitted."""


@dataclass(frozen=True)
class Vessel:
    transfer: Transfer
    """The vessel is its first compartment."""
    weights: Array
    core: Patch
    """1 in the voxels that are averaged."""
    recovery: float
    """The share of the blood's concentration that they show."""
    fwhm_mm: Array

    @classmethod
    def of(cls, mask: Array, picture: Array, grid: Grid, fwhm_mm: Array, *, is_known: bool, stands_out: bool) -> Self:
        """`mask` is the share of each voxel that was drawn, and the FWHM is a guess unless it `is_known`.

        Where the vessel `stands_out` in the picture, as in the first pass, its edge is taken from there, so that the
        mask may be tight, generous or a little displaced. Otherwise the mask is the vessel.
        """
        seen, picture, guess = np.isfinite(picture), np.nan_to_num(picture), float(fwhm_mm.mean())
        drawn = mask >= min(0.5, mask.max())
        edge = _Edge(picture, drawn, grid, guess) if stands_out else None
        distance = edge.distance if edge else ndimage.distance_transform_edt(~drawn, grid.spacing) / guess
        fitted, whole = seen & (distance < _FITTED), tuple(slice(0, n) for n in grid.shape)

        def shares(level: float) -> list[Patch]:
            parts = edge.shares(level) if edge else [mask]
            return [Patch(whole, part).trimmed() for part in parts if part.any()]

        def misfit(level: float, width: float) -> float:
            sigma = width * fwhm_mm / FWHM_PER_SIGMA / grid.spacing
            spreads = [share.blurred(sigma, grid.shape).within(whole)[fitted] for share in shares(level)]
            design = np.column_stack([*spreads, np.ones(fitted.sum())])
            return float(np.log(np.mean((design @ np.linalg.lstsq(design, picture[fitted])[0] - picture[fitted]) ** 2)))

        bounds = [_EDGE_LEVELS if edge else (0.5, 0.5), (1, 1) if is_known else _WIDTHS]
        options = {"maxfun": 45, "eps": 0.01, "ftol": 1e-4}
        level, width = minimize(lambda x: misfit(*x), [0.5, 1.0], method="L-BFGS-B", bounds=bounds, options=options).x
        bright, fwhm_mm = shares(level), width * fwhm_mm
        shells, near = surroundings(bright, grid, float(fwhm_mm.mean()), _SECTOR)
        sigma = fwhm_mm / FWHM_PER_SIGMA / grid.spacing
        spreads = [share.blurred(sigma, grid.shape) for share in (*bright, *shells)]
        core = _core(bright[0].blurred(2 * sigma, grid.shape).within(whole) * (drawn & seen), grid)
        # A vessel that goes on beyond the mask gives back what it takes.
        recovery = sum(core.dot(spread) for spread in spreads[: len(bright)]) / core.total
        if recovery > _WIDE_VESSEL:
            wider = bright[0].blurred(_WIDER * sigma, grid.shape)
            spreads.append(Patch(wider.box, wider.values - spreads[0].within(wider.box)))
        return cls(Transfer(spreads, grid.shape), (near & seen).astype(np.float32), core, recovery, fwhm_mm)

    def curves(self, frames: Iterable[Array]) -> tuple[Array, Array]:
        """The mean of the core in each frame, and the blood's own concentration."""
        probe = Patch(self.core.box, self.core.values / np.float32(self.core.total))
        levels, residuals = self.transfer.solve_each(frames, self.weights, [probe])
        spill = np.array([probe.dot(spread) for spread in self.transfer.spreads])
        # The fit gives the neighbours' levels, but the blood's comes from the core, where the edge matters least.
        return levels @ spill + residuals[:, 0], levels[:, 0] + residuals[:, 0] / spill[0]


def _core(depth: Array, grid: Grid) -> Patch:
    """`depth` is the vessel under a wide blur, and 0 outside the mask."""
    ranked = np.sort(depth[depth > 0])[::-1]
    deepest, enough = ranked[len(ranked) // 50], ranked[min(int(_CORE_ML / grid.voxel_ml), len(ranked) - 1)]
    inside = depth >= np.clip(enough, _LEAST_CORE * deepest, _CORE * deepest)
    return Patch(tuple(slice(0, n) for n in grid.shape), inside.astype(np.float32)).trimmed()


class _Edge:
    """Where a picture crosses a level, to a fraction of a voxel."""

    def __init__(self, picture: Array, drawn: Array, grid: Grid, fwhm_mm: float) -> None:
        smooth = ndimage.gaussian_filter(picture, 0.5, mode="nearest")
        self.values = smooth / np.float32(np.quantile(smooth[drawn], 0.9))
        # A small mask in the middle of a vessel grows to its wall.
        alike, steps = np.abs(self.values - 1) < _ALIKE, int(np.ceil(GROWTH * fwhm_mm / min(grid.spacing)))
        grown = ndimage.binary_dilation(drawn, iterations=steps, mask=alike)
        self.distance = ndimage.distance_transform_edt(~grown, grid.spacing) / fwhm_mm
        self.slope = np.maximum(np.linalg.norm(np.gradient(self.values), axis=0), 1e-3)
        # What is far brighter has its own edge, at half its own level. Its skirt is not the vessel's.
        far = (self.values > _BRIGHTER) & ~drawn
        self.brighter, self.skirt = np.zeros_like(self.values), np.zeros_like(drawn)
        if far.any():
            self.skirt = (ndimage.distance_transform_edt(~far, grid.spacing) < fwhm_mm) & ~drawn
            self.brighter = self._above(float(np.quantile(self.values[far], 0.8)) / 2) * self.skirt

    def shares(self, level: float) -> list[Array]:
        """Of the vessel, of whatever else is about as bright, and of what is far brighter."""
        inside, is_near = self._above(level) * ~self.skirt, self.distance < _NEAR
        return [inside * is_near, inside * ~is_near, self.brighter]

    def _above(self, level: float) -> Array:
        return np.asarray(np.clip(0.5 + (self.values - np.float32(level)) / self.slope, 0, 1))
