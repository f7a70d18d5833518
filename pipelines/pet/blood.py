"""The input function from the user's blood: its recordings are merged, checked, and aligned with the tissue."""

from dataclasses import dataclass, field, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Setting
from tracermap.kinetics.core.typical import brightest, means_by_area
from tracermap.kinetics.inputs.arterial import input_from_recordings, lacks_plasma
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.plausibility import has_metabolites, is_metabolised, least_content
from tracermap.kinetics.inputs.recording import Recording
from tracermap.kinetics.inputs.vascular import ScaleError, align_blood
from tracermap.kinetics.study import PetModel
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.pet.recordings import MeasuredBlood, recordings_of
from tracermap.pipelines.results.checks import BLOOD, checking
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to

_SMALL_ADULT_KG, _MOUSE_KG = 45.0, 0.015
_HIGHEST_USUAL_SUV = 10
"""Of a study's typical tissue. Tissue that would be hotter in a small adult is of a child or an animal."""


@dataclass(frozen=True)
class StudyInput:
    """An input as it was measured, how it reaches the tissue, and what a result keeps of that."""

    measured: InputFunction
    delay: float = 0.0
    blood_volume: float = 0.0
    settings: dict[str, Setting] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)


def blood_input(measured: MeasuredBlood, curves: PetCurves, model: type[PetModel], record: Record) -> StudyInput:
    options, stated = measured.options, {key: value for table in measured.tables for key, value in table.stated.items()}
    curves = replace(curves, activity=curves.activity or stated.get("activity"))
    recordings = recordings_of(measured, curves, record)
    metabolised = False if options.no_metabolites else is_metabolised(curves.tracer or stated.get("tracer", ""))
    with attributed_to(measured.source):
        blood = input_from_recordings(
            recordings, curves.end, options.plasma_ratio, straight_aif=model.straight_aif, metabolised=metabolised
        )
        _check_content(blood, measured, curves)
        delay, volume = _aligned(blood, measured, curves, model)
    _note_input(record, blood, measured)
    _note_unused(record, measured, blood, recordings, curves)
    settings = _note_alignment(record, options, model, delay, volume)
    return StudyInput(blood, delay, volume, settings, {"input": _rows(blood, delay, curves)})


def _check_content(blood: InputFunction, measured: MeasuredBlood, curves: PetCurves) -> None:
    """The blood cannot hold more than was injected."""
    if curves.scale == "SUV":
        weight, injected = 1.0, 1000.0
    elif (injected := 1.0 if curves.scale == "FIA/mL" else curves.activity or 0.0) > 0:
        tissue = np.median(np.concatenate([sample.values.mean(axis=0) for sample in curves.sample]))
        is_small = tissue * 1000 * _SMALL_ADULT_KG / injected > _HIGHEST_USUAL_SUV
        weight = curves.weight or (_MOUSE_KG if is_small else _SMALL_ADULT_KG)
    else:
        return
    if (share := least_content(blood, weight) / injected) > 1:
        is_assumed = curves.scale != "SUV" and curves.weight is None
        raise InputError(
            measured.source,
            f"read as {_units(measured)}, the blood would hold over {share:.2g} times the injected activity, so a unit "
            f"is wrong. Give the right one with --blood-units, or correct --activity"
            f"{f'. Give --weight for a body under {weight:g} kg' * is_assumed}.",
        )


def _aligned(
    blood: InputFunction, measured: MeasuredBlood, curves: PetCurves, model: type[PetModel]
) -> tuple[float, float]:
    options = measured.options
    try:
        return align_blood(
            means_by_area(brightest(curves.sample)),
            blood,
            options.delay,
            options.blood_volume,
            by_default=model.corrects_blood,
            units_confirmed=options.blood_units is not None,
        )
    except ScaleError as error:
        raise InputError(
            measured.source,
            f"{error} The blood is read as {_units(measured)} and the tissue as {curves.units}: one of these units "
            "seems wrong. Give or confirm the blood's with --blood-units, or give the tissue's with --units.",
        ) from None


def _units(measured: MeasuredBlood) -> str:
    return " and ".join(dict.fromkeys(table.units for table in measured.tables if table.units))


def _note_alignment(
    record: Record, options: BloodOptions, model: type[PetModel], delay: float, volume: float
) -> dict[str, Setting]:
    by_default = "estimated" if model.corrects_blood else "default"
    origins: dict[object, str] = {None: by_default, "auto": "estimated"}
    record.set("delay", f"{delay * 60:.1f}s", origins.get(options.delay, "given"))
    record.set("blood_volume", round(volume, 4), origins.get(options.blood_volume, "given"))
    record.step(
        f"For the study's mean curve, the input's delay was {delay * 60:.1f} s and the blood volume {volume:.1%}."
    )
    return {
        "delay": Setting(round(delay * 60, 1), "s", "delay"),
        "blood_volume": Setting(round(volume, 4), "", "blood volume"),
    }


def _note_input(record: Record, blood: InputFunction, measured: MeasuredBlood) -> None:
    record.set("blood_units", _units(measured), "given" if measured.options.blood_units else "read")
    with checking(record, BLOOD):
        record.warn(*blood.warnings)
    for sentence in ("The arterial input was integrated exactly over each frame.", *blood.notes):
        record.step(sentence)
    if (share := blood.relative_sd["dv"]) >= 0.001:
        record.step(f"The blood's noise adds {share:.1%} to the standard deviations of DV and Ki, in quadrature.")
    if parent := blood.parent_fraction:
        record.set("parent_fraction_model", parent.model, "estimated", parameters=parent.parameters)


def _note_unused(
    record: Record, measured: MeasuredBlood, blood: InputFunction, recordings: list[Recording], curves: PetCurves
) -> None:
    options = measured.options
    if not options.no_metabolites:
        record.forget("no_metabolites")
    elif has_metabolites(blood.samples):
        record.ignore("no_metabolites", "The blood has a parent fraction or a finished input")
    is_converted = any(own.scale != curves.scale for table in measured.tables for own in table.scales.values())
    if curves.scale == "SUV" and not is_converted:
        for name in ("activity", "weight"):
            if name in record.options:
                record.ignore(name, "Tissue and blood are both in SUV")
    elif curves.activity is None and curves.weight is not None and "weight" in record.options:
        record.ignore("weight", "The injected activity is not known")
    if options.plasma_ratio is not None and not lacks_plasma(blood.samples):
        record.ignore("plasma_ratio", "Plasma was measured throughout")
    if options.dispersion and not any(recording.dispersion for recording in recordings):
        record.ignore("dispersion", "The blood has no raw samples of an autosampler")


def _rows(blood: InputFunction, delay: float, curves: PetCurves) -> list[Row]:
    """The input as the model saw it, in a form that `--blood` reads back."""
    arrived, end = blood.delayed(delay), curves.end
    time = arrived.curve.time
    time = np.unique(np.r_[0, time[(time > 0) & (time < end)], end].round(5))
    columns = {
        "time [s]": time * 60,
        f"AIF [{curves.scale}]": arrived.curve(time),
        f"whole_blood_radioactivity [{curves.scale}]": arrived.whole_blood(time),
    }
    if blood.parent_fraction is not None:
        columns["metabolite_parent_fraction"] = blood.parent_fraction(time - delay)
    columns["injection_start [s]"] = 0 * time
    return [dict(zip(columns, values, strict=True)) for values in np.transpose(list(columns.values())).tolist()]
