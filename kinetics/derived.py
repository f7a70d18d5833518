"""What follows from any model's estimates: their full deviations, DVR, MRglu and DV/fP."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.contract import Fit, Model, Quantity
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import DVR

TISSUE_DENSITY = 1.0
"""g/mL, by the convention of FDG studies."""
MRGLU = Quantity("mrglu", "umol/100g/min", "MRglu")
DV_FP = Quantity("dv_fp", "mL/cm^3", "DV/fP")


@dataclass(frozen=True)
class Multiple:
    """A quantity that is a constant times one of the model's."""

    quantity: Quantity
    source: str
    factor: float


def glucose_rate(glucose: float, lumped_constant: float) -> Multiple:
    """MRglu from Ki and the plasma's glucose in mmol/L, which is µmol/mL."""
    return Multiple(MRGLU, "ki", 100 * glucose / lumped_constant / TISSUE_DENSITY)


def free_volume(free_fraction: float) -> Multiple:
    """DV over the share of the plasma's tracer that is not bound to protein."""
    return Multiple(DV_FP, "dv", 1 / free_fraction)


@dataclass(frozen=True)
class ReferenceVolume:
    """The DV of the reference region, and its deviation without the input's share."""

    dv: float
    sd: float


class Derived(Model[Frames]):
    """A model with the input's noise in its deviations, and with DVR and multiples of its estimates added."""

    def __init__(
        self,
        model: Model[Frames],
        input_sd: Mapping[str, float],
        reference: ReferenceVolume | None = None,
        multiples: tuple[Multiple, ...] = (),
    ) -> None:
        self.model, self.halo = model, model.halo
        self.input_sd, self.reference, self.multiples = input_sd, reference, multiples
        added = [DVR] * (reference is not None) + [each.quantity for each in multiples]
        given = self.derive({quantity.name: np.ones(1) for quantity in model.outputs})
        self.outputs = (*model.outputs, *(q for quantity in added for q in (quantity, quantity.sd) if q.name in given))

    def around(self, model: Model[Frames]) -> "Derived":
        """The same derivation from another model."""
        return Derived(model, self.input_sd, self.reference, self.multiples)

    def fit(self, curves: Curves[Frames]) -> Fit:
        fit = self.model.fit(curves)
        return fit.with_values(self.derive(fit.values))

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        fit = self.model.fit_voxels(voxels)
        return fit.with_values(self.derive(fit.values))

    def derive(self, estimates: Mapping[str, Array]) -> dict[str, Array]:
        """The model's own estimates, completed."""
        # The input's error is the same in the reference, so DVR is taken before that is added.
        values = {**estimates, **self._ratios(estimates)}
        for name, share in self.input_sd.items():
            if share and f"{name}_sd" in values:
                values[f"{name}_sd"] = _in_quadrature(values[f"{name}_sd"], share * values[name])
        for each in self.multiples:
            for ending in ("", "_sd"):
                if each.source + ending in values:
                    values[each.quantity.name + ending] = each.factor * values[each.source + ending]
        return values

    def _ratios(self, values: Mapping[str, Array]) -> dict[str, Array]:
        if self.reference is None:
            return {}
        ratios = {"dvr": values["dv"] / self.reference.dv}
        if "dv_sd" in values:
            of_reference = ratios["dvr"] * float(np.nan_to_num(self.reference.sd))
            ratios["dvr_sd"] = _in_quadrature(values["dv_sd"], of_reference) / self.reference.dv
        return ratios


def _in_quadrature(one: Array, other: Array) -> Array:
    # Several times quicker than hypot, which matters in maps.
    return np.asarray(np.sqrt(one * one + other * other))
