"""DVR where there is blood: any model's DV over the reference region's."""

import numpy as np

from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, Model
from tracermap.kinetics.study import DVR


class WithRatio(Model[Frames]):
    def __init__(self, model: Model[Frames], reference_dv: float, reference_sd: float) -> None:
        self.model, self.halo = model, model.halo
        self.reference_dv, self.reference_doubt = reference_dv, float(np.nan_to_num(reference_sd / reference_dv))
        has_sd = any(quantity.name == "dv_sd" for quantity in model.outputs)
        self.outputs = (*model.outputs, DVR, *[DVR.sd] * has_sd)

    def fit(self, block: Block[Frames]) -> Fit:
        fit = self.model.fit(block)
        fit.values |= self.ratios(fit.values)
        return fit

    def ratios(self, values: dict[str, Array]) -> dict[str, Array]:
        ratios = {"dvr": values["dv"] / self.reference_dv}
        if "dv_sd" in values:
            ratios["dvr_sd"] = np.hypot(values["dv_sd"], values["dv"] * self.reference_doubt) / self.reference_dv
        return ratios
