"""A therapy study that comes as a table of probe or organ readings."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.time_activity.study import Kind, Schedule
from tracermap.imaging.errors import InputError
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.sidecar import injected_activity, read_timeline
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.tables.therapy import TherapyCurve, read_therapy_table
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.pipelines.options.groups import Reading, Source
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import refuse_for_table
from tracermap.pipelines.tia.curves import TimeActivityCurve
from tracermap.pipelines.tia.options import TableOptions

_LATEST_FIRST_READING = 6.0
"""Hours. By then much may have been excreted, so a first reading no longer stands for all that was injected."""
_WHOLE_BODY = re.compile(r"(whole|total)[ _-]?body|\bwb\b", re.IGNORECASE)
_ORGAN = re.compile(r"liver|thyroid|kidney|spleen|lung|lesion|tumou?r|lobe|remainder|remnant", re.IGNORECASE)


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


def read_table(
    source: Source, reading: Reading, options: TableOptions, record: Record
) -> tuple[list[TimeActivityCurve], Timeline]:
    table = read_therapy_table(source, reading.units, reading.injected_at, options.date_order)
    stated = read_timeline({k: v for k, v in table.sidecar.items() if "Frame" not in k}, table.source, (1, 1))
    given = Overrides(nuclide=reading.nuclide, decay_corrected_to=reading.decay_corrected_to)
    timeline = given.retimed(stated.assuming(Decay.NONE, "convention for therapy tables"), (1, 1))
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
    curves = []
    for read in table.curves:
        present = read.values * np.exp(-removed_rate * (read.hours * 3600 - reference_s))
        injected = reading.activity or read.activity or (in_sidecar and in_sidecar / 1e6)
        curves.append(_curve(replace(read, values=present, activity=injected), options.kind, timeline, record))
    if not all(curve.is_fraction for curve in curves):
        record.warn("No injected activity was given, so there is TIA but no TIAc. See --activity.")
    return curves, timeline


def _curve(read: TherapyCurve, kind: str, timeline: Timeline, record: Record) -> TimeActivityCurve:
    hours, values, source = read.hours, read.values, timeline.facts.source
    per_ml, probe = read.measure.endswith("/mL"), read.measure in ("cps", "uSv/h")
    is_fraction = not read.measure.startswith("MBq") or read.activity is not None
    if read.measure.startswith("MBq") and read.activity:
        values = values / read.activity
    if not len(hours):
        return TimeActivityCurve(read.name, Schedule(hours), values, is_fraction, per_ml, read.activity)
    if probe:
        first = values[hours == hours[0]].mean()
        if hours[0] > _LATEST_FIRST_READING or not first > 0:
            record.warn(
                f"{read.name} has no positive reading within {_LATEST_FIRST_READING:g} h of injection to scale the "
                "others to."
            )
            return TimeActivityCurve(read.name, Schedule(hours[:0]), values[:0], injected_mbq=read.activity)
        record.step("Probe readings were scaled to the first, which was taken to hold all that was injected.")
        values = values / first * np.exp(-timeline.decay_rate * 3600 * hours[0])
    if is_fraction and not per_ml and np.median(values[:3]) > 1.5:
        raise InputError(
            source,
            f"{read.name!r} holds {values.max():.3g} times the injected activity. Check its units and --activity.",
        )
    whole = (
        is_fraction
        and not per_ml
        and (kind == "whole-body" or (kind == "auto" and (probe or _is_whole_body(read, values[0]))))
    )
    if kind == "whole-body" and not whole:
        raise InputError("--kind", "a whole-body curve must be a fraction of the injected activity. Give --activity.")
    # Exactly 1 with others that scatter means that the user has scaled to the first reading.
    relative = probe or (values[0] == 1 and hours[0] <= _LATEST_FIRST_READING)
    schedule = Schedule(hours, Kind.ORGAN if not whole else Kind.RELATIVE if relative else Kind.WHOLE_BODY)
    return TimeActivityCurve(read.name, schedule, values, is_fraction, per_ml, read.activity)


def _is_whole_body(read: TherapyCurve, first: float) -> bool:
    """By its name if that tells, and otherwise by holding nearly everything soon after the injection."""
    if _WHOLE_BODY.search(read.name) or _ORGAN.search(read.name):
        return not _ORGAN.search(read.name)
    return bool(first > 0.75 and read.hours[0] <= _LATEST_FIRST_READING)
