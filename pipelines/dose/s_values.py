"""A user's table of S values. `docs/dose.md` describes its two layouts."""

from collections.abc import Iterator

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.sheet import Column, Sheet, read_sheet
from tracermap.pipelines.dose.kernel_file import to_gray_per_mbq_h
from tracermap.pipelines.dose.limits import plain_name
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record

_TARGET, _SOURCE = (tuple(word + end for end in ("", "s", "_region", "_organ")) for word in ("target", "source"))
_CORNER = "target_source"
_VALUE = ("s", "s_value", "s_values", "svalue", "s_factor", "value")


def read_s_values(source: Source, given_units: str | None, record: Record) -> dict[str, dict[str, float]]:
    """Gy for each MBq·h, by the target's name as it is written, and then by the source's `plain_name`."""
    sheet = read_sheet(source, (*_TARGET, *_SOURCE, _CORNER).__contains__, "a target or source column")
    record.add_input("s_values", sheet.files)
    table: dict[str, dict[str, float]] = {}
    spellings: dict[str, str] = {}
    for index, target, origin, value in _entries(sheet, given_units):
        if np.isnan(value):
            continue
        if value < 0 or not target or not origin:
            raise sheet.error(index, "an S value must have a target and a source, and not be negative. Correct it.")
        own = table.setdefault(spellings.setdefault(plain_name(target), target), {})
        if own.setdefault(plain_name(origin), value) != value:
            raise sheet.error(index, f"{origin} to {target} has two values. Keep one nuclide's and one phantom's.")
    if not table:
        raise InputError(sheet.source, "it holds no S values. Add them, as docs/dose.md shows.")
    return table


def _entries(sheet: Sheet, given_units: str | None) -> Iterator[tuple[int, str, str, float]]:
    """The row, the target, the source and the value."""
    targets, sources, unit_cells = sheet.find(*_TARGET, _CORNER), sheet.find(*_SOURCE), sheet.find("unit", "units")
    others = [
        each for each in sheet.columns if each.name and not any(each is c for c in (targets, sources, unit_cells))
    ]

    units = unit_cells.filled_down if unit_cells else [""] * len(sheet.lines)

    def grays(column: Column, corner: Column) -> Iterator[tuple[int, float]]:
        for index, value in enumerate(sheet.numbers(column).tolist()):
            stated = column.units or corner.units or units[index]
            yield index, value * to_gray_per_mbq_h(given_units or stated, sheet.source, "--s-units")

    if targets and sources:
        with_units = [column for column in others if column.units]
        values = sheet.find(*_VALUE) or next((each[0] for each in (with_units, others) if len(each) == 1), None)
        if values is None:
            raise InputError(sheet.source, "it is not clear which column has the S values. Name it 'S [mGy/(MBq*s)]'.")
        to, of = targets.filled_down, sources.filled_down
        yield from ((index, to[index], of[index], value) for index, value in grays(values, targets))
    elif names := targets or sources:
        for column in others:
            for index, value in grays(column, names):
                pair = names.cells[index], column.name
                yield index, pair[not targets], pair[bool(targets)], value
    else:
        raise InputError(sheet.source, "it has no target or source column. Add one, as docs/dose.md shows.")
