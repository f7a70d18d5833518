"""How each column of a table was understood, and what was left out, for the terminal and the run's record."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

NOT_USED, NOT_UNDERSTOOD = "not used", "not understood"
_MOST_NAMED = 8


@dataclass
class Account:
    """It quotes headings and line numbers only, since titles and remarks may name the patient."""

    meanings: dict[str, str] = field(default_factory=dict)
    """By heading."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hints_used: set[str] = field(default_factory=set)
    decay_remarks: dict[int, str] = field(default_factory=dict)
    """By line, what a title or remark says of decay correction. Free text is only grounds to ask."""

    def note(self, sentence: str) -> None:
        self.notes += [sentence] * (sentence not in self.notes)

    def warn(self, sentence: str) -> None:
        self.warnings += [sentence] * (sentence not in self.warnings)

    @property
    def all_warnings(self) -> list[str]:
        unknown = [repr(title) for title, meaning in self.meanings.items() if meaning == NOT_UNDERSTOOD]
        said = f"These columns were not understood, and were not used: {listed(unknown)}. See --columns."
        return self.warnings + [said] * bool(unknown)

    def content(self, table: str) -> dict[str, Any]:
        """For JSON. Columns that mean the same stand together."""
        columns = defaultdict(list)
        for title, meaning in self.meanings.items():
            columns[meaning].append(title)
        return {
            "table": table,
            "columns": dict(columns),
            "notes": self.notes + self.warnings,
            "hints_used": sorted(self.hints_used),
        }


def listed(items: list[Any], most: int = _MOST_NAMED) -> str:
    return ", ".join(str(item)[:60] for item in items[:most]) + f" and {len(items) - most} more" * (len(items) > most)


def account_lines(content: dict[str, Any], most: int = _MOST_NAMED) -> list[str]:
    """An account's `content`, as text."""
    columns = [f"  {listed(titles, most)}  ->  {meaning}" for meaning, titles in content["columns"].items()]
    return [f"Columns of the {content['table']}:", *columns, *(f"  {note}" for note in content["notes"])]
