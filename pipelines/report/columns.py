"""A result's rows as a table for people: headings in words with their units, and each value beside its deviation.

A column that is not listed here still appears. Its heading is its map's title, or else is made from its name.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row, columns_of
from tracermap.kinetics.core.contract import Quantity
from tracermap.pipelines.report.numbers import MISSING, is_number, number, titled, unit_text, with_deviation

SHARE = "share"
"""In place of units: a fraction, which is shown in percent."""
_KNOWN = {
    "status_text": ("Status", ""),
    "participant_id": ("Participant", ""),
    "dv": ("DV", "mL/cm^3"),
    "dvr": ("DVR", ""),
    "bpnd": ("BPND", ""),
    "suvr": ("SUVR", ""),
    "r1": ("R1", ""),
    "k1": ("K1", "mL/cm^3/min"),
    **{name: (name, "1/min") for name in ("k2", "k3", "k4")},
    "ki": ("Ki", "mL/cm^3/min"),
    "intercept": ("Patlak intercept", ""),
    "vb": ("Blood volume", SHARE),
    "mrglu": ("MRglu", "umol/100g/min"),
    "dv_fp": ("DV/fP", "mL/cm^3"),
    "aic": ("AIC", ""),
    "voxels_fitted": ("Voxels with a value", SHARE),
    "model": ("Fit", ""),
    "tiac_h": ("TIAc", "h"),
    "tia_mbq_h": ("TIA", "MBq*h"),
    "tiac_voxel_sum_h": ("TIAc, sum of the map", "h"),
    "pvc_text": ("Partial volume", ""),
    "release_h": ("Release", "h"),
    "release_at": ("Date of release", ""),
    "extrapolated": ("Beyond the last reading", SHARE),
    "model_probability": ("Probability of this curve", SHARE),
    "retention_48h": ("Retained at 48 h", SHARE),
    "mean_dose_gy": ("Mean dose", "Gy"),
    "gy_per_gbq": ("Dose per activity", "Gy/GBq"),
    **{f"d{percent}_gy": (f"D{percent}", "Gy") for percent in (98, 50, 2)},
    "mean_voxel_sd_gy": ("A voxel's mean deviation", "Gy"),
    "photon_share": ("From photons", SHARE),
    "unweighted_dose_gy": ("Dose without RBE", "Gy"),
    "bed_gy": ("BED", "Gy"),
    "max_activity_gbq": ("Greatest activity", "GBq"),
    "robust_z": ("Robust z", ""),
    "previous_weight": ("Weight of the earlier cycle", SHARE),
    "activity_mbq": ("Activity in view", "MBq"),
    "given_as": ("Place on the command line", ""),
    "moved_mm": ("Body moved", "mm"),
    "organs_moved_mm": ("Organs moved by up to", "mm"),
    **{
        f"{phase}amplitude": (f"{phase[:-1]} amplitude".strip().capitalize(), "") for phase in ("", "early_", "middle_")
    },
    # A cohort's tables have the names of BIDS.
    **{name: (name, "mL/cm^3") for name in ("VT", "VTfP")},
    "Ki": ("Ki", "1/min"),
    "MRglu": ("MRglu", "umol/100g/min"),
    "occupancy": ("Occupancy", SHARE),
    "vnd": ("VND", "mL/cm^3"),
    "icc_low": ("ICC, 95% from", ""),
    "icc_high": ("ICC, 95% to", ""),
}
_UNITS = {"h": "h", "s": "s", "min": "min", "ml": "mL", "mm": "mm", "g": "g", "gy": "Gy", "mbq": "MBq", "gbq": "GBq"}
_UNITS |= {"percent": "%"}
"""By the last word of a column's name."""
_WORDS = {"half life": "half-life", "icc": "ICC", "vt": "VT"}
_DATES = ("date", "release_at")
_PAGE_CHARACTERS = 116
"""What fits across A4 at the printed size, with each cell's padding counted as two."""
_WRAPPED, _LONGEST_WORD = 16, 26


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    units: str = ""
    factor: float = 1.0
    deviation: str | None = None
    """The name of the column that holds it."""

    @property
    def heading(self) -> str:
        return titled(self.title, self.units)

    def text(self, row: Row) -> str:
        value: Any = row.get(self.name)
        if not is_number(value):
            return MISSING if not isinstance(value, str) else date_text(value) if self.name in _DATES else value
        value, deviation = value * self.factor, (row.get(self.deviation or "") or 0) * self.factor
        if deviation > 0:
            return with_deviation(value, deviation)
        return number(int(value) if value == int(value) and abs(value) < 1e6 else value)

    def with_units(self, row: Row) -> str:
        return f"{self.text(row)} {self.units if is_number(row.get(self.name)) else ''}".strip()

    def values(self, rows: Sequence[Row]) -> Array:
        return column_of(rows, self.name) * self.factor


