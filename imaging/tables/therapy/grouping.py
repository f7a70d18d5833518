"""Whose each row of a therapy table is. Rows make one curve only where nothing shows that they are several."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.columns import Break, Column, Sheet
from tracermap.imaging.tables.headings import LABEL_ROLES
from tracermap.imaging.tables.series import SAME_VISIT, comes_back, grouped, note_remarks, restarts

_REBOUND = 2.0
"""Readings that have fallen by this factor, and then rise by it, are of another injection."""
_REBOUND_AT_LABEL = 1.3
"""Less will do where a label or a line of text marks the place."""
_NEXT_CYCLE_H = 21 * 24


@dataclass(frozen=True)
class Grouping:
    """The labels of a sheet's rows so far, and the evidence on which more are added."""

    sheet: Sheet
    times: Array
    """Hours from any zero. NaN in the rows without a reading."""
    level: Array
    """Each row's reading, or one of them."""
    is_dated: bool
    labels: tuple[tuple[list[str], bool], ...] = ()
    """Each with whether it tells injections apart, as a patient does and an organ does not."""

    def curves(self) -> dict[str, Array]:
        return grouped([cells for cells, _ in self.labels], len(self.times))

    def patients(self) -> dict[str, Array]:
        return grouped([cells for cells, of_patient in self.labels if of_patient], len(self.times))

    def adding(self, cells: list[str], *, of_patient: bool, first: bool = False) -> "Grouping":
        new = ((cells, of_patient),)
        return replace(self, labels=new + self.labels if first else self.labels + new)

    def with_sections(self) -> "Grouping":
        """A line of text between the rows is a name if a new curve begins below it, and is otherwise a remark."""
        breaks, count = self.sheet.breaks, len(self.times)
        edges = sorted({0, count, *(row for row in breaks if row < count)})
        names: list[int] = []
        for place, row in enumerate(edges[1:-1], 1):
            before, after = np.arange(names[-1] if names else 0, row), np.arange(row, edges[place + 1])
            if _is_another_name(breaks[row], breaks.get(0, Break())) or self._begins_anew(before, after):
                names.append(row)
        note_remarks(self.sheet, names)
        if not names and not (self.sheet.is_stacked and 0 in breaks):
            return self
        cells: list[str] = []
        for number, (row, end) in enumerate(pairwise([0, *names, count]), 1):
            cells += [breaks.get(row, Break()).text.rstrip(":")[:80] or f"({number})"] * (end - row)
        lines = listed([breaks[row].line for row in names or [0]])
        self.sheet.account.note(f"A patient or curve is named on line {lines}.")
        return self.adding(cells, of_patient=True, first=True)

    def with_column(self, column: Column) -> "Grouping | None":
        """With a column that may or may not tell curves apart, such as `visit`. None if the readings say no."""
        cells, groups = column.filled_down, self.curves().values()
        for rows in (rows[np.isfinite(self.times[rows])] for rows in groups):
            parts = [rows[own] for own in grouped([[cells[row] for row in rows]], len(rows)).values()]
            if any(self._are_two(column.role, a, b) for a, b in pairwise(parts)):
                return self.adding(cells, of_patient=column.role in LABEL_ROLES or self.is_dated)
        return None

    def with_injections(self, injections: list[str]) -> "Grouping":
        """A patient's second injection begins a second curve."""
        if len(set(injections)) < 2:
            return self
        cells = [""] * len(injections)
        for rows in self.patients().values():
            order = {text: n for n, text in enumerate(dict.fromkeys(filter(None, (injections[r] for r in rows))), 1)}
            number = 1
            for row in rows.tolist() if len(order) > 1 else ():
                number = order.get(injections[row], number)
                cells[row] = f"injection {number}"
        if any(cells):
            self.sheet.account.note("Rows that state different injections were read as different curves.")
        return self.adding(cells, of_patient=True) if any(cells) else self

    def with_restarts(self) -> "Grouping":
        """Times that start over are two curves."""
        cells, lines = [""] * len(self.times), []
        for members in self.curves().values():
            rows = members[np.isfinite(self.times[members])]
            if not self.is_dated and (self.times[rows[1:]] > self.times[rows[:-1]]).all():
                continue
            cuts = restarts(self.times[rows]) or self._readmissions(rows)
            if not cuts and (again := comes_back(self.times[rows])) is not None:
                raise self.sheet.error(
                    rows[again],
                    "its time was used before, so these rows may be of several curves. "
                    "Add a column that says whose they are or, if they are repeats, sort them by time.",
                )
            lines += [self.sheet.lines[row] for row in rows[cuts]]
            for row, number in zip(
                members.tolist(), np.searchsorted(rows[cuts], members, "right").tolist(), strict=True
            ):
                cells[row] = f"({number + 1})" if cuts else ""
        if lines:
            self.sheet.account.warn(
                f"The readings start over on line {listed(sorted(lines))}, so a new curve begins there."
            )
        return self.adding(cells, of_patient=True) if lines else self

    def has_close_times(self) -> bool:
        """Whether a curve has two readings from what could be the same visit of different patients."""
        for rows in self.curves().values():
            times = np.sort(self.times[rows][np.isfinite(self.times[rows])])
            if len(times) > 1 and np.mean(np.diff(times) <= (0 if self.is_dated else SAME_VISIT) * times[1:]) >= 0.3:
                return True
        return False

    def _are_two(self, role: str | None, one: Array, other: Array) -> bool:
        first, second = np.unique(self.times[one]), np.unique(self.times[other])
        if role == "session":
            reach = 1 + SAME_VISIT * (not self.is_dated)
            overlap = max(first[0], second[0]) <= reach * min(first[-1], second[-1])
            return bool(
                overlap or (self.is_dated and (second[0] - first[-1] > _NEXT_CYCLE_H or self._rebounds(one, other)))
            )
        if min(len(first), len(second)) < 2:
            return False
        if role in ("animal", "replicate") or (one.max() < other.min() and self._begins_anew(one, other)):
            return True
        # Operators also take turns, but not at the same times.
        shared = np.abs(first[:200, None] - second[:200]) <= SAME_VISIT * (not self.is_dated) * second[:200]
        return bool(shared.any(axis=0).sum() >= max(2, min(len(first), len(second)) / 2))

    def _begins_anew(self, before: Array, after: Array) -> bool:
        before, after = (rows[np.isfinite(self.times[rows])] for rows in (before, after))
        if not len(before) or not len(after):
            return False
        # Where the labels already change, nothing more is needed.
        own = [row for row in before.tolist() if all(cells[row] == cells[after[0]] for cells, _ in self.labels)]
        return bool(own) and bool(
            self.times[after[0]] <= self.times[own[-1]] or self._rebounds(own, after, _REBOUND_AT_LABEL)
        )

    def _rebounds(self, before: Array | list[int], after: Array, factor: float = _REBOUND) -> bool:
        last, peak, following = self.level[before[-1]], np.max(self.level[before]), self.level[after[0]]
        return bool(peak > factor * last and following > max(factor * last, 0.1 * peak))

    def _readmissions(self, rows: Array) -> list[int]:
        """By the calendar nothing starts over but the readings. One that is high alone may be a slip."""
        cuts, level = [0], self.level[rows]
        for place in np.flatnonzero(level[1:] > _REBOUND**2 * level[:-1]) + 1 if self.is_dated else ():
            before, is_lasting = rows[cuts[-1] : place], place + 1 < len(rows) and level[place + 1] > level[place - 1]
            if is_lasting and len(before) > 2 and self._rebounds(before[:-1], rows[place:]):
                cuts.append(int(place))
        return cuts[1:] if np.all(np.diff(self.times[rows]) >= 0) else []


def _is_another_name(line: Break, first: Break) -> bool:
    """By its wording, or by looking like the name above the first row."""
    words, first_words = line.text.split(), first.text.split()
    if not words or not first_words or words == first_words:
        return False
    is_alike = first.is_name and len(words) <= len(first_words) + 1 and words[0].islower() == first_words[0].islower()
    return line.is_name or is_alike or words[0].casefold() == first_words[0].casefold()
