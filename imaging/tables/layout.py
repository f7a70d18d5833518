"""Where each table lies on a page, and what its header is."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice, pairwise, zip_longest

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.cells import Page, Row
from tracermap.imaging.tables.columns import Column, make_column
from tracermap.imaging.tables.headings import Hints, decay_stated, is_sexagesimal
from tracermap.imaging.tables.numbers import MISSING, is_word, starts_as_number
from tracermap.imaging.tables.rows import FACTS, Sorter, Table, facts_in
from tracermap.imaging.tables.turned import SEARCHED_ROWS, melted, times_in_headings, transposed
from tracermap.imaging.units import parse_unit


@dataclass(frozen=True)
class Wanted:
    """The kind of table that a reader looks for."""

    roles: tuple[str, ...]
    is_key: Callable[[Column], bool]
    """Whether a column is the one that every such table has."""
    description: str
    example: str = "time [min]"
    """Of such a column's heading."""


def stacked(page: Page, wanted: Wanted, hints: Hints) -> list[Page]:
    """A page for each table, where another header follows the rows of one. Its titles go with each."""
    rows, cuts = page.rows, [0]
    current: list[str] | None = None
    numeric: list[int] = []
    for index, (_, cells) in enumerate(rows if "time" in wanted.roles else ()):
        if any(cell[:1].isdigit() and cell[-1].isdigit() for cell in cells):
            numeric += [index] * bool(current)
        elif cells != current and sum(map(bool, cells)) > 1:
            header = _header(rows[index : index + 4], wanted, hints, searched=1)
            if (header and header.has_numbers) or times_in_headings(cells):
                of_data = (row for row in reversed(numeric) if not facts_in(rows[row][1], FACTS))
                cuts += [row + 1 for row in islice(of_data, 1)]
                current, numeric = cells, []
    return [replace(page, rows=rows[first:last]) for first, last in pairwise([*cuts, len(rows)])]


def facts_on(pages: list[Page], wanted: Wanted) -> dict[str, dict[int, str]]:
    """What sheets without a table, such as a cover sheet, state once for the whole workbook."""
    roles = tuple(role for role in ("injection", "injected_activity", "tracer") if role in wanted.roles)
    found = [fact for page in pages for _, cells in page.rows[:SEARCHED_ROWS] for fact in facts_in(cells, roles)]
    titles = [title for _, title, _ in found]
    return {title: {0: value} for _, title, value in found} if len(set(titles)) == len(titles) else {}


def find_table(page: Page, wanted: Wanted, hints: Hints, source: object) -> Table | None:
    """As it stands or, failing that, with its times running along a row."""
    header = _header(page.rows, wanted, hints)
    if "time" in wanted.roles and not (header and header.has_numbers and not header.has_gaps):
        used: set[str] = set()
        for rows in (melted(page.rows, hints, used), transposed(page.rows)):
            if (turned := _header(rows, wanted, hints)) and turned.has_numbers:
                table = _table(replace(page, rows=rows, separator=""), turned, wanted, hints, source)
                table.account.note("Its times run along a row, so each row below was read as a curve.")
                table.account.hints_used |= used
                return table
    return _table(page, header, wanted, hints, source) if header else None


@dataclass(frozen=True, order=True)
class _Header:
    """Of the rows that could be the header, the greatest is."""

    has_numbers: bool
    width: int
    earliness: int
    key: int
    """The place of the column that marks it."""
    has_gaps: bool
    """Whether numbers stand under no heading, as they do where one heading spans a row of times."""


