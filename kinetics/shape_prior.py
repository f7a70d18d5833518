"""How far a study's curves depart from the two-tissue model, and how often each shape occurs in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.mixture import Cells, Shapes, best_mismatch, learn_weights
from tracermap.kinetics.model import Array
from tracermap.kinetics.shapes import Boxes

CellMaker = Callable[[Boxes], Cells]
Part = tuple[CellMaker, Shapes]
"""Curves that share their timing, and how to turn boxes into cells for that timing."""

_MISMATCHES = np.geomspace(0.00035, 0.064, 16)
_COMMON = 200
_TABLE_PRIOR_STRENGTH = 1000
"""The regions of one scan share their errors, so even a hundred of them say little about which shapes are common."""


@dataclass(frozen=True)
class ShapePrior:
    every: Boxes
    """Learned weights, over a floor that keeps every rare shape possible."""
    common: Boxes
    """The few that account for nearly all voxels."""
    irreversible: bool


def model_mismatch(parts: list[Part], boxes: Boxes, *, image: bool = False) -> float:
    """Up to half of an image may be scalp, bone or vessels, which say nothing of how well the model suits the organ."""
    return best_mismatch(
        [(make(boxes), shapes) for make, shapes in parts], boxes.weight, _MISMATCHES, 0.6 if image else 0.1
    )


def learn_prior(parts: list[Part], scan_end: float, mismatch: float, model_error: float, *, image: bool) -> ShapePrior:
    boxes = Boxes.broad()
    unseen = 1 / boxes.seen(scan_end) - 1
    cells = [(make(boxes), shapes) for make, shapes in parts]
    trapped = np.concatenate([c.posterior(s.first(200), mismatch, boxes.weight).traits[2] for c, s in cells])
    irreversible = bool(trapped.mean() > 0.5)
    if not irreversible:
        # Errors in the input and radiometabolites both mimic a slow component. The worse the model fits, the more
        # evidence a shape needs for putting much of its DV beyond the end of the scan.
        boxes = boxes.weighted(boxes.weight * np.exp(-20 * min(model_error / 0.01, 1) * np.clip(unseen - 0.3, 0, 1)))
    likelihood = np.hstack([c.likelihood(shapes, mismatch)[0] for c, shapes in cells])
    # Thousands of voxels would turn a shared error of no weight in any one into certainty about a very slow rate.
    handicap = np.exp(-0.3 * np.clip((unseen - 1) / 2, 0, 3)) if not irreversible else None
    weights = learn_weights(likelihood, boxes.weight, 30 if image else _TABLE_PRIOR_STRENGTH, handicap)
    common = boxes.weighted(weights).select(np.argsort(-weights)[:_COMMON])
    return ShapePrior(boxes.weighted(0.9 * weights + 0.1 * boxes.weight), common, irreversible)


def refined(boxes: Boxes, make: CellMaker, shapes: Shapes, mismatch: float) -> Boxes:
    """The same prior on a finer grid, where curves are so precise that the coarse one would limit them."""
    for precision in (0.005, 0.0015):
        precise = shapes.select(np.flatnonzero(shapes.relative_variance + mismatch**2 < precision**2)).first(300)
        if not len(precise):
            break
        share = responsibilities(make(boxes), precise, precision, boxes.weight).max(axis=1)
        boxes = boxes.split(share >= max(0.004, np.sort(share)[-700]))
    return boxes


def responsibilities(cells: Cells, shapes: Shapes, mismatch: float, weights: Array) -> Array:
    share = cells.likelihood(shapes, mismatch)[0] * weights[:, None]
    return np.asarray(share / share.sum(axis=0))
