"""Which of a table's columns tell when its rows were measured, and the times that count from the injection."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tracermap.imaging.dates import DAY_S, has_clock
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.headings import is_sexagesimal
from tracermap.imaging.tables.numbers import MISSING
from tracermap.imaging.units import factor_to

_COLONS = re.compile(r"([-+]?)(\d+):(\d\d?(?:[.,]\d+)?)(?::(\d\d?(?:[.,]\d+)?))?")
_LONGEST_SCAN_H = 5


class TimeColumns(NamedTuple):
    elapsed: Column | None
    """Its `units` are those that the heading or a sidecar states."""
    clock: Column | None
    date: Column | None


def time_columns(sheet: Sheet, sidecar: Sidecar) -> TimeColumns:
    """The best of each kind. A time point of the protocol gives way to the time that a clock showed."""
    date = sheet.first("date")
    columns = [
        replace(c, units=c.stated_units(sidecar)) for c in sheet.with_role("elapsed", "time", "nominal", "clock")
    ]
    # Beside a column of dates, 10:00 is a time of day even under the heading `time [h]`.
    clocks = [c for c in columns if has_colons(c) and (not _is_elapsed(c) or (date and c.role != "elapsed"))]
    others = [column for column in columns if column not in clocks]
    if clocks or (date and has_colons(date)):
        others = [c for c in others if not _is_nominal(c) and (c.units or has_colons(c) or "TimeUnits" in sidecar)]
    chosen = _sum_of_parts(sheet, others) or _best(sheet, others)
    clock = _best(sheet, clocks)
    return TimeColumns(chosen, clock, date)


def has_colons(column: Column) -> bool:
    return any(map(has_clock, column.cells[:200]))


def _is_elapsed(column: Column) -> bool:
    """Whether heading or cells show that times such as 10:30 count from the injection, and are no times of day."""
    parts = [_COLONS.fullmatch(cell) for cell in column.cells if ":" in cell]
    if not parts or not all(parts):
        return False
    is_no_time_of_day = any(found and (found[1] or int(found[2]) > 23) for found in parts)
    says_so = column.role == "elapsed" or factor_to(column.units, "s") or (column.units or "").lower().startswith("m")
    return is_no_time_of_day or bool(says_so)


def _is_nominal(column: Column) -> bool:
    """Whole days only number the visits."""
    return column.role == "nominal" or ((factor_to(column.units, "s") or 0) >= DAY_S and not column.has_decimals)


def _best(sheet: Sheet, columns: list[Column]) -> Column | None:
    """Of columns that are as good as each other, the one in the finest unit. They must agree."""

    def rank(column: Column) -> tuple[bool, ...]:
        is_unitless = not (factor_to(column.units, "s") or has_colons(column))
        return is_unitless, _is_nominal(column), "actual" not in column.key, column.role != "elapsed"

    if not columns:
        return None
    rivals = [column for column in columns if rank(column) == min(map(rank, columns))]
    chosen, *rest = sorted(rivals, key=lambda column: factor_to(column.units, "s") or 0)
    for other in rest:
        units = [factor_to(column.units, "s") or 0 for column in (chosen, other)]
        if has_colons(chosen) or has_colons(other) or not all(units):
            agree = chosen.cells == other.cells or has_colons(chosen) != has_colons(other)
        else:
            apart = np.abs(sheet.numbers(chosen) * units[0] - sheet.numbers(other) * units[1])
            agree = not np.any(apart > units[1] * (0.1 if other.has_decimals else 1))
        if not agree:
            raise sheet.not_understood(f"its times {chosen.title!r} and {other.title!r} differ", "ignore")
    return chosen


def _sum_of_parts(sheet: Sheet, columns: list[Column]) -> Column | None:
    """A time may be split over columns that are headed only by their units, as in `min` and `sec`."""
    unknown = [column for column in sheet.with_role(None) if column.key == "min" and not column.units]
    units = {column: unit for column in [*columns, *unknown] if (unit := factor_to(column.name, "s"))}
    parts = sorted(units, key=units.__getitem__)
    if len(parts) < 2 or any(has_colons(part) for part in parts):
        return None
    seconds = [sheet.numbers(part) * units[part] for part in parts]
    for finer, part, coarser in zip(seconds, parts[1:], seconds[1:], strict=False):
        if part.has_decimals or np.any(finer >= units[part]) or not np.any(coarser > units[part] * 0.5):
            return None
    if units[parts[-1]] >= DAY_S:
        raise sheet.not_understood(f"{parts[0].title!r} may be the time of day, or part of the time elapsed", "ignore")
    for part in parts:
        sheet.use(part, "part of the time", part.name)
    total = np.where(np.isnan(seconds).all(axis=0), np.nan, np.nansum(seconds, axis=0))
    title = " + ".join(part.title for part in parts[::-1])
    return Column(
        title, title, "s", [f"{value:.0f}" if value % 1 == 0 else f"{value:.4f}" for value in total], "elapsed"
    )


def elapsed_seconds(sheet: Sheet, column: Column, units: str | None, pairs: str) -> Array:
    """Of numbers with a unit of time, or of times such as 1:30. Without a unit those are read as `pairs` says."""
    factor = factor_to(units, "s")
    if not any(":" in cell for cell in column.cells):
        if factor is None:
            cause = f"{units!r} is not a unit of time" if units else f"column {column.name!r} has no unit of time"
            raise sheet.not_understood(cause, "time [h]" if pairs == "h:mm" else "time [s]")
        sheet.use(column, "time", units)
        return sheet.numbers(column) * factor
    style = (units or "").lower() if is_sexagesimal(units) else pairs if factor is None else "h" * (factor > 60)
    in_minutes, parts = not style.startswith("h"), [_COLONS.fullmatch(cell) for cell in column.cells]
    # Excel takes a typed 1:30 for an hour and a half, and keeps it as 1:30:00. No scan lasts as long as that makes it.
    timed = [found for found in parts if found]
    retyped = units and style.startswith("m") and all(found[4] == "00" for found in timed)
    retyped = retyped and any(int(found[2]) >= _LONGEST_SCAN_H for found in timed)
    seconds = np.full(len(parts), np.nan)
    for row, (cell, found) in enumerate(zip(column.cells, parts, strict=True)):
        if found:
            a, b, c = (float((text or "0").replace(",", ".")) for text in found.groups()[1:])
            is_short = retyped or (in_minutes and found[4] is None)
            seconds[row] = (-1 if found[1] == "-" else 1) * (60 * a + b if is_short else 3600 * a + 60 * b + c)
        elif cell == "0" or (factor and re.fullmatch(r"\d+(\.\d+)?", cell)):
            seconds[row] = float(cell) * (factor or 0)
        elif cell.lower() not in MISSING:
            raise sheet.error(
                row, f"{cell[:40]!r} is not a time like the others in column {column.name!r}. Correct it."
            )
    in_three_parts = not retyped and any(found and found[4] for found in parts)
    sheet.use(column, "time", "h:mm:ss" if in_three_parts else "mm:ss" if in_minutes else "h:mm")
    return seconds
