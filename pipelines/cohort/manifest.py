"""A therapy cohort, from a table with a row for each scan. `docs/workflows.md` describes its columns."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.sheet import Column, Sheet, read_sheet
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.tia.options import TIA

_PARTICIPANT = ("participant_id", "participant", "subject", "patient", "id")
_SESSION = ("session", "session_id", "cycle")
_PER_SCAN = {"source": ("scan", "path", "image", "source"), "times": ("time", "times"), "ct": ("ct",)}
_EMPTY = ("", "n/a")


def find_runs(path: Path, shared: Mapping[str, Any]) -> list[Run]:
    """An option's column fills in what the command line leaves open."""
    sheet = read_sheet(path, _PARTICIPANT.__contains__, "participant_id and scan")
    participant, session = sheet.find(*_PARTICIPANT), sheet.find(*_SESSION)
    columns = {name: column for name, keys in _PER_SCAN.items() if (column := sheet.find(*keys))}
    if participant is None or "source" not in columns:
        raise InputError(path, "it needs participant_id and scan columns. Add them, with a row for each scan.")
    with_values = {name for name, each in TIA.options.items() if each.placeholder and each.on_command_line}
    names = {name for name in with_values if TIA.options[name].affects_numbers} - _PER_SCAN.keys()
    columns |= {column.key: column for column in sheet.columns if column.key in names}
    members: dict[tuple[str, ...], list[int]] = {}
    spellings: dict[tuple[str, ...], str] = {}
    for index, who in enumerate(participant.cells):
        when = session.cells[index] if session else ""
        folder = (_label("sub", who), *([_label("ses", when)] if when not in _EMPTY else []))
        key = tuple(part.lower() for part in folder)
        if folder[0] == "sub-" or spellings.setdefault(key, f"{who} {when}") != f"{who} {when}":
            raise sheet.error(
                index, f"the participant {who!r} is empty, or too like another. Use distinct letters and digits."
            )
        members.setdefault(folder, []).append(index)
    runs = []
    for folder, rows in members.items():
        name, place = "_".join(folder), Path(*folder)
        try:
            given = {key: value for key, column in columns.items() if (value := _value(sheet, key, column, rows))}
            runs.append(Run(name, place, TIA, {**TIA.anchored(given, path.parent), **shared}))
        except InputError as error:
            runs.append(Run(name, place, TIA, problem=str(error)))
    return runs


def _label(entity: str, text: str) -> str:
    return f"{entity}-{re.sub(r'[^a-zA-Z0-9]', '', text.removeprefix(f'{entity}-'))[:64]}"


def _value(sheet: Sheet, name: str, column: Column, rows: list[int]) -> Any:
    filled = [index for index in rows if column.cells[index].lower() not in _EMPTY]
    cells = (
        [f"{n:.10g}{column.units}" for n in sheet.numbers(column)[filled]]
        if column.units
        else [column.cells[i] for i in filled]
    )
    if name not in _PER_SCAN:
        if len(set(cells)) > 1:
            raise sheet.error(filled[-1], f"{column.name} differs between one participant's rows. Give it once.")
        return cells[0] if cells else None
    if (cells or name == "source") and len(cells) < len(rows):
        raise sheet.error(
            min({*rows} - {*filled}), f"{column.name} is empty. Give it for each of this participant's scans."
        )
    return ",".join(cell.replace(",", ".") for cell in cells) if name == "times" else cells
