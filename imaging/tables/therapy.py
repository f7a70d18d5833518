"""Therapy curves as wards and dosimetry tools record them: a column for each curve, or a row for each reading."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar, read_sidecars
from tracermap.imaging.tables.clock import read_clock
from tracermap.imaging.tables.pet import require_distinct, stated_units
from tracermap.imaging.tables.sheet import Column, Sheet, key_of, read_sheet
from tracermap.imaging.units import factor_to

_TIME = (
    "time",
    "t",
    "hours",
    "elapsed",
    "elapsed_time",
    "time_pi",
    "time_p_i",
    "time_after_injection",
    "clock",
    "clock_time",
)
_DATE = ("date_time", "datetime", "date_and_time", "timestamp", "date")
_LABELS = re.compile(
    r"(patient|subject|region|organ|kidney|lesion|voi|roi|side|cycle|study|pat)?_?(id|name|no|number)?"
)
_PARTS = re.compile(r"region|organ|kidney|lesion|voi|roi|side")
_INJECTION = re.compile(r"(inject|administ)\w*|\w+_(inject|administ)\w*")
_REMARKS = re.compile(r"(comment|note|remark|operator|initial)s?")
_VIEWS = {
    "anterior": "anterior ant ap front",
    "posterior": "posterior post pa back",
    "background": "background bg bkg bkgd",
}
_VIEW_OF = {word: view for view, words in _VIEWS.items() for word in words.split()}
_PROBES = ("cps", "uSv/h")
MEASURES = ("FIA", "FIA/mL", "MBq", "MBq/mL", *_PROBES)
"""What readings are converted to. A probe's mean something only relative to the first."""
MOST_READINGS = 200


@dataclass(frozen=True)
class TherapyCurve:
    name: str
    hours: Array
    values: Array
    measure: str
    activity: float | None = None
    """Injected MBq, where the sheet has it."""
    units: str = ""
    """As the sheet or the user wrote them."""
    zero: datetime | None = None
    """The moment that the hours count from, where the sheet has dates."""


@dataclass(frozen=True)
class TherapyTable:
    source: str
    curves: list[TherapyCurve]
    sidecar: Sidecar
    files: list[Path]
    notes: list[str]


def read_therapy_table(
    source: Any, units: str | None, injected_at: float | datetime | None = None, date_order: str | None = None
) -> TherapyTable:
    sheet = read_sheet(source, {*_TIME, *_DATE}.__contains__, "a time or date column")
    sidecar, files = read_sidecars(Path(source)) if isinstance(source, str | os.PathLike) else ({}, [])
    time, date = sheet.find(*_TIME), sheet.find(*_DATE)
    rest = [
        c for c in sheet.columns if c is not time and c is not date and any(c.cells) and not _REMARKS.fullmatch(c.key)
    ]
    has_probe = any(factor_to(c.units, measure) for c in rest for measure in _PROBES)
    injection = [c for c in rest if _INJECTION.fullmatch(c.key) and not factor_to(c.units, "FIA")]
    injection += [c for c in rest if has_probe and c.key in ("activity", "dose") and factor_to(c.units, "MBq")]
    labels = [c for c in rest if _is_label(c) and c not in injection]
    patients = _groups(sheet, [c for c in labels if not _PARTS.match(c.key)])
    distances = [c for c in rest if c.key.startswith("distance")]
    readings = _readings(
        sheet, [c for c in rest if c not in labels + injection + distances], sidecar, units, patients, long=bool(labels)
    )
    moments = [c for c in injection if not factor_to(c.units, "MBq")]
    clock = read_clock(sheet, time, date, moments, sidecar, date_order, injected_at)
    dose = next((sheet.numbers(c) * factor for c in injection if (factor := factor_to(c.units, "MBq"))), None)

    curves, notes = [], set[str]()
    patient_of = {row: rows for rows in patients.values() for row in rows.tolist()}
    for label, members in _groups(sheet, labels).items():
        patient = patient_of[members[0]]
        if any(len({column.cells[row] for row in members} - {""}) > 1 for column in distances):
            raise sheet.error(
                members[0], "the probe's distance changes within this series. Correct the readings to one distance."
            )
        for name, (values, measure, written) in readings.items():
            chosen = members[np.isfinite(values[members])]
            hours = clock.hours(patient, chosen, measure in _PROBES)
            if clock.counts_from_first_reading(patient):
                notes.add("No injection time was given, so each probe series counts from its own first reading.")
            order = np.argsort(hours, kind="stable")
            given = np.empty(0) if dose is None else dose[patient][dose[patient] > 0]
            title = label if label and len(readings) == 1 else f"{label} {name}".strip()
            if len(hours) > MOST_READINGS:
                raise InputError(
                    sheet.source,
                    f"{title!r} has more than the limit of {MOST_READINGS} readings. Average or thin them.",
                )
            curves.append(
                TherapyCurve(
                    title or "whole body",
                    hours[order],
                    values[chosen][order],
                    measure,
                    next(iter(given), None),
                    written,
                    clock.zero(patient),
                )
            )
    return TherapyTable(sheet.source, curves, sidecar, sheet.files + files, sorted(notes))


