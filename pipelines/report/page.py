"""A report's content, and the one self-contained page that is made of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row, columns_of
from tracermap.pipelines.report.charts import WIDTH, Chart
from tracermap.pipelines.report.slices import Viewer
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import MOST_CHARTS
from tracermap.pipelines.results.text import short
from tracermap.version import __version__

MAPS_NOTE = "Drag a slider to step through the slices. Black voxels have no value."
_MOST_CELLS = 60_000


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    viewers: list[Viewer] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    table: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    title: str
    figures: dict[str, str]
    """The main numbers, by what they are."""
    sections: list[Section]


def render(page: Page, record: Record) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"text": record.redact, "short": short, "columns": columns_of, "setting": _setting}
    return environment.get_template("page.html").render(
        page=page, record=record, version=__version__, width=WIDTH, most_cells=_MOST_CELLS
    )


def _setting(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return short(value)
    return ", ".join(map(_setting, value[:40])) + ", …" * (len(value) > 40)


def spread(values: Any) -> str:
    """The median and, if there are several values, the range of the middle 90%."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    if not len(finite):
        return "n/a"
    low, middle, high = (short(float(f"{value:.3g}")) for value in np.percentile(finite, [5, 50, 95]))
    return middle if len(finite) == 1 else f"{middle} ({low}–{high})"


def column_of(table: list[Row], name: str) -> Array:
    """NaN where a row lacks it."""
    return np.array([row.get(name, np.nan) for row in table], float)


def fullest_column(table: list[Row], names: Iterable[str]) -> str:
    return max(names, key=lambda name: np.count_nonzero(np.isfinite(column_of(table, name))))


def of_regions(title: str, table: list[Row], column: str) -> dict[str, str]:
    """Main figures: each region's value if they are few, and otherwise their spread."""
    values = column_of(table, column)
    if len(table) > 5:
        return {f"{title}, median (5–95%) of {len(table)}": spread(values)}
    return {f"{title}, {row['region'][:40]}": spread([value]) for row, value in zip(table, values, strict=True)}


def note_on_drawn(table: list[Row]) -> str:
    if len(table) <= MOST_CHARTS:
        return ""
    return f" Of {len(table)} curves {MOST_CHARTS} are drawn, those with a status first."


def share_fitted(result: Result) -> dict[str, str]:
    figures = {}
    for what, counts in result.status_counts.items():
        tried = sum(n for status, n in counts.items() if status != "outside the mask")
        figures[f"{what} fitted without remark"] = f"{counts.get('fitted', 0):,} of {tried:,}"
    return figures


def status_section(result: Result, viewers: list[Viewer]) -> Section:
    rows = [
        {"of": what, "status": status, "count": n}
        for what, counts in result.status_counts.items()
        for status, n in counts.items()
    ]
    return Section("Status", viewers=viewers, table=rows)
