"""Blood files brought to the image's clock, units and decay reference, and made into the input function."""

from dataclasses import dataclass, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import blood_clock, read_timeline
from tracermap.imaging.tables.pet import BloodTable, dispersion_constant, read_blood
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Decay, Facts
from tracermap.imaging.units import factor_to, quantity, split_quantity
from tracermap.kinetics.blood import BloodInput, build_input
from tracermap.kinetics.model import ModelError
from tracermap.kinetics.recording import Recording
from tracermap.kinetics.study import PetModel, Study
from tracermap.kinetics.vascular import check_clocks, check_scale, estimate_delay_and_volume
from tracermap.pipelines.options import PetOptions
from tracermap.pipelines.pet.data import PetData
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import blaming

_ARRIVAL_S = (-20, 240)
"""When, after injection, blood can reach half its peak."""
_LONGEST_DELAY_MIN = 1.05


@dataclass(frozen=True)
class Arterial:
    measured: BloodInput
    delay: float
    volume: float

    def rows(self, end: float) -> list[Row]:
        """The input as the model saw it, in a form that `--blood` reads back."""
        arrived = self.measured.delayed(self.delay)
        time = arrived.plasma.time
        time = np.unique(np.r_[0, time[(time > 0) & (time < end)], end].round(5))
        columns = {
            "time [s]": time * 60,
            "AIF [Bq/mL]": arrived.plasma(time),
            "whole_blood_radioactivity [Bq/mL]": arrived.whole_blood(time),
        }
        if arrived.parent_fraction is not None:
            columns["metabolite_parent_fraction"] = arrived.parent_fraction(time - self.delay)
        columns["injection_start [s]"] = 0 * time
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def prepare_blood(options: PetOptions, data: PetData, record: Record, model: type[PetModel]) -> Arterial:
    tables = [read_blood(source, options.blood_units) for source in options.blood]
    names = ", ".join(table.source for table in tables)
    zero = _clock_offset(tables, data, record)
    recordings = [
        _recording(table, zero if table.injection is None else table.injection, options, data, record)
        for table in tables
    ]
    with blaming(names):
        blood = build_input(recordings, data.end, options.plasma_ratio, straight_aif=model.straight_aif)
    record.set("blood_units", tables[0].units, "given" if options.blood_units else "read")
    record.warn(*blood.warnings)
    if not blood.samples.keys() & {"aif", "parent_fraction"} and (
        unused := [name for table in tables for name in table.unused]
    ):
        record.warn(
            f"These blood columns were not used: {', '.join(unused[:10])}. "
            "Name a parent fraction metabolite_parent_fraction."
        )
    record.step("The arterial input was integrated exactly over each frame.")
    for note in blood.notes:
        record.step(note)
    if blood.parent_fraction is not None:
        record.set(
            "parent_fraction_model",
            blood.parent_fraction.model,
            "estimated",
            parameters=blood.parent_fraction.parameters,
        )

    typical = Study(data.sample).typical
    if options.delay in (None, "auto"):
        with blaming(names):
            check_clocks(typical, blood)
    try:
        check_scale(typical, blood)
    except ModelError as error:
        units = " and ".join(dict.fromkeys(table.units for table in tables if table.units))
        raise InputError(
            names,
            f"{error} The blood is read as {units} and the tissue as {data.units}: one of these units is wrong. "
            "Give the right one with --blood-units or --units.",
        ) from None
    default = "auto" if model.corrects_blood else None
    wanted = {"delay": options.delay or default, "blood_volume": options.blood_volume or default}
    delay, volume = _delay(wanted["delay"]), _volume(wanted["blood_volume"])
    if delay is None or volume is None:
        delay, volume = estimate_delay_and_volume(typical, blood, delay, volume)
    if wanted["delay"] == "auto" and abs(delay) > _LONGEST_DELAY_MIN:
        raise InputError(
            names,
            f"blood and tissue rise over {abs(delay) * 60:.0f} s apart, so their clocks disagree. "
            "Check the injection time, or give --delay.",
        )
    for name, value in (("delay", f"{delay * 60:.1f}s"), ("blood_volume", round(volume, 4))):
        record.set(
            name, value, "estimated" if wanted[name] == "auto" else "given" if getattr(options, name) else "default"
        )
    record.step(f"The input was delayed by {delay * 60:.1f} s, and blood made up {volume:.1%} of the tissue.")
    return Arterial(blood, delay, volume)


def _delay(text: str | None) -> float | None:
    return None if text == "auto" else 0.0 if text is None else quantity(text, "s", "--delay", positive=False) / 60


def _volume(text: str | None) -> float | None:
    if text in (None, "auto"):
        return None if text else 0.0
    value, unit = split_quantity(text) or (-1.0, "")
    value *= factor_to(unit or "1", "1") or np.nan
    if not 0 <= value < 0.95:
        raise InputError("--blood-volume", f"{text!r} is not auto or a fraction below 1. Write it like 0.05 or 5%.")
    return value


def _clock_offset(tables: list[BloodTable], data: PetData, record: Record) -> float:
    """The injection on the blood's clock: BIDS counts from TimeZero, and other tables from injection."""
    injection = blood_clock(data.sidecar, data.source)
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


def _recording(table: BloodTable, zero: float, options: PetOptions, data: PetData, record: Record) -> Recording:
    record.add_input("blood", table.files)
    seconds, timeline = table.seconds - zero, data.timeline
    stated = read_timeline({k: v for k, v in table.sidecar.items() if "Decay" in k}, Facts(table.source), (1, 1))
    if table.sidecar.get("DecayCorrected") is False:
        stated.decay = Decay.NONE
    given = options.blood_decay_corrected_to
    since: Array | float
    if given == "none" or (not given and stated.decay is Decay.NONE):
        since, words = seconds, "none"
    elif given == "scan":
        since, words = timeline.since_injection()[0].min(), "scan start"
    elif given == "injection" or stated.decay is Decay.INJECTION:
        since, words = 0.0, "injection"
    else:
        since = (0.0 if stated.decay_time is None else float(stated.decay_time.min())) - zero
        words = f"{since:+g} s from injection" if since else "injection"
    record.set("blood_decay_corrected_to", words, "given" if given else "read" if stated.decay else "default")
    factor = np.exp(timeline.decay_rate * since) if np.any(since) else 1.0
    columns = {name: values * (1 if name == "parent_fraction" else factor) for name, values in table.columns.items()}
    recording = Recording(seconds / 60, columns)
    if (
        not recording.is_continuous
        or "aif" in columns
        or (table.sidecar.get("DispersionCorrected") and not options.dispersion)
    ):
        return recording
    constant = dispersion_constant(table, data.sidecar)
    if options.dispersion is not None:
        constant = quantity(options.dispersion, "s", "--dispersion", positive=False)
    if constant is None:
        record.warn(
            "The autosampler's dispersion was left in, since no constant is stated. It matters for K1; "
            "see --dispersion."
        )
        return recording
    record.set("dispersion", f"{constant:g}s", "given" if options.dispersion else "read")
    return replace(recording, dispersion=constant / 60)
