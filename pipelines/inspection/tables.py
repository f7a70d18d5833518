"""`inspect` of a table: how each job that could read it would understand its columns."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.account import NOT_UNDERSTOOD, Account, listed
from tracermap.imaging.tables.blood import read_blood
from tracermap.imaging.tables.headings import ACTIVITY_ROLES, SHARE_ROLES, Hints, role_of
from tracermap.imaging.tables.pet import read_curves, read_frame_table
from tracermap.imaging.tables.therapy import read_therapy_table

Reader = Callable[[Path, Hints], list[Account]]


def _blood(path: Path, hints: Hints) -> list[Account]:
    return list({id(table.account): table.account for table in read_blood(path, None, hints)}.values())


def _curves(path: Path, hints: Hints) -> list[Account]:
    table = read_curves(path, (), hints)
    if all(role_of(name, (*ACTIVITY_ROLES, *SHARE_ROLES)) for name in table.names):
        raise InputError(path, "it holds only blood.")
    start, duration = table.timeline.frames()
    table.account.note(f"{len(start)} frames end at {(start + duration).max():g} s. Regions: {listed(table.names)}.")
    return [table.account]


def _frames(path: Path, hints: Hints) -> list[Account]:
    start, end, account = read_frame_table(path, hints)
    if NOT_UNDERSTOOD in account.meanings.values() or not any("start" in each for each in account.meanings.values()):
        raise InputError(path, "it is not a list of frames' starts and ends.")
    account.note(f"{len(start)} frames end at {end.max():g} s.")
    return [account]


def _therapy(path: Path, hints: Hints, date_order: str | None) -> list[Account]:
    table = read_therapy_table(path, None, None, date_order, hints)
    curves = [f"{curve.name} ({len(curve.hours)} readings)" for curve in table.curves]
    table.accounts[-1].note(f"Curves: {listed(curves)}.")
    return table.accounts


def describe_table(path: Path, hints: Hints, date_order: str | None) -> list[dict[str, Any]]:
    """A column of times and one of activity may be blood, tissue or therapy, so each reading that works is shown."""
    readers: dict[str, Reader] = {
        "blood table (pet --blood)": _blood,
        "table of PET curves (pet)": _curves,
        "table of frames (--frames)": _frames,
        "therapy table (tia)": lambda path, hints: _therapy(path, hints, date_order),
    }
    found: dict[str, list[Account]] = {}
    problems: dict[str, list[str]] = {}
    for kind, read in readers.items():
        try:
            found[kind] = read(path, hints)
        except InputError as error:
            problems.setdefault(error.problem, []).append(kind)
    if not found:
        # Several may end by listing the same columns.
        parts = {problem: problem.partition(" Its columns are ") for problem in problems}
        causes = " ".join(f"As a {' or '.join(kinds)}: {parts[problem][0]}" for problem, kinds in problems.items())
        listing = max("".join(each[1:]) for each in parts.values())
        raise InputError(path, f"it is no image, and no table that can be read. {causes}{listing}")
    return [account.content(kind) for kind, accounts in found.items() for account in accounts]