def _header(rows: list[Row], wanted: Wanted, hints: Hints, searched: int = SEARCHED_ROWS) -> _Header | None:
    found = []
    for index, (_, titles) in enumerate(rows[:searched]):
        places = [place for place, title in enumerate(titles) if title]
        ends = [place for place in places[:24] + places[24:][-4:] if not titles[place][0].isdigit() or hints.columns]
        keys = (place for place in ends if wanted.is_key(make_column(titles[place], (), wanted.roles, hints)))
        if len(places) > 1 and (key := next(keys, None)) is not None:
            below = (cells[key] for _, cells in rows[index + 1 : index + 9] if _is_data(cells, key))
            is_of_names = make_column(titles[key], (), wanted.roles, hints).role == "patient"
            has_numbers = bool(re.search(r"\d", next(below, ""))) and not is_of_names
            has_gaps = key == places[-1] and any(any(cells[key + 1 :]) for _, cells in rows[index + 1 : index + 2])
            found.append(_Header(has_numbers, len(places), -index, key, has_gaps))
    return max(found, default=None)


def _is_data(cells: list[str], key: int) -> bool:
    """Neither units, a name nor a remark."""
    has_key = key < len(cells) and cells[key].lower() not in MISSING and cells[key].lower() != "min"
    return has_key and sum(map(bool, cells)) > 1 and not _are_units(cells) and not facts_in(cells, FACTS[:-1])


def _are_units(cells: list[str]) -> bool:
    filled = [cell.strip("[]()") for cell in cells if cell.strip("-[]()")]
    known = [bool(parse_unit(cell) or is_sexagesimal(cell)) for cell in filled[:50]]
    return (
        bool(filled)
        and not any(starts_as_number(cell) and cell != "1/1" for cell in filled)
        and 2 * sum(known) >= len(known)
    )


def _table(page: Page, header: _Header, wanted: Wanted, hints: Hints, source: object) -> Table:
    place = -header.earliness
    above, below = page.rows[:place], page.rows[place + 1 :]
    titles, heads = page.rows[place][1], [page.rows[place][1]]
    while below and (header.has_numbers or not below[0][1][0]) and _continues_header(below[0][1], header.key):
        heads.append(below.pop(0)[1])
        titles = _joined(titles, heads[-1])
    if above and len(set(filter(None, titles))) < sum(map(bool, titles)) and not above[-1][1][0]:
        titles = _joined(above.pop()[1], titles)  # such as kidney, over anterior and posterior
    table = Table(titles)
    first = make_column(titles[0], (), wanted.roles, hints)
    Sorter(table, header.key, header.has_numbers, heads, wanted.roles, first.role).sort(above, below)
    _check_widths(table, page.separator, source)
    read = {line for line, _ in table.rows}
    texts = [(line, cells) for line, cells in [*above, *below] if line not in read]
    remarks = ((line, ": ".join(filter(None, cells))) for line, cells in texts if not facts_in(cells, FACTS))
    table.account.decay_remarks = {line: decay for line, text in remarks if (decay := decay_stated(text[:500]))}
    return table


def _continues_header(cells: list[str], key: int) -> bool:
    if _are_units(cells):
        return True
    filled = [cell for cell in cells if cell]
    return len(filled) > 1 and not "".join(cells[: key + 1]) and all(map(is_word, filled))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """Two rows of headings as one. An upper heading spans the empty cells to its right."""
    padded = upper + [""] * (len(lower) - len(upper))
    spanning = Column("", "", None, padded).filled_down
    if _are_units(lower):
        lower = [f"[{cell.strip('[]()')}]" if cell.strip("-[]()") else "" for cell in lower]
    return [
        f"{over} {title}".strip() if title and title not in over else own
        for own, over, title in zip_longest(upper, spanning, lower, fillvalue="")
    ]


def _check_widths(table: Table, separator: str, source: object) -> None:
    width, rows = len(table.titles), table.rows
    for line, cells in rows:
        if len(cells) == width:
            continue
        if any(cells[width:]):
            raise InputError(
                source, f"line {line} has more cells than the header. With decimal commas, separate by semicolons."
            )
        is_cut = line == rows[-1][0] and len(rows) > 2 and len(rows[-2][1]) >= width and all(table.titles)
        if len(cells) < width and (separator == " " or is_cut):
            raise InputError(
                source, f"line {line} has fewer cells than the header, so it may be cut off. Fill empty cells with n/a."
            )
