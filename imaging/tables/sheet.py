"""A table's cells, with its header found and its numbers understood."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from tracermap.imaging.archive import ZIP_FAULTS, check_expansion
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array
from tracermap.imaging.text import LARGEST_BYTES, read_text
from tracermap.imaging.units import factor_to, parse_unit, split_quantity

ENDINGS = (".tsv", ".csv", ".txt", ".tac", ".dft", ".bld", ".xlsx", ".xls", ".ods")
_SPREADSHEETS = ENDINGS[-3:]
_MOST_CELLS = 5_000_000
_MISSING = {"", "n/a", "na", "n.a.", "nan", "#n/a", "null", "none", ".", "-", "--", "–", "—"}
_BRACKETED = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))\s*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_PLAIN_NUMBER = str.maketrans({"−": "-", "'": None, "’": None, "\u00a0": None, "\u202f": None, "%": None})

Row = tuple[int, list[str]]
"""A line number and its cells."""


@dataclass(frozen=True)
class Column:
    title: str
    name: str
    """The title without its unit."""
    units: str | None
    cells: list[str]

    @cached_property
    def key(self) -> str:
        return key_of(self.name)

    @property
    def filled_down(self) -> list[str]:
        """Merged or dittoed cells repeat the one above."""
        return list(accumulate(self.cells, lambda above, cell: cell or above, initial=""))[1:]


@dataclass(frozen=True)
class Sheet:
    source: str
    columns: list[Column]
    lines: list[int]
    separator: str = ""
    files: list[Path] = field(default_factory=list)

    def find(self, *keys: str) -> Column | None:
        matches = [column for key in keys for column in self.columns if column.key == key]
        if len(matches) > 1 and matches[0].key == matches[1].key:
            raise InputError(self.source, f"it has two columns named {matches[0].name!r}. Rename or remove one.")
        return matches[0] if matches else None

    def numbers(self, column: Column) -> Array:
        """NaN where a cell is empty or says n/a."""
        values = np.full(len(column.cells), np.nan)
        for index, cell in enumerate(column.cells):
            if cell.lower() in _MISSING:
                continue
            text = re.sub(r"(?<=\d) (?=\d{3}(?!\d))", "", normalize("NFKC", cell).translate(_PLAIN_NUMBER)).strip()
            mark = _decimal_mark(text)
            if mark is None:
                mark = self._unclear_mark(cell, index)
            try:
                value = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
            except ValueError:
                value = np.inf
            if not np.isfinite(value) or "_" in text:
                raise self.error(
                    index, f"{cell[:40]!r} in column {column.name!r} is not a number. Correct it, or leave it empty."
                )
            values[index] = value
        return values

    def error(self, index: int, problem: str) -> InputError:
        return InputError(self.source, f"line {self.lines[index]}: {problem}")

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
    def _marks(self) -> set[str]:
        if not self.separator:
            return {"."}
        texts = (cell.translate(_PLAIN_NUMBER) for column in self.columns for cell in column.cells)
        numeric = (text for text in texts if re.fullmatch(r"[-+]?[\d ]*\d[.,][\d.,]+(e[-+]?\d+)?", text, re.IGNORECASE))
        dates = re.compile(r"\d\d?\.\d\d?\.\d+")
        return {mark for text in numeric if not dates.fullmatch(text) and (mark := _decimal_mark(text))}


def _decimal_mark(text: str) -> str | None:
    """None where the number alone cannot tell."""
    if grouped := _GROUPED.fullmatch(text):
        return None if not grouped[2] else "." if grouped[1] == "," else ","
    mark = "," if text.rfind(",") > text.rfind(".") else "."
    whole = text.rpartition(mark)[0]
    other = "." if mark == "," else ","
    return mark if other not in whole or _GROUPED.fullmatch(whole) else "?"


def key_of(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def is_table(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in ENDINGS
    return isinstance(source, Mapping) or hasattr(source, "columns")


def read_sheet(source: Any, is_key: Callable[[str], bool], wanted: str) -> Sheet:
    """The header is the fullest row that has a column for which `is_key` holds. `wanted` names that column."""
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source)
    path = Path(source)
    sheets = _workbook(path) if path.suffix.lower() in _SPREADSHEETS else [split_text(path)]
    found = [sheet for rows, separator in sheets if (sheet := _with_header(path, rows, separator, is_key))]
    if not found:
        raise InputError(
            path, f"it has no header row with {wanted}, or no rows below it. Add one, as docs/tables.md shows."
        )
    if len(found) > 1:
        raise InputError(
            path, f"{len(found)} of its sheets hold such a table. Save the one to use as a file of its own."
        )
    return found[0]


def split_text(path: Path) -> tuple[list[Row], str]:
    """Rows, by the first separator that splits most lines. Commas come late, since they may be decimal marks."""
    text = read_text(path)
    lines = [line for line in re.split(r"\r\n|\r|\n", text) if line.strip() and not line.startswith("#")]
    separator = next((mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines)), " ")
    if text.count(separator) + len(lines) > _MOST_CELLS * (1 + 3 * (separator == " ")):
        raise InputError(path, f"it is past the limit of {_MOST_CELLS} cells. Split it.")
    if separator == " ":  # a unit in brackets belongs to the word before it
        text = re.sub(r"[ \t]+(?=[\[(])", "", text).replace("\t", " ")
    with reading(path, "a table", csv.Error):
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return [(reader.line_num, [_cell_text(cell) for cell in row]) for row in reader], separator


def _workbook(path: Path) -> list[tuple[list[Row], str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    with reading(path, "a spreadsheet", CalamineError, *ZIP_FAULTS):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_expansion(path, archive, 4 * LARGEST_BYTES)
                _check_extent(path, archive)
        book = CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    return [(list(enumerate(([_cell_text(cell) for cell in row] for row in rows), start=1)), "") for rows in sheets]


def _check_extent(path: Path, archive: zipfile.ZipFile) -> None:
    """A sheet is read as a full rectangle, so one far-off cell would take all memory."""
    for name in archive.namelist():
        if places := re.findall(
            rb'<c r="([A-Z]+)(\d+)"[^>]*[^/]>', archive.read(name) if "worksheets/" in name else b""
        ):
            letters = max((column for column, _ in places), key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
            if width * max(int(row) for _, row in places) > _MOST_CELLS:
                raise InputError(
                    path, f"a sheet spans more than the limit of {_MOST_CELLS} cells. Delete its far-off cells."
                )


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return repr(float(cell)).removesuffix(".0")
    return "" if cell is None else " ".join(str(cell).replace("\0", "").split())


def _from_memory(table: Any) -> Sheet:
    name = "the table in memory"
    if not is_table(table):
        raise InputError(name, "it is not a table. Give a path, or a dictionary or data frame of columns.")
    columns = [_column(str(title), [_cell_text(cell) for cell in np.ravel(table[title])]) for title in table]
    if len({len(column.cells) for column in columns}) != 1 or not columns[0].cells:
        raise InputError(name, "its columns are empty or differ in length. Give each a value or NaN in every row.")
    return Sheet(name, columns, list(range(1, len(columns[0].cells) + 1)))


def _column(title: str, cells: list[str], units: str = "") -> Column:
    """The unit may follow in brackets or, if it is recognisable, after an underscore, a space or `in`."""
    name = title = " ".join(title.lstrip("#").split())
    if (
        len(title) < 200
        and (found := _BRACKETED.fullmatch(title))
        and _is_unit(stated := found[2] or found[3] or "", found[2])
    ):
        name, units = found[1] or title, stated
    elif (
        len(title) < 200
        and (found := re.fullmatch(r"(.+?)(?: in |, ?|[_ /])(\S+?)", title))
        and _is_suffix(*found.groups())
    ):
        name, units = found[1], found[2]
    elif parse_unit(title) and len(title) > 2 and not units:
        units = title if _is_suffix("", title) else ""
    units = units.strip("[]() -")
    own = _unit_in_cells(cells)
    if own and (own == "%" or _is_suffix(name, own)) and (not units or factor_to(units, own) == 1):
        units, cells = own, [cell.removesuffix(own).strip() for cell in cells]
    return Column(title, name, units or None, cells)


def _unit_in_cells(cells: list[str]) -> str | None:
    """What follows the number in every cell, as in 4 h or 62%."""
    parts = [split_quantity(cell) for cell in cells[:100] if cell.lower() not in _MISSING]
    endings = {part[1] if part else None for part in parts}
    return endings.pop() if len(endings) == 1 else None


def _is_unit(text: str, square: str | None) -> bool:
    """Brackets also hold such things as (left) or (L)."""
    return text.lower() in tuple("shd%") or (len(text) > 1 and bool(parse_unit(text) or "/" in text or square))


def _is_suffix(name: str, text: str) -> bool:
    unit = parse_unit(text)
    kinds = {kind for kind, _ in unit.dimensions} if unit else set()
    if kinds == {"time"}:
        return bool(re.search("time|start|end|mid|duration|^t$", name, re.IGNORECASE))
    return bool(kinds & {"activity", "injected", "count rate", "equivalent dose"}) and text.lower() != "ci"


def _with_header(path: Path, rows: Sequence[Row], separator: str, is_key: Callable[[str], bool]) -> Sheet | None:
    rows = [(line, cells) for line, cells in rows if any(cells)]

    def fullness(index: int) -> tuple[int, int]:
        titles = [title for title in rows[index][1] if title]
        fits = len(titles) > 1 and any(is_key(_column(title, []).key) for title in titles[:16] + titles[-4:])
        return len(titles) * fits, -index

    header = max(range(min(len(rows), 100)), key=fullness, default=None)
    if header is None or not fullness(header)[0]:
        return None
    titles = rows[header][1]
    body = [
        (line, cells)
        for line, cells in rows[header + 1 :]
        if cells != titles and not cells[0].startswith("#") and not _is_remark(cells)
    ]
    units = [""] * len(titles)
    if body and all(parse_unit(cell.strip("[]")) and not cell[0].isdigit() for cell in body[0][1] if cell.strip("-")):
        units = body.pop(0)[1] + units
    for line, cells in body:
        if any(cells[len(titles) :]):
            raise InputError(
                path, f"line {line} has more cells than the header. With decimal commas, separate by semicolons."
            )
        if len(cells) < len(titles) and (
            separator == " "
            or (line == body[-1][0] and len(body) > 2 and len(body[-2][1]) >= len(titles) and all(titles))
        ):
            raise InputError(
                path, f"line {line} has fewer cells than the header, so it may be cut off. Fill empty cells with n/a."
            )
    columns = [
        _column(title, [cells[index] if index < len(cells) else "" for _, cells in body], units[index])
        for index, title in enumerate(titles)
        if title
    ]
    return Sheet(str(path), columns, [line for line, _ in body], separator, [path]) if body else None


def _is_remark(cells: list[str]) -> bool:
    """A lone line of words, such as a note below the table."""
    filled = [cell for cell in cells if cell]
    return len(filled) == 1 and " " in filled[0] and bool(re.search(r"[^\W\d]{4}", filled[0]))
