"""Therapy curves as wards and dosimetry tools record them: a column for each curve, or a row for each reading."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar, read_sidecars
from tracermap.imaging.tables.account import NOT_UNDERSTOOD, NOT_USED, Account
from tracermap.imaging.tables.cells import check_size
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.headings import LABEL_ROLES, TIME_ROLES, Hints
from tracermap.imaging.tables.layout import Wanted
from tracermap.imaging.tables.series import grouped
from tracermap.imaging.tables.sheet import NO_HINTS, read_sheets
from tracermap.imaging.tables.therapy.grouping import Grouping
from tracermap.imaging.tables.therapy.readings import (
    PROBES,
    Part,
    from_rows,
    measure_of,
    net_curves,
    read_parts,
    view_in,
)
from tracermap.imaging.tables.therapy.times import TherapyTimes, read_times
from tracermap.imaging.units import concentration, factor_to

MOST_READINGS = 200
_REPEATS_AGREE = 0.25
_ROLES = (
    *TIME_ROLES, "zone", *LABEL_ROLES, "injected_activity", "injection", "duration", "distance", "unit", "tracer",
    "background", "number", "weight", "ignore",
)  # fmt: skip
_THERAPY = Wanted(_ROLES, lambda column: column.role in TIME_ROLES, "a time or date column", "time [h]")


@dataclass(frozen=True)
class TherapyCurve:
    name: str
    hours: Array
    values: Array
    measure: str
    """One of `readings.MEASURES`. Readings per gram count as per mL."""
    activity: float | None = None
    """Injected MBq, where the sheet has it."""
    units: str = ""
    """As the sheet or the user wrote them."""
    zero: datetime | None = None
    """The moment that the hours count from, where the sheet or the user has dated it."""
    site: str = ""
    """The labels and the heading that may say what was measured. A patient's name is not among them."""


@dataclass(frozen=True)
class TherapyTable:
    source: str
    curves: list[TherapyCurve]
    sidecar: Sidecar
    files: list[Path]
    notes: list[str]
    """What the user should be warned of."""
    accounts: list[Account]


def read_therapy_table(
    source: Any,
    units: str | None,
    injected_at: float | datetime | None = None,
    date_order: str | None = None,
    hints: Hints = NO_HINTS,
) -> TherapyTable:
    sheets = read_sheets(source, _THERAPY, hints)
    sidecar, files = read_sidecars(Path(source)) if isinstance(source, str | os.PathLike) else ({}, [])
    with_readings = [sheet for sheet in sheets if any(map(_may_be_read, sheet.columns))] or sheets[:1]
    if len(with_readings) < len(sheets):
        with_readings[0].account.warn(f"{len(sheets) - len(with_readings)} of the file's tables hold no readings.")
    curves: list[TherapyCurve] = []
    corrected, has_titles = set[bool](), len({sheet.title for sheet in with_readings}) > 1
    for sheet in with_readings:
        times = read_times(sheet, sidecar, date_order, hints.time_zone, injected_at)
        found, parts = _curves(sheet, times, sidecar, units)
        titled = (replace(c, name=f"{sheet.title} {c.name}", site=f"{sheet.title} {c.site}") for c in found)
        curves += titled if has_titles else found
        corrected |= {part.column.decay == "injection" for part in parts}
    name = sheets[0].source if len(sheets) == 1 else str(source)
    check_size(name, 0, hints.memory_gb, curves=len(curves))
    if len(corrected) > 1:
        raise InputError(name, "only some of its sheets are corrected for decay. Choose among them with --sheet.")
    sidecar = sidecar | {"ImageDecayCorrected": True, "DecayCorrection": "ADMIN"} if True in corrected else sidecar
    accounts = [sheet.account for sheet in with_readings]
    warnings = list(dict.fromkeys(warning for account in accounts for warning in account.all_warnings))
    return TherapyTable(name, _distinctly_named(curves), sidecar, sheets[0].files + files, warnings, accounts)


