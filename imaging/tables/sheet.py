"""From a file, or columns in memory, to the sheets that hold a wanted kind of table."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.sniff import WORKBOOKS, Kind, kind_of
from tracermap.imaging.tables.account import NOT_UNDERSTOOD, NOT_USED, Account, listed
from tracermap.imaging.tables.cells import Page, cell_text, check_size, read_pages
from tracermap.imaging.tables.columns import Column, Sheet, how_to_map, make_column, with_units_of_cells
from tracermap.imaging.tables.headings import (
    ACTIVITY_ROLES,
    LABEL_ROLES,
    TIME_ROLES,
    Hints,
    can_follow,
    role_of,
    split_heading,
)
from tracermap.imaging.tables.layout import Wanted, facts_on, find_table, stacked
from tracermap.imaging.tables.numbers import is_word, starts_as_number
from tracermap.imaging.tables.rows import Table
from tracermap.imaging.tables.vendors import with_header
from tracermap.imaging.units import factor_to

__all__ = ["NO_HINTS", "Column", "Sheet", "is_table", "only_sheet", "read_sheet", "read_sheets"]

NO_HINTS = Hints()


def is_table(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.path.exists(source) and kind_of(Path(source)) in {Kind.TEXT, *WORKBOOKS}
    return isinstance(source, Mapping) or hasattr(source, "columns")


def read_sheet(source: Any, is_key: Callable[[str], bool], wanted: str) -> Sheet:
    """A table whose columns are found by their keys. `is_key` holds for one of them, which `wanted` names."""
    kind = Wanted((), lambda column: is_key(column.key), wanted, "")
    first, *others = read_sheets(source, kind, NO_HINTS)
    if others:
        raise InputError(first.files[0], "several of its sheets hold such a table. Save the one to use by itself.")
    return first


def only_sheet(sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        titles = listed([repr(sheet.title) for sheet in sheets])
        are_apart = len({sheet.title for sheet in sheets}) > 1
        way_out = f", on the sheets {titles}. Choose one with --sheet" if are_apart else ". Give each a file of its own"
        raise InputError(sheets[0].files[0], f"it holds {len(sheets)} such tables{way_out}.")
    return sheets[0]


def read_sheets(source: Any, wanted: Wanted, hints: Hints) -> list[Sheet]:
    if not isinstance(source, str | os.PathLike):
        return [_from_memory(source, wanted, hints)]
    path = Path(source)
    pages = read_pages(path, hints.memory_gb)
    named = {title for title in hints.sheets for page in pages if page.title.casefold() == title.casefold()}
    chosen = [page for page in pages if page.title.casefold() in map(str.casefold, named)] or pages
    found = []
    for page in (with_header(page, path) for page in chosen):
        name = f"{path}, sheet {page.title!r}" if len(pages) > 1 else str(path)
        tables = [find_table(part, wanted, hints, name) for part in stacked(page, wanted, hints)]
        found += [(name, page, table, len(tables) > 1) for table in tables if table and table.rows]
    shared = facts_on([page for page in chosen if all(page.title != each[1].title for each in found)], wanted)
    sheets = []
    for name, page, table, is_stacked in found:
        table.facts |= _not_stated(shared, table, wanted)
        sheet = _sheet(name, table, _cells_by_column(table), wanted, hints)
        sheet = replace(sheet, separator=page.separator, files=[path], title=page.title)
        sheets += _side_by_side(replace(sheet, hides_percent=page.hides_percent, is_stacked=is_stacked))
    if not sheets:
        raise _no_table(path, chosen, wanted)
    sheets[0].account.hints_used |= named
    if skipped := [place for place, page in enumerate(pages, 1) if all(page.title != each.title for each in sheets)]:
        sheets[0].account.note(f"Not read as this kind of table: sheet {listed(skipped)} of {len(pages)}.")
    return sheets


def _not_stated(facts: dict[str, dict[int, str]], table: Table, wanted: Wanted) -> dict[str, dict[int, str]]:
    def role(title: str) -> str | None:
        return role_of(split_heading(title).name, wanted.roles)

    return {title: fact for title, fact in facts.items() if role(title) not in map(role, [*table.titles, *table.facts])}


def _no_table(path: Path, pages: list[Page], wanted: Wanted) -> InputError:
    rows = [cells for page in pages for _, cells in page.rows[:20]]
    titles = max(rows, key=lambda cells: sum(map(is_word, cells)), default=[])
    found = f" Its headings seem to be {listed([repr(t) for t in titles if t], 20)}." * any(map(is_word, titles))
    example = "24 h" if sum(map(starts_as_number, titles)) > 1 and "time" in wanted.roles else wanted.example
    return InputError(
        path,
        f"it has no header row with {wanted.description}, or no rows below it.{found} {how_to_map(example)}",
    )


def _cells_by_column(table: Table) -> list[Sequence[str]]:
    found: list[Sequence[str]] = list(zip_longest(*(cells for _, cells in table.rows), fillvalue=""))
    return (found + [[""] * len(table.rows)] * (len(table.titles) - len(found)))[: len(table.titles)]


def _sheet(name: str, table: Table, cells: list[Sequence[str]], wanted: Wanted, hints: Hints) -> Sheet:
    columns, account, count = [], table.account, len(cells[0])
    for place, (title, own) in enumerate(zip(table.titles, cells, strict=True), 1):
        if title or any(own):
            column = make_column(title or f"column {place}", own, wanted.roles, hints)
            is_named = title or hints.naming(column.title)
            columns.append(column if is_named else replace(column, role="number" if _counts_up(own) else "untitled"))
    for title, stated in table.facts.items():
        if role_of(title, ("unit",)):
            columns = _with_shared_unit(columns, set(stated.values()), account)
            continue
        # One that stands below the table applies to all of it.
        values = {row if row < count else 0: value for row, value in reversed(stated.items())}
        stating = Column(title, title, None, [values.get(row, "") for row in range(count)])
        is_shared = len(values) == 1 and not any(each.text for row, each in table.breaks.items() if row)
        holds_on = is_shared or role_of(split_heading(title).name, ("background",))
        column = make_column(title, stating.filled_down if holds_on else stating.cells, wanted.roles, hints)
        columns.append(column)
    for column in columns:
        is_known = column.role not in (None, "untitled")
        account.meanings[column.title] = "empty" if column.is_empty else NOT_USED if is_known else NOT_UNDERSTOOD
        account.hints_used |= set(filter(None, [hints.naming(column.title)]))
    lines = [line for line, _ in table.rows] or list(range(1, count + 1))
    return _with_unit_columns(Sheet(name, columns, lines, account=account, breaks=table.breaks))


def _with_shared_unit(columns: list[Column], stated: set[str], account: Account) -> list[Column]:
    """Of a line such as `Units: kBq/mL`."""
    if len(stated) > 1 or not can_follow("", units := min(stated)):
        account.note("The line that states its units was not used.")
        return columns
    roles = (None, "region", "value", *ACTIVITY_ROLES)
    return [replace(c, units=units) if c.role in roles and not (c.units or c.is_text) else c for c in columns]


def _counts_up(cells: Sequence[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _with_unit_columns(sheet: Sheet) -> Sheet:
    """A column of units belongs to the nearest column of numbers on its left, or else on its right."""
    columns = list(sheet.columns)
    for units in sheet.with_role("unit"):
        place, is_of_time = columns.index(units), bool(factor_to(max(units.cells), "s"))
        for index in [*range(place - 1, -1, -1), *range(place + 1, len(columns))]:
            own = columns[index]
            if own.is_text or own.role in LABEL_ROLES or (own.role in TIME_ROLES and not is_of_time):
                continue
            pairs = zip(own.cells, units.filled_down, strict=True)
            cells = [f"{cell} {unit}" if starts_as_number(cell) else cell for cell, unit in pairs]
            joined = with_units_of_cells(replace(own, cells=cells, scales=None))
            if joined.scales is not None or joined.units == "%":
                columns[index] = joined
                sheet.use(units, f"the unit of {own.name}")
                break
        else:
            raise InputError(
                sheet.source, f"the units in column {units.name!r} are unknown or of several kinds. Correct them."
            )
    return replace(sheet, columns=columns)


def _side_by_side(sheet: Sheet) -> list[Sheet]:
    """A second column of times, to the right of readings, begins a table of its own."""
    starts: list[int] = []
    measured = [column.role not in (*TIME_ROLES, *LABEL_ROLES, "number", "ignore") for column in sheet.columns]
    for place, column in enumerate(sheet.columns):
        is_again = starts and column.role == sheet.columns[starts[0]].role and any(measured[starts[-1] : place])
        if column.role in TIME_ROLES and (not starts or (is_again and any(measured[place:]))):
            starts.append(place)
    if len(starts) < 2:
        return [sheet]
    parts = []
    for first, last in pairwise([*starts, len(sheet.columns)]):
        columns = sheet.columns[: starts[0]] + sheet.columns[first:last]
        meanings = {column.title: sheet.account.meanings[column.title] for column in columns}
        parts.append(replace(sheet, columns=columns, account=replace(sheet.account, meanings=meanings)))
    return parts


def _from_memory(source: Any, wanted: Wanted, hints: Hints) -> Sheet:
    name = "the table in memory"
    if not is_table(source):
        raise InputError(name, "it is not a table. Give a path, or a dictionary or data frame of columns.")
    arrays = [np.ravel(source[title]) for title in source]
    if len({len(array) for array in arrays}) != 1 or not len(arrays[0]):
        raise InputError(name, "its columns are empty or differ in length. Give each a value or NaN in every row.")
    check_size(name, len(arrays) * len(arrays[0]), hints.memory_gb, curves=len(arrays))
    cells: list[Sequence[str]] = [list(map(cell_text, array)) for array in arrays]
    return _sheet(name, Table([cell_text(str(title)) for title in source]), cells, wanted, hints)
