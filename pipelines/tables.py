"""What the jobs that read tables share: the user's hints, and the record of how each table was understood."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.account import Account, listed
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.pet import read_frame_table
from tracermap.pipelines.options.groups import ReadingFrames, Tables
from tracermap.pipelines.results.checks import COLUMNS, checking
from tracermap.pipelines.results.record import Record


def hints_of(tables: Tables, memory_gb: float | None) -> Hints:
    columns = dict(pair for pairs in tables.columns for pair in pairs)
    return Hints(columns, tables.sheet, tables.time_zone, memory_gb)


def note_tables(record: Record, role: str, accounts: Sequence[Account]) -> None:
    distinct = list({id(account): account for account in accounts}.values())
    for number, account in enumerate(distinct, 1):
        content = account.content(f"{role} table" + f" {number}" * (len(distinct) > 1))
        record.note(tables=[*record.results.get("tables", []), content])
        where = f" ({content['table']})" * (role != "therapy")
        with checking(record, COLUMNS):
            record.warn(*(f"{warning[:-1]}{where}." for warning in account.all_warnings))


def ask_about_decay(source: object, accounts: Sequence[Account], taken: str, option: str) -> None:
    """Where only convention says that a table is corrected to `taken`, a remark that disagrees stops the run."""
    for account in accounts:
        for line, stated in account.decay_remarks.items():
            if stated != taken and (stated, taken) != ("scan", "none"):
                raise InputError(
                    source,
                    f"line {line} suggests that its values are {'not ' * (stated == 'none')}corrected for decay"
                    f"{' to the scan' * (stated == 'scan')}. Say whether they are, with {option} {stated} or {taken}.",
                )


def note_unused_hints(record: Record, hints: Hints) -> None:
    """Once every table has been read."""
    used = {hint for table in record.results.get("tables", []) for hint in table["hints_used"]}
    for name, given, reason in (
        ("columns", list(hints.columns), "No table has the column {}"),
        ("sheet", list(hints.sheets), "No workbook has the sheet {}"),
        ("time_zone", [hints.time_zone] if hints.time_zone else [], "No table has a date and time to place in {}"),
    ):
        unused = listed([repr(hint) for hint in given if hint not in used])
        if not given:
            record.forget(name)
        elif not used & set(given):
            record.ignore(name, reason.format(unused))
        elif unused:
            record.warn(f"{reason.format(unused)}.")


def with_frames_read(reading: ReadingFrames, hints: Hints, record: Record) -> ReadingFrames:
    """With the file of `--frames` read here, so that it gets its hints and its account."""
    if not isinstance(reading.frames, str | os.PathLike):
        return reading
    start, end, account = read_frame_table(reading.frames, hints)
    record.add_input("frames", [Path(reading.frames)])
    note_tables(record, "frame", [account])
    return replace(reading, frames={"frame_start [s]": start, "frame_end [s]": end})
