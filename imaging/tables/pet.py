"""Tables of PET frames and regional curves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar, read_json, read_sidecars, read_timeline
from tracermap.imaging.tables.account import NOT_USED, Account
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.frames import FRAME_ROLES, begins_with_origin, frame_limits, frame_times
from tracermap.imaging.tables.headings import ACTIVITY_ROLES, LABEL_ROLES, Hints, is_sexagesimal, role_of
from tracermap.imaging.tables.layout import Wanted
from tracermap.imaging.tables.series import grouped, note_remarks, require_distinct, require_one_subject
from tracermap.imaging.tables.sheet import NO_HINTS, only_sheet, read_sheets
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.imaging.units import concentration, factor_to, parse_unit

_ROLES = (*FRAME_ROLES, "weight", "number", "ignore", *LABEL_ROLES, "unit", "date", "clock")
_FRAMES = Wanted(_ROLES, lambda column: column.role in FRAME_ROLES, "frame_start and frame_end", "frame_start [s]")
_UNCLEAR_FRAMES = "it has one time for each frame, and those do not show where the frames start and end"


@dataclass(frozen=True)
class CurveTable:
    names: list[str]
    values: Array
    """(frames, regions) as written; NaN is missing."""
    units: list[str | None]
    weight: Array | None
    timeline: Timeline
    sidecar: Sidecar
    files: list[Path]
    account: Account


def holds_frame_means(source: Any, hints: Hints) -> bool:
    """Whether a table is one of curves over frames, as `tacs` writes, and not one of blood samples."""
    wanted = Wanted((*_ROLES, *ACTIVITY_ROLES), lambda column: column.role in FRAME_ROLES, "")
    try:
        sheets = read_sheets(source, wanted, hints)
    except InputError:
        return False
    return all(
        sheet.first("start") and sheet.first("end", "duration") and not sheet.with_role("aif", "plasma", "autosampler")
        for sheet in sheets
    )


def read_frames(source: Any) -> tuple[Array, Array]:
    """Frame starts and ends in seconds, from a table, a `.sif`, PMOD's `.acqtimes`, or an array of pairs."""
    return read_frame_table(source, NO_HINTS)[:2]


def read_frame_table(source: Any, hints: Hints) -> tuple[Array, Array, Account]:
    if isinstance(source, np.ndarray | list | tuple):
        source = dict(zip(("frame_start", "frame_end"), np.transpose(source), strict=False))
    sheet, _ = _with_pmod_units(_of_frames(read_sheets(source, _FRAMES, hints)))
    limits = frame_limits(sheet, frame_times(sheet, {}))
    if limits is None:
        raise sheet.not_understood(_UNCLEAR_FRAMES, "frame_end [s]")
    note_remarks(sheet)
    return *limits, sheet.account


def read_curves(source: Any, sidecars: Sequence[Path] = (), hints: Hints = NO_HINTS) -> CurveTable:
    sheet, shared = _with_pmod_units(_of_frames(read_sheets(source, _FRAMES, hints)))
    if isinstance(source, str | os.PathLike):
        sidecar, files = read_sidecars(Path(source), "pet", sidecars)
    else:
        sidecar, files = {key: value for file in sidecars for key, value in read_json(file).items()}, list(sidecars)
    shared, times = shared or sidecar.get("Units"), frame_times(sheet, sidecar)
    labels = [column for column in sheet.with_role("region") if _names_regions(column, times)]
    columns = [column for column in sheet.columns if _may_be_region(sheet, column) and column not in labels]
    if any(concentration(column.units) for column in columns):  # then millimetres or counts are not a region's
        for column in [c for c in columns if parse_unit(c.units or "") and not concentration(c.units)]:
            columns.remove(column)
            sheet.use(column, NOT_USED)
    if not columns:
        raise sheet.not_understood("it has no column of regional values", "putamen [kBq/mL]")
    require_distinct(sheet, [column.name for column in columns])
    weight = sheet.first("weight")
    if labels:
        columns = [_column_of_values(sheet, columns)]
        rows, names, values = _from_long(sheet, labels, columns[0], next(iter(times.values())))
    else:
        rows, names = np.arange(len(sheet.lines)), [column.name for column in columns]
        values = np.column_stack([sheet.readings(column) for column in columns])
        # Regions in different beds have rows of their own, so only one column's times must not start over.
        moments = [each for role, each in times.items() if role != "duration"] or [rows]
        known = np.where(np.isfinite(values[:, 0]), moments[0], np.nan)
        require_one_subject(sheet, known)
        if np.sum(np.diff(np.sort(known)) == 0) > 1:
            raise sheet.not_understood("its frames repeat, so it holds more than one subject, scan or region", "region")
    if begins_with_origin({role: each[rows] for role, each in times.items()}) and not np.nan_to_num(values[0]).any():
        sheet.account.note(f"Line {sheet.lines[rows[0]]} is a point at time zero, and no frame.")
        rows, values = rows[1:], values[1:]
    units = [column.stated_units(sidecar) or shared for column in columns]
    for column, own in zip(columns, units, strict=True):
        sheet.use(column, "the regions' values" if labels else "a region's curve", own)
    if weight is not None:
        sheet.use(weight, "frame weight")
    note_remarks(sheet)
    sidecar = _with_stated_decay(sheet, columns, sidecar, float(np.min(times.get("start", 0))))
    of_frames = replace(sheet, lines=[sheet.lines[row] for row in rows])
    timeline, order = _timeline(of_frames, {role: each[rows] for role, each in times.items()}, sidecar, shared)
    return CurveTable(
        names,
        values[order],
        units * len(names) if labels else units,
        None if weight is None else np.nan_to_num(sheet.numbers(weight))[rows][order],
        timeline,
        sidecar,
        sheet.files + files,
        sheet.account,
    )


