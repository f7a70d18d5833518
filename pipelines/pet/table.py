"""A PET study that comes as a table of regional curves."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region, choose
from tracermap.imaging.sidecar import Sidecar, injected_activity, tracer_name
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.pet import read_curves, read_frames
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.units import concentration
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.gaps import emptied
from tracermap.pipelines.options.groups import ReadingFrames, Source
from tracermap.pipelines.options.job import require
from tracermap.pipelines.pet.curves import CurveGroup, PetCurves, frames_of, frames_until
from tracermap.pipelines.pet.faulty_frames import table_without_faults
from tracermap.pipelines.pet.recordings import MeasuredBlood
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import overrides_of
from tracermap.pipelines.tables import ask_about_decay, note_tables


def table_among(sources: Sequence[Source], frames: Source) -> Source | None:
    """The table, if that is what the sources are. A bare array of curves becomes one."""
    source = sources[0]
    if isinstance(source, np.ndarray) and source.ndim < 3:
        start, end = read_frames(require(frames, "frames= for an array of curves"))
        curves = np.reshape(source, (len(source), -1)).T
        source = {"frame_start": start, "frame_end": end} | {str(n): curve for n, curve in enumerate(curves, start=1)}
    if not is_table(source):
        return None
    if len(sources) > 1:
        raise InputError(sources[1], "only one table can be fitted at a time. Give blood with --blood.")
    return source


def read_table(
    source: Source,
    reading: ReadingFrames,
    reference: Source,
    end: float | None,
    hints: Hints,
    record: Record,
    *,
    blood: MeasuredBlood,
    drop_faulty: bool,
) -> PetCurves:
    table, overrides = read_curves(source, [Path(path) for path in reading.sidecar], hints), overrides_of(reading)
    note_tables(record, "curve", [table.account])
    if table.timeline.zero is None and blood.injected_at and any(each.clock_zeros for each in blood.tables):
        overrides = replace(overrides, injected_at=None)  # it is the blood's clock that it sets
    timeline = overrides.retimed(table.timeline, (len(table.values), 1))
    if reading.units is not None:
        timeline = replace(timeline, facts=timeline.facts.overriding("units", "--units", table.units[0]))
    units = [reading.units or stated for stated in table.units]
    scale, factors = _common_scale(units, timeline, record, required=bool(blood.tables) or reading.units is not None)
    frames, kept = _frames(timeline, table.weight, end)
    values = _without_lost_cells((table.values * factors * timeline.to_injection())[kept], record)
    chosen = [] if reference is None else _reference_columns(str(reference), table.names, timeline.facts.source)
    if drop_faulty:
        values = table_without_faults(Curves(values, frames), kept, table.names, chosen, record)
    groups = _groups(values, frames, timeline)
    record.add_input("curves", table.files)
    record.add_facts(timeline, units=units[0])
    if timeline.facts.origins["decay reference"].startswith("convention"):
        ask_about_decay(timeline.facts.source, [table.account], "injection", "--decay-corrected-to")
        record.step("The table's curves were taken to be decay-corrected to injection, as is the convention.")
    return PetCurves(
        timeline,
        table.sidecar,
        units[0] or "",
        table.names,
        groups,
        [sample_of(groups)],
        _mean_curve(values[:, chosen], frames) if chosen else None,
        max(float(group.curves.timing.end[-1]) for group in groups),
        tracer=tracer_name(table.sidecar, timeline.facts.source),
        scale=scale,
        activity=reading.activity * 1e6 if reading.activity else injected_activity(table.sidecar, source),
        weight=reading.weight or _body_weight(table.sidecar),
    )


def _body_weight(sidecar: Sidecar) -> float | None:
    weight = sidecar.get("BodyWeight")
    return float(weight) if isinstance(weight, int | float) and weight > 0 else None


def _common_scale(
    units: list[str | None], timeline: Timeline, record: Record, *, required: bool
) -> tuple[str, list[float]]:
    """The scale of all curves, and each one's factor to it. Without blood, they may be in any one unit."""
    found = {each: concentration(each) for each in units}
    scales = {own and own.scale for own in found.values()}
    if (None in scales and (required or len(found) > 1)) or len(scales) > 1:
        odd = next((each for each, own in found.items() if own is None), " and ".join(map(str, found)))
        raise timeline.facts.missing("units", f"the units {odd!r} are not an activity concentration" if odd else "")
    if required and any(own and own.per_gram for own in found.values()):
        record.step("The tissue's curves are per gram, so its DV, K1 and Ki are per gram too.")
    return scales.pop() or "", [own.factor if (own := found[each]) else 1 for each in units]


def _frames(timeline: Timeline, weight: Array | None, limit: float | None) -> tuple[Frames, Array]:
    """The frames that are used, and their rows in the table."""
    if timeline.start is None or timeline.duration is None:
        raise timeline.facts.missing("frame times")
    start = timeline.start[:, 0] - timeline.injected()
    end = start + timeline.duration[:, 0]
    kept = frames_until(limit, end, timeline.facts.source)
    frames = frames_of(start, end, timeline, weight).select(kept)
    if frames.weight is not None and not (frames.weight.min() >= 0 and np.count_nonzero(frames.weight) > 1):
        raise InputError(timeline.facts.source, "its weight column is negative or empty. Correct it, or remove it.")
    return frames, kept


def _without_lost_cells(values: Array, record: Record) -> Array:
    if (lost := emptied(values)).any():
        record.warn(f"{lost.sum()} cells are exactly zero after tracer has arrived, and were taken as missing.")
    return np.where(lost, np.nan, values)


def _groups(values: Array, frames: Frames, timeline: Timeline) -> list[CurveGroup]:
    """The columns, grouped by which frames they have."""
    patterns, pattern_of = np.unique(np.isfinite(values), axis=1, return_inverse=True)
    groups = []
    for index, known in enumerate(patterns.T):
        if known.any():
            own, members = frames.select(known), np.flatnonzero(pattern_of.ravel() == index)
            # Rows may overlap in time, as when regions lie in different beds, but one column's rows may not.
            Timeline(timeline.facts, own.start[:, None] * 60, own.duration[:, None] * 60, 0.0).since_injection()
            groups.append(CurveGroup(Curves(values[np.ix_(known, members)], own), members, np.ones(len(members))))
    if not groups:
        raise InputError(timeline.facts.source, "it has no values in the frames that are used. Check it, and --end.")
    return groups


def sample_of(groups: list[CurveGroup]) -> Curves[Frames]:
    """The curves that a table's model is prepared from."""
    curves = max((group.curves for group in groups), key=lambda curves: curves.values.size)
    filled = np.any(curves.values > 0, axis=0)
    return curves.with_values(curves.values[:, filled]) if filled.any() else curves


def _reference_columns(wanted: str, names: list[str], source: str) -> list[int]:
    columns = [Region(name, -1, (), np.empty(0)) for name in names]
    return [names.index(column.name) for column in choose(columns, wanted, source)]


def _mean_curve(values: Array, frames: Frames) -> Curves[Frames]:
    curve = values.mean(axis=1)
    return Curves(curve[np.isfinite(curve), None], frames.select(np.isfinite(curve)))
