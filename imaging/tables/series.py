"""Which rows of a sheet make one curve."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.columns import Column, Sheet

SAME_VISIT = 0.1
"""Two curves on one schedule have times within this share of each other."""


def grouped(labels: Sequence[Sequence[str]], count: int) -> dict[str, Array]:
    """The rows that share their labels, however they were typed."""
    if not labels:
        return {"": np.arange(count)}
    rows: dict[tuple[str, ...], list[int]] = {}
    for index, parts in enumerate(zip(*(map(_folded, cells) for cells in labels), strict=True)):
        rows.setdefault(parts, []).append(index)
    groups: dict[str, Array] = {}
    for members in rows.values():
        parts = tuple(cells[members[0]] for cells in labels)
        name = " ".join(filter(None, parts))
        groups[name if name not in groups else "/".join(parts)] = np.array(members)
    return groups


@lru_cache(maxsize=4096)
def _folded(label: str) -> str:
    return normalize("NFKC", label).casefold().rstrip(".:")


def restarts(times: Array) -> list[int]:
    """Where the times of one curve after another begin again. Rows that are merely out of order give none."""
    steps = np.diff(times)
    if not len(steps) or steps.min() >= 0 or steps.max() <= 0:
        return []
    newest_first = np.sum(steps < 0) > np.sum(steps > 0)
    cuts = (np.flatnonzero(steps > 0 if newest_first else steps < 0) + 1).tolist()
    runs = [np.unique(run) for run in np.split(times, cuts)]
    for earlier, later in pairwise(runs):
        if min(len(earlier), len(later)) < 2 or max(earlier[0], later[0]) > min(earlier[-2], later[-2]):
            return []
        place = np.searchsorted(earlier, later).clip(1, len(earlier) - 1)
        apart = np.minimum(np.abs(later - earlier[place]), np.abs(later - earlier[place - 1]))
        if np.sum(apart <= SAME_VISIT * np.abs(later)) < 2 and min(len(earlier), len(later)) < 3:
            return []
    return cuts


def comes_back(times: Array) -> int | None:
    """The first row that returns to a time of earlier rows, if two or more do. Repeats in a row do not count."""
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    again = np.delete(firsts, np.unique(times[firsts], return_index=True)[1])
    return int(again[0]) if len(again) > 1 else None


def require_one_subject(sheet: Sheet, times: Array, *, also: Sequence[Column] = ()) -> None:
    """For the tables of one PET scan. `times` has NaN in the rows that do not matter."""
    for column in [*sheet.with_role("patient", "animal"), *also]:
        groups = list(grouped([column.filled_down], len(sheet.lines)).items())
        named = [rows for label, rows in groups if label]
        # A column headed `id` or `name` may only number the rows.
        if 1 < len(named) < len(sheet.lines):
            raise sheet.error(
                named[1][0],
                f"column {column.name!r} shows more than one subject or scan. Give each a file or a sheet of its own.",
            )
        sheet.use(column, "whose it is")
    rows = np.flatnonzero(np.isfinite(times))
    again = next(iter(restarts(times[rows])), None) or comes_back(times[rows])
    if again:
        raise sheet.error(
            rows[again],
            "the times start over again, so it holds more than one subject or scan. Give each a file of its own.",
        )


def require_distinct(sheet: Sheet, names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(sheet.source, f"it has two columns named {name!r}. Rename or remove one.")
        seen.add(name)


def note_remarks(sheet: Sheet, names: Collection[int] = ()) -> None:
    """Account for the lines of text between the rows, but for those before the rows `names`."""
    if (first := sheet.breaks.get(0)) and first.is_name and not names:
        sheet.account.note(f"Line {first.line} was taken as the name of the whole table.")
    if lines := [each.line for row, each in sheet.breaks.items() if row and each.text and row not in names]:
        sheet.account.warn(f"The text between the rows, on line {listed(lines)}, was taken as a remark.")
