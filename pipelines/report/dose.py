"""What the report shows of absorbed dose."""

from dataclasses import replace

import numpy as np

from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import InMemory
from tracermap.pipelines.report import sections
from tracermap.pipelines.report.charts import Axis, Chart, Trace
from tracermap.pipelines.report.columns import column_of
from tracermap.pipelines.report.page import Page, Section
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.summary import result_columns, summarize
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.maps import STATUS, Map
from tracermap.pipelines.results.statuses import MOST_CHARTS

_CURVES_IN_A_CHART, _ROWS_IN_A_CHART = 4, 40


def page(result: DoseResult) -> Page:
    summary, scene = summarize(result), scene_of(result)
    own = [
        sections.main_table("Mean dose", summary, scene),
        sections.viewer_section(scene),
        Section("Doses and histograms" if scene else "Doses", charts=charts_of(result)),
        sections.further_columns(result, summary, scene),
        sections.all_maps(scene),
    ]
    return sections.page_of(result, summary, own, ["dvh"])


def scene_of(result: DoseResult) -> Scene | None:
    if result.view is None or not result.layers:
        return None
    maps = dict(result.layers)
    if result.preview and result.preview.statuses is not None:
        quantity = replace(STATUS, title="Status of the TIA")
        maps[STATUS.name] = Map(quantity, result.view.grid, InMemory(result.preview.statuses[None]))
    return Scene.of(result.view, maps, ["dose", "bed"], result.regions, result.preview, is_therapy=True)


def charts_of(result: DoseResult) -> list[Chart]:
    firsts = range(0, min(len(result.table), MOST_CHARTS), _ROWS_IN_A_CHART)
    means = [chart for first in firsts for chart in _mean_doses(result, result.table[first : first + _ROWS_IN_A_CHART])]
    return means + _histograms(result.tables.get("dvh", []))


def _mean_doses(result: DoseResult, rows: list[Row]) -> list[Chart]:
    columns, traces, places = result_columns(result), list[Trace](), np.arange(len(rows))
    wanted = ["mean_dose_gy", "mean_dose_pvc_gy"] if "mean_dose_gy" in columns else ["gy_per_gbq"]
    names = [name for name in wanted if name in columns]
    for colour, name in enumerate(names):
        values, shifted = columns[name].values(rows), places + 0.3 * (colour - (len(names) - 1) / 2)
        traces.append(Trace.error_bars(values, shifted, column_of(rows, columns[name].deviation or ""), 0, colour))
        traces.append(Trace(values, shifted, "points", colour, columns[name].title * (len(names) > 1)))
    if not names or len(rows) < 2:
        return []
    axis = Axis.over(columns[names[0]].units, [trace.x for trace in traces])
    note = "with one standard deviation" * bool(columns[names[0]].deviation)
    return [Chart("Mean dose", "", "", traces, note, x_axis=axis, names=[row["region"] for row in rows])]


def _histograms(rows: list[Row]) -> list[Chart]:
    """Regions of like dose share a chart, so that a lesion does not squeeze the organs' curves."""
    if not rows:
        return []
    levels, *percentages = np.array([list(row.values()) for row in rows]).T
    named = list(zip(list(rows[0])[1:], percentages, strict=True))[: _CURVES_IN_A_CHART * MOST_CHARTS]
    named.sort(key=lambda each: -round(each[1].sum(), 2))
    groups = [named[first : first + _CURVES_IN_A_CHART] for first in range(0, len(named), _CURVES_IN_A_CHART)]
    return [
        Chart(
            "Dose-volume histogram",
            "Dose (Gy)",
            "Volume (%)",
            [Trace(levels, percent, colour=n, label=name) for n, (name, percent) in enumerate(group)],
            "the share with at least this dose, as measured",
            x_end=max(levels[min(np.count_nonzero(percent > 0.2), len(levels) - 1)] for _, percent in group) * 1.05,
        )
        for group in groups
    ]
