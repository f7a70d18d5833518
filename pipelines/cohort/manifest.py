"""A therapy cohort, from a table with a row for each scan. `docs/workflows.md` describes its columns."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.layout import Wanted
from tracermap.imaging.tables.sheet import Column, Sheet, only_sheet, read_sheets
from tracermap.pipelines.cohort.dose import OF_DOSE
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.tables import hints_of
from tracermap.pipelines.tia.options import TIA

_MANIFEST = Wanted(
    ("patient", "cycle", "session", "injected_activity", "injection", "ignore"),
    lambda column: column.role == "patient",
    "participant_id and scan",
    "patient",
)
_PER_SCAN = {"source": ("scan", "path", "image", "source"), "times": ("time", "times"), "ct": ("ct",)}
_EMPTY = ("", "n/a")


def find_runs(path: Path, shared: Mapping[str, Any]) -> list[Run]:
    """An option's column fills in what the command line leaves open."""
    options = TIA.parse({name: shared[name] for name in shared.keys() & {"columns", "sheet", "memory"}}).options
    sheet = only_sheet(read_sheets(path, _MANIFEST, hints_of(options.tables, options.computing.memory)))
    participant = sheet.find("participant_id", "participant", "subject", "patient") or sheet.first("patient")
    session = sheet.find("session", "session_id") or sheet.first("cycle", "session")
    columns = {name: column for name, keys in _PER_SCAN.items() if (column := sheet.find(*keys))}
    if participant is None or "source" not in columns:
        raise sheet.not_understood("it needs participant_id and scan columns, with a row for each scan", "scan")
    known = TIA.options | {name: DOSE.options[name] for name in OF_DOSE}
    with_values = {name for name, each in known.items() if each.placeholder and each.on_command_line}
    names = {name for name in with_values if known[name].affects_numbers} - _PER_SCAN.keys()
    columns |= {column.key: column for column in sheet.columns if column.key in names}
    for role, name in (("injected_activity", "activity"), ("injection", "injected_at")):
        columns |= {name: column} if name not in columns and (column := sheet.first(role)) else {}
    for column in sheet.with_role(None, "injected_activity", "injection"):
        # A column of ages may be passed over, but not one that was meant as an option.
        if column not in columns.values() and (
            column.role or get_close_matches(column.key, [*names, *_PER_SCAN], 1, 0.8)
        ):
            raise sheet.not_understood(f"column {column.title!r} looks like an option of tia, but is none", "ignore")
    if sheet.account.hints_used:  # then they are about the manifest, and not about its runs' tables
        shared = {name: value for name, value in shared.items() if name not in ("columns", "sheet")}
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
            runs.append(
                Run(name, place, TIA, {**DOSE.anchored(TIA.anchored(given, path.parent), path.parent), **shared})
            )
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
