"""Formats that have no ordinary header row. Each is known by its content, and is given one."""

import re
from dataclasses import replace
from pathlib import Path

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.cells import Page, Row

RAW_COINCIDENCES = "coincidences [cps]"
_SIF_TITLE = re.compile(r"\d+[/.-]\d+[/.-]\d+ \d+:\d+:\d+ \d+ \d+")
_TWILITE_ROW = re.compile(r"(19|20)\d\d( \d\d?){4} \d\d?(\.\d*)?( [\d.e+]+){3}", re.IGNORECASE)


def with_header(page: Page, path: Path) -> Page:
    if not page.rows:
        return page
    first = next(iter(_words(page.rows[:40])), (0, [""]))[1]
    if re.fullmatch(r"DFT\d?", first[0], re.IGNORECASE):
        rows = _turku(_words(page.rows), path)
    elif _SIF_TITLE.match(" ".join(first)) or (len(first) == 1 and first[0].isdigit() and _lists_frames(page)):
        # A .sif, or PMOD's .acqtimes: a title, and then each frame's start and end.
        rows = [(0, ["start", "end"]), *((line, words[:2]) for line, words in _words(page.rows)[1:])]
    elif _TWILITE_ROW.fullmatch(" ".join(first)):
        rows = _twilite(_words(page.rows))
    elif page.rows[0][1][0].lower().startswith("corrected_&_calibrated"):
        # Swisstrace's calibrated .crv. Its first heading holds two units, and the last is its own.
        line, titles = page.rows[0]
        meant = [titles[0].rpartition("_")[2], *(title.replace("value", "whole blood") for title in titles[1:])]
        return replace(page, rows=[(line, meant), *page.rows[1:]])
    else:
        return page
    return replace(page, rows=rows, separator=" ")


def _words(rows: list[Row]) -> list[Row]:
    split = ((line, " ".join(cells).partition("#")[0].split()) for line, cells in rows)
    return [(line, words) for line, words in split if words]


def _lists_frames(page: Page) -> bool:
    return all(re.fullmatch(r"[\d.e+-]+", word.lower()) for _, words in _words(page.rows[:40]) for word in words)


def _turku(rows: list[Row], path: Path) -> list[Row]:
    """Four title lines hold the names, hemispheres, unit and time unit. `.` stands for nothing."""
    times = re.match(r"time(s?)\s*\((\w+)\)", " ".join(rows[3][1]), re.IGNORECASE) if len(rows) > 4 else None
    if not times:
        raise InputError(path, "it lacks the four title lines of a DFT file. Save it with 'Times (min)'.")
    names, sides, units = rows[0][1][1:], rows[1][1][1:], rows[2][1][0]
    names = [
        name if side == "." else f"{name}_{side}" for name, side in zip(names, sides + ["."] * len(names), strict=False)
    ]
    limits = [f"{name} [{times[2]}]" for name in (("start", "end") if times[1] else ("mid time",))]
    return [(rows[0][0], [*limits, *(f"{name} [{units}]" for name in names)]), *rows[4:]]


def _twilite(rows: list[Row]) -> list[Row]:
    """Swisstrace's raw .crv: year, month, day, hour, minute, second, the coincidences and two rates of singles."""
    dated = [(line, ["{}-{:0>2}-{:0>2} {:0>2}:{:0>2}:{:0>2}".format(*(w + [""] * 6)), *w[6:]]) for line, w in rows]
    return [(0, ["clock time", RAW_COINCIDENCES, "singles 1", "singles 2"]), *dated]
