"""How far an image's curves depart from the two-tissue model, and how often each shape occurs in it."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.mixture import Cells, ReducedCurves, best_mismatch, learn_weights
from tracermap.kinetics.models.pooled.projection import Projection
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid, observed_share, slow_handicap

_CURVES_FOR_TRAPPING = 200

Parts = list[tuple[Cells, ReducedCurves]]
"""The sample's curves, each lot with the cells for its frames and delay."""


@dataclass(frozen=True)
class ShapePrior:
    every: ShapeGrid
    """Learned weights, over a floor that keeps every rare shape possible."""
    common: ShapeGrid
    """The few cells that account for nearly all voxels."""
    mostly_trapped: bool
    """As with a trapped tracer that has no blood to give it a Ki."""


def estimate_mismatch(parts: Parts, grid: ShapeGrid, settings: PooledSettings) -> float:
    """The model's error along each coordinate, as a share of the curve."""
    return best_mismatch(parts, grid.weight, np.geomspace(*settings.mismatches), settings.ignored_share)


def learn_prior(projection: Projection, parts: Parts, grid: ShapeGrid, mismatch: float) -> ShapePrior:
    settings, handicap = projection.settings, None
    trapped = [
        cells.posterior(each.first(_CURVES_FOR_TRAPPING), mismatch, grid.weight).traits[2] for cells, each in parts
    ]
    mostly_trapped = bool(np.concatenate(trapped).mean() > 0.5)
    if not mostly_trapped:
        scan_end = projection.study.typical.timing.end[-1]
        observed = observed_share(grid.centre, scan_end)
        penalty = settings.slow_penalty * min(projection.model_error / settings.slow_penalty_error, 1)
        grid = grid.weighted(grid.weight * slow_handicap(observed, penalty, settings))
        # Thousands of voxels would turn a shared error of no weight in any one into certainty about a very slow rate.
        unseen = np.clip(np.log(settings.slowest_seen / scan_end) - grid.centre[:, 0], 0, 1)
        handicap = np.exp(-settings.tail_handicap * unseen * np.minimum((1 / observed - 1) / settings.least_tail, 1))
    likelihood = np.hstack([cells.likelihood(curves, mismatch)[0] for cells, curves in parts])
    weights = learn_weights(likelihood, grid.weight, settings.prior_strength, handicap)
    every = grid.weighted((1 - settings.broad_share) * weights + settings.broad_share * grid.weight)
    common = grid.weighted(weights).select(np.argsort(-weights)[: settings.common_cells])
    return ShapePrior(every, common, mostly_trapped)