def _curves(
    sheet: Sheet, times: TherapyTimes, sidecar: Sidecar, units: str | None
) -> tuple[list[TherapyCurve], list[Part]]:
    labels = [column for column in sheet.columns if _is_label(column)]
    dose, activity = _injected_activity(sheet)
    columns = [c for c in sheet.columns if _may_be_read(c) and c not in labels and c is not dose]
    # Where times repeat, a column without a unit beside readings that have one may be a label.
    has_units = any(measure_of(column.stated_units(sidecar)) for column in columns)
    parts = read_parts(sheet, columns, sidecar, units, long=bool(labels) or (has_units and _repeats(times.order)))
    parts, labels = _with_views_in_rows(sheet, parts, labels, times.order)
    grouping = _grouping(sheet, times, labels, parts)
    patients = grouping.patients()
    readings = net_curves(sheet, parts, patients, times.order)
    if any((scale := concentration(part.units)) and scale.per_gram for part in readings.values()):
        sheet.account.warn("The readings are per gram, so each result per mL is that of a gram.")
    has_reading, has_part = (np.isfinite([p.values for p in each]).any(axis=0) for each in (readings.values(), parts))
    is_aside = ~has_reading & (has_part | np.isnan(times.order))
    distances = sheet.with_role("distance")
    people = [c for c in labels if c.role == "patient" and re.search("pat|pt|sub|part|(sur|last|first|family)n", c.key)]
    sites = [cells for cells, _ in grouping.labels if not any(cells is column.filled_down for column in people)]
    curves, patient_of = [], {row: rows for rows in patients.values() for row in rows.tolist()}
    for label, members in grouping.curves().items():
        patient = patient_of[members[0]]
        _require_one_distance(sheet, distances, members)
        if label and is_aside[members].all():
            continue  # these rows only hold a background or the injection
        for name, part in readings.items():
            chosen = members[np.isfinite(part.values[members])]
            title = label if label and len(readings) == 1 and not label.startswith("(") else f"{label} {name}".strip()
            if len(chosen) > MOST_READINGS:
                raise InputError(
                    sheet.source,
                    f"{title!r} has more than the limit of {MOST_READINGS} readings. Average or thin them.",
                )
            hours = times.hours(patient, chosen, is_probe=part.measure in PROBES)
            order = np.argsort(hours, kind="stable")
            given = None if activity is None else _activity_of(sheet, activity, members, patient)
            values, zero = part.values[chosen][order], times.zero(patient)
            _note_repeats(sheet, hours[order], values, chosen[order])
            curve = TherapyCurve(
                title or "whole body", hours[order], values, part.measure, given, str(part.units), zero
            )
            curves.append(replace(curve, site=" ".join([*(cells[members[0]] for cells in sites), name])))
    return curves, list(readings.values())


def _note_repeats(sheet: Sheet, hours: Array, values: Array, rows: Array) -> None:
    if not (again := hours[1:] == hours[:-1]).any():
        return
    sheet.account.note("Readings of one curve at the same time were fitted as repeats.")
    if (unlike := again & (np.abs(np.diff(values)) > _REPEATS_AGREE * np.fmax(values[1:], values[:-1]))).any():
        line = sheet.lines[rows[1:][unlike][0]]
        sheet.account.warn(f"Line {line} repeats a time with another reading. If it is of another curve, label it.")


def _repeats(times: Array) -> bool:
    return bool(np.any(np.diff(times[np.isfinite(times)]) <= 0))


def _may_be_read(column: Column) -> bool:
    measure, _ = measure_of(column.units) or ("", 0)
    is_share = column.role in ("injection", "injected_activity") and measure.startswith("FIA")
    is_named = column.role in (None, "region", "background") or is_share
    return is_named and not column.is_empty and not (column.is_text and not column.units)


def _is_label(column: Column) -> bool:
    """A column named like `kidney` holds readings in a wide table, and says whose they are in a long one."""
    if column.units or column.is_empty or column.role not in ("patient", "cycle", "region"):
        return False
    if column.role != "region" or column.is_text:
        return True
    is_whole = all(re.fullmatch(r"#?[\d-]*", cell) for cell in column.cells)
    is_numbering = re.search("id|n[or]|num|label|side|voi|roi|region", column.key.replace("kidney", ""))
    return is_whole and bool(is_numbering or len(set(column.cells)) < len(column.cells) / 2)


def _injected_activity(sheet: Sheet) -> tuple[Column | None, Array | None]:
    """Its column, and its MBq in each row. An activity that stays the same, or stands beside a probe, is that too."""
    has_probe = any((measure_of(column.units) or "-")[0] in (*PROBES, "counts") for column in sheet.columns)
    count = sum(bool(measure_of(column.units)) for column in sheet.columns)
    for column in sheet.columns:
        is_implied = column.key in ("activity", "dose") and (has_probe or (count > 1 and _stays_the_same(column)))
        is_named = is_implied or re.search("inject|administ", column.key)
        if not column.is_empty and (is_named or column.role in ("injection", "injected_activity")):
            if factor := factor_to(column.units, "MBq"):
                sheet.use(column, "injected activity", column.units)
                return column, sheet.numbers(column) * factor
            if column.role == "injected_activity" and not measure_of(column.units):
                raise sheet.not_understood(f"column {column.name!r} has no unit", "injected activity [MBq]")
    return None, None


