"""When each row of a therapy table was measured."""

import re
from datetime import datetime
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.dates import day_comes_first, has_clock, parse_moment
from tracermap.imaging.tables.pet import stated_units
from tracermap.imaging.tables.sheet import Column, Sheet
from tracermap.imaging.units import factor_to


class Clock:
    """Hours since injection, from elapsed times or from dates and clock times."""

    def __init__(
        self,
        sheet: Sheet,
        time: Column | None,
        date: Column | None,
        injection: list[Column],
        sidecar: Sidecar,
        date_order: str | None,
        injected_at: Any,
    ) -> None:
        self.sheet, self.elapsed = sheet, None
        if time is not None and date is None and factor_to(time.units, "h") == 1:  # hours, perhaps written as 24:30
            time.cells = [
                re.sub(r"^(\d+):(\d\d)$", lambda m: f"{int(m[1]) + int(m[2]) / 60:.6f}", c) for c in time.cells
            ]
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
        days = date.filled_down if date and time else [""] * len(sheet.lines)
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

    def hours(self, members: Array, chosen: Array, probe: bool, notes: set[str]) -> Array:
        """Of the `chosen` rows, among all the `members` that belong to one injection."""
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
