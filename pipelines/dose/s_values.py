"""A user's table of S values. `docs/dose.md` describes its two layouts."""

from collections.abc import Iterator, Mapping

import numpy as np

from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.dose.local import local_gray
from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.sheet import Column, Sheet, read_sheet
from tracermap.imaging.units import factor_to
from tracermap.pipelines.dose.kernel_file import to_gray_per_mbq_h
from tracermap.pipelines.dose.limits import plain_name
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.record import Record

_TARGET, _SOURCE = (tuple(word + end for end in ("", "s", "_region", "_organ")) for word in ("target", "source"))
_CORNER = "target_source"
_VALUE = ("s", "s_value", "s_values", "svalue", "s_factor", "value")
_HEAVIEST_G, _MOST_APART = 3e5, 50
"""A patient's organ may weigh many times a phantom's, but a wrong unit is out by a thousand or more."""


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


def _is_about_the_row(column: Column) -> bool:
    """Remarks, or the organs' masses."""
    return column.is_text or column.key in ("mass", "target_mass") or bool(factor_to(column.units, "g"))


def check_self_doses(s_values: Mapping[str, Mapping[str, float]], masses: Mapping[str, float], nuclide: str) -> None:
    """An organ's S value to itself implies its mass, which shows a wrong unit."""
    grams = {plain_name(name): value for name, value in masses.items()}
    for target, own in s_values.items():
        if own.get(key := plain_name(target)):
            implied, given = local_gray(nuclide) * SOFT_TISSUE / own[key], grams.get(key)
            if implied > _HEAVIEST_G or (given and not 1 / _MOST_APART < implied / given < _MOST_APART):
                raise InputError(
                    "--s-values",
                    f"the value from {target} to itself is that of about {implied:.3g} g with {nuclide}. Check the "
                    "table's nuclide and units.",
                )


def _entries(sheet: Sheet, given_units: str | None) -> Iterator[tuple[int, str, str, float]]:
    """The row, the target, the source and the value."""
    targets, sources, unit_cells = sheet.find(*_TARGET, _CORNER), sheet.find(*_SOURCE), sheet.find("unit", "units")
    others = [
        each
        for each in sheet.columns
        if each.name and each not in (targets, sources, unit_cells) and not _is_about_the_row(each)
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
    elif (names := targets or sources) and not sheet.find(*_VALUE):
        for column in others:
            for index, value in grays(column, names):
                pair = names.cells[index], column.name
                yield index, pair[not targets], pair[bool(targets)], value
    else:
        raise InputError(sheet.source, "it lacks a target or a source column. Add it, as docs/dose.md shows.")