def _is_label(column: Column) -> bool:
    """A column named like `kidney` holds readings in a wide table, and says whose they are in a long one."""
    if column.units or not _LABELS.fullmatch(column.key):
        return False
    worded = any(re.search(r"[^\W\d_eE]", cell) and cell.lower() not in ("n/a", "na", "nan") for cell in column.cells)
    whole = all(re.fullmatch(r"[\d-]*", cell) for cell in column.cells)
    return worded or (
        whole and (column.key not in ("kidney", "lesion", "organ") or len(set(column.cells)) < len(column.cells) / 2)
    )


def _groups(sheet: Sheet, labels: list[Column]) -> dict[str, Array]:
    """The rows that share their labels, in any letter case."""
    rows: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    for index, (_, *parts) in enumerate(zip(sheet.lines, *(column.filled_down for column in labels), strict=True)):
        label = " ".join(filter(None, parts))
        rows.setdefault(spellings.setdefault(label.casefold(), label), []).append(index)
    return {label: np.array(members) for label, members in rows.items()}


def _readings(
    sheet: Sheet, columns: list[Column], sidecar: Sidecar, units: str | None, patients: dict[str, Array], *, long: bool
) -> dict[str, tuple[Array, str, str]]:
    """Each curve's net values, measure and written units. Opposite views are combined by their geometric mean."""
    views: dict[str, dict[str, tuple[Array, str, str]]] = {}
    require_distinct(sheet, [column.name for column in columns])
    stated = {column.title: stated_units(column, sidecar) for column in columns}
    measured = [c for c in columns if any(factor_to(stated[c.title], measure) for measure in MEASURES)]
    if long and measured:  # a long table may carry volumes, doses and the like beside its readings
        columns = [c for c in columns if c in measured or _split_view(c)[1]]
    for column in columns:
        name, view = _split_view(column)
        own = (
            units
            or stated[column.title]
            or sidecar.get("Units")
            or (stated[measured[0].title] if view and measured else None)
        )
        measure = next((measure for measure in MEASURES if factor_to(own, measure)), None)
        if measure is None:
            cause = (
                f"the units {own!r} of {column.name!r} are not known" if own else f"column {column.name!r} has no units"
            )
            raise InputError(
                sheet.source, f"{cause}. Put MBq, FIA, %IA, kBq/mL, cps or uSv/h in its header, or give --units."
            )
        views.setdefault(name, {})[view] = sheet.numbers(column) * (factor_to(own, measure) or 1), measure, str(own)
    titles = {_split_view(column): column.name for column in columns}
    shared = views.get("", {}).get("background")
    result = {}
    for name, found in views.items():
        background = found.pop("background", shared)
        if len({measure for _, measure, _ in [*found.values(), *([background] if background and found else [])]}) > 1:
            raise InputError(
                sheet.source, f"the views and background of {name!r} are in different units. Use one unit."
            )
        if not found:
            continue
        net = [
            values - (0 if background is None else _background(background[0], patients))
            for values, *_ in found.values()
        ]
        if found.keys() == {"anterior", "posterior"}:
            # At background level a view may be negative, and then only the plain mean is defined.
            net = [np.where((net[0] > 0) & (net[1] > 0), np.sqrt(np.abs(net[0] * net[1])), (net[0] + net[1]) / 2)]
        lone = next(iter(found)) if len(found) == 1 and name else ""
        name = titles[name, lone] if lone else name
        result[name] = net[-1] if "" not in found else net[list(found).index("")], *next(iter(found.values()))[1:]
    if not result:
        raise InputError(sheet.source, "it has no column of readings. Add one, with its unit in the header.")
    return result


def _background(values: Array, patients: dict[str, Array]) -> Array:
    """A patient's background holds until their next one is measured."""
    filled = np.zeros(len(values))
    for rows in patients.values():
        if len(known := rows[np.isfinite(values[rows])]):
            filled[rows] = values[known[np.maximum(np.searchsorted(known, rows, "right") - 1, 0)]]
    return filled


def _split_view(column: Column) -> tuple[str, str]:
    words = re.split(r"([\s_.:-]+)", column.name)
    for view, name in ((words[-1], words[:-2]), (words[0], words[2:])):
        # Anatomy is anterior or posterior too, so for anything but a probe only a bare name is a view.
        if key_of(view) in _VIEW_OF and not (name and factor_to(column.units, "MBq/mL")):
            return "".join(name), _VIEW_OF[key_of(view)]
    return column.name, ""