@dataclass(frozen=True)
class Table:
    """Text alone, so that it can be written anywhere."""

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    """For each column, whether it holds numbers."""
    flagged: frozenset[int] = frozenset()
    """The rows that need a second look."""
    links: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """By row and column."""
    regions: Mapping[int, int] = field(default_factory=dict)
    """For the rows that the viewer can go to, their regions' places in it."""

    @property
    def parts(self) -> list[list[int]]:
        """The columns in runs that each fit across a page, and each start with those that name the row."""
        widths = [self._width(column) for column in range(len(self.headings))]
        is_name = np.logical_and.accumulate(np.logical_not(self.numeric) & (np.cumsum(widths) < _PAGE_CHARACTERS / 2))
        names = list(range(max(int(is_name.sum()), 1)))
        parts = [names.copy()]
        for column in range(len(names), len(widths)):
            if parts[-1] != names and sum(widths[each] for each in [*parts[-1], column]) > _PAGE_CHARACTERS:
                parts.append(names.copy())
            parts[-1].append(column)
        return parts

    @property
    def classes(self) -> list[str]:
        """For the style sheet. Words stay whole, but a longer string is broken, lest it push a column off the page."""
        return ["number" if is_numeric else self._wrapping(n) for n, is_numeric in enumerate(self.numeric)]

    def _wrapping(self, column: int) -> str:
        cells = [row[column] for row in self.rows]
        if max(map(len, cells), default=0) <= _WRAPPED:
            return "brief"
        return "word" if all(len(word) <= _LONGEST_WORD for cell in cells for word in cell.split()) else "string"

    def _width(self, column: int) -> int:
        """The least that it needs. A number is never broken, and text is wrapped."""
        cells = [row[column] for row in self.rows]
        longest = max(map(len, cells), default=0)
        word = max((len(word) for text in (self.headings[column], *cells) for word in text.split()), default=0)
        return 2 + max(longest if self.numeric[column] else min(longest, _WRAPPED), min(word, _LONGEST_WORD))


def column_of(rows: Sequence[Row], name: str) -> Array:
    """NaN where a row lacks it."""
    return np.array([row.get(name) for row in rows], float)


def fullest_column(rows: Sequence[Row], names: Iterable[str]) -> str:
    return max(names, key=lambda name: np.count_nonzero(np.isfinite(column_of(rows, name))))


def columns_for(rows: Sequence[Row], quantities: Iterable[Quantity] = ()) -> dict[str, Column]:
    """By name. Deviations have none of their own, and neither has a status's code or a column that is all empty."""
    present, own = columns_of(rows), {each.name: each for each in quantities}
    deviations = {base: name for name in present if (base := _without(name, "sd")) != name and base in present}
    hidden = {*deviations.values(), *["status"] * ("status_text" in present)}
    filled = [name for name in present if name not in hidden and any(_has_value(row.get(name)) for row in rows)]
    columns = {name: replace(described(name, own), deviation=deviations.get(name)) for name in filled}
    for name in columns.keys() & {_without(name, "pvc") for name in columns if _without(name, "pvc") != name}:
        columns[name] = replace(columns[name], title=f"{columns[name].title}, as measured")
    return columns


def readable(rows: Sequence[Row], columns: Iterable[Column] | None = None) -> Table:
    chosen = list(columns_for(rows).values() if columns is None else columns)
    numeric = [not any(isinstance(row.get(each.name), str) for row in rows) for each in chosen]
    cells = [
        [
            each.text(row) if is_numeric or row.get(each.name) else ""
            for each, is_numeric in zip(chosen, numeric, strict=True)
        ]
        for row in rows
    ]
    flagged = frozenset(n for n, row in enumerate(rows) if row.get("status") and "status_text" in row)
    return Table([each.heading for each in chosen], cells, numeric, flagged)


def described(name: str, quantities: Mapping[str, Quantity]) -> Column:
    """A column's title and units, from its name."""
    if (
        name in quantities
        and "_pvc" not in name
        and _KNOWN.get(name, ("", ""))[1] != SHARE
        and name not in ("model", "status")
    ):
        return Column(name, quantities[name].title, unit_text(quantities[name].units))
    if name in _KNOWN:
        title, units = _KNOWN[name]
        return Column(name, title, "%", 100) if units == SHARE else Column(name, title, unit_text(units))
    if not name.replace("_", "").isalnum() or not (name.islower() or "_" in name):
        return Column(name, name)  # already written for people
    for part, ending in (("pvc", ", corrected"), ("voxel_mean", ", mean of the map"), ("sd", ", deviation")):
        if (base := _without(name, part)) != name:
            return replace(column := described(base, quantities), name=name, title=column.title + ending)
    if (base := name.removesuffix("_per_ml")) != name:
        return replace(column := described(base, quantities), name=name, units=f"{column.units or 1}/mL")
    *words, last = name.split("_")
    units = _UNITS.get(last, "") if words else ""
    title = " ".join(words if units else [*words, last])
    for plain, printed in _WORDS.items():
        title = f" {title} ".replace(f" {plain} ", f" {printed} ").strip()
    return Column(name, title[0].upper() + title[1:], units)


def date_text(date: str) -> str:
    return date.replace("T", " ")


def _without(name: str, part: str) -> str:
    return f"{name}_".replace(f"_{part}_", "_", 1)[:-1]


def _has_value(value: Any) -> bool:
    return value not in ("", "n/a") if isinstance(value, str) else is_number(value)
