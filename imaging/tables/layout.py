"""Where the table lies on a page: its header, the rows of data, and what stands above and between them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, zip_longest

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.account import Account, listed
from tracermap.imaging.tables.cells import Page, Row
from tracermap.imaging.tables.columns import Break, Column, make_column
from tracermap.imaging.tables.headings import LABEL_ROLES, Hints, decay_stated, is_sexagesimal, role_of, split_heading
from tracermap.imaging.tables.numbers import MISSING, is_summary, is_word, starts_as_number
from tracermap.imaging.tables.turned import SEARCHED_ROWS, melted, times_in_headings, transposed
from tracermap.imaging.units import parse_unit

_FACTS = ("injected_activity", "injection", "background", "tracer", "unit", "patient")
"""What a line such as `Injection time, 10:00` can state for the rows below it."""
_FACT_GAP = re.compile(r"(?<=[^\d\s]) ?[:=](?!ss|mm) ?|(?<=[a-z]) (?=\d\d?:\d\d)")
_EXCEL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_RULE = re.compile(r"[-=_*+:| ]+")


@dataclass(frozen=True)
class Wanted:
    """The kind of table that a reader looks for."""

    roles: tuple[str, ...]
    is_key: Callable[[Column], bool]
    """Whether a column is the one that every such table has."""
    description: str
    example: str = "time [min]"
    """Of such a column's heading."""


@dataclass
class Table:
    titles: list[str]
    rows: list[Row] = field(default_factory=list)
    breaks: dict[int, Break] = field(default_factory=dict)
    facts: dict[str, dict[int, str]] = field(default_factory=dict)
    """For a fact's heading, its value from each of some rows on."""
    account: Account = field(default_factory=Account)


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
                of_data = (row for row in reversed(numeric) if not _facts(rows[row][1], _FACTS))
                cuts += [row + 1 for row in islice(of_data, 1)]
                current, numeric = cells, []
    return [replace(page, rows=rows[first:last]) for first, last in pairwise([*cuts, len(rows)])]


def facts_on(pages: list[Page], wanted: Wanted) -> dict[str, dict[int, str]]:
    """What sheets without a table, such as a cover sheet, state once for the whole workbook."""
    roles = tuple(role for role in ("injection", "injected_activity", "tracer") if role in wanted.roles)
    found = [fact for page in pages for _, cells in page.rows[:SEARCHED_ROWS] for fact in _facts(cells, roles)]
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
    return has_key and sum(map(bool, cells)) > 1 and not _are_units(cells) and not _facts(cells, _FACTS[:-1])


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
    _Sorter(table, header, heads, wanted.roles, first.role).sort(above, below)
    _check_widths(table, page.separator, source)
    read = {line for line, _ in table.rows}
    remarks = ((line, ": ".join(filter(None, cells))) for line, cells in [*above, *below] if line not in read)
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


