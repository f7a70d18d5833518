"""Blood files brought to the image's clock, units and decay reference, and made into the input function."""

from dataclasses import dataclass, field, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import blood_clock, read_correction
from tracermap.imaging.tables.pet import BloodTable, dispersion_constant, read_blood
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Correction, Decay, Timeline
from tracermap.kinetics.core.contract import Setting
from tracermap.kinetics.core.typical import brightest, means_by_area
from tracermap.kinetics.inputs.arterial import input_from_recordings, lacks_plasma
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.recording import Recording
from tracermap.kinetics.inputs.vascular import ScaleError, align_blood
from tracermap.kinetics.study import PetModel
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to

_ARRIVAL_S = (-20, 240)
"""When, after injection, blood can reach half its peak."""


@dataclass(frozen=True)
class StudyInput:
    """An input as it was measured, how it reaches the tissue, and what a result keeps of that."""

    measured: InputFunction
    delay: float = 0.0
    blood_volume: float = 0.0
    settings: dict[str, Setting] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)


def blood_input(options: BloodOptions, curves: PetCurves, model: type[PetModel], record: Record) -> StudyInput:
    tables = [read_blood(source, options.blood_units) for source in options.blood]
    names, zero = ", ".join(table.source for table in tables), _clock_offset(tables, curves, record)
    recordings = [_recording(table, zero, options, curves, record) for table in tables]
    with attributed_to(names):
        blood = input_from_recordings(recordings, curves.end, options.plasma_ratio, straight_aif=model.straight_aif)
        _note_input(record, blood, tables, units_given=options.blood_units is not None)
        _note_unused(record, options, blood, recordings)
        typical = means_by_area(brightest(curves.sample))
        try:
            delay, volume = align_blood(
                typical, blood, options.delay, options.blood_volume, by_default=model.corrects_blood
            )
        except ScaleError as error:
            units = " and ".join(dict.fromkeys(table.units for table in tables if table.units))
            raise InputError(
                names,
                f"{error} The blood is read as {units} and the tissue as {curves.units}: one of these units is wrong. "
                "Give the right one with --blood-units or --units.",
            ) from None
    by_default = "estimated" if model.corrects_blood else "default"
    origins: dict[object, str] = {None: by_default, "auto": "estimated"}
    record.set("delay", f"{delay * 60:.1f}s", origins.get(options.delay, "given"))
    record.set("blood_volume", round(volume, 4), origins.get(options.blood_volume, "given"))
    record.step(
        f"For the study's mean curve, the input's delay was {delay * 60:.1f} s and the blood volume {volume:.1%}."
    )
    settings = {
        "delay": Setting(round(delay * 60, 1), "s", "delay"),
        "blood_volume": Setting(round(volume, 4), "", "blood volume"),
    }
    return StudyInput(blood, delay, volume, settings, {"input": _rows(blood, delay, curves.end)})


def _note_input(record: Record, blood: InputFunction, tables: list[BloodTable], *, units_given: bool) -> None:
    record.set("blood_units", tables[0].units, "given" if units_given else "read")
    record.warn(*blood.warnings)
    unused = [name for table in tables for name in table.unused]
    if unused and not blood.samples.keys() & {"aif", "parent_fraction"}:
        record.warn(
            f"These blood columns were not used: {', '.join(unused[:10])}. "
            "Name a parent fraction metabolite_parent_fraction."
        )
    for sentence in ("The arterial input was integrated exactly over each frame.", *blood.notes):
        record.step(sentence)
    if (share := blood.relative_sd["dv"]) >= 0.001:
        record.step(f"The blood's noise adds {share:.1%} to the standard deviations of DV and Ki, in quadrature.")
    if parent := blood.parent_fraction:
        record.set("parent_fraction_model", parent.model, "estimated", parameters=parent.parameters)


def _note_unused(record: Record, options: BloodOptions, blood: InputFunction, recordings: list[Recording]) -> None:
    if options.plasma_ratio is not None and not lacks_plasma(blood.samples):
        record.ignore("plasma_ratio", "Plasma was measured throughout")
    if options.dispersion and not any(recording.dispersion for recording in recordings):
        record.ignore("dispersion", "The blood has no raw samples of an autosampler")


