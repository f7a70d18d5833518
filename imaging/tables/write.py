"""Tab-separated output."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]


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
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return "n/a" if value is None or not math.isfinite(value) else f"{value:.8g}"
