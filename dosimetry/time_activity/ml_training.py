"""Training for `ml`: simulate the prior's curves on a schedule, and condense them into prototypes by k-means.

ML1 and ML2 are then kernel estimators over the prototypes, with the measurement's noise as the kernel. Prototypes are
curves, not readings, so they also serve a patient who was measured a little later or missed a reading.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.families import PARAMETERS, FamilyTable, even_points, unit_curves
from tracermap.dosimetry.time_activity.prior import Family
from tracermap.dosimetry.time_activity.study import Arrays, TrainingCache
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

_EXAMPLES = 2**15


@dataclass(frozen=True)
class Size:
    prototypes: int
    members: int
    """Examples kept of each prototype's cluster. One means just its centre."""


FOR_CURVES, FOR_VOXELS, FOR_VOXEL_TAILS = Size(4000, 1), Size(160, 24), Size(64, 24)


@dataclass(frozen=True)
class Prototypes:
    curve_class: Array
    weight: Array
    parameters: Array
    """(prototypes, members, parameters), as `FamilyTable.parameters` gives them."""
    is_tail: Array

    @classmethod
    def trained(
        cls, cache: TrainingCache, families: Sequence[Family], decay_rate: float, hours: Array, size: Size
    ) -> Self:
        octaves = octaves_of(hours)
        # Model files find their arrays by this recipe, so its spelling is part of their format.
        recipe: dict[str, Any] = {
            "method": "ml",
            "families": repr(tuple(families)),
            "decay_rate": f"{decay_rate:.4g}",
            "octaves": list(octaves),
            "size": repr(size),
        }
        if any(family.included_decay is not None for family in families):
            recipe["included_decay"] = [family.included_decay for family in families]
        arrays = cache(recipe, lambda: _train(families, float(recipe["decay_rate"]), 2 ** np.array(octaves) - 1, size))
        stored = arrays["parameters"]  # without a middle phase, if release 0.1.0 trained them
        parameters = np.pad(stored, [(0, 0), (0, 0), (0, PARAMETERS - stored.shape[-1])])
        parameters[..., 0] = np.maximum(parameters[..., 0], np.log(decay_rate))
        return cls(arrays["curve_class"], arrays["weight"], parameters, np.zeros(len(parameters), bool))

    @classmethod
    def spread_over(cls, families: Sequence[Family], decay_rate: float, count: int) -> Self:
        """Evenly spread curves, which need no training."""
        parts = []
        for family, share in zip(families, _shares(families), strict=True):
            examples = _examples(family, even_points(int(share * count)), decay_rate)
            each = np.ones(len(examples), int)
            parts.append((family.curve_class * each, family.weight * each / len(each), examples[:, None]))
        classes, weight, parameters = map(np.concatenate, zip(*parts, strict=True))
        return cls(classes, weight / weight.sum(), parameters, np.zeros(len(weight), bool))

    def with_tails(self, tails: Self, share: float) -> Self:
        return type(self)(
            np.r_[self.curve_class, tails.curve_class],
            np.r_[(1 - share) * self.weight, share * tails.weight],
            np.r_[self.parameters, tails.parameters],
            np.r_[self.is_tail, np.ones(len(tails.weight), bool)],
        )

    @cached_property
    def curves(self) -> Exponentials:
        return unit_curves(self.curve_class[:, None], self.parameters)


def octaves_of(hours: Array) -> tuple[float, ...]:
    """Times within a factor of two call for the same prototypes, which spares a ward one training per patient."""
    return tuple(sorted(set(np.round(np.log2(hours + 1)).tolist())))


def _shares(families: Sequence[Family]) -> Array:
    """A family with more parameters needs more prototypes, and a rare one still needs some."""
    need = np.array([family.weight**0.4 * 2.2 ** min(len(family.ranges), 3) for family in families])
    return np.asarray(need / need.sum())


def _examples(family: Family, uniform: Array, decay_rate: float) -> Array:
    parameters, possible = FamilyTable.of([family], decay_rate).parameters(uniform[None])
    return np.asarray(parameters[possible])


def _train(families: Sequence[Family], decay_rate: float, hours: Array, size: Size) -> Arrays:
    from scipy.cluster.vq import kmeans2
    from threadpoolctl import threadpool_limits

    uniform = even_points(_EXAMPLES)
    classes, weights, members = [], [], []
    for family, share in zip(families, _shares(families), strict=True):
        examples = _examples(family, uniform[: max(int(share * _EXAMPLES), 256)], decay_rate)
        if not len(examples):
            continue
        curves = unit_curves(np.array(family.curve_class), examples)
        readings = curves(hours)
        seen = readings.max(axis=0) + 1e-300
        features = np.column_stack(
            [np.arcsinh(readings / seen / 0.01).T, 3 * np.log(curves.integral()), np.log(seen + 0.003)]
        )
        count = int(np.clip(share * size.prototypes, 1, len(examples) // 4 + 1))
        # The points are already spread evenly, so the first of them make a good start. One thread keeps sums exact.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            cluster = kmeans2(features, features[:count], iter=4, minit="matrix")[1]
        order = np.argsort(cluster, kind="stable")
        for group in np.split(examples[order], np.flatnonzero(np.diff(cluster[order])) + 1):
            classes.append(family.curve_class)
            weights.append(family.weight * len(group) / len(examples))
            members.append(
                group.mean(axis=0)[None] if size.members == 1 else np.resize(group, (size.members, PARAMETERS))
            )
    if not members:
        raise ModelError(
            "every curve of the prior clears more slowly than the nuclide decays. Check the nuclide.", "nuclide"
        )
    return {
        "curve_class": np.array(classes),
        "weight": np.array(weights) / sum(weights),
        "parameters": np.array(members),
    }
