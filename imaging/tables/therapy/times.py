"""The hours from injection of a therapy table's rows."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables import clock
from tracermap.imaging.tables.account import Account
from tracermap.imaging.tables.columns import Sheet
from tracermap.imaging.tables.elapsed import TimeColumns, elapsed_seconds, time_columns

_LATEST_H = 24 * 400
_SAME_TIME_H = 1.5
"""By this much, hours may differ from their dates through rounding and a change of the clocks."""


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
    columns = time_columns(sheet, sidecar)
    if (time := columns.elapsed) is None:
        if columns.clock is None and columns.date is None:
            raise sheet.not_understood("it has no time column", "time [h]")
        return _dated(sheet, columns, date_order, zone, injected_at)
    hours = elapsed_seconds(sheet, time, time.units or sidecar.get("TimeUnits"), "h:mm") / 3600
    given = injected_at if isinstance(injected_at, datetime) and injected_at.year > 1 else None
    injections: list[datetime | None] = [given] * len(hours) if given else _stated_injections(sheet, date_order, zone)
    if columns.date is not None and any(injections):
        _require_same_hours(sheet, hours, injections, columns, date_order, zone)
    return TherapyTimes(sheet, hours, [], injections)


def _require_same_hours(
    sheet: Sheet,
    hours: Array,
    injections: list[datetime | None],
    columns: TimeColumns,
    date_order: str | None,
    zone: str | None,
) -> None:
    """Where the rows have dates too. Dates that cannot be read are only left unused."""
    try:
        dated = clock.read_dated(replace(sheet, account=Account()), columns.clock, columns.date, date_order, zone)
    except InputError:
        return
    for row, (zero, moment) in enumerate(zip(injections, dated.moments, strict=True)):
        if zero and moment and abs((by_date := clock.seconds_between(zero, moment) / 3600) - hours[row]) > _SAME_TIME_H:
            assert columns.elapsed is not None
            raise sheet.error(
                row,
                f"it is {hours[row]:.4g} h after the injection, but {by_date:.4g} h by its date. Correct one or, to "
                f"go by the dates, give --columns '{columns.elapsed.title}=ignore'.",
            )


def _dated(
    sheet: Sheet, columns: TimeColumns, date_order: str | None, zone: str | None, injected_at: float | datetime | None
) -> TherapyTimes:
    dated = clock.read_dated(sheet, columns.clock, columns.date, date_order, zone, with_injection=injected_at is None)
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
