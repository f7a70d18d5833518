"""The pooled model, as the jobs see it."""

from typing import ClassVar

from tracermap.kinetics.core.contract import Fit, Setting
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import K1
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.guo import CITATION
from tracermap.kinetics.models.pooled import posterior
from tracermap.kinetics.models.pooled.calibration import calibrate
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.study import PetModel, PetStudy


class Pooled(PetModel):
    title = "Pooled Algorithm 1"
    summary = (
        "The two-tissue model behind Guo's Algorithm 1 was applied to all frames and averaged over curve shapes by "
        "likelihood, with the noise and the shapes' weights estimated from the study; in images, like neighbours "
        "informed a voxel's shape but not its amplitude."
    )
    citation = CITATION
    bids_name = "PooledGuo"
    corrects_blood = True
    constants: ClassVar[PooledSettings] = PooledSettings()

    def __init__(self, study: PetStudy) -> None:
        super().__init__(study)
        study.typical.timing.require(self.constants.fewest_frames)
        volume = study.input.kind.distribution_volume
        self.outputs = (volume, volume.sd, K1) if study.input.kind is InputKind.PLASMA else (volume, volume.sd)
        self.calibration = calibrate(study, self.constants)
        if neighbourhood := self.calibration.neighbourhood:
            self.halo = neighbourhood.pooling.reach
        error = round(self.calibration.projection.model_error, 4)
        self.settings = {"model_error": Setting(error)}
        if error > self.constants.large_model_error:
            self.warnings = (
                f"The curves miss the model by about {error:.0%}. "
                "Check the input, the timing and the fits in the report.",
            )

    def fit(self, curves: Curves[Frames]) -> Fit:
        return posterior.fit_regions(self.calibration, curves)

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        return posterior.fit_voxels(self.calibration, voxels)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        tissue = self.calibration.projection.tissue.unit_curves(curves.timing) @ fit.parameters["spectrum"]
        return self.study.with_blood(tissue, curves.timing)
