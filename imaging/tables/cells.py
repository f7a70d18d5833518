"""A text file or workbook as pages of cells, before anything is known of their meaning."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from tracermap.imaging.archive import ZIP_FAULTS, check_expansion
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.sniff import WORKBOOKS, Kind, kind_of
from tracermap.imaging.text import LARGEST_BYTES, read_text

MOST_CELLS = 5_000_000
_START_GB, _GB_PER_CELL, _ALWAYS_READ = 0.4, 2e-6, 50_000
"""What a job takes before it reads, and the most that it was measured to take for each cell, results included."""
_CELLS_PER_CURVE = 12
"""A curve's results take as much memory as this many cells."""
_PERCENT_FORMATS = {"9", "10"}
"""Excel's built-in 0% and 0.00%."""
_FACT = re.compile(r"[^\d\t;|,]{1,80}: [^\t;|,]*$")
"""Such as `Injection: 2024-03-01 10:00`."""
_EXCEL_ZERO = datetime(1899, 12, 31)

Row = tuple[int, list[str]]
"""A line number and its cells."""


@dataclass(frozen=True)
class Page:
    """A text file, or one sheet of a workbook."""

    rows: list[Row]
    """Those that are not empty."""
    separator: str = ""
    title: str = ""
    hides_percent: bool = False
    """Whether a cell that is shown as 5% arrives as 0.05."""


def read_pages(path: Path, memory_gb: float | None = None) -> list[Page]:
    kind = kind_of(path)
    return _workbook(path, kind, memory_gb) if kind in WORKBOOKS else [_text(path, memory_gb)]


def check_size(source: object, cells: int, memory_gb: float | None, curves: int = 0) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            source, f"it spans more than the limit of {MOST_CELLS} cells. Split it, or delete its far-off cells."
        )
    size = cells + _CELLS_PER_CURVE * curves
    needed = _START_GB + size * _GB_PER_CELL
    if memory_gb is not None and size > _ALWAYS_READ and needed > memory_gb:
        raise InputError(
            source,
            f"its size is past the limit for --memory {memory_gb:g}GB. "
            f"Split it, or give --memory {np.ceil(10 * needed) / 10:g}GB.",
        )


def cell_text(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime) and cell.year <= 1900:  # how Excel keeps a time of over 24 h
        cell -= _EXCEL_ZERO
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds()), 3), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return "" if cell is None else " ".join(str(cell).replace("\0", "").split())


def _text(path: Path, memory_gb: float | None) -> Page:
    """By the first separator that splits most lines. Commas come late, since they may be decimal marks."""
    text = read_text(path)
    first_lines = re.split(r"\r\n|\r|\n", text, maxsplit=2000)[:2000]
    lines = [line for line in first_lines if line.strip() and not re.match(r"#(?!\d)", line)]
    # Titles and patients' names may outnumber the rows of a short table, and hold no separator.
    lines = [line for line in lines if len(re.findall(r"[\d.]+", line[:200])) > 1 and not _FACT.match(line)] or lines
    separator = next((mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines)), " ")
    if separator == " ":  # a unit in brackets belongs to the word before it
        text = re.sub(r" +(?=[\[(])", "", re.sub(r"[ \t]{2,}|\t", " ", text))
    check_size(path, text.count(separator) + max(text.count("\n"), text.count("\r")), memory_gb)
    with reading(path, "a table", csv.Error):
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, cells) for row in reader if any(cells := _tidy(row))]
    width = max((len(cells) for _, cells in rows), default=0)
    check_size(path, len(rows) * width, memory_gb, curves=width)
    return Page(rows, separator)


def _tidy(cells: list[str]) -> list[str]:
    whole = "".join(cells)
    return cells if whole.isprintable() and " " not in whole else list(map(cell_text, cells))


def _workbook(path: Path, kind: Kind, memory_gb: float | None) -> list[Page]:
    from python_calamine import CalamineError, CalamineWorkbook

    percent: dict[str, list[tuple[int, int]]] = {}
    pages, size = [], 0
    with reading(path, "a spreadsheet", CalamineError, ElementTree.ParseError, *ZIP_FAULTS), path.open("rb") as file:
        if kind is not Kind.XLS:
            with zipfile.ZipFile(path) as archive:
                check_expansion(path, archive, 4 * LARGEST_BYTES)
                for title, markup in _worksheets(archive):
                    size += _extent(markup)
                    check_size(path, size, memory_gb)
                    percent[title] = _percent_cells(markup, _percent_styles(archive))
        book, size = CalamineWorkbook.from_filelike(file), 0
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title)
            size += (sheet.total_height + 1) * (sheet.total_width + 1)
            check_size(path, size, memory_gb)
            cells: list[list[Any]] = sheet.to_python(skip_empty_area=False)
            for row, column in percent.get(title, []):
                if row < len(cells) and column < len(cells[row]) and isinstance(cells[row][column], int | float):
                    cells[row][column] = f"{100 * cells[row][column]:.14g}%"
            rows = [(line, texts) for line, row in enumerate(cells, 1) if any(texts := list(map(cell_text, row)))]
            pages.append(Page(rows, "", title, hides_percent=title not in percent))
    return [page for page in pages if page.rows] or [Page([])]


def _elements(archive: zipfile.ZipFile, name: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(name)).findall(path) if name in archive.namelist() else []


def _worksheets(archive: zipfile.ZipFile) -> Iterator[tuple[str, bytes]]:
    """An xlsx file's sheets, each with its XML."""
    links = {link.get("Id"): link.get("Target", "") for link in _elements(archive, "xl/_rels/workbook.xml.rels", "*")}
    for sheet in _elements(archive, "xl/workbook.xml", "{*}sheets/*"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if (name := str("/xl" / PurePosixPath(links.get(link, "")))[1:]) in archive.namelist():
            yield sheet.get("name", ""), archive.read(name)


def _extent(markup: bytes) -> int:
    """A sheet is read as a full rectangle, so one far-off cell would take all memory."""
    letters, height = {b"A"}, 0
    for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', markup):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max(map(_column_number, letters))


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _percent_styles(archive: zipfile.ZipFile) -> list[int]:
    """The styles that show a hundred times the stored value. A quoted or escaped % is only text."""
    formats = _PERCENT_FORMATS | {
        each.get("numFmtId", "")
        for each in _elements(archive, "xl/styles.xml", "{*}numFmts/*")
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", each.get("formatCode", ""))
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/*")
    return [index for index, style in enumerate(styles) if style.get("numFmtId") in formats]


def _percent_cells(markup: bytes, styles: list[int]) -> list[tuple[int, int]]:
    """Rows and columns, from 0. The library that reads the values does not tell their formats."""
    if not styles:
        return []
    styled = rb'<(?:\w+:)?c (?=[^>]*\bs="(?:%s)")[^>]*\br="([A-Z]+)(\d+)"' % "|".join(map(str, styles)).encode()
    return [(int(cell[2]) - 1, _column_number(cell[1]) - 1) for cell in re.finditer(styled, markup)]
