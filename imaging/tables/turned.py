"""Tables whose times run along a row, turned so that they run down a column."""

import re
from itertools import zip_longest

from tracermap.imaging.tables.cells import Row
from tracermap.imaging.tables.headings import split_heading
from tracermap.imaging.tables.numbers import is_word
from tracermap.imaging.units import factor_to

SEARCHED_ROWS = 100
"""How far down a page its header may stand."""
_TIME_AS_HEADING = re.compile(
    r"(?:t ?=? ?)?(\d+(?:[.,]\d+)?) ?([a-z]+)\.?(?: ?p\.? ?i\.?| post.*)?|(days?) ?(\d+)", re.IGNORECASE
)


def _time_in_heading(title: str) -> tuple[str, str | None] | None:
    """The time of a heading such as `24 h p.i. [MBq]`, and the unit of the values below it."""
    name, units, _ = split_heading(title)
    found = _TIME_AS_HEADING.fullmatch(name)
    time = found and (f"{found[1]} {found[2]}" if found[1] else f"{found[4]} d")
    return (time, units) if time and factor_to(time.split()[1], "h") else None


def melted(rows: list[Row]) -> list[Row]:
    """A table with a column for each time, as one with a row for each reading."""
    for index, (line, titles) in enumerate(rows[:SEARCHED_ROWS]):
        times = {place: time for place, title in enumerate(titles[:1000]) if (time := _time_in_heading(title))}
        kept = [place for place in range(len(titles)) if place not in times]
        if not kept or len(times) < 2 or not all(is_word(titles[place]) for place in kept if titles[place]):
            continue
        # The values' unit may stand in the corner, in each time's heading or in a title.
        corner, above = split_heading(titles[kept[0]]), [split_heading(max(cells)).units for _, cells in rows[:index]]
        shared = corner.units or next(filter(None, above[::-1]), None)
        names = [corner.name or "region", *(titles[place] for place in kept[1:])]
        long = [*rows[:index], (line, [*names, "time", f"value [{shared}]" if shared else "value"])]
        for line, cells in rows[index + 1 :]:
            cells += [""] * (len(titles) - len(cells))
            if cells == titles or not any(cells[place] for place in times) or any(cells[len(titles) :]):
                long.append((line, [] if cells == titles else cells))
                continue
            label = split_heading(cells[kept[0]])
            labels = [label.name, *(cells[place] for place in kept[1:])]
            for place, (when, units) in times.items():
                unit = (units or label.units or "") if cells[place][-1:].isdigit() else ""
                long.append((line, [*labels, when, f"{cells[place]} {unit}".strip()]))
        return [(line, cells) for line, cells in long if cells]
    return []


def transposed(rows: list[Row]) -> list[Row]:
    """A table whose headings stand in its first column. Messages then count its columns as lines."""
    body = [cells for _, cells in rows if sum(map(bool, cells)) > 1]
    if not body or not all(is_word(cells[0]) for cells in body[:SEARCHED_ROWS]):
        return []
    return [(place, list(cells)) for place, cells in enumerate(zip_longest(*body, fillvalue=""), 1) if any(cells)]
