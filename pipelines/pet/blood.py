"""The input function from the user's blood: its recordings are merged, checked, and aligned with the tissue."""

from dataclasses import dataclass, field, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Setting
from tracermap.kinetics.core.typical import brightest, means_by_area
from tracermap.kinetics.inputs.arterial import input_from_recordings, lacks_plasma, manual_samples
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.noninvasive import image_input, population_input, shows_rise, uses_given_ratio
from tracermap.kinetics.inputs.plausibility import has_metabolites, is_metabolised, least_content
from tracermap.kinetics.inputs.recording import Recording
from tracermap.kinetics.inputs.vascular import ScaleError, align_blood
from tracermap.kinetics.study import PetModel
from tracermap.pipelines.pet.blood_sources import Blood
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.pet.recordings import recordings_of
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


def blood_input(measured: Blood, curves: PetCurves, model: type[PetModel], record: Record) -> StudyInput:
    options, stated = measured.options, {key: value for table in measured.tables for key, value in table.stated.items()}
    curves = replace(curves, activity=curves.activity or stated.get("activity"))
    recordings = recordings_of(measured, curves, record)
    metabolised = False if options.no_metabolites else is_metabolised(curves.tracer or stated.get("tracer", ""))
    with attributed_to(measured.source):
        population, ratio = _population(measured, recordings, curves.end, record), options.plasma_ratio
        if measured.scanned is not None:
            blood = image_input(measured.scanned, recordings, population, curves.end, ratio, metabolised=metabolised)
        elif population is not None:
            blood = population_input(recordings, population, curves.end, ratio, metabolised=metabolised)
        else:
            straight = model.straight_aif
            blood = input_from_recordings(recordings, curves.end, ratio, straight_aif=straight, metabolised=metabolised)
        is_arterial = measured.scanned is None and population is None
        uses_ratio = lacks_plasma(blood.samples) if is_arterial else uses_given_ratio(recordings)
        _check_content(blood, measured, curves)
        delay, volume = _aligned(blood, measured, curves, model)
    _note_input(record, blood, measured)
    _note_unused(record, measured, blood, recordings, curves)
    if ratio is not None and not uses_ratio:
        record.ignore("plasma_ratio", f"Plasma was measured {'throughout' if is_arterial else 'in the samples'}")
    settings = _note_alignment(record, options, model, delay, volume)
    return StudyInput(blood, delay, volume, settings, {"input": _rows(blood, delay, curves)})


def _population(measured: Blood, recordings: list[Recording], end: float, record: Record) -> InputFunction | None:
    """The population's input, if there is a time for it to fill. Its metabolites are treated as the patient's."""
    if (population := measured.population) is None:
        return None
    if measured.scanned.unseen is None if measured.scanned else shows_rise(recordings):
        record.ignore("population_input", "The patient's own blood is known from the injection on")
        return None
    is_corrected = [has_metabolites(manual_samples(each)) for each in (recordings, population.recordings)]
    # A finished input says nothing of whether there were metabolites to correct for.
    is_finished = ["aif" in manual_samples(each) for each in (recordings, population.recordings)]
    own = population.recordings
    if measured.options.no_metabolites and not is_corrected[0]:
        own = [replace(each, columns={k: v for k, v in each.columns.items() if k != "parent_fraction"}) for each in own]
    elif is_corrected[0] != is_corrected[1] and not any(is_finished):
        whose = ("the population's", "the patient's")
        raise InputError(
            population.source,
            f"{whose[is_corrected[0]]} blood has a parent fraction, and {whose[is_corrected[1]]} has none. Give both "
            "one. A table with only times and parent fractions will do as a second --blood.",
        )
    with attributed_to(population.source):
        found = input_from_recordings(own, end, measured.options.plasma_ratio or 1.0, metabolised=False)
    record.warn(*(f"Of the population: {warning}" for warning in found.warnings))
    return found


def _check_content(blood: InputFunction, measured: Blood, curves: PetCurves) -> None:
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


def _aligned(blood: InputFunction, measured: Blood, curves: PetCurves, model: type[PetModel]) -> tuple[float, float]:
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


def _units(measured: Blood) -> str:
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


def _note_input(record: Record, blood: InputFunction, measured: Blood) -> None:
    if measured.tables:
        record.set("blood_units", _units(measured), "given" if measured.options.blood_units else "read")
    with checking(record, BLOOD):
        record.warn(*blood.warnings)
    for sentence in ("The arterial input was integrated exactly over each frame.", *blood.notes):
        record.step(sentence)
    if (share := blood.relative_sd["dv"]) >= 0.001:
        record.note(input_sd=round(share, 5))
        record.step(f"The blood's noise adds {share:.1%} to the standard deviations of DV and Ki, in quadrature.")
    if parent := blood.parent_fraction:
        record.set("parent_fraction_model", parent.model, "estimated", parameters=parent.parameters)


def _note_unused(
    record: Record, measured: Blood, blood: InputFunction, recordings: list[Recording], curves: PetCurves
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
    if not measured.tables and not measured.is_of_a_table:
        for name in ("blood_units", "blood_decay_corrected_to"):
            if getattr(options, name) is not None:
                record.ignore(name, "The blood is the scan's own")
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
