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
from tracermap.imaging.tables.dates import day_comes_first, has_clock, parse_moment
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
_INJECTION = re.compile(r"(inject|administ)\w*|\w+_(inject|administ)\w*")
_REMARKS = re.compile(r"(comment|note|remark|operator|initial)s?")
_VIEWS = {
    "anterior": "anterior ant ap front",
    "posterior": "posterior post pa back",
    "background": "background bg bkg bkgd",
}
_VIEW_OF = {word: view for view, words in _VIEWS.items() for word in words.split()}
MEASURES = ("FIA", "FIA/mL", "MBq", "MBq/mL", "cps", "uSv/h")
"""What readings are converted to. The last two are a probe's, and mean something only relative to the first."""
MOST_READINGS = 200


@dataclass
class TherapyCurve:
    name: str
    hours: Array
    values: Array
    measure: str
    activity: float | None = None
    """Injected MBq, where the sheet has it."""


@dataclass
class TherapyTable:
    source: str
    curves: list[TherapyCurve]
    sidecar: Sidecar
    files: list[Path]
    notes: list[str]


def read_therapy_table(
    source: Any, units: str | None, injected_at: Any = None, date_order: str | None = None
) -> TherapyTable:
    sheet = read_sheet(source, {*_TIME, *_DATE}.__contains__, "a time or date column")
    sidecar, files = read_sidecars(Path(source)) if isinstance(source, str | os.PathLike) else ({}, [])
    time, date = sheet.find(*_TIME), sheet.find(*_DATE)
    rest = [
        c for c in sheet.columns if c is not time and c is not date and any(c.cells) and not _REMARKS.fullmatch(c.key)
    ]
    injection = [c for c in rest if _INJECTION.fullmatch(c.key) and not factor_to(c.units, "FIA")]
    labels = [c for c in rest if _is_label(c) and c not in injection]
    readings = _readings(sheet, [c for c in rest if c not in labels + injection], sidecar, units, long=bool(labels))
    clock = _Clock(
        sheet, time, date, [c for c in injection if not factor_to(c.units, "MBq")], sidecar, date_order, injected_at
    )
    dose = next((sheet.numbers(c) * factor for c in injection if (factor := factor_to(c.units, "MBq"))), None)

    rows: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    for index, parts in enumerate(zip(*(_filled_down(c.cells) for c in labels), strict=True) if labels else []):
        label = " ".join(filter(None, parts))
        rows.setdefault(spellings.setdefault(label.casefold(), label), []).append(index)
    curves, notes = [], set[str]()
    for label, members in (rows or {"": list(range(len(sheet.lines)))}).items():
        for name, (values, measure) in readings.items():
            chosen = np.array(members)[np.isfinite(values[members])]
            hours = clock.hours(members, chosen, measure in MEASURES[-2:], notes)
            order = np.argsort(hours, kind="stable")
            given = np.empty(0) if dose is None else dose[members][dose[members] > 0]
            title = label if label and len(readings) == 1 else f"{label} {name}".strip()
            if len(hours) > MOST_READINGS:
                raise InputError(
                    sheet.source,
                    f"{title!r} has more than the limit of {MOST_READINGS} readings. Average or thin them.",
                )
            curves.append(
                TherapyCurve(
                    title or "whole body", hours[order], values[chosen][order], measure, next(iter(given), None)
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


def _filled_down(cells: list[str]) -> list[str]:
    """Merged or dittoed cells repeat the one above."""
    filled = list(cells)
    for index in range(1, len(filled)):
        filled[index] = filled[index] or filled[index - 1]
    return filled


def _readings(
    sheet: Sheet, columns: list[Column], sidecar: Sidecar, units: str | None, *, long: bool
) -> dict[str, tuple[Array, str]]:
    """Each curve's net values and their measure. Opposite views are combined by their geometric mean."""
    views: dict[str, dict[str, tuple[Array, str]]] = {}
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
        views.setdefault(name, {})[view] = sheet.numbers(column) * (factor_to(own, measure) or 1), measure
    shared = views.get("", {}).get("background")
    result = {}
    for name, found in views.items():
        background = found.pop("background", shared)
        if len({measure for _, measure in [*found.values(), *([background] if background and found else [])]}) > 1:
            raise InputError(
                sheet.source, f"the views and background of {name!r} are in different units. Use one unit."
            )
        if not found:
            continue
        net = [values - (0 if background is None else _background(background[0])) for values, _ in found.values()]
        if found.keys() == {"anterior", "posterior"}:
            # At background level a view may be negative, and then only the plain mean is defined.
            net = [np.where((net[0] > 0) & (net[1] > 0), np.sqrt(np.abs(net[0] * net[1])), (net[0] + net[1]) / 2)]
        result[name] = net[-1] if "" not in found else net[list(found).index("")], next(iter(found.values()))[1]
    if not result:
        raise InputError(sheet.source, "it has no column of readings. Add one, with its unit in the header.")
    return result


def _background(values: Array) -> Array:
    """A background holds until the next one is measured."""
    known = np.flatnonzero(np.isfinite(values))
    return (
        values[known[np.maximum(np.searchsorted(known, np.arange(len(values)), "right") - 1, 0)]]
        if len(known)
        else np.zeros(len(values))
    )


def _split_view(column: Column) -> tuple[str, str]:
    words = re.split(r"([\s_.:-]+)", column.name)
    for view, name in ((words[-1], words[:-2]), (words[0], words[2:])):
        # Anatomy is anterior or posterior too, so for anything but a probe only a bare name is a view.
        if key_of(view) in _VIEW_OF and not (name and factor_to(column.units, "MBq/mL")):
            return "".join(name), _VIEW_OF[key_of(view)]
    return column.name, ""


class _Clock:
    """Hours since injection, from elapsed times or from dates and clock times."""

    def __init__(
        self, sheet: Sheet, time: Column | None, date: Column | None, injection: list[Column], sidecar: Sidecar,
        date_order: str | None, injected_at: Any,
    ) -> None:  # fmt: skip
        self.sheet, self.elapsed = sheet, None
        if time is not None and not any(map(has_clock, time.cells)):
            units = stated_units(time, sidecar) or sidecar.get("TimeUnits") or ("h" if time.key == "hours" else None)
            if (factor := factor_to(units, "h")) is None:
                raise InputError(
                    sheet.source, f"column {time.name!r} has no unit of time. Write its header like time [h]."
                )
            self.elapsed = sheet.numbers(time) * factor
            return
        if time is None and date is None:
            raise InputError(sheet.source, "it has no time column. Add one, with a header like time [h].")
        days = _filled_down(date.cells) if date and time else [""] * len(sheet.lines)
        clocks = (time or date).cells  # type: ignore[union-attr]
        written = [
            clock and f"{day.removesuffix(' 00:00:00')} {clock}".strip()
            for day, clock in zip(days, clocks, strict=True)
        ]
        injected = [" ".join(cells).strip() for cells in zip(*(c.cells for c in injection), strict=True)]
        day_first = day_comes_first(written + injected, sheet.source, date_order)
        self.moments, self.injections = (
            [self._moment(text, index, day_first) for index, text in enumerate(texts)] for texts in (written, injected)
        )
        self.given = None if injected_at is None else parse_moment(injected_at, "--injected-at")
        if self.given is not None and self.given.year == 1:
            raise InputError("--injected-at", "it needs a date as well as a time. Write it like 2024-03-01T10:00.")

    def _moment(self, text: str, index: int, day_first: bool) -> datetime | None:
        if not text:
            return None
        moment = parse_moment(text, f"{self.sheet.source}: line {self.sheet.lines[index]}", day_first)
        if moment.year == 1:
            raise self.sheet.error(index, f"{text!r} is a clock time without a date. Add a date column, or give hours.")
        return moment

    def hours(self, members: list[int], chosen: Array, probe: bool, notes: set[str]) -> Array:
        if self.elapsed is not None:
            hours = self.elapsed[chosen]
        else:
            moments = [self.moments[index] for index in chosen]
            own = [self.injections[index] for index in members if self.injections and self.injections[index]]
            zero = self.given or next(iter(own), None)
            if zero is None and not probe:
                raise InputError(
                    self.sheet.source, "its readings are dated, but the injection is not. Give --injected-at."
                )
            if zero is None:
                notes.add("No injection time was given, so each probe series counts from its own first reading.")
                zero = min(filter(None, (self.moments[index] for index in members)), default=None)
            hours = np.array([(m - zero).total_seconds() / 3600 if m and zero else np.nan for m in moments])
        if len(wrong := np.flatnonzero(~((hours >= 0) & (hours < 24 * 400)))):
            cause = "has no time" if np.isnan(hours[wrong[0]]) else f"is {hours[wrong[0]]:.4g} h from the injection"
            raise self.sheet.error(chosen[wrong[0]], f"the reading {cause}. Correct its time, or the injection's.")
        return hours
