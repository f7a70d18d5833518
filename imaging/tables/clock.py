"""When each row of a therapy table was measured."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from tracermap.imaging.dates import day_comes_first, has_clock, parse_moment
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.pet import stated_units
from tracermap.imaging.tables.sheet import Column, Sheet
from tracermap.imaging.units import factor_to


@dataclass(frozen=True)
class ElapsedTimes:
    """A table that gives the hours since injection."""

    sheet: Sheet
    elapsed: Array

    def hours(self, members: Array, chosen: Array, probe: bool) -> Array:
        return _checked(self.sheet, chosen, self.elapsed[chosen])

    def counts_from_first_reading(self, members: Array) -> bool:
        return False

    def zero(self, members: Array) -> datetime | None:
        return None


@dataclass(frozen=True)
class DatedTimes:
    """A table that gives dates and clock times."""

    sheet: Sheet
    moments: list[datetime | None]
    injections: list[datetime | None]

    def hours(self, members: Array, chosen: Array, probe: bool) -> Array:
        """Of the `chosen` rows, among all the `members` that belong to one injection."""
        zero = self._injection(members)
        if zero is None and not probe:
            raise InputError(self.sheet.source, "its readings are dated, but the injection is not. Give --injected-at.")
        zero = self.zero(members)
        moments = [self.moments[index] for index in chosen]
        hours = np.array([(m - zero).total_seconds() / 3600 if m and zero else np.nan for m in moments])
        return _checked(self.sheet, chosen, hours)

    def counts_from_first_reading(self, members: Array) -> bool:
        return self._injection(members) is None

    def zero(self, members: Array) -> datetime | None:
        """The moment that hours count from."""
        return self._injection(members) or min(filter(None, (self.moments[index] for index in members)), default=None)

    def _injection(self, members: Array) -> datetime | None:
        return next(filter(None, (self.injections[index] for index in members)), None)


def read_clock(
    sheet: Sheet,
    time: Column | None,
    date: Column | None,
    injection: list[Column],
    sidecar: Sidecar,
    date_order: str | None,
    injected_at: float | datetime | None,
) -> ElapsedTimes | DatedTimes:
    if time is not None and date is None and factor_to(time.units, "h") == 1:
        time = replace(time, cells=[_decimal_hours(cell) for cell in time.cells])
    if time is not None and not any(map(has_clock, time.cells)):
        units = stated_units(time, sidecar) or sidecar.get("TimeUnits") or ("h" if time.key == "hours" else None)
        if (factor := factor_to(units, "h")) is None:
            raise InputError(sheet.source, f"column {time.name!r} has no unit of time. Write its header like time [h].")
        return ElapsedTimes(sheet, sheet.numbers(time) * factor)
    if (clocks := time or date) is None:
        raise InputError(sheet.source, "it has no time column. Add one, with a header like time [h].")
    days = date.filled_down if date and time else [""] * len(sheet.lines)
    written = [
        clock and f"{day.removesuffix(' 00:00:00')} {clock}".strip()
        for day, clock in zip(days, clocks.cells, strict=True)
    ]
    injected = [" ".join(column.cells[row] for column in injection).strip() for row in range(len(written))]
    day_first = day_comes_first(written + injected, sheet.source, date_order)
    moments, injections = (
        [_moment(sheet, text, row, day_first) for row, text in enumerate(texts)] for texts in (written, injected)
    )
    if injected_at is None:
        return DatedTimes(sheet, moments, injections)
    if not isinstance(injected_at, datetime) or injected_at.year == 1:
        raise InputError("--injected-at", "it needs a date as well as a time. Write it like 2024-03-01T10:00.")
    return DatedTimes(sheet, moments, [injected_at] * len(moments))


def _decimal_hours(cell: str) -> str:
    """Hours may be written as 24:30."""
    return re.sub(r"^(\d+):(\d\d)$", lambda found: f"{int(found[1]) + int(found[2]) / 60:.6f}", cell)


def _moment(sheet: Sheet, text: str, row: int, day_first: bool) -> datetime | None:
    if not text:
        return None
    moment = parse_moment(text, f"{sheet.source}: line {sheet.lines[row]}", day_first)
    if moment.year == 1:
        raise sheet.error(row, f"{text!r} is a clock time without a date. Add a date column, or give hours.")
    return moment


def _checked(sheet: Sheet, rows: Array, hours: Array) -> Array:
    if len(wrong := np.flatnonzero(~((hours >= 0) & (hours < 24 * 400)))):
        cause = "has no time" if np.isnan(hours[wrong[0]]) else f"is {hours[wrong[0]]:.4g} h from the injection"
        raise sheet.error(rows[wrong[0]], f"the reading {cause}. Correct its time, or the injection's.")
    return hours
