"""DVR where there is blood: any model's DV over the reference region's."""

from collections.abc import Mapping

import numpy as np

from tracermap.kinetics.core.contract import Fit, Model
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import DVR


class WithRatio(Model[Frames]):
    """A model of DV that also gives DVR."""

    def __init__(self, model: Model[Frames], reference_dv: float, reference_sd: float) -> None:
        self.model, self.halo = model, model.halo
        self.reference_dv = reference_dv
        self.reference_relative_sd = float(np.nan_to_num(reference_sd / reference_dv))
        has_sd = any(quantity.name == "dv_sd" for quantity in model.outputs)
        self.outputs = (*model.outputs, DVR, DVR.sd) if has_sd else (*model.outputs, DVR)

    def fit(self, curves: Curves[Frames]) -> Fit:
        fit = self.model.fit(curves)
        return fit.with_values(self.ratios(fit.values))

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        fit = self.model.fit_voxels(voxels)
        return fit.with_values(self.ratios(fit.values))

    def ratios(self, values: Mapping[str, Array]) -> dict[str, Array]:
        ratios = {"dvr": values["dv"] / self.reference_dv}
        if "dv_sd" in values:
            ratios["dvr_sd"] = np.hypot(values["dv_sd"], values["dv"] * self.reference_relative_sd) / self.reference_dv
        return ratios
