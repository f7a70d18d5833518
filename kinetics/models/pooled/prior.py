"""How far a study's curves depart from the two-tissue model, and how often each shape occurs in it."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.mixture import best_mismatch, learn_weights
from tracermap.kinetics.models.pooled.projection import Projection
from tracermap.kinetics.models.pooled.sample import Sample
from tracermap.kinetics.models.pooled.settings import SampleSettings
from tracermap.kinetics.models.pooled.shapes import ShapeGrid

_CURVES_FOR_BINDING = 200


@dataclass(frozen=True)
class ShapePrior:
    every: ShapeGrid
    """Learned weights, over a floor that keeps every rare shape possible."""
    common: ShapeGrid
    """The few cells that account for nearly all voxels."""
    irreversible: bool


def estimate_mismatch(projection: Projection, sample: Sample, grid: ShapeGrid, limits: SampleSettings) -> float:
    """The model's error along each coordinate, as a share of the curve."""
    parts = [(projection.cells(grid, frames), curves) for frames, curves in sample]
    return best_mismatch(parts, grid.weight, np.geomspace(*projection.settings.mismatches), limits.ignored_share)


def learn_prior(projection: Projection, sample: Sample, mismatch: float, limits: SampleSettings) -> ShapePrior:
    settings = projection.settings
    grid, mismatch = ShapeGrid.broad(settings), max(mismatch, settings.least_learning_mismatch)
    parts = [(projection.cells(grid, frames), curves) for frames, curves in sample]
    trapped = [
        cells.posterior(each.first(_CURVES_FOR_BINDING), mismatch, grid.weight).traits[2] for cells, each in parts
    ]
    irreversible, handicap = bool(np.concatenate(trapped).mean() > 0.5), None
    if not irreversible:
        unobserved = 1 / grid.observed_share(projection.study.typical.timing.end[-1]) - 1
        # Errors in the input and radiometabolites both mimic a slow component. The worse the model fits, the more
        # evidence a shape needs for putting much of its DV beyond the end of the scan.
        penalty = settings.slow_penalty * min(projection.model_error / settings.slow_penalty_error, 1)
        grid = grid.weighted(grid.weight * np.exp(-penalty * np.clip(unobserved - settings.slow_penalty_from, 0, 1)))
        # Thousands of voxels would turn a shared error of no weight in any one into certainty about a very slow rate.
        low, high = settings.slow_handicap_range
        handicap = np.exp(-settings.slow_handicap * (np.clip(unobserved, low, high) - low))
    likelihood = np.hstack([cells.likelihood(curves, mismatch)[0] for cells, curves in parts])
    weights = learn_weights(likelihood, grid.weight, limits.prior_strength, handicap)
    every = grid.weighted((1 - settings.broad_share) * weights + settings.broad_share * grid.weight)
    return ShapePrior(every, grid.weighted(weights).select(np.argsort(-weights)[: settings.common_cells]), irreversible)
