"""Rows that are timed by the calendar or the clock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timezone
from zoneinfo import ZoneInfo

import numpy as np

from tracermap.imaging.dates import DAY_S, day_comes_first, parse_moment
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.numbers import MISSING
from tracermap.imaging.units import factor_to

_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d| ?[ap]\.?m)", re.IGNORECASE)


@dataclass(frozen=True)
class Dated:
    """For each row, when it was measured and when the sheet says that its injection was."""

    moments: list[datetime | None]
    injections: list[datetime | None]


def read_dated(
    sheet: Sheet,
    clock: Column | None,
    date: Column | None,
    date_order: str | None,
    zone: str | None,
    *,
    with_injection: bool = True,
) -> Dated:
    """A time of day alone has the year 1. `zone` is that of the times that state no offset."""
    columns, injection = [each for each in (date, clock) if each], injection_columns(sheet) * with_injection
    written, injected = _written(sheet, columns), _written(sheet, injection)
    for column in columns:
        sheet.use(column, "date and time" if len(columns) == 1 else "date" if column is date else "time of day")
    for column in injection:
        sheet.use(column, "the injection's date or time")
    day_first = day_comes_first(list({*written, *injected}), sheet.source, date_order)
    dated = Dated(*(_moments(sheet, texts, day_first, zone) for texts in (written, injected)))
    if date and clock:
        for row in range(1, len(written)):
            before, own = dated.moments[row - 1 : row + 1]
            if before and own and not date.cells[row] and seconds_between(before, own) < 0:
                raise sheet.error(row, "its time is before that of the row above, and it has no date. Give it one.")
    return dated


def injection_columns(sheet: Sheet) -> list[Column]:
    """Its date before its time of day."""
    columns = [column for column in sheet.with_role("injection") if not factor_to(column.units, "s")]
    columns = [
        column for column in columns if any(re.search(r"\d[-:./ ]\d|\d{8}|[a-z] \d", cell) for cell in column.cells)
    ]
    return sorted(columns, key=lambda column: any(map(_TIME_OF_DAY.match, column.cells)))


def _written(sheet: Sheet, columns: Sequence[Column]) -> list[str]:
    """Each row's date, time of day and zone as one text."""
    if not columns:
        return [""] * len(sheet.lines)
    *days, clocks = columns
    cells = ["" if cell.lower() in MISSING else cell for cell in clocks.cells]
    if not days and all(_MIDNIGHT.search(cell) for cell in cells if cell):  # how programs save a date without a time
        cells = [_MIDNIGHT.sub("", cell) for cell in cells]
    if days:
        pairs = zip(days[0].filled_down, cells, strict=True)
        cells = [f"{_MIDNIGHT.sub('', day)} {clock}" if _TIME_OF_DAY.match(clock) else clock for day, clock in pairs]
    stated = re.search(r"\b(UTC|GMT)([-+][\d:]+)?", clocks.title)
    zones = [stated[0] if stated else ""] * len(cells)
    if column := sheet.first("zone"):
        sheet.use(column, "UTC offset")
        zones = [f"+{zone}" if zone.isdigit() else zone for zone in column.filled_down]
    return [cell and f"{cell} {zone}".strip() for cell, zone in zip(cells, zones, strict=True)]


def _moments(sheet: Sheet, texts: list[str], day_first: bool, zone: str | None) -> list[datetime | None]:
    known: dict[str, datetime | None] = {"": None}
    for row, text in enumerate(texts):
        if text not in known:
            source = f"{sheet.source}: line {sheet.lines[row]}"
            moment = parse_moment(text, source, day_first)
            known[text] = in_zone(moment, zone, source)
            sheet.account.hints_used |= {zone} if zone and moment.tzinfo is None and moment.year > 1 else set()
    return [known[text] for text in texts]


def in_zone(moment: datetime, zone: str | None, source: str) -> datetime:
    """With the offset that the zone had then, unless it has its own."""
    if zone is None or moment.tzinfo is not None or moment.year == 1:
        return moment
    early, late = (moment.replace(tzinfo=ZoneInfo(zone), fold=fold).utcoffset() for fold in (0, 1))
    if early != late or early is None:
        raise InputError(
            source, f"{moment} falls in the hour in which the clocks changed. Add its offset, as in +01:00."
        )
    return moment.replace(tzinfo=timezone(early))


def seconds_between(first: datetime, second: datetime) -> float:
    """Where only one of them has a UTC offset, both are taken to be by the same clock."""
    if first.tzinfo is None or second.tzinfo is None:
        return (second.replace(tzinfo=None) - first.replace(tzinfo=None)).total_seconds()
    return (second.astimezone(UTC) - first.astimezone(UTC)).total_seconds()


def seconds_since(injection: datetime, moments: Sequence[datetime | None]) -> Array:
    """NaN for None. Without a date, a time is the one from two hours before the injection to 22 h after it."""
    known = [moment for moment in moments if moment]
    if injection.tzinfo is None and (zoned := [moment for moment in known if moment.tzinfo]):
        # The clocks may have changed since, so the injection has the offset of the reading that is nearest to it.
        nearest = min(zoned, key=lambda moment: abs(seconds_between(injection, moment)))
        injection = injection.replace(tzinfo=nearest.tzinfo)
    seconds = np.array([seconds_between(injection, moment) if moment else np.nan for moment in moments])
    if injection.year == 1 or any(moment.year == 1 for moment in known):
        return np.asarray((seconds + 7200) % DAY_S - 7200)
    return seconds
