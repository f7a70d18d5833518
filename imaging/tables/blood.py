"""Tables of blood samples."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar, number, read_sidecars
from tracermap.imaging.tables import clock
from tracermap.imaging.tables.account import NOT_UNDERSTOOD, Account, listed
from tracermap.imaging.tables.blood_series import require_one_blood, with_autosampler_apart, with_kinds_as_columns
from tracermap.imaging.tables.columns import Break, Column, Sheet
from tracermap.imaging.tables.elapsed import elapsed_seconds, has_colons, time_columns
from tracermap.imaging.tables.headings import ACTIVITY_ROLES, SHARE_ROLES, TIME_ROLES, Hints, role_of
from tracermap.imaging.tables.layout import Wanted
from tracermap.imaging.tables.numbers import is_below_limit
from tracermap.imaging.tables.series import note_remarks
from tracermap.imaging.tables.sheet import NO_HINTS, read_sheets
from tracermap.imaging.tables.vendors import RAW_COINCIDENCES
from tracermap.imaging.units import Concentration, concentration, factor_to

_MEASURED = (*ACTIVITY_ROLES, *SHARE_ROLES)
_ROLES = (
    *TIME_ROLES, "mid", "zone", *_MEASURED, "value", "injected_activity", "injection", "tracer", "unit", "number",
    "ignore", "weight", "patient", "animal", "cycle", "session", "duration",
)  # fmt: skip
_BLOOD = Wanted(_ROLES, lambda column: column.role in TIME_ROLES, "a time column")
_MEANINGS = {
    "aif": "parent in plasma, the finished input",
    "plasma_ratio": "plasma over whole blood",
    "blood_ratio": "whole blood over plasma",
}
_FIRST_MINUTES_S = 600
"""Times such as 0:00:05 that begin this soon after midnight count from the injection."""


@dataclass(frozen=True)
class BloodTable:
    source: str
    seconds: Array
    columns: dict[str, Array]
    """Any of `aif`, `plasma` and `whole_blood`, on their `scales`, and of `parent_fraction` and `plasma_ratio`."""
    scales: dict[str, Concentration]
    """It has none for a sampler's raw counts."""
    units: str
    """As stated, for messages."""
    sidecar: Sidecar
    files: list[Path]
    account: Account
    injection: float | None = None
    """On its own clock, where it says so."""
    clock_zeros: tuple[datetime, ...] = ()
    """For times by the clock, when `seconds` are zero. There are two if the day and month could be swapped."""
    stated: dict[str, Any] = field(default_factory=dict)
    """The `tracer`, or the `activity` in Bq, where the sheet has them."""
    suspects: tuple[str, ...] = ()
    """Headings that were not understood, over values that could be the parent's."""

    decay: str | None = None
    """`none` or `scan`, where its headings say that it is not corrected to injection."""

    @property
    def is_raw(self) -> bool:
        return "whole_blood" in self.columns and not self.scales


def read_blood(source: Any, units: str | None = None, hints: Hints = NO_HINTS) -> list[BloodTable]:
    """One for each series of samples in the file. `units` overrides the file's for every activity column."""
    sheets = [_with_named_values(with_kinds_as_columns(sheet)) for sheet in read_sheets(source, _BLOOD, hints)]
    sidecar, files = read_sidecars(Path(source)) if isinstance(source, str | os.PathLike) else ({}, [])
    # A workbook may hold the tissue's curves too.
    filled = [sheet for sheet in sheets if sheet.with_role(*_MEASURED)]
    if not filled:
        raise sheets[0].not_understood("it has no column of plasma, whole blood, parent fraction or AIF", "plasma")
    if len(filled) < len(sheets):
        filled[0].account.note(f"{len(sheets) - len(filled)} of the file's tables hold no blood, and were not read.")
    return [table for sheet in filled for table in _tables(sheet, units, sidecar, files, hints.time_zone)]


def dispersion_constant(blood: BloodTable, image_sidecar: Sidecar) -> float | None:
    """Seconds, where a sidecar gives one."""
    for sidecar, key in ((blood.sidecar, "DispersionConstant"), (image_sidecar, "AutosamplerDispersionConstant")):
        if (value := number(sidecar, key, blood.source)) is not None:
            return value
    return None


def _with_named_values(sheet: Sheet) -> Sheet:
    """PMOD may head its one column `value`. Then the name of the sheet or file has to say what it holds."""
    values = sheet.with_role("value")
    if len(values) != 1 or sheet.with_role(*ACTIVITY_ROLES):
        return sheet
    for name in (
        sheet.breaks.get(0, Break()).text if sheet.is_stacked else "",
        sheet.title,
        *(file.stem for file in sheet.files),
    ):
        words = re.findall(r"[^\W\d_]+", name)[-8:]
        spans = ((first, first + size) for size in range(len(words), 0, -1) for first in range(len(words) - size + 1))
        if role := next(filter(None, (role_of(" ".join(words[a:b]), _MEASURED) for a, b in spans)), None):
            # PMOD writes its usual unit over ratios too.
            named = replace(values[0], role=role, units=None if role.endswith("ratio") else values[0].units)
            sheet.account.note(f"What {named.title!r} holds was taken from the name of its sheet or file.")
            return replace(sheet, columns=[named if column is values[0] else column for column in sheet.columns])
    return sheet