def _rows(blood: InputFunction, delay: float, end: float) -> list[Row]:
    """The input as the model saw it, in a form that `--blood` reads back."""
    arrived = blood.delayed(delay)
    time = arrived.curve.time
    time = np.unique(np.r_[0, time[(time > 0) & (time < end)], end].round(5))
    columns = {
        "time [s]": time * 60,
        "AIF [Bq/mL]": arrived.curve(time),
        "whole_blood_radioactivity [Bq/mL]": arrived.whole_blood(time),
    }
    if blood.parent_fraction is not None:
        columns["metabolite_parent_fraction"] = blood.parent_fraction(time - delay)
    columns["injection_start [s]"] = 0 * time
    return [dict(zip(columns, values, strict=True)) for values in np.transpose(list(columns.values())).tolist()]


def _clock_offset(tables: list[BloodTable], curves: PetCurves, record: Record) -> float:
    """The injection on the blood's clock: BIDS counts from TimeZero, and other tables from injection."""
    injection = blood_clock(curves.sidecar, curves.source)
    tables = [table for table in tables if table.injection is None]
    if not injection or not tables:
        return 0.0
    rises = [
        table.seconds[values >= np.nanmax(values) / 2].min()
        for table in tables
        for name, values in table.columns.items()
        if name != "parent_fraction"
    ]
    # Where both clocks are possible, the sidecar's word stands.
    possible = [zero for zero in (injection, 0.0) if _ARRIVAL_S[0] <= min(rises, default=0) - zero <= _ARRIVAL_S[1]]
    zero = (possible or [injection])[0]
    record.set(
        "blood_times_count_from", "TimeZero of the sidecar" if zero else "injection", "read" if zero else "estimated"
    )
    return zero


def _recording(table: BloodTable, zero: float, options: BloodOptions, curves: PetCurves, record: Record) -> Recording:
    """`zero` is the injection on the blood's clock, unless the table has its own."""
    record.add_input("blood", table.files)
    zero = zero if table.injection is None else table.injection
    factor = _to_injection(table, zero, options.blood_decay_corrected_to, curves.timeline, record)
    columns = {name: values * (1 if name == "parent_fraction" else factor) for name, values in table.columns.items()}
    recording, given = Recording((table.seconds - zero) / 60, columns), options.dispersion
    if not recording.is_continuous or "aif" in columns or (table.sidecar.get("DispersionCorrected") and given is None):
        return recording
    constant = dispersion_constant(table, curves.sidecar) if given is None else given
    if constant is None:
        record.warn(
            "The autosampler's dispersion was left in, since no constant is stated. It matters for K1; "
            "see --dispersion."
        )
        return recording
    record.set("dispersion", f"{constant:g}s", "read" if given is None else "given")
    return replace(recording, dispersion=constant / 60)


def _to_injection(table: BloodTable, zero: float, given: str | None, scan: Timeline, record: Record) -> Array | float:
    """The factor that makes the samples decay-corrected to injection."""
    stated = read_correction(table.sidecar, table.source, (1, 1)).value
    if table.sidecar.get("DecayCorrected") is False:
        stated = Correction(Decay.NONE)
    decay, time = stated or (None, None)
    since: Array | float
    if given == "none" or (not given and decay is Decay.NONE):
        since, words = table.seconds - zero, "none"
    elif given == "scan":
        since, words = scan.since_injection()[0].min(), "scan start"
    elif given == "injection" or decay is Decay.INJECTION:
        since, words = 0.0, "injection"
    else:
        since = (0.0 if time is None else float(time.min())) - zero
        words = f"{since:+g} s from injection" if since else "injection"
    record.set("blood_decay_corrected_to", words, "given" if given else "read" if stated else "default")
    return np.asarray(np.exp(scan.decay_rate * since)) if np.any(since) else 1.0
