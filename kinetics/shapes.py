"""The two-tissue curve shapes that the pooled model averages over, and its broad prior on them.

A shape is C = share · α₁E(α₁) + (1 − share) · α₂E(α₂), whose DV is 1. Boxes tile (ln α₁, ln α₂, logit share).
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from tracermap.kinetics.mixture import Cells
from tracermap.kinetics.model import Array

RATES = np.geomspace(2e-4, 8, 72)
"""Where a `Response` is tabulated, per minute."""
Response = Callable[[Array], Array]
"""From ln α to the coordinates of a curve with that rate: for shapes, the one-tissue curve whose DV is 1."""

_STEP = np.array([0.3, 0.4, 0.6])
_TRAPPED = 0.2
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_MEMBER_OFFSET = 0.45
"""Of a box's width. Wider than a uniform box's 0.29, so that neighbouring cells blend."""


def response(curves: Array, rates: Array = RATES) -> Response:
    """Interpolate curves that are tabulated as (coordinates, rates)."""
    return CubicSpline(np.log(rates), curves.T)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Boxes:
    centre: Array
    width: Array
    weight: Array

    @classmethod
    def broad(cls) -> Self:
        """Any reversible or irreversible tracer, weighted towards the rates that most have."""
        limits = [(np.log(4e-4), np.log(1.0)), (np.log(0.025), np.log(3.5)), (-3.0, 6.7)]
        axes = [np.arange(low, high, size) for (low, high), size in zip(limits, _STEP, strict=True)]
        centre = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        weight = _broad_density(centre)
        keep = weight > 2e-5 * weight.max()
        return cls(centre[keep], np.tile(_STEP, (keep.sum(), 1)), weight[keep] / weight[keep].sum())

    def __len__(self) -> int:
        return len(self.weight)

    def select(self, chosen: Array) -> Self:
        return type(self)(self.centre[chosen], self.width[chosen], self.weight[chosen])

    def weighted(self, weight: Array) -> Self:
        return type(self)(self.centre, self.width, weight / weight.sum())

    def split(self, chosen: Array) -> Self:
        """The same distribution, with each chosen box cut into eight."""
        whole, cut = self.select(~chosen), self.select(chosen)
        centre = cut.centre[:, None] + _CORNERS * cut.width[:, None] / 4
        return type(self)(
            np.r_[whole.centre, centre.reshape(-1, 3)],
            np.r_[whole.width, np.repeat(cut.width / 2, 8, axis=0)],
            np.r_[whole.weight, np.repeat(cut.weight / 8, 8)],
        )

    def seen(self, scan_end: float) -> Array:
        """The share of each shape's DV that has shown itself by the end of the scan. The rest is extrapolated."""
        slow, fast, share = np.exp(self.centre[:, 0]), np.exp(self.centre[:, 1]), _share(self.centre)
        return np.asarray(1 - share * np.exp(-slow * scan_end) - (1 - share) * np.exp(-fast * scan_end))

    def cells(self, respond: Response, scan_end: float) -> Cells:
        """Cells whose value is DV over the first coordinate, the amplitude.

        Their traits are `seen`, K1 over the amplitude, and whether the tracer is as good as trapped.
        """
        members = self.centre[:, None] + _CORNERS * self.width[:, None] * _MEMBER_OFFSET
        curves = shape_curves(members, respond)
        amplitude = np.maximum(curves[..., 0], 1e-12)
        share, seen = _share(self.centre), self.seen(scan_end)
        k1 = (share * np.exp(self.centre[:, 0]) + (1 - share) * np.exp(self.centre[:, 1])) / amplitude.mean(axis=1)
        return Cells.from_members(curves, -np.log(amplitude), np.column_stack([seen, k1, seen < _TRAPPED]))


def shape_curves(points: Array, respond: Response) -> Array:
    share = _share(points)[..., None]
    return np.asarray(share * respond(points[..., 0]) + (1 - share) * respond(points[..., 1]))


def _share(points: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-points[..., 2])))


def _broad_density(points: Array) -> Array:
    """Three kinds of tracer: two-tissue, nearly one-tissue, and nearly irreversible."""
    slow, fast, share = points.T

    def bell(x: Array, centre: float, sd: float) -> Array:
        return np.asarray(np.exp(-0.5 * ((x - centre) / sd) ** 2) / sd)

    two_tissue = bell(slow, np.log(0.03), 1.1) * bell(share, 0.7, 1.6)
    one_tissue = bell(slow, np.log(0.06), 1.2) * bell(share, 5.5, 0.8)
    trapped = bell(slow, np.log(6e-4), 0.5) * bell(share, 4.0, 1.5)
    mixed = two_tissue + 0.1 * one_tissue + 0.03 * trapped
    return np.asarray(mixed * bell(fast, np.log(0.25), 1.0) * (fast > slow + 0.3))
