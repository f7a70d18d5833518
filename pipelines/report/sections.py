"""The sections that every kind of result has."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tracermap.imaging.tables.account import listed
from tracermap.pipelines.report.banner import Banner
from tracermap.pipelines.report.columns import Table, columns_for, described, readable
from tracermap.pipelines.report.page import Page, Section
from tracermap.pipelines.report.pictures import map_picture
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.settings import settings_table, used_settings
from tracermap.pipelines.report.summary import Summary, result_columns
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.statuses import MOST_CHARTS

_MOST_HEADINGS = 40


def page_of(result: Result, summary: Summary, own: Sequence[Section], drawn: Collection[str]) -> Page:
    """`drawn` names the result's tables that its `own` sections show. Any other is added as it is."""
    record = result.record
    further = [
        Section(described(name, {}).title, tables=[readable(rows, columns_for(rows).values())])
        for name, rows in sorted(result.tables.items())
        if name not in drawn
    ]
    sections = [*own, *further, _columns_read(result), checks_section(summary.banner, [_status_table(result)])]
    used = used_settings(record.settings, summary.banner.findings)
    return Page(summary, sections, record.methods, record.citations, settings_table(used))


def viewer_section(scene: Scene | None) -> Section:
    return Section("Maps", pictures=[map_picture(scene, scene.main, in_full=True)] if scene else [], scene=scene)


def all_maps(scene: Scene | None) -> Section:
    pictures = [map_picture(scene, layer) for layer in scene.layers.values()] if scene else []
    return Section("All maps", ["Grey is the image beneath, where a map has no value."], pictures, is_small=True)


def main_table(title: str, summary: Summary, scene: Scene | None) -> Section:
    return Section(title, [" ".join(summary.notes)], tables=[_linked(summary.table, scene)] if summary.table else [])


def further_columns(result: Result, summary: Summary, scene: Scene | None) -> Section:
    """Those that the main table leaves out."""
    shown = summary.table.headings[1:] if summary.table else []
    rest = [column for column in result_columns(result).values() if column.heading not in shown]
    return Section("Further values", tables=[_linked(readable(result.table, rest), scene)] if len(rest) > 1 else [])


def note_on_drawn(count: int) -> list[str]:
    return [f"Of {count} curves {MOST_CHARTS} are drawn, those with a status first."] * (count > MOST_CHARTS)


def checks_section(banner: Banner, more: Sequence[Table] = ()) -> Section:
    rows = [{"check": each.check, "outcome": each.outcome, "remark": each.note} for each in banner.findings]
    flagged = frozenset(n for n, each in enumerate(banner.findings) if each.outcome != "passed")
    return Section("Checks", tables=[replace(readable(rows), flagged=flagged), *more])


def _linked(table: Table, scene: Scene | None) -> Table:
    places = {region.name: n for n, region in reversed(list(enumerate(scene.regions if scene else []))) if region.size}
    return replace(table, regions={n: places[row[0]] for n, row in enumerate(table.rows) if row[0] in places})


def _status_table(result: Result) -> Table:
    counts = result.status_counts
    statuses = dict.fromkeys(status for each in counts.values() for status in each)
    rows = [{"Status": status} | {what: own.get(status, 0) for what, own in counts.items()} for status in statuses]
    return readable(rows)


def _columns_read(result: Result) -> Section:
    accounts = result.record.results.get("tables", [])
    rows = [
        {"table": account["table"], "columns": listed(titles, _MOST_HEADINGS), "understood_as": meaning}
        for account in accounts
        for meaning, titles in account["columns"].items()
    ]
    notes = list(dict.fromkeys(note for account in accounts for note in account["notes"]))
    return Section("How the tables were read", notes, tables=[readable(rows)])
