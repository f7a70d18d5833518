"""A therapy study that comes as a table of probe or organ readings."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.time_activity.study import Kind, Schedule
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.sidecar import injected_activity, read_timeline, tracer_name
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.tables.therapy import TherapyCurve, TherapyTable, read_therapy_table
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import refuse_for_table
from tracermap.pipelines.tables import ask_about_decay, hints_of, note_tables, note_unused_hints
from tracermap.pipelines.tia.curves import MOST_HELD, PROBE_UNITS, TimeActivityCurve, check_injected
from tracermap.pipelines.tia.names import names_blood, names_organ, names_thyroid_uptake, names_whole_body
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.surrogates import as_therapy, decay_swap

_LATEST_FIRST_READING = 6.0
"""Hours. By then much may have been excreted, so a first reading no longer stands for all that was injected."""
_UNCALIBRATED = (
    "{name!r} is in {units}, which has no calibration, and by its name, heading or --kind it is not the whole body, so "
    "it has no TIAc. Convert it to MBq, %IA or kBq/mL or, if it is a whole-body probe's, name it so."
)


def table_among(sources: Sequence[Source], hours: Sequence[float] | None) -> Source | None:
    """The table, if that is what the sources are. A bare array of readings becomes one."""
    source = sources[0]
    if isinstance(source, np.ndarray) and source.ndim < 3:
        columns = {f"curve {n}": curve for n, curve in enumerate(np.reshape(source, (len(source), -1)).T, start=1)}
        source = {"time [h]": require(hours, "times="), **columns}
    elif is_table(source):
        refuse_for_table(times=hours)
    else:
        return None
    if len(sources) > 1:
        raise InputError(sources[1], "only one table can be fitted at a time. Put all curves in one.")
    return source


def read_table(source: Source, options: TiaOptions, record: Record) -> tuple[list[TimeActivityCurve], Timeline, str]:
    """The curves, their timeline, and the agent's name if a sidecar states it."""
    reading, hints = options.reading, hints_of(options.tables, options.computing.memory)
    table = read_therapy_table(source, reading.units, reading.injected_at, options.table.date_order, hints)
    note_tables(record, "therapy", table.accounts)
    note_unused_hints(record, hints)
    stated = read_timeline({k: v for k, v in table.sidecar.items() if "Frame" not in k}, table.source, (1, 1))
    given = Overrides(nuclide=reading.nuclide, decay_corrected_to=reading.decay_corrected_to)
    timeline = given.retimed(stated.assuming(Decay.NONE, "convention for therapy tables"), (1, 1))
    if stated.decay is None and reading.decay_corrected_to is None:
        ask_about_decay(table.source, table.accounts, "none", "--decay-corrected-to")
    if stated.decay is None:
        _check_thyroid_uptake(table, timeline, record, is_told=reading.decay_corrected_to is not None)
    record.add_input("curves", table.files)
    record.add_facts(timeline)
    record.warn(*table.notes)
    corrected = timeline.decay is Decay.INJECTION or (timeline.decay is Decay.TIME and not reading.decay_corrected_to)
    record.step(
        "Physical decay, which the table had removed, was put back."
        if corrected
        else "The table was taken to hold the activity present at each reading."
    )
    reference_s = 0 if timeline.decay_time is None else timeline.decay_time.min() - (timeline.injection or 0)
    removed_rate, in_sidecar = timeline.decay_rate * corrected, injected_activity(table.sidecar, table.source)
    therapy, curves = as_therapy(timeline, options.predict, record), []
    for read in table.curves:
        present = read.values * np.exp(-removed_rate * (read.hours * 3600 - reference_s))
        injected = reading.activity or read.activity or (in_sidecar and in_sidecar / 1e6)
        check_injected(injected, "--activity" if reading.activity else table.source)
        curve = _curve(replace(read, values=present, activity=injected), options.table.kind, timeline, record)
        swapped = curve.values * decay_swap(timeline, options.predict, curve.schedule.hours)
        unscaled = None if len(swapped) else _for_release(read, present, options)
        curves.append(replace(curve, values=swapped, read=read, unscaled=unscaled))
    if not any(len(curve.values) for curve in curves) and (
        parts := [c for c in table.curves if _lacks_scale(c, options.table.kind)]
    ):
        raise InputError(table.source, _UNCALIBRATED.format(name=parts[0].name, units=parts[0].units))
    if not all(curve.is_fraction for curve in curves):
        record.warn("No injected activity was given, so there is TIA but no TIAc. See --activity.")
    return curves, therapy, tracer_name(table.sidecar, table.source)