def _stays_the_same(column: Column) -> bool:
    cells = column.filled_down
    return 2 * sum(map(str.__eq__, cells, cells[1:])) >= len(cells)


def _activity_of(sheet: Sheet, activity: Array, members: Array, patient: Array) -> float | None:
    """The curve's own, or else its patient's."""
    for rows in (members[activity[members] > 0], patient[activity[patient] > 0]):
        if len(rows) and np.ptp(activity[rows]) > 0.01 * activity[rows[0]]:
            row = rows[np.argmax(activity[rows] != activity[rows[0]])]
            raise sheet.error(
                row, "the injected activity changes within one patient. Add a cycle column, or correct it."
            )
        if len(rows):
            return float(activity[rows[0]])
    return None


def _with_views_in_rows(
    sheet: Sheet, parts: list[Part], labels: list[Column], times: Array
) -> tuple[list[Part], list[Column]]:
    """A label may say that its row is a view or the background."""
    for column in [column for column in sheet.columns if column.role in ("region", None) and column.is_text]:
        meant = {cell: view_in(cell) for cell in set(column.filled_down)}
        views, others = [meant[cell] for cell in column.filled_down], [each for each in labels if each is not column]
        if all(views) and not any(concentration(part.units) for part in parts):
            first_of = np.arange(len(views))
            for rows in grouped([*(each.filled_down for each in others), list(map(str, times))], len(views)).values():
                first_of[rows] = rows[0]
                if len({views[row] for row in rows}) < len(rows):
                    raise sheet.error(rows[-1], "this view was measured twice at one time. Say whose each row is.")
            sheet.use(column, "which view a row is")
            return from_rows(parts, views, first_of), others
        if "background" in views:
            sheet.account.note(f"The rows that {column.name!r} calls background were subtracted from the others.")
            sheet.use(column, "which rows are the background")
            return from_rows(parts, [view if view == "background" else None for view in views], np.empty(0)), labels
    return parts, labels


def _grouping(sheet: Sheet, times: TherapyTimes, labels: list[Column], parts: list[Part]) -> Grouping:
    level = np.fmax.reduce([part.values for part in parts if not part.is_background] or [np.zeros(len(sheet.lines))])
    grouping = Grouping(sheet, np.where(np.isfinite(level), times.order, np.nan), level, times.is_dated)
    for column in labels:
        grouping = grouping.adding(column.filled_down, of_patient=column.role != "region")
        sheet.use(column, "which region it is" if column.role == "region" else "whose it is")
    grouping, read = grouping.with_sections(), {part.column for part in parts}
    unused = [
        c for c in sheet.columns if c not in read and sheet.account.meanings[c.title] in (NOT_USED, NOT_UNDERSTOOD)
    ]
    unknown = [column for column in unused if column.may_be_label]
    for column in [*sheet.with_role("session", "animal", "replicate"), *unknown]:
        if wider := grouping.with_column(column):
            grouping = wider
            sheet.use(column, "which curve it is")
    grouping = grouping.with_injections(times.injections_as_text).with_restarts()
    for column in unknown:
        is_open = sheet.account.meanings[column.title] == NOT_UNDERSTOOD and len(set(column.filled_down)) > 1
        if is_open and column.is_text and grouping.has_close_times():
            raise sheet.not_understood(
                f"its times repeat, and {column.name!r} may tell curves apart or not (ignore)", "patient"
            )
    return grouping


def _require_one_distance(sheet: Sheet, distances: list[Column], members: Array) -> None:
    for column in distances:
        sheet.use(column, "the probe's distance, which must not change")
        if len({column.cells[row] for row in members} - {""}) > 1:
            raise sheet.error(
                members[0], "the probe's distance changes within this series. Correct the readings to one distance."
            )


def _distinctly_named(curves: list[TherapyCurve]) -> list[TherapyCurve]:
    counts, seen = Counter(curve.name for curve in curves), Counter[str]()
    named = []
    for curve in curves:
        seen[curve.name] += 1
        named.append(replace(curve, name=f"{curve.name} ({seen[curve.name]})") if counts[curve.name] > 1 else curve)
    return named
