"""New candidates around one measured curve, where the prototypes lie too far apart for its readings.

Each family's unit cube is mapped to normal variables. Gauss-Newton steps find the family's likeliest curve at a few
levels of noise, and candidates are drawn around each. Their weights undo that choice, as in importance sampling, so the
prior stays what it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from tracermap.dosimetry.time_activity.families import (
    PARAMETERS,
    TAIL_SHARE,
    FamilyTable,
    even_points,
    unit_curves,
)
from tracermap.dosimetry.time_activity.ml_weights import USUAL_LEVELS, Candidates, Measurement, chance_seen
from tracermap.dosimetry.time_activity.prior import Family
from tracermap.kinetics.core.curves import Array

ALL_LEVELS = {0.1: 0.02, 0.22: 0.02, **USUAL_LEVELS, 3.5: 0.04, 6.0: 0.002}
"""With very clean and very erratic readings, which prototypes cannot serve."""
_SEARCHED = np.array([(0.1, 1e-5), (0.7, 3e-4), (1.6, 3e-3)])
"""The errors at which curves are searched for: a multiple of the prior's noise, and a share of the peak."""
_DRAWS = ndtri(even_points(96))
_WIDER = 1.3
"""Draws must reach beyond the posterior that they stand for."""
_STEP_LENGTHS = np.array([0, 0.04, 0.15, 0.45, 1.0])
_MOST_STEPS, _SETTLED, _NUDGE = 25, 0.3, 1e-4
_HOPELESS = 16.0
"""In twice the logarithm of the evidence, beyond the best family's."""


@dataclass(frozen=True)
class Refiner:
    table: FamilyTable
    density: Array
    """Each family's weight, over the share of its cube that holds possible curves."""
    is_tail: Array

    @classmethod
    def of(cls, families: Sequence[Family], tails: Sequence[Family], decay_rate: float) -> Self:
        table = FamilyTable.of([*families, *tails], decay_rate)
        possible = table.parameters(ndtr(_DRAWS)[None])[1].mean(axis=1)
        is_tail = np.arange(len(possible)) >= len(families)
        weight = np.array([family.weight for family in (*families, *tails)]) * (possible > 0)
        totals = np.where(is_tail, weight[is_tail].sum(), weight[~is_tail].sum() + 1e-300)
        weight *= np.where(is_tail, TAIL_SHARE, 1 - TAIL_SHARE) / totals
        kept = possible > 0
        return cls(table.select(kept), weight[kept] / possible[kept], is_tail[kept])

    def candidates(self, measurement: Measurement, readings: Array) -> Candidates:
        """For one curve's readings."""
        hours = measurement.schedule.hours
        centre, curvature, cost = _search(self.table, measurement, readings)
        root = np.linalg.cholesky(curvature) / _WIDER
        log_height = np.log(np.einsum("flii->fli", root)).sum(axis=-1)
        cost += 2 * log_height - 2 * np.log(self.density)[:, None]
        kept = np.any(cost < cost.min(axis=0) + _HOPELESS, axis=1) | (cost[:, -1] == cost[:, -1].min())
        table, centre, root, log_height = self.table.select(kept), centre[kept], root[kept], log_height[kept]

        around = centre[:, :, None] + _DRAWS @ np.linalg.inv(root)
        anywhere = np.broadcast_to(_DRAWS, (len(centre), *_DRAWS.shape))
        points = np.concatenate([around.reshape(len(centre), -1, PARAMETERS), anywhere], axis=1)
        distance = np.sum(((points[:, None] - centre[:, :, None]) @ root) ** 2, axis=-1)
        # How much denser than the prior the draws lie, from all the places that could have given each.
        crowding = np.exp(np.minimum(log_height[..., None] + (np.sum(points**2, axis=-1)[:, None] - distance) / 2, 200))
        weight = self.density[kept, None] / (len(_DRAWS) * (1 + crowding.sum(axis=1)))

        parameters, possible = table.parameters(ndtr(points))
        family = np.nonzero(possible)[0]
        classes, parameters = table.curve_class[family, 0], parameters[possible]
        curves = unit_curves(classes, parameters)
        expected = curves(hours)
        seen = 1 if measurement.is_anchored else chance_seen(curves, expected, hours, measurement.decay_rate)
        return Candidates(classes, parameters, self.is_tail[kept][family], weight[possible] * seen, curves, expected)


def _search(table: FamilyTable, measurement: Measurement, readings: Array) -> tuple[Array, Array, Array]:
    """For each family and searched error: the likeliest point, the curvature there, and its chi-square."""
    families, peak = len(table.low), np.abs(readings).max()
    share = (_SEARCHED[:, 0] * measurement.noise)[:, None, None]
    knee = (_SEARCHED[:, 1] * peak)[:, None, None] / share
    # In these units an error that is a share of the reading, plus a background, is 1 at every level.
    measured = np.arcsinh(readings / knee) / share
    trust = np.maximum(readings, 0) ** 2 / (readings**2 + knee**2)

    def residuals(points: Array) -> tuple[Array, Array]:
        """Of points (families, errors, tries, 5): residuals with the readings last, and the points' whole cost."""
        parameters, possible = table.parameters(ndtr(points).reshape(families, -1, PARAMETERS))
        expected = unit_curves(table.curve_class, parameters)(measurement.schedule.hours)
        expected = np.maximum(expected.transpose(1, 2, 0).reshape(*points.shape[:-1], -1), 1e-100)
        if not measurement.is_anchored:
            ratios = np.log(np.maximum(readings, 1e-100) / expected)
            log_size = np.sum(trust * ratios, axis=-1, keepdims=True) / trust.sum(axis=-1, keepdims=True)
            expected = expected * np.exp(log_size)
        left = np.arcsinh(expected / knee) / share - measured
        cost = np.sum(left**2, axis=-1) + np.sum(points**2, axis=-1)
        return left, np.where(possible.reshape(points.shape[:-1]), cost, np.inf)

    starts = residuals(np.broadcast_to(_DRAWS, (families, 1, *_DRAWS.shape)))[1]
    point, cost = _DRAWS[starts.argmin(axis=-1)], starts.min(axis=-1)
    nudges, rows = _NUDGE * np.eye(PARAMETERS + 1, PARAMETERS, -1), np.indices(cost.shape)
    for _ in range(_MOST_STEPS):
        left = residuals(point[:, :, None] + nudges)[0]
        slopes = (left[:, :, 1:] - left[:, :, :1]) / _NUDGE
        curvature = slopes @ slopes.swapaxes(-1, -2) + np.eye(PARAMETERS)
        step = -np.linalg.solve(curvature, slopes @ left[:, :, 0, :, None] + point[..., None])[..., 0]
        tries = point[:, :, None] + _STEP_LENGTHS[:, None] * step[:, :, None]
        costs, before = residuals(tries)[1], cost
        point, cost = tries[*rows, costs.argmin(axis=-1)], costs.min(axis=-1)
        # A family that gains little of what it lacks against the best one will not catch up.
        if np.all(before - cost < _SETTLED + 0.05 * (cost - cost.min(axis=0))):
            break
    return point, curvature, cost
