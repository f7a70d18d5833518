"""A table whose header has been found: its columns, each with a role and a unit, and their numbers."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables import numbers
from tracermap.imaging.tables.account import Account, listed
from tracermap.imaging.tables.headings import LABEL_ROLES, TIME_ROLES, Hints, can_follow, key_of, role_of, split_heading
from tracermap.imaging.units import factor_to, parse_unit

_LARGEST = 1e30
_DITTOS = {"", '"', "''", "〃", "ditto"}


@dataclass(frozen=True, eq=False)
class Column:
    title: str
    """As written."""
    name: str
    """The title without its unit, or what the user has put in its place."""
    units: str | None
    cells: Sequence[str]
    role: str | None = None
    decay: str | None = None
    """What its heading says that it is corrected to."""
    scales: Array | None = None
    """Where cells have units of their own, what brings each to `units`."""

    @cached_property
    def key(self) -> str:
        return key_of(self.name)

    @cached_property
    def filled_down(self) -> list[str]:
        """Merged or dittoed cells repeat the one above."""
        return list(accumulate(self.cells, lambda above, cell: above if cell in _DITTOS else cell, initial=""))[1:]

    @cached_property
    def is_empty(self) -> bool:
        return all(cell.lower() in numbers.MISSING for cell in self.cells)

    @cached_property
    def is_text(self) -> bool:
        """Mostly words. One mistyped cell does not make a column of numbers text."""
        filled = [cell for cell in self.cells[:200] if cell.lower() not in numbers.MISSING]
        return 2 * sum(map(numbers.is_word, filled)) > len(filled)

    @cached_property
    def has_decimals(self) -> bool:
        return not self.is_text and any(re.fullmatch(r"-?\d*[.,]0*[1-9]\d*", cell) for cell in self.cells[:200])

    @property
    def may_be_label(self) -> bool:
        """Whether it could tell curves apart, although its heading does not say so."""
        if self.units or self.is_empty or self.key == "ignore":
            return False
        if self.role in ("ignore", "number", "tracer"):
            return self.is_text and all(self.cells)
        return self.role in (None, "untitled") and not self.has_decimals

    def stated_units(self, sidecar: Sidecar) -> str | None:
        if self.units:
            return self.units
        entries = (entry for key, entry in sidecar.items() if key.lower() == self.name.lower())
        return next((str(entry["Units"]) for entry in entries if isinstance(entry, dict) and entry.get("Units")), None)


def make_column(title: str, cells: Sequence[str], roles: tuple[str, ...], hints: Hints) -> Column:
    name, units, decay = split_heading(title)
    if (given := hints.naming(title)) is not None:
        meant = split_heading(hints.columns[given])
        name, units, decay = meant.name, meant.units or units, meant.decay or decay
    column = with_units_of_cells(Column(title, name, units, cells, role_of(name, roles), decay))
    return replace(column, role=None) if _holds_readings(column) else column


def _holds_readings(column: Column) -> bool:
    """Unit and cells have the last word: `patient [cps]` is no label, and `PT` may be the planum temporale."""
    if column.role not in (*LABEL_ROLES, *TIME_ROLES, "number", "start", "mid") or column.role == "region":
        return False
    if can_follow("", column.units or ""):
        return True
    return column.role in LABEL_ROLES and column.has_decimals and 2 * len(set(column.cells)) > len(column.cells)


def with_units_of_cells(column: Column) -> Column:
    """Cells may carry their own units, as in 4 h, 2 d or 62%. `Sheet.numbers` sees to the percent signs."""
    if not any(cell[-1:].isalpha() or cell[-1:] == "%" for cell in column.cells[:100] if cell):
        return column
    own = [numbers.unit_after(cell) for cell in column.cells]
    filled = {unit for unit, cell in zip(own, column.cells, strict=True) if numbers.starts_as_number(cell)}
    if filled == {"%"}:
        return replace(column, units=column.units or "%")
    first = next((unit for unit in own if unit), "")
    units = column.units or (first if "" not in filled and can_follow(f"time {column.name}", first) else "")
    if not units or not parse_unit(units) or not first or "%" in filled:
        return column
    scales = {unit: factor_to(unit, units) if unit else 1.0 for unit in set(own)}
    if None in scales.values():
        return column
    cells = [cell.removesuffix(unit).strip() for cell, unit in zip(column.cells, own, strict=True)]
    return replace(column, units=units, cells=cells, scales=np.array([scales[unit] for unit in own]))


class Break(NamedTuple):
    """A line of text or a repeated header, between rows."""

    line: int = 0
    text: str = ""
    is_name: bool = False
    """Whether its place or wording shows that it names the rows below."""


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str
    columns: list[Column]
    lines: list[int]
    separator: str = ""
    files: list[Path] = field(default_factory=list)
    account: Account = field(default_factory=Account)
    title: str = ""
    """Of the worksheet."""
    breaks: dict[int, Break] = field(default_factory=dict)
    """By the row that follows."""
    is_stacked: bool = False
    """Whether other tables stand above or below it."""
    hides_percent: bool = False

    def find(self, *keys: str) -> Column | None:
        return self._only([column for key in keys for column in self.columns if column.key == key])

    def with_role(self, *roles: str | None) -> list[Column]:
        return [column for role in roles for column in self.columns if column.role == role and not column.is_empty]

    def first(self, *roles: str) -> Column | None:
        return self._only(self.with_role(*roles))

    def use(self, column: Column, meaning: str, units: str | None = None) -> None:
        self.account.meanings[column.title] = f"{meaning} [{units}]" if units else meaning

    def decay(self, columns: Sequence[Column], usual: str) -> str | None:
        """What these columns' headings say that they are corrected to, unless that is the `usual` for such a table."""
        stated = {column.decay or usual for column in columns}
        if len(stated) > 1:
            raise self.not_understood("only some of its columns are corrected for decay", "ignore")
        return next(iter(stated - {usual}), None)

    def numbers(self, column: Column, units: str | None = None) -> Array:
        """NaN where a cell is missing or below the limit of detection. `units` are those that it is read in."""
        values = self._plain_numbers(column)
        in_percent = any(sign in (units or column.units or "").lower() for sign in ("%", "percent"))
        if values is None:
            values = np.array([self._number(column, row, in_percent) for row in range(len(column.cells))])
        if in_percent and self.hides_percent and np.nanmax(values, initial=0) <= 1.5:
            raise InputError(
                self.source,
                f"cells of {column.name!r} may be formatted as percentages, which this kind of workbook does not "
                "let us see. Save it as .xlsx or .csv.",
            )
        return values if column.scales is None else values * column.scales

    def readings(self, column: Column, units: str | None = None) -> Array:
        """The same for measured values, with a word about the cells that hold none."""
        values = self.numbers(column, units)
        gaps = np.flatnonzero(np.isnan(values)).tolist()
        if below := [
            self.lines[row] for row in gaps if column.cells[row] and numbers.is_below_limit(column.cells[row])
        ]:
            self.account.warn(f"{column.name!r} is below the limit of detection on line {listed(below)}: no value.")
        if "±" in "".join(column.cells):
            self.account.note("The deviations after ± were not used.")
        if len(gaps) > len(below):
            self.account.note("Empty and n/a cells were taken as missing.")
        return values

    def error(self, index: int, problem: str) -> InputError:
        return InputError(self.source, f"line {self.lines[index]}: {problem}")

    def not_understood(self, problem: str, example: str) -> InputError:
        """The refusal of a heading."""
        titles = listed([repr(title) for title in self.account.meanings], 20)
        return InputError(self.source, f"{problem}. Its columns are {titles}. {how_to_map(example)}")

    def _only(self, matches: list[Column]) -> Column | None:
        if len(matches) > 1 and (matches[0].key, matches[0].units) == (matches[1].key, matches[1].units):
            raise InputError(self.source, f"it has two columns named {matches[0].name!r}. Rename or remove one.")
        return matches[0] if matches else None

    def _plain_numbers(self, column: Column) -> Array | None:
        """Most columns need none of the care of `_number`, which takes ten times as long."""
        if self._has_only_points and "_" not in "".join(column.cells):
            with suppress(ValueError):
                values = np.array([cell if cell and cell != "n/a" else "nan" for cell in column.cells], float)
                return None if np.any(np.abs(values) > _LARGEST) else values
        return None

    def _number(self, column: Column, row: int, in_percent: bool) -> float:
        cell = column.cells[row]
        if cell.lower() in numbers.MISSING:
            return math.nan
        text = numbers.plain(cell)
        value = numbers.to_float(text, numbers.decimal_mark(text) or self._unclear_mark(cell, row))
        if not abs(value) <= _LARGEST and not numbers.is_below_limit(cell):
            raise self.error(
                row, f"{cell[:40]!r} in column {column.name!r} is not a number. Correct it, or leave it empty."
            )
        return value / 100 if cell[-1] in "%％" and not in_percent else value

    def _unclear_mark(self, cell: str, index: int) -> str:
        """In 1,234 the comma may mark decimals or thousands. The table's other numbers tell which."""
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and self.separator != ";" and "," not in cell:
            return "."
        raise self.error(
            index,
            f"{cell!r} could have a decimal mark or a thousands separator. Save numbers without grouping, as 1234.5.",
        )

    @cached_property
    def _has_only_points(self) -> bool:
        has_commas = any("," in "".join(column.cells) and not column.is_text for column in self.columns)
        return not has_commas and self.separator != ";"

    @cached_property
    def _marks(self) -> set[str]:
        if self._has_only_points:
            return {"."}
        marks = numbers.decimal_marks(chain.from_iterable(column.cells for column in self.columns))
        # A workbook's own numbers always reach us with a point. Only those typed as text can have a comma.
        return marks if self.separator or "," in marks else {"."}


def how_to_map(example: str) -> str:
    """Without an example, the job has no --columns."""
    return "Rename the column" + f", or say what it holds, as in --columns 'HEADING={example}'" * bool(example) + "."
