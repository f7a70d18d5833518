"""Tab-separated output, and reading it back."""

import csv
import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError, reading

Row = dict[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@")


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    names = columns_of(rows)
    write_table(path, names, ([row.get(name) for name in names] for row in rows))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula.
        text = " ".join(value.split())
        return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
    return "n/a" if value is None or not math.isfinite(value) else f"{value:.8g}"


def read_rows(path: Path, text_columns: Collection[str]) -> list[Row]:
    """What `write_rows` wrote. Every other column holds numbers."""
    with (
        reading(path, "a table of tracermap's", csv.Error, UnicodeDecodeError),
        path.open(newline="", encoding="utf-8") as file,
    ):
        header, *lines = [*csv.reader(file, delimiter="\t")] or [[]]
    names = [_text(name) for name in header]
    try:
        return [
            {
                name: _text(cell) if name in text_columns else _number(name, cell)
                for name, cell in zip(names, cells, strict=True)
            }
            for cells in lines
            if cells
        ]
    except ValueError:
        raise InputError(path, "it is cut off, or has been edited. Copy it again, or repeat the run.") from None


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith(tuple(f"'{start}" for start in _FORMULA_STARTS)) else cell


def _number(name: str, cell: str) -> float:
    return math.nan if cell == "n/a" else int(cell) if name == "status" else float(cell)
