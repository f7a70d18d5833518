"""The quantities that a user's constants add to a model's estimates: MRglu and DV/fP."""

from collections.abc import Sequence

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.derived import TISSUE_DENSITY, Multiple, free_volume, glucose_rate
from tracermap.kinetics.study import PetModel
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.results.record import Record


def wanted_multiples(
    options: BloodOptions, model: PetModel, fits: Sequence[Fit], record: Record
) -> tuple[Multiple, ...]:
    """Those that the options ask for. One that has no estimate to apply to is refused."""
    # A table's regions may have an estimate that the study as a whole has not.
    estimated = {name for fit in fits for name, values in fit.values.items() if np.isfinite(values).any()}
    estimated |= {quantity.name for quantity in model.outputs}
    multiples = []
    if options.glucose is not None and options.lumped_constant is not None:
        if "ki" not in estimated:
            problem = f"it applies to Ki, and {model.title} gives none here. Leave it out, or use --method patlak."
            raise InputError("--glucose", problem)
        multiples.append(glucose_rate(options.glucose, options.lumped_constant))
        record.step(
            f"MRglu is Ki times {options.glucose:.3g} mmol/L of glucose, over a lumped constant of "
            f"{options.lumped_constant:g} and a tissue density of {TISSUE_DENSITY:g} g/mL."
        )
    if options.free_fraction is not None:
        if "dv" not in estimated:
            raise InputError("--free-fraction", f"it applies to DV, and {model.title} gives none here. Leave it out.")
        multiples.append(free_volume(options.free_fraction))
        record.step(f"DV/fP is DV over a free fraction of {options.free_fraction:g}.")
    return tuple(multiples)
