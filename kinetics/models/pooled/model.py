"""The pooled model, as the jobs see it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from tracermap.kinetics.core.contract import Fit, Setting
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves, voxel_patches
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import BINDING, IRREVERSIBLE, REVERSIBLE
from tracermap.kinetics.core.quantities import BLOOD_VOLUME, DELAY, DV, DVR, K1, KI
from tracermap.kinetics.core.typical import brightest, means_by_activity
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.guo import CITATION
from tracermap.kinetics.models.pooled.binding import stated_binding
from tracermap.kinetics.models.pooled.calibration import reference_for_table
from tracermap.kinetics.models.pooled.reference import smoothed, usual_reference
from tracermap.kinetics.models.pooled.region_model import RegionModel
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shared_error import SharedError
from tracermap.kinetics.models.pooled.tissue import FromPlasma, Tissue
from tracermap.kinetics.models.pooled.voxels import VoxelModel
from tracermap.kinetics.study import PetModel, PetStudy
from tracermap.kinetics.vessels.regions import RegionVessels


class Pooled(PetModel):
    title = "Pooled Algorithm 1"
    summary = "The two-tissue model behind Guo's Algorithm 1 was applied to all frames, and averaged over curve shapes."
    citation = CITATION
    bids_name = "PooledGuo"
    corrects_blood = True
    options = (BINDING,)
    constants: ClassVar[PooledSettings] = PooledSettings()

    def __init__(self, study: PetStudy, *, binding: str | None = None) -> None:
        super().__init__(study)
        settings, patches = self.constants, voxel_patches(study.sample)
        study.typical.timing.require(settings.fewest_frames)
        stated, has_blood = stated_binding(study, binding), study.input.kind is InputKind.PLASMA
        regions = RegionModel(_first_tissue(study, settings), stated, settings)
        trapped = stated == IRREVERSIBLE or _curves_trap(study, regions)
        error = SharedError.of(study.typical, regions) if has_blood and not trapped else None
        self.voxels, model_error = None, error.size if error else 0.0
        if patches:
            self.voxels = VoxelModel.of(study, regions.tissue, patches, settings, trapped=trapped, error=error)
            self.halo = self.voxels.neighbourhood.reach
        if self.voxels and (calibration := self.voxels.calibration):
            regions = replace(regions, tissue=calibration.projection.tissue)
            model_error = float(np.hypot(model_error, calibration.projection.model_error))
        elif not has_blood:
            regions = replace(regions, tissue=reference_for_table(study, regions.tissue, settings))
        self.regions = replace(regions, study_traps=trapped)
        main = KI if trapped else DV
        self.outputs = (main, main.sd, K1, K1.sd, BLOOD_VOLUME, DELAY) if has_blood else (DVR, DVR.sd)
        self.summary = _sentence(trapped=trapped, has_voxels=bool(patches))
        self.parameter_count = (3 if trapped else 4) + len(study.estimated)
        origin = "estimated" if stated is None else "read"
        self.settings = {
            "binding": Setting(IRREVERSIBLE if trapped else REVERSIBLE, "", "The binding", origin),
            "model_error": Setting(round(model_error, 4)),
        }
        if model_error > settings.large_model_error:
            self.warnings = (
                f"The curves miss the model by about {model_error:.0%}. "
                "Check the input, the timing and the fits in the report.",
            )

    def fit(self, curves: Curves[Frames]) -> Fit:
        return self.regions.fit(curves)

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        return self.voxels.fit(voxels) if self.voxels else self.fit(voxels)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        return self.regions.predict(fit, curves.timing)


def _sentence(*, trapped: bool, has_voxels: bool) -> str:
    lenders = "like neighbours" if trapped else "like neighbours and the study's other voxels"
    return (
        "The two-tissue model behind Guo's Algorithm 1"
        + ", in its limit without release for a trapped tracer," * trapped
        + " was applied to all frames and averaged over curve shapes by likelihood"
        + f"; {lenders} informed a voxel's shape but not its amplitude" * has_voxels
        + "."
    )


def _first_tissue(study: PetStudy, settings: PooledSettings) -> Tissue:
    if study.input.kind is InputKind.PLASMA:
        return FromPlasma(RegionVessels(study), settings)
    return usual_reference(smoothed(study.input, settings), settings)


def _curves_trap(study: PetStudy, regions: RegionModel) -> bool:
    curves, sizes = means_by_activity(brightest(study.sample))
    if not regions.can_tell(curves.timing):
        return False
    late = curves.values[-3:].mean(axis=0)
    return regions.both_ways(curves)[2].of_trapped_tracer(late, late * sizes)
