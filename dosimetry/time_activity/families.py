"""From a prior's families to their curves, and the tails that every prior gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import LN2, CurveClass, Exponentials
from tracermap.dosimetry.time_activity.prior import Family
from tracermap.kinetics.core.curves import Array

PARAMETERS = 5
"""The logarithms of the rate, the early rate, the slow share, the middle rate, and the middle's share of the rest."""
TAIL_SHARE = 0.03
"""How often a curve is taken to be unlike anything that its prior expects."""
_DISTINCT = 1.5
"""Phases whose rates are closer than this factor are one phase."""
_HALTON_BASES = (2, 3, 5, 7, 11)

_SLOWEST = 1000.0
"""Hours. Its rate is taken off the tails' own, so that they reach pure decay without crowding there."""
# Biological half-lives, from a bolus that passes in minutes to activity that never leaves.
_TAILS = tuple(
    Family(curve_class, weight, ((fastest, _SLOWEST), *others), biological=False, included_decay=LN2 / _SLOWEST)
    for curve_class, weight, fastest, others in (
        (CurveClass.MONO, 0.25, 0.5, []),
        (CurveClass.BI, 0.1, 6, [(0.2, 60), (0.002, 0.2)]),
        (CurveClass.BI, 0.25, 6, [(0.2, 60), (0.2, 0.97)]),
        (CurveClass.TRI, 0.1, 15, [(0.03, 8), (0.001, 0.7), (1, 60), (0.03, 0.9)]),
        (CurveClass.UPTAKE, 0.3, 2, [(0.05, 120)]),
    )
)
_OTHER_AGENT = Family(
    CurveClass.BI, 0.8, ((25, 190), (2.5, 16), (0.2, 0.85)), biological=False, included_decay=LN2 / 192.5
)
"""A whole body that excretes part within a day and retains much, as after I-131 mIBG or with a thyroid."""


def tail_families(*, can_rise: bool) -> tuple[Family, ...]:
    """Whatever curves physical decay allows. They let good readings overrule a prior."""
    return _TAILS if can_rise else (*(f for f in _TAILS if f.curve_class is not CurveClass.UPTAKE), _OTHER_AGENT)


@dataclass(frozen=True)
class FamilyTable:
    """Families as arrays with a row each, for one nuclide."""

    curve_class: Array
    low: Array
    span: Array
    """The logarithms of each range's lower end, and of the ratio of its ends."""
    added_late: Array
    added_early: Array
    """What the study's nuclide adds to the rates that the ranges give."""
    floor: Array
    """The decay rate that the range of the terminal half-life includes."""

    @classmethod
    def of(cls, families: Sequence[Family], decay_rate: float) -> Self:
        rows = []
        for family in families:
            included = decay_rate if family.included_decay is None else family.included_decay
            floor = 0.0 if family.biological else included
            low, high = np.log([*family.ranges, *[(1, 1)] * PARAMETERS][:PARAMETERS]).T
            high[0] = min(high[0], np.log(LN2 / floor)) if floor else high[0]
            rows.append((family.curve_class, low, high - low, decay_rate - floor, decay_rate - included, floor))
        return cls(*(np.array(column)[:, None] for column in zip(*rows, strict=True)))

    def select(self, chosen: Any) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def parameters(self, uniform: Array) -> tuple[Array, Array]:
        """The parameters of points (families, points, 5) in the unit cube, and which of them are possible."""
        parameters = self.low + uniform * self.span
        stated, early, middle = (LN2 * np.exp(-parameters[..., column]) for column in (0, 1, 3))
        late = stated + self.added_late
        is_mono, is_tri = self.curve_class == CurveClass.MONO, self.curve_class == CurveClass.TRI
        # Phases are told apart before another nuclide's decay is added, which would bring all rates together.
        slowest = late - self.added_early
        is_distinct = np.where(
            is_tri, (early >= _DISTINCT * middle) & (middle >= _DISTINCT * slowest), early >= _DISTINCT * slowest
        )
        parameters[..., 0] = np.log(np.maximum(late, 1e-30))
        parameters[..., 1] = np.log(np.maximum(np.where(is_mono, 2 * late, early + self.added_early), 1e-30))
        parameters[..., 3] = np.log(np.maximum(middle + self.added_early, 1e-30))
        return parameters, (is_mono | is_distinct) & (stated >= self.floor * (1 - 1e-9))


def unit_curves(curve_class: Array, parameters: Array) -> Exponentials:
    """Curves from `FamilyTable.parameters`. All but those of uptake start at 1."""
    values = np.exp(parameters)
    rate, early_rate, share, middle_rate, middle_share = (values[..., column] for column in range(PARAMETERS))
    middle = (1 - share) * middle_share * (curve_class == CurveClass.TRI)
    early = np.where(curve_class == CurveClass.UPTAKE, -share, (1 - share - middle) * (curve_class != CurveClass.MONO))
    return Exponentials(share, rate, early, early_rate, middle, middle_rate)


def even_points(count: int) -> Array:
    """Halton's points in the unit cube, of which any first few are spread evenly. scipy's take a second to import."""
    columns = []
    for base in _HALTON_BASES:
        points = np.zeros(1)
        while len(points) <= count:
            points = (points + np.arange(base)[:, None] / (base * len(points))).ravel()
        columns.append(points[1 : count + 1])
    return np.column_stack(columns)
