"""The model prepared from a study, and applied to its regions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.kinetics.core.contract import Fit, Model
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.derived import Derived, ReferenceVolume
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.inputs.reference import reference_input
from tracermap.kinetics.inputs.vascular import left_to_data
from tracermap.kinetics.models.graphical import Logan
from tracermap.kinetics.regional import fit_regions, input_deviations
from tracermap.kinetics.study import PetModel, PetStudy
from tracermap.kinetics.voxelwise import WithDeviations
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.pet.blood import StudyInput, blood_input
from tracermap.pipelines.pet.blood_sources import Blood
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.multiples import wanted_multiples
from tracermap.pipelines.results.pet import LoganPlot, RegionFits
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to, note_model


@dataclass(frozen=True)
class FittedStudy:
    curves: PetCurves
    input: StudyInput
    model: PetModel
    derived: Derived
    """The same model, with what follows from its estimates."""
    fits: list[Fit]
    predicted: list[Array]
    """Like `fits`, one for each group of the curves."""

    @cached_property
    def voxel_model(self) -> Model[Frames]:
        return self.derived.around(WithDeviations(self.model))

    @property
    def region_fits(self) -> list[RegionFits]:
        return [
            RegionFits(group.rows, group.voxels, group.curves.timing, group.curves.values, predicted)
            for group, predicted in zip(self.curves.groups, self.predicted, strict=True)
        ]


def choose_input(method: Method, *, has_blood: bool, has_reference: bool) -> InputKind:
    """The first that the model prefers, of those that were given."""
    offered = {InputKind.PLASMA: has_blood, InputKind.REFERENCE: has_reference}
    usable: list[InputKind] = [kind for kind in method.model.inputs if offered[kind]]
    if not usable:
        needs = " or ".join(f"--{kind.value}" for kind in method.model.inputs)
        raise InputError(f"--method {method.name}", f"it needs an input function. Give {needs}.")
    return usable[0]


def fit_study(curves: PetCurves, kind: InputKind, measured: Blood, method: Method, record: Record) -> FittedStudy:
    blood = measured.options
    with attributed_to(curves.source):
        region = curves.reference
        reference = None if region is None else reference_input(region.timing, region.values[:, 0])
        if kind is InputKind.PLASMA or reference is None:
            given = blood_input(measured, curves, method.model, record)
        else:
            given = StudyInput(reference)
        estimated = left_to_data(blood.delay, blood.blood_volume, by_default=method.model.corrects_blood)
        arrived = given.measured.delayed(given.delay)
        study = PetStudy(curves.sample, arrived, given.blood_volume, given.delay, estimated, curves.tracer)
        model: PetModel = method.model(study, **method.options)
        note_model(record, model, method)
        record.note(model=model.bids_name)
        fitted = [_fit_if_possible(model, group.curves) for group in curves.groups]
        volume = _reference_volume(model, region, record) if region and kind is InputKind.PLASMA else None
        input_sd = input_deviations(model)
    multiples = wanted_multiples(blood, model, [fit for fit, _ in fitted], record) if kind is InputKind.PLASMA else ()
    derived = Derived(model, input_sd, volume, multiples)
    return FittedStudy(curves, given, model, derived, [fit for fit, _ in fitted], [each for _, each in fitted])


def fit_likewise(fitted: FittedStudy, curves: PetCurves) -> FittedStudy:
    """Other curves of the same study, with the model as it was prepared."""
    model, derived = fitted.model, fitted.derived
    with attributed_to(curves.source):
        fits = [_fit_if_possible(model, group.curves) for group in curves.groups]
        volume = derived.reference and curves.reference and _reference_volume(model, curves.reference, Record("pet"))
    derived = Derived(model, derived.input_sd, volume or derived.reference, derived.multiples)
    return FittedStudy(curves, fitted.input, model, derived, [fit for fit, _ in fits], [each for _, each in fits])


def _fit_if_possible(model: PetModel, curves: Curves[Frames]) -> tuple[Fit, Array]:
    """A column with too many empty cells does not stop the others."""
    try:
        return fit_regions(model, curves)
    except ModelError:
        if len(curves.timing) >= len(model.study.typical.timing):
            raise
    nothing = Fit.of({quantity.name: np.full(curves.count, np.nan) for quantity in model.outputs})
    return nothing.flag(np.ones(curves.count, bool), Status.TOO_FEW_POINTS), np.full(curves.values.shape, np.nan)


def _reference_volume(model: PetModel, reference: Curves[Frames], record: Record) -> ReferenceVolume | None:
    if model.outputs[0].name != "dv":
        record.ignore("reference", f"{model.title} gives no DV to take a ratio of")
        return None
    values = fit_regions(model, reference)[0].values
    dv, sd = float(values["dv"][0]), float(values["dv_sd"][0]) if "dv_sd" in values else np.nan
    record.note(reference_dv=dv)
    record.step("DVR is DV over the DV of the reference region's mean curve.")
    if not dv > 0:
        record.warn("The reference region's DV could not be determined, so there is no DVR.")
    return ReferenceVolume(dv if dv > 0 else np.nan, sd)


def logan_plot(fitted: FittedStudy, method: Method) -> LoganPlot | None:
    """Logan's method on the same input, for a model of the same quantity. None for a scan that it cannot use."""
    model, groups = fitted.model, fitted.curves.groups
    if model.outputs[0].name != model.study.input.kind.distribution_volume.name or not groups:
        return None
    group = max(groups, key=lambda group: group.voxels.sum())
    shared = {each.name: method.options[each.name] for each in Logan.options if each.name in method.options}
    try:
        logan = (
            model
            if isinstance(model, Logan) and model.arrangement is Logan.arrangement
            else Logan(model.study, **shared)
        )
        slopes, late = logan.fit(group.curves).values[logan.outputs[0].name], group.curves.timing.after(logan.t_star, 3)
    except ModelError:
        return None
    return LoganPlot(group.rows, logan.t_star, late, *logan.plot(group.curves), slopes)
