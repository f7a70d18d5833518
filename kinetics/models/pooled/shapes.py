"""The two-tissue curve shapes that the pooled model averages over, and its broad prior on them.

A shape is C = share·α₁E(α₁) + (1 − share)·α₂E(α₂), whose DV is 1. It is a point (ln α₁, ln α₂, logit share).
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.mixture import Cells
from tracermap.kinetics.core.rate_table import CurveAtRate
from tracermap.kinetics.models.pooled.settings import PooledSettings

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class ShapeGrid:
    """Cells that tile the space of shapes, each with its prior probability."""

    centre: Array
    width: Array
    weight: Array

    @classmethod
    def broad(cls, settings: PooledSettings) -> Self:
        """Any reversible or irreversible tracer, weighted towards the rates that most have."""
        limits = [np.log(settings.slow_rates), np.log(settings.fast_rates), np.array(settings.share_logits)]
        axes = [np.arange(low, high, step) for (low, high), step in zip(limits, settings.grid_steps, strict=True)]
        centre = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        weight = broad_density(centre, settings)
        keep = weight > settings.least_density * weight.max()
        return cls(centre[keep], np.tile(settings.grid_steps, (keep.sum(), 1)), weight[keep] / weight[keep].sum())

    def __len__(self) -> int:
        return len(self.weight)

    def select(self, chosen: Array) -> Self:
        return type(self)(self.centre[chosen], self.width[chosen], self.weight[chosen])

    def weighted(self, weight: Array) -> Self:
        return type(self)(self.centre, self.width, weight / weight.sum())

    def cells(self, unit_curve: CurveAtRate, scan_end: float, settings: PooledSettings) -> Cells:
        """Cells whose value is DV over the first coordinate, the amplitude.

        Their traits are the observed share, K1 over the amplitude, and whether the tracer is as good as trapped.
        """
        members = self.centre[:, None] + _CORNERS * self.width[:, None] * settings.member_offset
        curves = shape_curves(members, unit_curve)
        amplitude = np.maximum(curves[..., 0], 1e-12)
        share, observed = expit(self.centre[:, 2]), observed_share(self.centre, scan_end)
        k1 = (share * np.exp(self.centre[:, 0]) + (1 - share) * np.exp(self.centre[:, 1])) / amplitude.mean(axis=1)
        traits = np.column_stack([observed, k1, observed < settings.trapped_below])
        return Cells.from_members(curves, -np.log(amplitude), traits)


def observed_share(shapes: Array, scan_end: float) -> Array:
    """The share of each shape's DV that has shown itself by the end of the scan. The rest is extrapolated."""
    slow, fast, share = np.exp(shapes[..., 0]), np.exp(shapes[..., 1]), expit(shapes[..., 2])
    return np.asarray(1 - share * np.exp(-slow * scan_end) - (1 - share) * np.exp(-fast * scan_end))


def slow_handicap(observed: Array, penalty: float, settings: PooledSettings) -> Array:
    """A factor on each shape's prior.

    Errors in the input and radiometabolites both mimic a slow component. The worse the model fits, the more evidence a
    shape needs for putting much of its DV beyond the end of the scan.
    """
    return np.asarray(np.exp(-penalty * np.clip(1 / observed - 1 - settings.slow_penalty_from, 0, 1)))


def shape_curves(shapes: Array, unit_curve: CurveAtRate) -> Array:
    share = expit(shapes[..., 2:])
    return np.asarray(share * unit_curve(shapes[..., 0]) + (1 - share) * unit_curve(shapes[..., 1]))


def broad_density(shapes: Array, settings: PooledSettings) -> Array:
    slow, fast, share = shapes.T

    def normal(x: Array, centre: float, sd: float) -> Array:
        return np.asarray(np.exp(-0.5 * ((x - centre) / sd) ** 2) / sd)

    mixed = sum(
        f.weight
        * normal(slow, np.log(f.slow_rate), f.slow_rate_log_sd)
        * normal(share, f.share_logit, f.share_logit_sd)
        for f in settings.families
    )
    median, log_sd = settings.fast_rate
    return np.asarray(mixed * normal(fast, np.log(median), log_sd) * (fast > slow + settings.grid_steps[0]))
