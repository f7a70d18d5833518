"""Whether a tracer is trapped for good, from its name or from its curves.

Real FDG does leave the brain, slowly, so no test of k4 = 0 would recognise it. What marks a trapped tracer is that its
hottest tissues are still far from equilibrium, and that none lets go of it.
"""

import re
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.options import IRREVERSIBLE, REVERSIBLE
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.study import PetStudy

_NAMES = {
    IRREVERSIBLE: r"fdg|deoxy.*glucose|fmiso|misonidazole|ftha|deprenyl|^(18f|f18)?(naf|sodiumfluoride|fluoride)",
    REVERSIBLE: r"raclopride|fallypride|flb457|^(11c|c11)?pib$|ucbj|synvest|pbr28|flumazenil|way100635|dasb|water|h2o",
}


def stated_binding(study: PetStudy, given: str | None) -> str | None:
    """What the user says, or else the tracer's name. None leaves it to the curves."""
    name = re.sub(r"[^a-z0-9]", "", study.tracer.lower())
    binding = given or next((kind for kind, names in _NAMES.items() if re.search(names, name)), None)
    if binding == IRREVERSIBLE and study.input.kind is not InputKind.PLASMA:
        raise ModelError(
            "a trapped tracer has no DVR, and its Ki needs blood. Give blood, or use suvr or patlak.",
            "method",
            "binding",
        )
    return binding


@dataclass(frozen=True)
class Retention:
    """How curves look when each is fitted both as reversible and as trapped."""

    trapped_share: Array
    """Of the last frame, by the trapped fit."""
    excess_misfit: Array
    """What the trapped fit misses beyond the reversible one, as a share of the curve."""
    rising: Array
    """Whether the curve ends at its highest, or nearly."""
    unsettled: Array
    """Whether the reversible fit leaves most of DV beyond the end of the scan."""
    sound: Array
    """Whether the curve is of tissue that the reversible model describes, unlike a vessel or the bowel."""
    dv: Array
    settings: PooledSettings

    @property
    def retains(self) -> Array:
        """Whether the curve has a Ki that means something."""
        limits = self.settings
        fits = (self.trapped_share > limits.retained_share) & (self.excess_misfit < limits.trapped_misfit)
        return np.asarray(fits & self.rising)

    @property
    def accumulates(self) -> Array:
        return np.asarray(self.retains & self.unsettled)

    @property
    def releases(self) -> Array:
        """Whether the curve rules out trapping."""
        limits = self.settings
        misses = (self.excess_misfit > limits.trapped_misfit) & ~self.rising
        return np.asarray(self.sound & ((self.trapped_share < limits.released_share) | misses))

    @property
    def keeps_dv(self) -> Array:
        """Whether the curve is reversible whatever the others are. A trapped tracer's dim tissues have no large DV."""
        binds = (self.dv > self.settings.bound_dv) & ~self.rising & ~self.unsettled
        return np.asarray(self.sound & (binds | (self.trapped_share < self.settings.released_share)))

    def of_trapped_tracer(self, late_level: Array, late_activity: Array) -> bool:
        """The verdict on the whole study. Scalp and bone may trap a metabolite, but are neither hottest nor most."""
        share = np.maximum(late_activity, 0) / (np.maximum(late_activity, 0).sum() + 1e-300)
        hot = late_level >= np.quantile(late_level, self.settings.hot_quantile, method="lower")
        accumulating = np.any(self.accumulates & hot) or share @ self.accumulates > 0.5
        return bool(accumulating and share @ self.releases < self.settings.most_releasing)
