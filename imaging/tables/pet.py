"""Tables of PET frames, regional curves and blood."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar, number, read_sidecars, read_timeline
from tracermap.imaging.tables.sheet import Column, Sheet, read_sheet
from tracermap.imaging.text import read_text
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.imaging.units import factor_to

_START = ("frame_start", "start", "framestart", "start_time", "frametimesstart", "frame_times_start")
_END = ("frame_end", "end", "frameend", "end_time")
_DURATION = ("frame_duration", "duration", "frameduration")
_NOT_REGIONS = {*_START, *_END, *_DURATION, "frame_mid", "mid", "mid_time", "time", "frame", "weight", "weights"}
_NOT_REGIONS |= {"times", "midtime", "mid_times", "frame_time", "durations", "starttime", "endtime"}
_TIME = ("time", "sample_time", "t")
_BLOOD = {
    "aif": ("aif", "parent_plasma"),
    "plasma": ("plasma_radioactivity", "plasma"),
    "whole_blood": ("whole_blood_radioactivity", "whole_blood", "wholeblood", "blood"),
    "parent_fraction": ("metabolite_parent_fraction", "parent_fraction", "parentfraction", "parent", "intact"),
}


@dataclass(frozen=True)
class CurveTable:
    names: list[str]
    values: Array
    """(frames, regions) as written; NaN is missing."""
    units: list[str | None]
    weight: Array | None
    timeline: Timeline
    sidecar: Sidecar
    files: list[Path]


@dataclass(frozen=True)
class BloodTable:
    source: str
    seconds: Array
    columns: dict[str, Array]
    """Bq/mL, or a fraction."""
    units: str
    sidecar: Sidecar
    files: list[Path]
    injection: float | None
    """On its own clock, where it says so."""
    unused: list[str]


def read_frames(source: Any) -> tuple[Array, Array]:
    """Frame starts and ends in seconds, from a table, a `.sif`, PMOD's `.acqtimes`, or an array of pairs."""
    if isinstance(source, np.ndarray | list | tuple):
        source = dict(zip(("frame_start", "frame_end"), np.transpose(source), strict=False))
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".sif", ".acqtimes"):
        return _limits(
            _bare_sheet(Path(source), _words(Path(source))[1:], ["start", "end"], [None, None], strict=False), {}
        )
    return _limits(read_sheet(source, _START.__contains__, "frame_start and frame_end"), {})


def read_curves(source: Any, sidecars: Sequence[Path] = ()) -> CurveTable:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() == ".dft":
        sheet = _turku(Path(source))
    else:
        sheet = read_sheet(source, _START.__contains__, "frame_start and frame_end")
    sidecar, files = read_sidecars(Path(source), "pet", sidecars) if is_path else ({}, [])
    # PMOD writes the unit of the values after the second column's name.
    end, shared = sheet.find(*_END), sidecar.get("Units")
    if end is not None and end.units and factor_to(end.units, "s") is None:
        shared = end.units
        sheet = replace(sheet, columns=[replace(c, units=None) if c is end else c for c in sheet.columns])
    start, stop = _limits(sheet, sidecar)
    regions = [
        c for c in sheet.columns if c.key not in _NOT_REGIONS and any(re.search(r"\d", cell) for cell in c.cells)
    ]
    if not regions:
        raise InputError(sheet.source, "it has no column of regional values. Add one for each region.")
    require_distinct(sheet, [column.name for column in regions])
    order, weight = np.argsort(start, kind="stable"), sheet.find("weight", "weights")
    stated = read_timeline(sidecar, sheet.source, (len(start), 1)).assuming(
        Decay.INJECTION, "convention for PET tables"
    )
    found = {"frame times": Fact(start, "the table"), "frame durations": Fact(stop, "the table")}
    injection = stated.injection if "InjectionStart" in sidecar else 0.0
    by_convention = {"injection time": Fact(0.0, "convention: a table's times count from injection")}
    facts = stated.facts.noting(found).noting({} if "InjectionStart" in sidecar else by_convention)
    facts = facts.noting({"units": Fact(shared, "the header or sidecar")})
    timeline = replace(
        stated, facts=facts, start=start[order, None], duration=(stop - start)[order, None], injection=injection
    )
    return CurveTable(
        [column.name for column in regions],
        np.column_stack([sheet.numbers(column) for column in regions])[order],
        [stated_units(column, sidecar) or shared for column in regions],
        None if weight is None else np.nan_to_num(sheet.numbers(weight))[order],
        timeline,
        sidecar,
        sheet.files + files,
    )


