"""What the report shows of absorbed dose."""

import numpy as np

from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import MAPS_NOTE, Page, Section, fullest_column, of_regions
from tracermap.pipelines.report.slices import Slicer
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.statuses import MOST_CHARTS
from tracermap.pipelines.results.tia import TIA

_CURVES_IN_A_CHART = 4


def dose_page(result: DoseResult) -> Page:
    title, column = "mean dose (Gy)", "mean_dose_gy"
    if fullest_column(result.table, (column, "gy_per_gbq")) != column:
        title, column = "mean dose (Gy/GBq)", "gy_per_gbq"
    activity = f", {result.injected_mbq:.0f} MBq" if result.injected_mbq else ""
    figures = of_regions(title, result.table, column) | {"injection": f"{result.nuclide}{activity}"}
    sections = [Section("Regions", " ".join(result.headline), table=result.table)]
    if result.view is not None:
        slicer = Slicer.outlining(result.view, {"region": result.regions})
        maps = [slicer.map(layer, 32) for name, layer in result.layers.items() if name != "dose_sd"]
        maps += [slicer.map(layer, 10, "viridis") for name, layer in result.layers.items() if name == "dose_sd"]
        maps += [slicer.shaded(TIA, result.tia.shades)] if result.tia else []
        sections += [
            Section("Maps", MAPS_NOTE, maps),
            Section("Dose-volume histograms", charts=_histograms(result.tables["dvh"])),
        ]
    return Page("Absorbed dose", figures, sections)


def _histograms(rows: list[Row]) -> list[Chart]:
    levels, *percentages = np.array([list(row.values()) for row in rows]).T
    named = list(zip(list(rows[0])[1:], percentages, strict=True))[:MOST_CHARTS]
    groups = [named[first : first + _CURVES_IN_A_CHART] for first in range(0, len(named), _CURVES_IN_A_CHART)]
    return [
        Chart(
            "Volume with at least this dose",
            "Gy",
            "%",
            [Trace(levels, percent, colour=n, label=name) for n, (name, percent) in enumerate(group)],
            x_end=max(levels[min(np.count_nonzero(percent > 0.2), len(levels) - 1)] for _, percent in group) * 1.05,
        )
        for group in groups
    ]