def _of_frames(sheets: list[Sheet]) -> Sheet:
    """A workbook may hold the blood too."""
    of_blood = (*ACTIVITY_ROLES, "parent_fraction")
    framed = [sheet for sheet in sheets if sheet.with_role(*FRAME_ROLES[:4])]
    others = [sheet for sheet in sheets if not any(role_of(column.name, of_blood) for column in sheet.columns)]
    sheet = only_sheet([each for each in sheets if each in framed or each in others] or sheets)
    if len(sheets) > 1:
        sheet.account.note("The workbook's tables of blood were not read as curves.")
    return sheet


def _with_pmod_units(sheet: Sheet) -> tuple[Sheet, str | None]:
    """PMOD writes the unit of the values after the second column's name."""
    end = sheet.first("end")
    if end is None or not end.units or factor_to(end.units, "s") or is_sexagesimal(end.units):
        return sheet, None
    return replace(sheet, columns=[replace(c, units=None) if c is end else c for c in sheet.columns]), end.units


def _may_be_region(sheet: Sheet, column: Column) -> bool:
    """A region may be called kidney, as the labels of a long table may, or T where other columns give the times."""
    is_initial = len(column.title) == 1 and column.title.isalpha() and sheet.account.meanings[column.title] == NOT_USED
    is_spare = is_initial and not column.is_text and bool(np.any(np.diff(sheet.numbers(column)) < 0))
    return (column.role in (None, "region") or is_spare) and not (column.is_empty or column.is_text)


def _names_regions(column: Column, times: dict[str, Array]) -> bool:
    time = next(iter(times.values()))
    return column.is_text or (len(np.unique(time)) < len(time) and all(cell.isdigit() for cell in column.filled_down))


def _column_of_values(sheet: Sheet, columns: list[Column]) -> Column:
    """Statistics such as PMOD's have the maximum and others beside the mean."""
    chosen = columns if len(columns) == 1 else [column for column in columns if role_of(column.name, ("value",))]
    if len(chosen) != 1:
        raise sheet.not_understood("it has a row for each region and frame, but no one column of values", "value")
    return chosen[0]


def _from_long(sheet: Sheet, labels: list[Column], column: Column, time: Array) -> tuple[Array, list[str], Array]:
    """A row that has each frame's times, the regions' names, and their values by frame."""
    _, rows, frame_of = np.unique(time, return_index=True, return_inverse=True)
    regions, readings = grouped([label.filled_down for label in labels], len(time)), sheet.readings(column)
    require_one_subject(sheet, np.empty(0))
    if len(rows) * len(regions) > 10 * len(time):
        raise InputError(sheet.source, "its regions do not share their frames. Give each scan a file of its own.")
    values = np.full((len(rows), len(regions)), np.nan)
    for place, (name, members) in enumerate(regions.items()):
        frames, first = np.unique(frame_of[members], return_index=True)
        if len(frames) < len(members):
            raise sheet.error(
                np.delete(members, first)[0],
                f"region {name!r} has this frame twice, so it holds more than one scan. Give each a file of its own.",
            )
        values[frame_of[members], place] = readings[members]
    for label in labels:
        sheet.use(label, "region name")
    return rows, list(regions), values


def _with_stated_decay(sheet: Sheet, columns: list[Column], sidecar: Sidecar, scan_start: float) -> Sidecar:
    decay = sheet.decay(columns, "injection")
    stated = {"ImageDecayCorrected": decay == "scan", "ImageDecayCorrectionTime": scan_start, "DecayCorrection": ""}
    return sidecar | stated if decay else sidecar


def _timeline(sheet: Sheet, times: dict[str, Array], sidecar: Sidecar, units: str | None) -> tuple[Timeline, Array]:
    """With the order of the rows in time. Frames that the table leaves open are a missing fact."""
    order = np.arange(len(sheet.lines))
    if "duration" not in times or len(times) > 1:
        order = np.argsort(next(each for role, each in times.items() if role != "duration"), kind="stable")
    stated = read_timeline(sidecar, sheet.source, (len(order), 1))
    stated = stated.assuming(Decay.INJECTION, "convention for PET tables")
    facts = stated.facts.noting({"units": Fact(units, "the header or sidecar")})
    if "InjectionStart" not in sidecar:
        facts = facts.noting({"injection time": Fact(0.0, "convention: a table's times count from injection")})
        stated = replace(stated, injection=0.0)
    if len(times) == 1 and stated.start is not None and stated.duration is not None:
        sheet.account.note("Its frames' starts and lengths are those of its sidecar.")
        return replace(stated, facts=facts), order
    if (limits := frame_limits(sheet, times)) is None:
        unclear: Fact[Array] = Fact(None, problem=f"{_UNCLEAR_FRAMES}, which frame_start and frame_end would")
        return replace(stated, facts=facts.noting({"frame times": unclear}), start=None, duration=None), order
    start, end = limits
    facts = facts.noting({"frame times": Fact(start, "the table"), "frame durations": Fact(end, "the table")})
    return replace(stated, facts=facts, start=start[order, None], duration=(end - start)[order, None]), order