def _for_release(read: TherapyCurve, present: Array, options: TiaOptions) -> TimeActivityCurve | None:
    """A limit in the probe's own unit needs no reading of all that was injected."""
    if read.measure not in PROBE_UNITS or options.release_limit is None or options.release_limit.units != read.measure:
        return None
    if _lacks_scale(read, options.table.kind) or not (len(present) and present[0] > 0):
        return None
    schedule = Schedule(read.hours, Kind.RELATIVE)
    return TimeActivityCurve(read.name, schedule, present / present[0], probe_scale=float(present[0]), read=read)


def _check_thyroid_uptake(table: TherapyTable, timeline: Timeline, record: Record, *, is_told: bool) -> None:
    """Uptake is counted against a standard that decays along with it, so most sheets have the decay removed."""
    is_iodine = (timeline.nuclide or "").startswith("I-")
    in_percent = [read for read in table.curves if read.measure == "FIA" and re.search("%|percent", read.units.lower())]
    uptake = next((read for read in in_percent if names_thyroid_uptake(read.site, is_iodine=is_iodine)), None)
    if uptake is None:
        return
    other = next((read for read in table.curves if not read.measure.startswith("FIA")), None)
    shared = (
        other and f"It applies to every curve, so if {other.name!r} is as measured, put that in a table of its own."
    )
    if not is_told:
        raise InputError(
            table.source,
            f"{uptake.name!r} is an uptake in percent, which is usually corrected for decay. Give "
            "--decay-corrected-to injection if it was counted against a standard, or --decay-corrected-to none if it "
            f"is the activity present. {shared or ''}".strip(),
        )
    if shared and timeline.decay is Decay.INJECTION:
        record.warn(f"--decay-corrected-to was given for a table with thyroid uptake. {shared}")


def _lacks_scale(read: TherapyCurve, kind: str) -> bool:
    """Only the whole body is known to hold all that was injected at a probe's first reading."""
    is_part = kind in ("blood", "organ") or names_blood(read.site) or (kind == "auto" and names_organ(read.site))
    return read.measure in PROBE_UNITS and is_part


def _curve(read: TherapyCurve, kind: str, timeline: Timeline, record: Record) -> TimeActivityCurve:
    hours, values = read.hours, read.values
    per_ml, probe = read.measure.endswith("/mL"), read.measure in PROBE_UNITS
    is_fraction = not read.measure.startswith("MBq") or read.activity is not None
    empty = TimeActivityCurve(read.name, Schedule(hours[:0]), values[:0], is_fraction, per_ml, read.activity)
    if not len(hours):
        return empty
    if _lacks_scale(read, kind):
        record.warn(_UNCALIBRATED.format(name=read.name, units=read.units))
        return empty
    scale = read.activity if read.measure.startswith("MBq") and read.activity else 1.0
    if probe:
        first = values[hours == hours[0]].mean()
        if hours[0] > _LATEST_FIRST_READING or not first > 0:
            record.warn(
                f"{read.name} has no positive reading within {_LATEST_FIRST_READING:g} h of injection to scale the "
                "others to, so it has no TIAc."
            )
            return empty
        record.step("Probe readings were scaled to the first, which was taken to hold all that was injected.")
        scale = first / np.exp(-timeline.decay_rate * 3600 * hours[0])
    values = values / scale
    # One high reading of a probe is a wild one, which the fit can leave out. It says nothing of the units.
    if is_fraction and not per_ml and (np.median(values[:3]) if probe else values.max()) > MOST_HELD:
        raise InputError(
            timeline.facts.source,
            f"{read.name!r} holds {values.max():.3g} times the injected activity. Check its units and --activity.",
        )
    schedule = Schedule(hours, _kind(read, kind, values[0], can_be_whole=is_fraction and not per_ml))
    return replace(empty, schedule=schedule, values=values, probe_scale=float(scale) if probe else None)


def _kind(read: TherapyCurve, given: str, first: float, *, can_be_whole: bool) -> Kind:
    """By its name if that tells, and otherwise the whole body by holding nearly everything soon after the injection."""
    if given == "blood" or (given != "organ" and names_blood(read.site)):
        return Kind.BLOOD
    if given == "whole-body" and not can_be_whole:
        raise InputError("--kind", "a whole-body curve must be a fraction of the injected activity. Give --activity.")
    probe, is_early = read.measure in PROBE_UNITS, read.hours[0] <= _LATEST_FIRST_READING
    looks_whole = not names_organ(read.site) and (probe or names_whole_body(read.site) or (first > 0.75 and is_early))
    if given == "whole-body" or (given == "auto" and can_be_whole and looks_whole):
        # Exactly 1 with others that scatter means that the user has scaled to the first reading.
        return Kind.RELATIVE if probe or (first == 1 and is_early) else Kind.WHOLE_BODY
    return Kind.ORGAN