def _tables(sheet: Sheet, units: str | None, sidecar: Sidecar, files: list[Path], zone: str | None) -> list[BloodTable]:
    seconds, injection, zeros = _times(sheet, sidecar, zone)
    sheet = with_autosampler_apart(sheet, seconds)
    chosen = _chosen(sheet, sidecar)
    columns, scales, stated = {}, {}, ""
    for role, column in chosen.items():
        if role in SHARE_ROLES:
            name = "parent_fraction" if role.endswith("fraction") else "plasma_ratio"
            columns[name] = _share(sheet, role, column, column.stated_units(sidecar))
        elif column.title == RAW_COINCIDENCES:
            columns[role] = sheet.readings(column)
            sheet.use(column, "whole blood, not calibrated and not corrected for decay", "cps")
        else:
            stated = str(units or column.stated_units(sidecar) or sidecar.get("Units") or "")
            if (scale := concentration(stated)) is None:
                cause = f"the units {stated!r} are not an activity concentration" if stated else "no units are stated"
                raise InputError(
                    sheet.source, f"{cause} for {column.name!r}. Give them with --blood-units, as in kBq/mL."
                )
            columns[role], scales[role] = _activity(sheet, column, seconds, stated) * scale.factor, scale
            sheet.use(column, _MEANINGS.get(role, role.replace("_", " ")), stated)
    sampled = np.isfinite(list(columns.values())).any(axis=0)
    if (untimed := np.isnan(seconds) & sampled).any():
        raise sheet.error(int(np.argmax(untimed)), "a sample has no time. Give it one, or delete the row.")
    for values in columns.values():
        require_one_blood(sheet, seconds, values)
    note_remarks(sheet)
    decay = sheet.decay([column for role, column in chosen.items() if role in ACTIVITY_ROLES], "injection")
    whole = BloodTable(
        sheet.source,
        seconds,
        columns,
        scales,
        stated,
        sidecar,
        sheet.files + files,
        sheet.account,
        injection,
        zeros,
        _stated(sheet),
        _suspects(sheet),
        decay,
    )
    if "autosampler" not in columns:
        return [whole]
    dense, counted = columns.pop("autosampler"), scales.pop("autosampler")
    return [_only(whole, columns, scales)] * bool(columns) + [
        _only(whole, {"whole_blood": dense}, {"whole_blood": counted})
    ]


def _only(table: BloodTable, columns: dict[str, Array], scales: dict[str, Concentration]) -> BloodTable:
    rows = np.isfinite(list(columns.values())).any(axis=0)
    return replace(table, seconds=table.seconds[rows], columns={k: v[rows] for k, v in columns.items()}, scales=scales)


def _chosen(sheet: Sheet, sidecar: Sidecar) -> dict[str, Column]:
    """A column for each role. Its unit has the last word: a parent in kBq/mL is no fraction."""
    _refuse_unnamed_corrections(sheet, sidecar)
    rivals: dict[str, list[Column]] = {}
    for column in sheet.with_role(*_MEASURED):
        units, role = column.stated_units(sidecar), str(column.role)
        if concentration(units) and role == "parent_fraction" and "fraction" not in column.key:
            role = "aif"
        elif role == "aif" and factor_to(units, "1") and role_of(column.name.split()[0], ("parent_fraction",)):
            role = "parent_fraction"
        elif concentration(units) and role == "metabolite_fraction":
            continue
        rivals.setdefault(role, []).append(column)
    for role, columns in rivals.items():
        # Of raw and finished columns, the finished one is meant.
        columns = [column for column in columns if concentration(column.stated_units(sidecar))] or columns
        rivals[role] = [column for column in columns if column.decay != "none"] or columns
        if len(rivals[role]) > 1:
            raise sheet.not_understood(f"it has two columns of {role.replace('_', ' ')}", "ignore")
    for first, second in (SHARE_ROLES[:2], SHARE_ROLES[2:]):
        if first in rivals:
            rivals.pop(second, None)
    return {role: columns[0] for role, columns in rivals.items()}


def _refuse_unnamed_corrections(sheet: Sheet, sidecar: Sidecar) -> None:
    """`Corrected` may mean for decay or for metabolites. Either way, the higher of two columns is the one needed."""

    def total(column: Column) -> float:
        scale = concentration(column.stated_units(sidecar))
        return float(np.nansum(sheet.numbers(column))) * (scale.factor if scale else 0)

    for column in sheet.with_role(None):
        if "corr" in column.key and concentration(column.stated_units(sidecar)):
            role = role_of(re.sub("(un)?corr(ected)?", "", column.key), ACTIVITY_ROLES)
            if not any(total(other) >= total(column) for other in sheet.with_role(role or "plasma")):
                problem = f"{column.name!r} does not say if it is about decay or metabolites"
                raise sheet.not_understood(problem, "plasma")


