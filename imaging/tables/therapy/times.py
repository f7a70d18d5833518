"""The hours from injection of a therapy table's rows."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables import clock
from tracermap.imaging.tables.columns import Sheet

_LATEST_H = 24 * 400


@dataclass(frozen=True)
class TherapyTimes:
    sheet: Sheet
    order: Array
    """Hours from the injection or, where the rows are dated, from the first of them."""
    moments: list[datetime | None] = field(default_factory=list)
    injections: list[datetime | None] = field(default_factory=list)

    @property
    def is_dated(self) -> bool:
        return bool(self.moments)

    @property
    def injections_as_text(self) -> list[str]:
        return [str(moment or "") for moment in self.injections] or [""] * len(self.order)

    def injection(self, patient: Array) -> datetime | None:
        """Of the rows that belong to one injection."""
        return next(filter(None, (self.injections[row] for row in patient)), None) if self.injections else None

    def zero(self, patient: Array) -> datetime | None:
        """The moment that `hours` count from."""
        first = patient[np.argsort(self.order[patient])[0]]
        return self.injection(patient) or (self.moments[first] if self.is_dated else None)

    def hours(self, patient: Array, chosen: Array, *, is_probe: bool) -> Array:
        """Of the `chosen` rows, among all that belong to one injection."""
        hours = self.order[chosen]
        if self.is_dated and (zero := self.injection(patient)) is not None:
            moments = [self.moments[row] for row in chosen]
            if len({moment.tzinfo is None for moment in (zero, *moments) if moment}) > 1:
                self.sheet.account.warn(
                    "Only some times have a UTC offset, so the others were taken to be local. See --time-zone."
                )
            hours = clock.seconds_since(zero, moments) / 3600
        elif self.is_dated and len(chosen):
            if not is_probe:
                raise InputError(
                    self.sheet.source, "its readings are dated, but the injection is not. Give --injected-at."
                )
            self.sheet.account.warn(
                "No injection time was given, so each probe series counts from its own first reading."
            )
            hours = hours - np.fmin.reduce(self.order[patient])
        if len(wrong := np.flatnonzero(~((hours >= 0) & (hours < _LATEST_H)))):
            cause = "has no time" if np.isnan(hours[wrong[0]]) else f"is {hours[wrong[0]]:.4g} h from the injection"
            raise self.sheet.error(chosen[wrong[0]], f"the reading {cause}. Correct its time, or the injection's.")
        return hours


def read_times(
    sheet: Sheet, sidecar: Sidecar, date_order: str | None, zone: str | None, injected_at: float | datetime | None
) -> TherapyTimes:
    time, date = clock.time_columns(sheet, sidecar)
    units = (time.stated_units(sidecar) or sidecar.get("TimeUnits")) if time else None
    # Beside a column of dates, 10:00 is a time of day even under the heading `time [h]`.
    is_time_of_day = time and date and clock.has_colons(time) and time.role != "elapsed"
    if time is not None and not is_time_of_day and clock.is_elapsed(time, units):
        hours = clock.elapsed_seconds(sheet, time, units, "h:mm") / 3600
        given = injected_at if isinstance(injected_at, datetime) and injected_at.year > 1 else None
        return TherapyTimes(
            sheet, hours, [], [given] * len(hours) if given else _stated_injections(sheet, date_order, zone)
        )
    if time is None and date is None:
        raise sheet.not_understood("it has no time column", "time [h]")
    dated = clock.read_dated(sheet, time, date, date_order, zone, with_injection=injected_at is None)
    injections = dated.injections
    if injected_at is not None:
        if not isinstance(injected_at, datetime) or injected_at.year == 1:
            raise InputError("--injected-at", "it needs a date as well as a time. Write it like 2024-03-01T10:00.")
        injections = [clock.in_zone(injected_at, zone, "--injected-at")] * len(injections)
    for row, moments in enumerate(zip(dated.moments, injections, strict=True)):
        if any(moment and moment.year == 1 for moment in moments):
            raise sheet.error(row, "it has a clock time without a date. Add a date column, or give hours.")
    first = next(filter(None, dated.moments), datetime.min)
    hours = clock.seconds_since(first, dated.moments) / 3600
    return TherapyTimes(sheet, hours - np.fmin.reduce(hours), dated.moments, injections)


def _stated_injections(sheet: Sheet, date_order: str | None, zone: str | None) -> list[datetime | None]:
    """Beside hours from the injection, its moment changes no result, so one that is unclear is only left unused."""
    before = dict(sheet.account.meanings) if clock.injection_columns(sheet) else None
    if before is None:
        return []
    try:
        injections = clock.read_dated(sheet, None, None, date_order, zone).injections
    except InputError:
        sheet.account.meanings |= before
        return []
    return [moment if moment and moment.year > 1 else None for moment in injections]
