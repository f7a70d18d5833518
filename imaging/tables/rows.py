"""The rows of data under a header, and the names, facts and remarks that stand above and between them."""

import re
from dataclasses import dataclass, field

from tracermap.imaging.tables.account import Account, listed
from tracermap.imaging.tables.cells import Row
from tracermap.imaging.tables.columns import Break
from tracermap.imaging.tables.headings import LABEL_ROLES, role_of, split_heading
from tracermap.imaging.tables.numbers import is_summary, is_word, starts_as_number
from tracermap.imaging.units import parse_unit

FACTS = ("injected_activity", "injection", "background", "tracer", "unit", "patient")
"""What a line such as `Injection time, 10:00` can state for the rows below it."""
_FACT_GAP = re.compile(r"(?<=[^\d\s]) ?[:=](?!ss|mm) ?|(?<=[a-z]) (?=\d\d?:\d\d)")
_EXCEL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_RULE = re.compile(r"[-=_*+:| ]+")


@dataclass
class Table:
    titles: list[str]
    rows: list[Row] = field(default_factory=list)
    breaks: dict[int, Break] = field(default_factory=dict)
    facts: dict[str, dict[int, str]] = field(default_factory=dict)
    """For a fact's heading, its value from each of some rows on."""
    account: Account = field(default_factory=Account)


def facts_in(cells: list[str], roles: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """The role, heading and value of each `heading: value` on a line, in one cell or in several."""
    parts = [part for cell in cells[:12] for part in _FACT_GAP.split(cell, maxsplit=1) if part]
    found: list[tuple[str, str, str]] = []
    for part in parts:
        role, is_open = role_of(split_heading(part).name, FACTS), bool(found) and not found[-1][2]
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
class Sorter:
    """Tells the rows of data from names, facts, remarks and totals, and accounts for each of those."""

    table: Table
    key: int
    """The place of the column that every such table has."""
    has_numbers: bool
    """Whether that column holds numbers, as one of times does and one of names does not."""
    heads: list[list[str]]
    roles: tuple[str, ...]
    first_role: str | None
    left_out: dict[str, list[int]] = field(default_factory=dict)

    def sort(self, above: list[Row], below: list[Row]) -> None:
        key, rows = self.key, self.table.rows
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
        if not self.has_numbers or "time" not in self.roles or not re.fullmatch(r"#?\d+", cell):
            return False
        is_habit = not self.table.rows or self.table.breaks.get(0, Break()).text.isdecimal()
        is_out_of_order = not re.fullmatch(r"\d+(\.\d*)?", next_time) or float(next_time) < float(cell.lstrip("#"))
        return cell[0] == "#" or (is_habit and is_out_of_order)

    def _is_label(self, cells: list[str], others: set[str], *, is_timed: bool) -> bool:
        """Such as patient #4. The same label without the sign shows that the row is commented out."""
        is_of_labels = self.first_role in (*LABEL_ROLES, "number", None)
        is_of_labels &= self.key > 0 or not self.has_numbers
        is_number = re.fullmatch(r"# ?\d+", cells[0]) or (is_timed and re.match(r"# ?\d", cells[0]))
        looks_so = is_number or (re.fullmatch(r"#\w\S*", cells[0]) and (cells[0][-1].isdigit() or any(cells[1:])))
        return bool(is_of_labels and looks_so and cells[0].lstrip("# ") not in others)

    def _set_aside(self, line: int, cells: list[str], following: list[str] | None) -> bool:
        key, filled = self.key, [cell for cell in cells if cell]
        if cells in self.heads:
            self.table.breaks.setdefault(len(self.table.rows), Break(line))
        elif all(_RULE.fullmatch(cell) for cell in filled):
            self._leave_out(line, "rule")
        elif filled[1:] and is_summary(filled[0]) and "".join(cells[key : key + 1]) in ("", filled[0]):
            self._leave_out(line, "total")
        elif not self.has_numbers:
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
        is_label = is_word(cells[place]) or place == 0 or role in (*LABEL_ROLES[:-1], "date", *FACTS)
        return is_label and role != "ignore"

    def _took_facts(self, line: int, cells: list[str]) -> bool:
        facts = facts_in(cells, self.roles)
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