def _share(sheet: Sheet, role: str, column: Column, units: str | None) -> Array:
    units = units or ("%" if re.search("%|percent|pct", column.title, re.IGNORECASE) else None)
    values = sheet.readings(column, units) * (factor_to(units, "1") or 1)
    sheet.use(column, _MEANINGS.get(role, role.replace("_", " ")), units if factor_to(units, "%") == 1 else None)
    if role.endswith("ratio") and np.any(values <= 0):
        raise sheet.error(int(np.argmax(values <= 0)), "the ratio is not above zero. Leave a missing one empty.")
    return 1 - values if role == "metabolite_fraction" else 1 / values if role == "blood_ratio" else values


def _activity(sheet: Sheet, column: Column, seconds: Array, units: str) -> Array:
    """A sample below the limit of detection is zero before the tracer arrives, and says nothing after that."""
    values = sheet.numbers(column, units)
    arrival = np.min(seconds[values > 0.05 * np.nanmax(values, initial=0)], initial=np.inf)
    early = [
        row
        for row in np.flatnonzero(np.isnan(values) & (seconds < arrival)).tolist()
        if is_below_limit(column.cells[row])
    ]
    if early:
        lines = listed([sheet.lines[row] for row in early])
        sheet.account.note(f"{column.name!r} is below the limit of detection before the bolus, on line {lines}: zero.")
        cells = list(column.cells)
        for row in early:
            cells[row] = "0"
        column = replace(column, cells=cells)
    return sheet.readings(column, units) if np.isnan(values).any() else values


def _times(sheet: Sheet, sidecar: Sidecar, zone: str | None) -> tuple[Array, float | None, tuple[datetime, ...]]:
    """Seconds, the injection among them, and the clock at their zero."""
    elapsed, time, date = time_columns(sheet, sidecar)
    if elapsed is None and time is None and date is None:
        raise sheet.not_understood("it has no time column", "time [min]")
    if elapsed := elapsed or (time if time and not date and _is_stopwatch(time) else None):
        seconds = elapsed_seconds(sheet, elapsed, elapsed.units or (None if has_colons(elapsed) else "s"), "mm:ss")
        stated = next((c for c in sheet.with_role("injection") if c.key == "injection_start"), None)
        if stated is None or has_colons(stated):
            return seconds, None, ()
        injection = float(np.nanmax(elapsed_seconds(sheet, stated, stated.units or "s", "mm:ss")))
        sheet.use(stated, "the injection on this table's clock")
        return seconds, injection, ()
    found = []
    for order in ("dmy", "mdy"):
        with suppress(InputError):
            found.append(_by_the_clock(clock.read_dated(sheet, time, date, order, zone)))
    found = found or [_by_the_clock(clock.read_dated(sheet, time, date, None, zone))]
    # Blood is not drawn for months, so the order of day and month that keeps it together is the right one.
    spans = [np.nanmax(np.abs(seconds)) + abs(injected or 0) for seconds, injected, _ in found]
    best = [each for each, span in zip(found, spans, strict=True) if span == min(spans)]
    return best[0][0], best[0][1], tuple(zero for _, _, zero in best)


def _is_stopwatch(time: Column) -> bool:
    """Whether times such as 1:30 count from the injection, although nothing says so."""
    first = re.fullmatch(
        r"(\d+):(\d\d)(:[\d.,]+)?", next(cell for cell in time.cells if ":" in cell or cell[-1:].isalpha())
    )
    if first is None or time.role == "clock":
        return False
    return 3600 * int(first[1]) + 60 * int(first[2]) * bool(first[3]) < _FIRST_MINUTES_S


def _by_the_clock(dated: clock.Dated) -> tuple[Array, float | None, datetime]:
    zero, injected = next(filter(None, dated.moments)), next(filter(None, dated.injections), None)
    injection = None if injected is None else -float(clock.seconds_since(injected, [zero])[0])
    return clock.seconds_since(zero, dated.moments), injection, zero


def _stated(sheet: Sheet) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    if tracer := sheet.first("tracer"):
        stated["tracer"] = max(tracer.cells)
        sheet.use(tracer, "the tracer's name")
    if (activity := sheet.first("injected_activity")) and (factor := factor_to(activity.units, "Bq")):
        stated["activity"] = float(np.nanmax(sheet.numbers(activity))) * factor
        sheet.use(activity, "injected activity", activity.units)
    return stated


def _suspects(sheet: Sheet) -> tuple[str, ...]:
    suspects = []
    for column in sheet.columns:
        if sheet.account.meanings[column.title] == NOT_UNDERSTOOD and not column.is_text:
            with suppress(InputError):
                values = (values := sheet.numbers(column))[np.isfinite(values)]
                is_share = len(values) > 1 and np.max(values) <= 105 and np.ptp(values) > 0.1 * np.max(values)
                falls = is_share and np.mean(np.diff(values) <= 0) > 0.7 and values[0] > 0.5
                suspects += [column.title] * bool(falls or concentration(column.units) or "metab" in column.key)
    return tuple(suspects)
