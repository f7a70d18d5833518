"""A report's content, and the one self-contained page that is made of it."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracermap.pipelines.report.charts import WIDTH, Chart
from tracermap.pipelines.report.columns import Table
from tracermap.pipelines.report.pictures import Picture
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.summary import Summary
from tracermap.pipelines.report.viewer import approximations, viewer_data
from tracermap.version import __version__

_HERE = Path(__file__).parent
_SCRIPTS = ("study", "drawing", "colours", "plane", "curve", "readout", "viewer")
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    scene: Scene | None = None
    """For the viewer. The pictures then stand in for it where scripts do not run."""
    is_small: bool = False
    """Whether the pictures stand two in a row."""

    @property
    def has_content(self) -> bool:
        return bool(self.pictures or self.charts or any(table.rows for table in self.tables))


@dataclass(frozen=True)
class Page:
    summary: Summary
    sections: list[Section]
    methods: list[str]
    citations: list[str]
    settings: Table


def render(page: Page) -> str:
    sections = [section for section in page.sections if section.has_content]
    scene = next((section.scene for section in sections if section.scene), None)
    viewer = scene and {"data": viewer_data(scene), "note": approximations(scene), "script": _script()}
    template = _environment().get_template("page.html")
    return template.render(page=page, sections=sections, viewer=viewer, style=_style("content", "page", "viewer"))


def render_fragment(summary: Summary, pictures: list[Picture], charts: list[Chart]) -> str:
    """For a notebook, which may run no scripts, and whose own page must keep its style."""
    template = _environment().get_template("notebook.html")
    return template.render(summary=summary, pictures=pictures, charts=charts, style=_style("content"))


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(_HERE / "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals |= {"version": __version__, "chart_width": WIDTH, "most_rows": _MOST_ROWS}
    return environment


def _style(*names: str) -> str:
    return "".join((_HERE / "styles" / f"{name}.css").read_text("utf-8") for name in names)


def _script() -> str:
    """A page in one file cannot import, so the modules are joined into one."""
    text = "".join((_HERE / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return re.sub(r"^import .*\n", "", text, flags=re.MULTILINE)
