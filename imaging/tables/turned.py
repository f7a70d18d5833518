"""Tables whose times run along a row, turned so that they run down a column."""

import math
import re
from itertools import pairwise, zip_longest

from tracermap.imaging.tables.cells import Row
from tracermap.imaging.tables.headings import LABEL_ROLES, TIME_ROLES, Hints, role_of, split_heading
from tracermap.imaging.tables.numbers import MISSING, is_summary, is_word, plain, starts_as_number, to_float
from tracermap.imaging.units import factor_to

SEARCHED_ROWS = 100
"""How far down a page its header may stand."""
_CORNER_GAP = re.compile(r" ?[\\/]")
_TIME_AS_HEADING = re.compile(
    r"(?:(?P<of>.*?)[ _](?:at |@ ?)?)??(?:t ?=? ?)?"
    r"(?:(?P<number>\d+(?:[.,]\d+)?) ?(?P<unit>[a-z]*)|days? ?(?P<day>\d+))"
    r"\.?(?: ?p\.? ?i\.?| post.*)?",
    re.IGNORECASE,
)


def _time_in_heading(title: str, time_unit: str | None) -> tuple[str, str | None] | None:
    """The time of a heading such as `24 h p.i. [MBq]` or `MBq_24h`, and the unit of the values below it."""
    name, units, _ = split_heading(title)
    if not (found := _TIME_AS_HEADING.fullmatch(name[:80])):
        return None
    unit, of = "d" if found["day"] else found["unit"] or time_unit, split_heading(found["of"] or "value")
    if not factor_to(unit, "h") or not (of.name == of.units or role_of(of.name, ("value",))):
        return None
    return f"{found['day'] or found['number']} {unit}", units or of.units


def times_in_headings(titles: list[str]) -> dict[int, tuple[str, str | None]]:
    """By place, if this is a row of times. Bare numbers have the unit of a corner such as `organ \\ time (h)`."""
    corner = split_heading(titles[0])
    time_unit = corner.units if role_of(_CORNER_GAP.split(corner.name)[0], LABEL_ROLES) else None
    times = {place: time for place, title in enumerate(titles[:1000]) if (time := _time_in_heading(title, time_unit))}
    kept = [title for place, title in enumerate(titles) if place not in times]
    return times if kept and len(times) > 1 and all(map(is_word, filter(None, kept))) else {}


def melted(rows: list[Row], hints: Hints, used: set[str]) -> list[Row]:
    """A table with a column for each time, as one with a row for each reading. It adds to the hints `used`."""
    rows = _with_unit_of_times(rows)
    for index, (line, titles) in enumerate(rows[:SEARCHED_ROWS]):
        named = [hints.naming(title) for title in titles]
        meant = [title if hint is None else hints.columns[hint] for title, hint in zip(titles, named, strict=True)]
        if not (times := times_in_headings(meant)):
            continue
        used |= {hint for place in times if (hint := named[place])}
        kept = [place for place in range(len(titles)) if place not in times]
        # The values' unit may stand in the corner, in each time's heading or in a title.
        corner, above = split_heading(titles[kept[0]]), [split_heading(max(cells)).units for _, cells in rows[:index]]
        shared = next((each for each in [corner.units, *above[::-1]] if each and not factor_to(each, "h")), None)
        names = [_CORNER_GAP.split(corner.name)[0] or "region", *(titles[place] for place in kept[1:])]
        long = [*rows[:index], (line, [*names, "time", f"value [{shared}]" if shared else "value"])]
        return long + _readings(rows[index + 1 :], titles, times)
    return []


def _readings(rows: list[Row], titles: list[str], times: dict[int, tuple[str, str | None]]) -> list[Row]:
    """Each with its labels, its time and its value. Names and remarks stay as they are."""
    long: list[Row] = []
    kept = [place for place in range(len(titles)) if place not in times]
    totals, count, after_summary = dict.fromkeys(times, 0.0), 0, False
    for line, cells in rows:
        cells += [""] * (len(titles) - len(cells))
        is_blank = all(cells[place].lower() in MISSING for place in times)
        if cells == titles or (is_blank and not cells[kept[0]]):
            continue
        label = split_heading(cells[kept[0]])
        labels = [label.name, *(cells[place] for place in kept[1:])]
        if not any(cells[place] for place in times) or any(cells[len(titles) :]):
            long.append((line, cells))
            continue
        values = {place: to_float(plain(cells[place]), "," if "," in cells[place] else ".") for place in times}
        # `Total` may be the total body and `Max` a patient, unless the values follow from the rows above.
        follows = any(all(math.isclose(n * values[p], totals[p], rel_tol=0.005) for p in times) for n in (1, count))
        if after_summary := is_summary(label.name) and count > 1 and (follows or after_summary):
            long.append((line, [*labels, "", max(cells[place] for place in times)]))  # without a time, a summary
            continue
        totals = {place: totals[place] + values[place] for place in times}
        count += 1
        for place, (when, units) in times.items():
            unit = (units or label.units or "") if cells[place][-1:].isdigit() else ""
            long.append((line, [*labels, when, f"{cells[place]} {unit}".strip()]))
    return long


def _with_unit_of_times(rows: list[Row]) -> list[Row]:
    """One heading such as `Time (h)` may span a row of bare numbers below it."""
    for index, ((_, upper), (line, lower)) in enumerate(pairwise(rows[:SEARCHED_ROWS])):
        if len(upper) > 1 and len(lower) > 2 and not any(upper[2:]) and not (upper[0] and lower[0]):
            name, unit, _ = split_heading(upper[1])
            if role_of(name, TIME_ROLES) and factor_to(unit, "h") and all(map(starts_as_number, lower[1:])):
                titles = [upper[0] or lower[0], *(f"{number} {unit}" for number in lower[1:])]
                return [*rows[:index], (line, titles), *rows[index + 2 :]]
    return rows


def transposed(rows: list[Row]) -> list[Row]:
    """A table whose headings stand in its first column. Messages then count its columns as lines."""
    body = [cells for _, cells in rows if sum(map(bool, cells)) > 1]
    if not body or not all(is_word(cells[0]) for cells in body[:SEARCHED_ROWS]):
        return []
    return [(place, list(cells)) for place, cells in enumerate(zip_longest(*body, fillvalue=""), 1) if any(cells)]
