"""Training for `ml`: simulate the prior's curves on a schedule, and condense them into prototypes by k-means.

ML1 and ML2 are then kernel estimators over the prototypes, with the measurement's noise as the kernel. Prototypes are
curves, not readings, so they also serve a patient who was measured a little later or missed a reading.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.prior import Prior, unit_curves
from tracermap.dosimetry.time_activity.study import Arrays, TrainingCache
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError

_EXAMPLES = 2**15
_SEED = 0


@dataclass(frozen=True)
class Size:
    prototypes: int
    members: int
    """Examples kept of each prototype's cluster. One means just its centre."""


FOR_CURVES, FOR_VOXELS = Size(4000, 1), Size(224, 24)


@dataclass(frozen=True)
class Prototypes:
    curve_class: Array
    weight: Array
    parameters: Array
    """(prototypes, members, 3), as `Family.parameters` gives them."""

    @classmethod
    def trained(cls, cache: TrainingCache, prior: Prior, decay_rate: float, hours: Array, size: Size) -> Self:
        # Times within a factor of two call for the same prototypes, which spares a ward one training per patient.
        octaves = np.unique(np.round(np.log2(hours + 1)))
        # Model files find their arrays by this recipe, so its spelling is part of their format.
        recipe = {
            "method": "ml",
            "families": repr(prior.families),
            "decay_rate": f"{decay_rate:.4g}",
            "octaves": octaves.tolist(),
            "size": repr(size),
        }
        arrays = cache(recipe, lambda: _train(prior, float(recipe["decay_rate"]), 2**octaves - 1, size))
        parameters = arrays["parameters"].copy()
        parameters[..., 0] = np.maximum(parameters[..., 0], np.log(decay_rate))
        return cls(arrays["curve_class"], arrays["weight"], parameters)

    def weight_given(self, hours: Array) -> Array:
        """The weights, given that something was measured at these times.

        A curve that has all but gone by then would need a vast amplitude, and amplitudes are rarer the larger they are.
        """
        weight = self.weight * (self.curves(hours).max(axis=0).mean(axis=1) + 1e-30)
        return np.asarray(weight / weight.sum())

    @property
    def curves(self) -> Exponentials:
        return unit_curves(self.curve_class[:, None], self.parameters)


def _train(prior: Prior, decay_rate: float, hours: Array, size: Size) -> Arrays:
    from scipy.stats import qmc
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    rng = np.random.default_rng(_SEED)
    uniform = qmc.Sobol(3, rng=rng).random(_EXAMPLES)
    # A family with more parameters needs more prototypes, and a rare one still needs some.
    need = np.array([family.weight**0.4 * 2.2 ** len(family.ranges) for family in prior.families])
    classes, weights, members = [], [], []
    for family, share in zip(prior.families, need / need.sum(), strict=True):
        examples = family.parameters(uniform[: max(int(share * _EXAMPLES), 256)], decay_rate)
        if not len(examples):
            continue
        curves = unit_curves(np.array(family.curve_class), examples)
        readings = curves(hours)
        seen = readings.max(axis=0) + 1e-300
        features = np.column_stack(
            [np.arcsinh(readings / seen / 0.01).T, 3 * np.log(curves.integral()), np.log(seen + 0.003)]
        )
        count = int(np.clip(share * size.prototypes, 1, len(examples) // 4 + 1))
        # Sobol points are already spread evenly, so the first of them make a good start. One thread keeps sums exact.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            cluster = KMeans(count, init=features[:count], n_init=1, max_iter=3).fit(features).labels_
        order = np.argsort(cluster, kind="stable")
        for group in np.split(examples[order], np.flatnonzero(np.diff(cluster[order])) + 1):
            classes.append(family.curve_class)
            weights.append(family.weight * len(group) / len(examples))
            members.append(group.mean(axis=0)[None] if size.members == 1 else np.resize(group, (size.members, 3)))
    if not members:
        raise ModelError(
            "every curve of the prior clears more slowly than the nuclide decays. Check the nuclide.", "nuclide"
        )
    return {
        "curve_class": np.array(classes),
        "weight": np.array(weights) / sum(weights),
        "parameters": np.array(members),
    }
