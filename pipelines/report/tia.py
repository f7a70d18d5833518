"""What the report shows of time-integrated activity."""

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import FITTED_CLASSES
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import (
    MAPS_NOTE,
    Page,
    Section,
    column_of,
    fullest_column,
    note_on_drawn,
    of_regions,
    share_fitted,
    spread,
    status_section,
)
from tracermap.pipelines.report.slices import Slicer, Viewer
from tracermap.pipelines.results.text import short
from tracermap.pipelines.results.tia import CurvePlot, Readings, TiaImageDetails, TiaResult

_INTEGRALS = {
    "tiac_h": "TIAc (h)",
    "tia_mbq_h": "TIA (MBq·h)",
    "tiac_h_per_ml": "TIAc (h/mL)",
    "tia_mbq_h_per_ml": "TIA (MBq·h/mL)",
}
_COLUMNS = {
    "FIA": ("tiac_h", "tiac_sd_h", "h"),
    "FIA/mL": ("tiac_h_per_ml", "tiac_sd_h_per_ml", "h/mL"),
    "MBq": ("tia_mbq_h", "tia_sd_mbq_h", "MBq·h"),
    "MBq/mL": ("tia_mbq_h_per_ml", "tia_sd_mbq_h_per_ml", "MBq·h/mL"),
}
"""For readings in each unit: the columns of their integral and its deviation, and the unit of both."""
_COLOURS = {"mono": 2, "bi": 3, "uptake": 4}
_DRAWN_ELSEWHERE = ("tiac", "tiac_sd", "tia", "model", "extrapolated", "status")
_OVERLAY_SLICES = 48
"""In each plane, shared among the later scans."""


def tia_page(result: TiaResult) -> Page:
    table, image = result.table, result.image
    name, injected = fullest_column(table, _INTEGRALS), f", {image.injected_mbq:.0f} MBq" if image else ""
    figures = {
        **of_regions(_INTEGRALS[name], table, name),
        "effective half-life (h)": spread(column_of(table, "effective_half_life_h")),
        "beyond the last reading (%)": spread(100 * column_of(table, "extrapolated")),
        "injection": f"{result.nuclide}{injected}",
        **share_fitted(result),
    }
    charts = [_curve_chart(plot, result.readings[plot.row], table[plot.row]) for plot in result.plots]
    compared = [
        {"region": table[plot.row]["region"], "integral in": f"{result.readings[plot.row].units}·h", **plot.integrals}
        for plot in result.plots
    ]
    maps, overlays, classes, status = _viewers(result, image) if image else ([], [], [], [])
    return Page(
        f"Time-integrated activity: {result.title}",
        figures,
        [
            Section("Maps", MAPS_NOTE, maps),
            Section("Regions", table=table),
            Section(
                "Curves",
                f"The shaded part is extrapolated beyond the last reading.{note_on_drawn(table)}",
                charts=charts,
            ),
            Section("Other fits", "The same readings by each method that has enough of them.", table=compared),
            Section(
                "Registration",
                "Coloured fringes on opposite sides of an organ mean misalignment. "
                "An even tint is only a change of uptake.",
                overlays,
                table=[scan.row for scan in image.scans] if image else [],
            ),
            Section("Class of curve", viewers=classes),
            status_section(result, status),
        ],
    )


def _viewers(result: TiaResult, image: TiaImageDetails) -> tuple[list[Viewer], ...]:
    layers, slicer = result.layers, Slicer.outlining(image.view, {"region": image.regions})
    maps = [slicer.map(layers["tiac"], 32)]
    maps += [slicer.map(layer, 10, "viridis") for name, layer in layers.items() if name == "tiac_sd"]
    maps += [slicer.map(layer, 8) for name, layer in layers.items() if name not in _DRAWN_ELSEWHERE]
    later = list(zip(image.scans, image.aligned, strict=False))[1:]
    overlays = [
        slicer.overlay(
            f"The scan at {scan.hours:.1f} h over the first",
            image.aligned[0].shades,
            preview.shades,
            min(_OVERLAY_SLICES // len(later), 16),
        )
        for scan, preview in later
    ]
    classes = (
        [slicer.classes(layers["model"], {c: c.name.lower() for c in FITTED_CLASSES})] if "model" in layers else []
    )
    return maps, overlays, classes, [slicer.statuses(layers["status"])]


def _curve_chart(plot: CurvePlot, readings: Readings, row: Row) -> Chart:
    hours, ceiling = plot.hours, 2 * max(readings.values, default=0)
    traces = [
        Trace(hours, np.where(curve < ceiling, curve, np.nan), "thin", _COLOURS[method], method)
        for method, curve in plot.others.items()
        if np.isfinite(curve).any()
    ]
    if np.isfinite(plot.predicted).any():
        beyond = hours >= max(readings.hours)
        traces.append(Trace(hours[beyond], plot.predicted[beyond], "area"))
        traces.append(Trace(hours, plot.predicted, label=f"chosen: {row['model']}"))
    traces.append(Trace(np.array(readings.hours), np.array(readings.values), "points", 1))
    value, deviation, units = _COLUMNS[readings.units]
    note = f"{short(row[value])} ± {short(row[deviation])} {units}; {row['status_text']}"
    return Chart(row["region"], "h", readings.units, traces, note)
