"""What BED needs: how the tissue repairs, and how fast the dose rate falls."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.dosimetry.dose.statistics import biologically_effective
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.pipelines.dose.options import Repair
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.record import Record


@dataclass(frozen=True)
class Effect:
    alpha_beta: float
    repair_rate: float
    """Per hour, as all rates here."""
    given_rate: float | None

    @classmethod
    def of(cls, repair: Repair, record: Record, *, has_rates: bool) -> Self | None:
        """`has_rates` tells whether every cycle has fitted curves."""
        half_life = repair.effective_half_life
        if repair.alpha_beta is None and repair.repair_half_time is None:
            if half_life:
                record.ignore("effective_half_life", "No BED was asked for")
            return None
        alpha_beta = require(repair.alpha_beta, "--alpha-beta, which BED needs")
        repair_rate = np.log(2) / require(repair.repair_half_time, "--repair-half-time, which BED needs")
        if not has_rates and half_life is None:
            raise InputError(
                "--alpha-beta",
                "BED needs a clearance rate, which a single-scan TIA or a bare map lacks. Give --effective-half-life.",
            )
        record.step(
            "BED is that of each cycle's dose at an exponentially falling rate, with full repair between cycles.",
            "Dale RG. Br J Radiol 1985;58:515-528.",
        )
        return cls(alpha_beta, float(repair_rate), half_life and float(np.log(2)) / half_life)

    def bed(self, weighted: Array | float, absorbed: Array | float, fitted_rate: Array | float) -> Array:
        rate = self.given_rate or fitted_rate
        return biologically_effective(weighted, absorbed, rate, self.alpha_beta, self.repair_rate)