def _facts(cells: list[str], roles: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """The role, heading and value of each `heading: value` on a line, in one cell or in several."""
    parts = [part for cell in cells[:12] for part in _FACT_GAP.split(cell, maxsplit=1) if part]
    found: list[tuple[str, str, str]] = []
    for part in parts:
        role, is_open = role_of(split_heading(part).name, _FACTS), bool(found) and not found[-1][2]
        if role and not is_open:
            found.append((role, part, ""))
        elif is_open or (found and (parse_unit(part) or (found[-1][0] == "injection" and starts_as_number(part)))):
            found[-1] = *found[-1][:2], f"{found[-1][2]} {part}".strip()
        elif found or cells[0].endswith(":") or role_of(split_heading(part).name, ("date", "weight", "session")):
            found.append(("", part, ""))
        else:
            return []
    return [fact for fact in found if fact[2] and fact[0] in roles]


@dataclass
class _Sorter:
    """Tells the rows of data from names, facts, remarks and totals, and accounts for each of those."""

    table: Table
    header: _Header
    heads: list[list[str]]
    roles: tuple[str, ...]
    first_role: str | None
    left_out: dict[str, list[int]] = field(default_factory=dict)

    def sort(self, above: list[Row], below: list[Row]) -> None:
        key, rows = self.header.key, self.table.rows
        for line, cells in above:
            if not self._took_facts(line, cells):
                self._leave_out(line, "title")
                if sum(map(bool, cells)) == 1 and not self.table.facts:
                    self.table.breaks[0] = Break(line, max(cells))
        uncommented = {cells[0] for _, cells in below}
        for index, (line, cells) in enumerate(below):
            is_timed = key < len(cells) and cells[key][:1].isdigit()
            following = below[index + 1][1] if index + 1 < len(below) else None
            if not any(cells[1:]) and key == 0 and following and self._is_patient_number(cells[0], following[0]):
                self._name(line, cells[0])
            elif _is_comment(cells[0]) and not self._is_label(cells, uncommented, is_timed=is_timed):
                self._leave_out(line, "commented" if any(map(starts_as_number, cells[1:])) else "remark")
            elif is_timed or not self._set_aside(line, cells, following):
                rows.append((line, cells))
        account = self.table.account
        for kind, lines in self.left_out.items():
            say = account.warn if kind == "commented" else account.note
            say(f"Left out as {'comments' if kind == 'commented' else f'{kind}s'}: line {listed(lines)}.")

    def _is_patient_number(self, cell: str, next_time: str) -> bool:
        """Of a number that stands alone in the column of times. Such names begin above the first row."""
        if not self.header.has_numbers or "time" not in self.roles or not re.fullmatch(r"#?\d+", cell):
            return False
        is_habit = not self.table.rows or self.table.breaks.get(0, Break()).text.isdecimal()
        is_out_of_order = not re.fullmatch(r"\d+(\.\d*)?", next_time) or float(next_time) < float(cell.lstrip("#"))
        return cell[0] == "#" or (is_habit and is_out_of_order)

    def _is_label(self, cells: list[str], others: set[str], *, is_timed: bool) -> bool:
        """Such as patient #4. The same label without the sign shows that the row is commented out."""
        is_of_labels = self.first_role in (*LABEL_ROLES, "number", None)
        is_of_labels &= self.header.key > 0 or not self.header.has_numbers
        is_number = re.fullmatch(r"# ?\d+", cells[0]) or (is_timed and re.match(r"# ?\d", cells[0]))
        looks_so = is_number or (re.fullmatch(r"#\w\S*", cells[0]) and (cells[0][-1].isdigit() or any(cells[1:])))
        return bool(is_of_labels and looks_so and cells[0].lstrip("# ") not in others)

    def _set_aside(self, line: int, cells: list[str], following: list[str] | None) -> bool:
        key, filled = self.header.key, [cell for cell in cells if cell]
        if cells in self.heads:
            self.table.breaks.setdefault(len(self.table.rows), Break(line))
        elif all(_RULE.fullmatch(cell) for cell in filled):
            self._leave_out(line, "rule")
        elif filled[1:] and is_summary(filled[0]) and "".join(cells[key : key + 1]) in ("", filled[0]):
            self._leave_out(line, "total")
        elif not self.header.has_numbers:
            if len(filled) > 1 or " " not in filled[0]:
                return False
            self._leave_out(line, "remark")
        elif len(filled) == 1 and (place := cells.index(filled[0])) != key and self._labels(place, cells, following):
            assert following is not None
            following[place] = filled[0]  # a label on a row of its own belongs to the rows below
        elif not self._took_facts(line, cells):
            if len(filled) > 1 or not (is_word(filled[0]) or (cells[0] and self.first_role != "patient")):
                return False
            if following is None:
                self._leave_out(line, "remark")
            else:
                self._name(line, filled[0])
        return True

    def _labels(self, place: int, cells: list[str], following: list[str] | None) -> bool:
        """A number that stands alone is a reading without a time, unless its column is one of labels."""
        if following is None or following[place : place + 1] != [""] or place >= len(self.table.titles):
            return False
        role = role_of(split_heading(self.table.titles[place]).name, self.roles)
        is_label = is_word(cells[place]) or place == 0 or role in (*LABEL_ROLES[:-1], "date", *_FACTS)
        return is_label and role != "ignore"

    def _took_facts(self, line: int, cells: list[str]) -> bool:
        facts = _facts(cells, self.roles)
        for role, title, value in facts:
            if role == "patient":
                self._name(line, value, is_stated=True)
            else:
                self.table.facts.setdefault(title, {})[len(self.table.rows)] = value
        return bool(facts)

    def _name(self, line: int, text: str, *, is_stated: bool = False) -> None:
        """Text between the header and the first row can hardly be a remark."""
        row = len(self.table.rows)
        earlier = self.table.breaks.get(row, Break())
        if earlier.is_name and not is_stated:
            self._leave_out(line, "remark")
            return
        if earlier.text and (row or earlier.is_name):
            self._leave_out(earlier.line, "remark")
        self.table.breaks[row] = Break(line, text, is_stated or row == 0)

    def _leave_out(self, line: int, kind: str) -> None:
        self.left_out.setdefault(kind, []).append(line)


def _is_comment(cell: str) -> bool:
    return cell.startswith("#") and not _EXCEL_ERROR.fullmatch(cell)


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