def read_blood(source: Any, units: str | None = None) -> BloodTable:
    """`units` overrides the file's for every activity column."""
    sheet = read_sheet(source, _TIME.__contains__, "a time column")
    sidecar, files = read_sidecars(Path(source)) if isinstance(source, str | os.PathLike) else ({}, [])
    if (time := sheet.find(*_TIME)) is None:
        raise InputError(sheet.source, "it has no time column. Add one, in seconds from injection.")
    columns, used = {}, ""
    for name, keys in _BLOOD.items():
        if (column := sheet.find(*keys)) is None or np.isnan(values := sheet.numbers(column)).all():
            continue
        stated = stated_units(column, sidecar)
        if name == "parent_fraction":
            columns[name] = values * (factor_to(stated or "%" * ("%" in column.title), "1") or 1)
            continue
        used = units or stated or sidecar.get("Units") or ""
        if (factor := factor_to(str(used), "Bq/mL")) is None:
            cause = f"the units {used!r} are not an activity concentration" if used else "no units are stated"
            raise InputError(sheet.source, f"{cause} for {column.name!r}. Give them with --blood-units, as in kBq/mL.")
        columns[name] = values * factor
    if not columns:
        raise InputError(
            sheet.source,
            "it has no plasma_radioactivity, whole_blood_radioactivity, metabolite_parent_fraction or AIF column. "
            "Name them so.",
        )
    seconds = _seconds(sheet, time, stated_units(time, sidecar))
    untimed = np.isnan(seconds) & np.isfinite(list(columns.values())).any(axis=0)
    if untimed.any():
        raise sheet.error(int(np.argmax(untimed)), "a sample has no time. Give it one, or delete the row.")
    stated_zero = sheet.find("injection_start")
    injection = (
        None if stated_zero is None else float(np.nan_to_num(_seconds(sheet, stated_zero, stated_zero.units)[0]))
    )
    known = {*_TIME, *(key for keys in _BLOOD.values() for key in keys)}
    unused = [column.name for column in sheet.columns if column.key not in known]
    return BloodTable(sheet.source, seconds, columns, used, sidecar, sheet.files + files, injection, unused)


def dispersion_constant(blood: BloodTable, image_sidecar: Sidecar) -> float | None:
    """Seconds, where a sidecar gives one."""
    for sidecar, key in ((blood.sidecar, "DispersionConstant"), (image_sidecar, "AutosamplerDispersionConstant")):
        if (value := number(sidecar, key, blood.source)) is not None:
            return value
    return None


def stated_units(column: Column, sidecar: Sidecar) -> str | None:
    entries = [
        value for key, value in sidecar.items() if key.lower() == column.name.lower() and isinstance(value, dict)
    ]
    return column.units or next((str(entry["Units"]) for entry in entries if entry.get("Units")), None)


def require_distinct(sheet: Sheet, names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(sheet.source, f"it has two columns named {name!r}. Rename or remove one.")
        seen.add(name)


def _seconds(sheet: Sheet, column: Column, units: str | None) -> Array:
    if (factor := factor_to(units or "s", "s")) is None:
        raise InputError(sheet.source, f"{units!r} is not a unit of time. Write the column like {column.name} [s].")
    return sheet.numbers(column) * factor


def _limits(sheet: Sheet, sidecar: Sidecar) -> tuple[Array, Array]:
    start, end = sheet.find(*_START), sheet.find(*_END)
    length = end or sheet.find(*_DURATION)
    if start is None or length is None:
        raise InputError(sheet.source, "it needs both frame_start and frame_end columns. Add them, in seconds.")
    units = stated_units(start, sidecar) or stated_units(length, sidecar) or sidecar.get("TimeUnits")
    first = _seconds(sheet, start, units)
    last = _seconds(sheet, length, stated_units(length, sidecar) or units) + (0 if end else first)
    if not np.all(last > first):
        raise sheet.error(int(np.argmin(last > first)), "the frame has no times, or ends before it starts. Correct it.")
    if units is None and len(first) > 5 and last.max() <= 300 and np.min(last - first) <= 1:
        raise InputError(
            sheet.source,
            f"read as seconds, its frames end after {last.max():g} s. "
            "State their unit, as in frame_start [min] or [s].",
        )
    return first, last


def _words(path: Path) -> list[tuple[int, list[str]]]:
    lines = enumerate((line.partition("#")[0].split() for line in read_text(path).splitlines()), start=1)
    return [(number, words) for number, words in lines if words]


def _bare_sheet(
    path: Path, rows: list[tuple[int, list[str]]], names: list[str], units: list[str | None], *, strict: bool
) -> Sheet:
    for line, words in rows or [(1, [])]:
        if len(words) < len(names) or (strict and len(words) > len(names)):
            raise InputError(path, f"line {line} has {len(words)} values, not {len(names)}. Correct it.")
    columns = [
        Column(n, n, u, [words[i] for _, words in rows]) for i, (n, u) in enumerate(zip(names, units, strict=True))
    ]
    return Sheet(str(path), columns, [line for line, _ in rows], " ", [path])


def _turku(path: Path) -> Sheet:
    """Four title lines hold the names, hemispheres, unit and time unit. `.` stands for nothing."""
    rows = _words(path)
    time_unit = re.match(r"times\s*\((\w+)\)", " ".join(rows[3][1]), re.IGNORECASE) if len(rows) > 4 else None
    if not time_unit or not rows[0][1][0].upper().startswith("DFT"):
        raise InputError(
            path, "it lacks the title lines of a DFT file with frame starts and ends. Save it with 'Times (min)'."
        )
    names, sides = rows[0][1][1:], rows[1][1][1:]
    names = [
        name if side == "." else f"{name}_{side}" for name, side in zip(names, sides + ["."] * len(names), strict=False)
    ]
    units: list[str | None] = [time_unit[1], time_unit[1], *[rows[2][1][0]] * len(names)]
    return _bare_sheet(path, rows[4:], ["start", "end", *names], units, strict=True)
