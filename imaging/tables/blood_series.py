"""One column of a blood table may hold several series: plasma and whole blood, two samplers, or two subjects."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.headings import ACTIVITY_ROLES, SHARE_ROLES, role_of
from tracermap.imaging.tables.series import grouped, require_one_subject

_KINDS = (*ACTIVITY_ROLES, *SHARE_ROLES, "manual")
_SAME_BLOOD = 0.1
"""Two series of one subject's samples typically differ by less than this share."""
_AUTOSAMPLER_SAMPLES, _AUTOSAMPLER_STEP_S = 60, 2.5


def with_kinds_as_columns(sheet: Sheet) -> Sheet:
    """A label may say of each row that it is plasma or whole blood, or that it was drawn by hand."""
    for label in (column for column in sheet.columns if column.may_be_label and column.is_text):
        kinds = {cell: role_of(cell, _KINDS) for cell in set(label.filled_down)}
        is_sampler = set(kinds.values()) == {"manual", "autosampler"}
        holding = sheet.with_role("value") or sheet.with_role("whole_blood") * is_sampler
        if len(holding) == 1 and len(kinds) > 1 and all(kinds.values()):
            sheet.use(label, "what each row holds")
            roles = [kinds[cell] for cell in label.filled_down]
            return _split(sheet, holding[0], ["whole_blood" if role == "manual" else str(role) for role in roles])
    return sheet


def with_autosampler_apart(sheet: Sheet, seconds: Array) -> Sheet:
    """Manual samples may be listed below or above an autosampler's, so that the times start over once."""
    columns, cuts = sheet.with_role("whole_blood"), np.flatnonzero(np.diff(seconds) < 0) + 1
    if len(columns) != 1 or len(cuts) != 1:
        return sheet
    runs = np.split(seconds, cuts)
    dense = [len(run) > _AUTOSAMPLER_SAMPLES and np.nanmedian(np.diff(run)) <= _AUTOSAMPLER_STEP_S for run in runs]
    if sum(dense) != 1:
        return sheet
    sheet.account.note(f"The autosampler's and the manual samples meet at line {sheet.lines[cuts[0]]}.")
    roles = np.repeat(np.where(dense, "autosampler", "whole_blood"), [len(run) for run in runs])
    return _split(sheet, columns[0], roles.tolist())


def _split(sheet: Sheet, column: Column, roles: list[str]) -> Sheet:
    """With a column for each of the rows' roles."""
    del sheet.account.meanings[column.title]
    parts = []
    for role in dict.fromkeys(roles):
        cells = [cell if own == role else "" for cell, own in zip(column.cells, roles, strict=True)]
        title, units = f"{column.title}: {role.replace('_', ' ')}", None if role in SHARE_ROLES else column.units
        parts.append(replace(column, title=title, cells=cells, role=role, units=units))
        sheet.use(parts[-1], role)
    return replace(sheet, columns=[*(each for each in sheet.columns if each is not column), *parts])


def require_one_blood(sheet: Sheet, seconds: Array, values: Array) -> None:
    """Two subjects show in a label, in times that start over, or in series that run side by side."""
    known = np.where(np.isfinite(values), seconds, np.nan)
    require_one_subject(sheet, known, also=sheet.with_role("cycle", "session"))
    rows = np.flatnonzero(values > 0)
    rows = rows[np.argsort(seconds[rows], kind="stable")]
    # A tube may be counted twice. Two subjects on one schedule repeat their times too, but not their values.
    steps = np.diff(seconds[rows])
    around = np.fmin(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan]) if len(steps) else steps
    again = np.flatnonzero((steps == 0) | ((steps < 0.1 * around) & (steps < 0.02 * seconds[rows[1:]])))
    if len(again) > 1 and np.median(np.abs(np.diff(np.log(values[rows]))[again])) > _SAME_BLOOD:
        raise sheet.error(
            rows[again[0] + 1],
            "samples at the same time differ, so it may hold more than one subject. Give each a file of its own.",
        )
    if np.any(steps == 0):
        sheet.account.note("Samples at the same time were averaged.")
    for label in (column for column in sheet.columns if column.may_be_label):
        groups = [rows[own] for own in grouped([[label.filled_down[row] for row in rows]], len(rows)).values()]
        for one, other in combinations([group for group in groups if 4 * len(group) >= len(rows) > 0], 2):
            beside = np.interp(seconds[one], seconds[other], np.log(values[other]), left=np.nan, right=np.nan)
            apart = (np.log(values[one]) - beside)[np.isfinite(beside)]
            if len(apart) > 3 and abs(np.median(apart)) > _SAME_BLOOD:
                raise sheet.not_understood(
                    f"the series that {label.name!r} tells apart differ, so it holds more than one subject or site. "
                    "Give each a file of its own",
                    "ignore",
                )
